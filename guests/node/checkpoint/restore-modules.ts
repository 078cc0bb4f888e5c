// Loads the workspace's modules for a restore, and finds their objects for the decoder.

import { isBuiltin } from "node:module";
import { isAbsolute, resolve } from "node:path";
import { messageOf } from "../../../src/core/errors.ts";
import { readVariable } from "../compile/accessors.ts";
import { digestOf } from "../editions.ts";
import {
  cellRequire,
  hasNativeCode,
  importFrom,
  noteLoaders,
  packageName,
  rewindLoaders,
  WORKSPACE,
} from "../modules.ts";
import type { Export } from "../namespace.ts";
import { packageOf } from "../packages.ts";
import { changedIn } from "../state/baseline.ts";
import { putBack } from "../state/contents.ts";
import { holdersOf } from "../state/holders.ts";
import { inModule, sentences } from "../state/naming.ts";
import { type Home, keyOf, type WorkspaceModule, workspaceModules } from "../workspace-modules.ts";
import type { Decoder, Homes } from "./decoder.ts";
import { environmentChanges, setEnvironment } from "./environment.ts";
import type { LeftOut, SavedModule } from "./format.ts";
import { openSource, type Source } from "./known.ts";
import { type Act, rerun } from "./rerun.ts";

export class RestoredModules implements Homes {
  /** Whether a file that has been loaded is not the one that was saved. */
  isEdited = false;
  /** By file, what loading it and its imports did. */
  readonly #acts = new Map<string, Set<Act>>();
  readonly #saved: SavedModule[];
  readonly #byId = new Map<number, SavedModule>();
  readonly #failures = new Map<SavedModule, string>();
  /** By module, the variables whose objects take their saved contents. */
  readonly #taking = new Map<SavedModule, Set<string>>();
  readonly #taken = new Set<unknown>();

  constructor(saved: SavedModule[]) {
    this.#saved = saved;
    for (const module of saved) if (module.id !== undefined) this.#byId.set(module.id, module);
  }

