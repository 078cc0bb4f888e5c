// Notes what a module of the workspace holds once it has run, so that a checkpoint can tell what has changed since.
import { createHash, type Hash } from "node:crypto";
import { types } from "node:util";
import { accessors, amongFunctionsOf, describeFunction } from "../checkpoint/describe-function.ts";
import { environmentChanges } from "../checkpoint/environment.ts";
import { addressOf } from "../checkpoint/known.ts";
import type { Accessor } from "../compile/accessors.ts";
import { compiledSource, REGISTER } from "../compile/marks.ts";
import { inWorkspace, noteLoaded } from "../modules.ts";
import {
  type Home,
  homes,
  keyOf,
  lastImport,
  type ModuleFacts,
  type WorkspaceModule,
  workspaceModules,
} from "../workspace-modules.ts";
import { isUnchanged, note, partsOf } from "./contents.ts";
import { classifier, hidesSomething, isObject, linksOf } from "./graph.ts";

/** A variable that takes a module past this many objects counts as unreadable. */
const MAX_OBJECTS = 300_000;
/** Along a chain of objects, addresses would grow without end. */
const MAX_ADDRESS_LENGTH = 300;

const registered = new WeakMap<object, WorkspaceModule>();

export function installRegister(): void {
  Object.defineProperty(globalThis, REGISTER, { value: register });
}

/** The objects that no longer hold what the import left in them. */
export function changedIn({ made }: WorkspaceModule): Set<Home> {
  const changed = new Set<Home>();
  for (const home of made.values()) if (home.contents && !isUnchanged(home.contents)) changed.add(home);
  return changed;
}

/** `self` is an ES module's namespace, or CommonJS's `module`. */
function register(self: Record<string, unknown>, describe: () => ModuleFacts): WorkspaceModule {
  const known = registered.get(self);
  if (known) return known;
  const { imports, variables, borrowed, ...facts } = describe();
  const module: WorkspaceModule = {
    ...facts,
    borrowed: new Map(borrowed),
    firstLine: 1,
    ...{ variables: new Map(variables), made: new Map(), unreadable: new Set() },
    ...{ digests: new Map(), codeDigests: new Map() },
    hasExports: true,
    loadMs: 0,
    finish() {
      const face = facts.how === "import" ? self : self.exports;
      const isPlain =
        isObject(face) && !types.isProxy(face) && [null, Object.prototype].includes(Object.getPrototypeOf(face));
      module.hasExports = !isPlain || Object.getOwnPropertyNames(face).some((key) => key !== "__esModule");
      module.env = environmentChanges();
      module.loadMs = performance.now() - lastImport.at;
      for (const [specifier, namespace] of imports) noteLoaded(namespace, { how: "import", specifier });
      workspaceModules.delete(keyOf(module));
      workspaceModules.set(keyOf(module), module);
      if (facts.how === "import") settle({ module, variable: "", address: "", value: self });
      try {
        amongFunctionsOf(module, () => takeBaseline(module));
      } catch {
        // Reading an error's stack runs its getters, and no import may fail of that.
        for (const name of module.variables.keys()) module.unreadable.add(name);
      }
    },
  };
  const exported: Accessor = (...value) => (value.length > 0 ? Reflect.set(self, "exports", value[0]) : self.exports);
  if (facts.how === "require") module.variables.set("module.exports", exported);
  else if ("default" in self) module.variables.set("default", () => self.default);
  for (const accessor of module.variables.values()) accessors.add(accessor);
  registered.set(self, module);
  return module;
}

/** Breadth first, so that each object gets its shortest address, which an edit of the file is least likely to change. */
function takeBaseline(module: WorkspaceModule): void {
  const natureOf = classifier();
  const hashes = new Map(
    [...module.variables.keys()].map((name) => [name, [createHash("sha1"), createHash("sha1")] as const]),
  );
  for (const [variable, value] of module.variables) settle({ module, variable, address: variable, value });
  for (const home of module.made.values()) {
    const { variable, value } = home;
    const [hash, codeHash] = hashes.get(variable) ?? [];
    if (!hash || !codeHash || !isObject(value)) continue;
    const nature = natureOf(value);
    const isCode = nature === "function" || (nature === "variable" && home.address !== variable);
    if (nature === "function") codeHash.update(compiledSource(value));
    const isTooLarge = module.made.size > MAX_OBJECTS;
    if (isTooLarge || hidesSomething(value, nature)) module.unreadable.add(variable);
    if (isTooLarge || nature === "hidden" || nature === "outside") continue;
    home.contents = note(value, nature);
    if (nature === "bytes") for (const block of partsOf(home.contents)[0]) hash.update(block as Uint8Array);
    for (const [label, linked] of linksOf(value, nature, home.contents)) {
      if (isNew(linked)) {
        const address =
          home.address.length < MAX_ADDRESS_LENGTH ? home.address + label : `${variable}~${module.made.size}`;
        settle({ module, variable, address, value: linked });
      }
      addToHash(hash, label, linked);
      const isOutside = isObject(linked) && label !== "^" && !homes.has(linked);
      if (isCode || isOutside || typeof linked === "function") codeHash.update(`${label}\0${identityOf(linked)}\0`);
    }
  }
  for (const [name, [hash, codeHash]] of hashes) {
    module.digests.set(name, hash.digest("base64").slice(0, 12));
    module.codeDigests.set(name, codeHash.digest("base64").slice(0, 12));
  }

  function isNew(value: unknown): value is object {
    if (typeof value === "symbol") return Symbol.keyFor(value) === undefined && !addressOf(value);
    if (!isObject(value) || homes.has(value)) return false;
    const nature = natureOf(value);
    const description = nature === "function" ? describeFunction(value) : undefined;
    // No import will make a cell's function again.
    return nature !== "outside" && !(description?.kind === "written" && !description.module);
  }
}

function settle(home: Home): void {
  homes.set(home.value, home);
  home.module.made.set(home.address, home);
}

/** What tells a value from the others that an import might have put in its place, and is the same in every interpreter. */
function identityOf(value: unknown): string {
  if (!isObject(value)) return `${typeof value} ${String(value)}`;
  const home = homes.get(value);
  if (home) return `${inWorkspace(home.module.path)} ${home.address}`;
  if (types.isProxy(value)) return "proxy";
  if (typeof value === "function") return compiledSource(value);
  // The address of anything else depends on what cells have imported.
  const address = addressOf(value);
  return (address?.[0] === "global" ? address : Reflect.ownKeys(value).slice(0, 5)).map(String).join();
}

function addToHash(hash: Hash, label: string, value: unknown): void {
  const text = isObject(value) ? homes.get(value)?.address : String(value);
  hash.update(`${label}\0${typeof value}\0${text}\0`);
}
