// Loads the workspace's modules for a restore, and finds their objects for the decoder.
import { isAbsolute, resolve } from "node:path";
import { messageOf } from "../../../src/core/errors.ts";
import { readVariable } from "../compile/accessors.ts";
import { cellRequire, importFrom, WORKSPACE } from "../modules.ts";
import { changedIn } from "../state/baseline.ts";
import { inModule, sentences } from "../state/naming.ts";
import { type Home, keyOf, type WorkspaceModule, workspaceModules } from "../workspace-modules.ts";
import type { Decoder, Homes } from "./decoder.ts";
import type { LeftOut, SavedModule } from "./format.ts";

export class RestoredModules implements Homes {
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

  /** Loads only those that have state or that a value refers to, since a file's top level may be a script that acts. */
  async load(): Promise<void> {
    for (const saved of this.#byId.values()) {
      const specifier = isAbsolute(saved.path) ? saved.path : `./${saved.path}`;
      try {
        if (saved.how === "require") cellRequire(specifier);
        else await importFrom(specifier.replace(/[%#?\\]/g, encodeURIComponent));
      } catch (error) {
        this.#failures.set(saved, messageOf(error));
      }
    }
    const isEdited = this.#saved.some((saved) => this.#fresh(saved) && !this.#same(saved));
    for (const saved of this.#byId.values()) {
      const module = this.#same(saved);
      if (!module) continue;
      const taking = new Set(module.variables.keys());
      for (const name of differences(saved, module))
        if (!saved.state.some(([whole]) => whole === name)) taking.delete(name);
      // An edited file may have registered something new in this one.
      for (const { variable } of isEdited ? changedIn(module) : []) taking.delete(variable);
      this.#taking.set(saved, taking);
    }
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
    const [edited, unloaded, different, afresh]: [string[], string[], string[], string[]] = [[], [], [], []];
    for (const saved of this.#saved) {
      const { path, state } = saved;
      const module = this.#same(saved);
      if (!module && !this.#failures.has(saved)) (this.#fresh(saved) ? edited : unloaded).push(path);
      for (const [name, isChanged, value] of state) {
        const dropped = module
          ? "an edited file has added to it"
          : (this.#failures.get(saved) ?? "the file has changed");
        const reason = this.#taking.get(saved)?.has(name) ? decoder.failure(value) : dropped;
        if (reason !== undefined && isChanged) lost.push({ name: `${name} in ${path}`, reason });
      }
      if (!module) continue;
      const isRight = (name: string) => {
        const accessor = module.variables.get(name);
        const isWhole = state.some(([whole, , value]) => whole === name && decoder.failure(value) === undefined);
        return isWhole && accessor && (this.#taken.has(accessor) || this.#taken.has(readVariable(accessor)));
      };
      const stuck = decoder.stuck.flatMap((home) => (home.module === module ? home.variable : []));
      const wrong = [...differences(saved, module).filter((name) => !isRight(name)), ...stuck];
      different.push(...wrong.map((name) => inModule(name, module.path)));
      afresh.push(...saved.unreadable.map((name) => inModule(name, module.path)));
    }
    const lists: [string, string[]][] = [
      ["These files have changed, so what came from them has the new code, or is a copy of the old data", edited],
      ["These came out otherwise when their modules were loaded again", different],
      ["These have inner state that cannot be saved, and are as their modules first make them", afresh],
      ["These will be loaded afresh when they are next imported", unloaded],
    ];
    return { lost, notices: sentences(lists) };
  }

  #fresh({ how, path }: SavedModule): WorkspaceModule | undefined {
    return workspaceModules.get(keyOf({ how, path: resolve(WORKSPACE, path) }));
  }

  #same(saved: SavedModule): WorkspaceModule | undefined {
    const module = this.#fresh(saved);
    return module?.digest === saved.digest ? module : undefined;
  }
}

/** The variables to which this import gave other values than the earlier one. */
function differences({ digests }: SavedModule, module: WorkspaceModule): string[] {
  return digests.flatMap(([name, digest]) => (module.digests.get(name) === digest ? [] : name));
}