  /** Leaves out what nothing needs, since a file's top level may be a script that acts. */
  async load(): Promise<void> {
    // What a module chose by the environment must come out the same. New code gets the present one, and may add to it.
    const present = environmentChanges();
    const goesBack =
      this.#saved.some(({ env }) => env) && this.#saved.every((saved) => !saved.digest || isOnDisk(saved));
    for (const saved of this.#byId.values()) {
      if (saved.role) continue;
      if (goesBack) setEnvironment(saved.env ?? present);
      await this.#load(saved, true);
    }
    if (goesBack) setEnvironment(present);
    this.isEdited = this.#saved.some((saved) => saved.digest && this.#fresh(saved) && !this.#same(saved));
    // An edited file may have registered something new in another.
    const added = this.isEdited ? [...workspaceModules.values()].flatMap((module) => [...changedIn(module)]) : [];
    for (const saved of this.#saved) if (saved.role === "plugin" && !this.#fresh(saved)) await this.#loadPlugin(saved);
    for (const saved of this.#saved) {
      const module = this.#same(saved);
      if (!module) continue;
      const left = new Set(added.flatMap((home) => (home.module === module ? home.variable : [])));
      // What was saved is the difference from the end of the module's own top level, so all that came since goes.
      for (const { variable, contents = [] } of changedIn(module))
        if (!left.has(variable) && saved.unsaved?.includes(variable) === false) putBack(contents);
      for (const name of differences(saved, module)) if (!saved.state.some(([whole]) => whole === name)) left.add(name);
      this.#taking.set(saved, new Set([...module.variables.keys()].filter((name) => !left.has(name))));
    }
  }

  /** If not, a module may have made files under new names, which it needs. */
  get areAsBefore(): boolean {
    const differs = (saved: SavedModule, module = this.#same(saved)) => module && differences(saved, module).length > 0;
    return !this.isEdited && !this.#saved.some((saved) => differs(saved));
  }

  open(source: Source, name: string): Promise<{ value: unknown }> {
    const isFile = (source === "import" || source === "require") && !isBuiltin(name) && !packageOf(name);
    const load = () => openSource(source, name);
    return isFile ? rerun(load, this.#actsOf(packageName(name))) : load();
  }

  /** The export that a variable is to follow, if that still has the variable's value. */
  exportAt([path, key]: [string, string], value: unknown): Export | undefined {
    const namespace = this.#fresh({ how: "import", path })?.made.get("")?.value as Export["namespace"] | undefined;
    return namespace && key in namespace && Object.is(namespace[key], value) ? { namespace, key } : undefined;
  }

  find(id: number, address: string): unknown {
    const saved = this.#byId.get(id) as SavedModule;
    const home = this.#fresh(saved)?.made.get(address);
    if (home) return home.value;
    throw new Error(this.#failures.get(saved) ?? `${saved.path} no longer has ${address.replace("#0", "")}`);
  }

  claim(id: number, address: string, suits: (home: Home) => boolean): Home | undefined {
    const saved = this.#byId.get(id) as SavedModule;
    const home = this.#same(saved)?.made.get(address);
    if (!home || !this.#taking.get(saved)?.has(home.variable) || !suits(home)) return undefined;
    // One that is frozen with other values could not take them.
    if (!Object.isExtensible(home.value) && differences(saved, home.module).includes(home.variable)) return undefined;
    this.#taken.add(home.value);
    return home;
  }

  report(decoder: Decoder): { lost: LeftOut[]; notices: string[] } {
    const lost: LeftOut[] = [];
    const list = (): string[] => [];
    const [edited, earlier, unloaded, dropped, afresh] = [list(), list(), list(), list(), list()];
    const [different, hidden] = [new Set<object>(), new Set<object>()];
    for (const saved of this.#saved) {
      const { path, state } = saved;
      const module = this.#same(saved);
      const changed = state.filter(([, isChanged]) => isChanged);
      if (!this.#fresh(saved) && !this.#failures.has(saved)) unloaded.push(path);
      else if (!saved.digest) {
        earlier.push(
          path + (changed.length > 0 ? ` (without its own ${changed.map(([name]) => `\`${name}\``).join(", ")})` : ""),
        );
      } else {
        if (!module && !this.#failures.has(saved)) edited.push(path);
        for (const [name, , value] of changed) {
          const isTaken = this.#taking.get(saved)?.has(name);
          const reason = isTaken ? decoder.failure(value) : module ? undefined : this.#failures.get(saved);
          // What is lost has its checkpoint set aside as faulty, which an edit is no cause for.
          if (reason !== undefined) lost.push({ name: `${name} in ${path}`, reason });
          else if (!isTaken) dropped.push(inModule(name, path));
        }
      }
      if (saved.role !== "script") {
        const fresh = this.#fresh(saved);
        for (const name of saved.unreadable) {
          const accessor = fresh?.variables.get(name);
          if (accessor) hidden.add(accessor);
          else afresh.push(inModule(name, path));
        }
        for (const { variable, value, contents } of saved.unreadable.length > 0 ? (fresh?.made.values() ?? []) : []) {
          if (!contents && saved.unreadable.includes(variable)) hidden.add(value);
        }
      }
      if (!module) continue;
      const isRight = (name: string) => {
        const accessor = module.variables.get(name);
        const isWhole = state.some(([whole, , value]) => whole === name && decoder.failure(value) === undefined);
        return isWhole && accessor && (this.#taken.has(accessor) || this.#taken.has(readVariable(accessor)));
      };
      const stuck = decoder.stuck.flatMap((home) => (home.module === module ? home.variable : []));
      const otherCode = differing(saved.codeDigests ?? [], module.codeDigests);
      const wrong = new Set([...differences(saved, module).filter((name) => !isRight(name)), ...otherCode, ...stuck]);
      for (const { variable, value } of wrong.size > 0 ? module.made.values() : []) {
        if (wrong.has(variable) && !this.#taken.has(value)) different.add(value);
      }
      for (const name of wrong) different.add(module.variables.get(name) ?? {});
    }
    const did = (act: Act) => [...this.#acts].flatMap(([path, acts]) => (acts.has(act) ? path : []));
    const native = this.#acts.size > 0 && hasNativeCode() ? [...this.#acts.keys()] : [];
    const lists: [string, string[]][] = [
      ["These files have changed, so what came from them has the new code, or is a copy of the old data", edited],
      ["What had changed in these is dropped, and they are as the edited code makes them", dropped],
      ["These came out otherwise when their modules were loaded again", holdersOf(different)],
      [
        "These have lost their inner state, which cannot be saved, and are as their modules first make them",
        [...holdersOf(hidden), ...afresh],
      ],
      ["These had been loaded more than once, and what came from an earlier copy now uses the latest", earlier],
      ["These have not run again, and will repeat all that their top level does when they are next imported", unloaded],
      ["Loading these again ran their programs a second time", did("program")],
      ["Loading these again made their connections and requests a second time", did("connection")],
      ["Loading these again may have repeated their writes through SQLite or a native addon", native],
      ["These had not finished what they start as they load, and their timers were stopped", did("unfinished")],
    ];
    return { lost, notices: sentences(lists) };
  }

  async #load(saved: SavedModule, mayAct: boolean): Promise<void> {
    const specifier = isAbsolute(saved.path) ? saved.path : `./${saved.path}`;
    const load = async () => {
      if (saved.how === "require") cellRequire(specifier);
      else await importFrom(specifier.replace(/[%#?\\]/g, encodeURIComponent));
    };
    if (this.#fresh(saved)) return;
    await rerun(load, this.#actsOf(saved.path), mayAct).catch((error) => this.#failures.set(saved, messageOf(error)));
  }

  /** One that turns out to be a script, or to have been edited, counts as never loaded. */
  async #loadPlugin(saved: SavedModule): Promise<void> {
    if (!isOnDisk(saved)) return;
    const before = noteLoaders();
    await this.#load(saved, false);
    if (this.#failures.delete(saved) || this.#actsOf(saved.path).size > 0) rewindLoaders(before);
    this.#acts.delete(saved.path);
  }

  #actsOf(path: string): Set<Act> {
    if (!this.#acts.has(path)) this.#acts.set(path, new Set());
    return this.#acts.get(path) as Set<Act>;
  }

  #fresh({ how, path }: Pick<SavedModule, "how" | "path">): WorkspaceModule | undefined {
    return workspaceModules.get(keyOf({ how, path: resolve(WORKSPACE, path) }));
  }

  #same(saved: SavedModule): WorkspaceModule | undefined {
    const module = this.#fresh(saved);
    return module?.digest === saved.digest ? module : undefined;
  }
}

/** The variables to which this import gave other values than the earlier one. */
function differences({ digests }: SavedModule, module: WorkspaceModule): string[] {
  return differing(digests, module.digests);
}

function differing(saved: SavedModule["digests"], fresh: Map<string, string>): string[] {
  return saved.flatMap(([name, digest]) => (fresh.get(name) === digest ? [] : name));
}

function isOnDisk({ path, digest }: SavedModule): boolean {
  return digestOf(resolve(WORKSPACE, path)) === digest;
}
