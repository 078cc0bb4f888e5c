// Works out what some cells could have touched, and which variables hold a thing.
import { types } from "node:util";
import { describeFunction } from "../checkpoint/describe-function.ts";
import { hiddenValuesOf, ownValue } from "../checkpoint/internals.ts";
import { addressOf } from "../checkpoint/known.ts";
import { isFromLibrary } from "../checkpoint/library-class.ts";
import { readVariable } from "../compile/accessors.ts";
import { toolboxFunctions } from "../given/user-toolbox.ts";
import type { PastCell } from "../history.ts";
import { packageName } from "../modules.ts";
import { bindings, lookUp, names } from "../namespace.ts";
import { classifier, hidesSomething, isObject, linksOf } from "../state/graph.ts";
import { inModule } from "../state/naming.ts";
import { moduleOf, workspaceModules } from "../workspace-modules.ts";

/** Code that uses one of these can get at any variable. */
const KEYS_TO_ALL = ["globalThis", "global", "eval", "Function", "repl_get"];
/** Each look inside a hidden object takes up to a millisecond. */
const MAX_LOOKS = 500;

/** The objects with hidden state that these cells could get at, and the packages. */
export function reachOf(cells: Iterable<PastCell>): { hidden: Set<object>; packages: Set<string> } {
  const [objects, hidden, packages] = [new Set<object>(), new Set<object>(), new Set<string>()];
  const used = new Set<string>();
  const meet = (value: unknown) => isObject(value) && objects.add(value);
  const use = (name: string) => {
    if (used.has(name)) return;
    used.add(name);
    const variable = lookUp(name);
    meet(variable ? variable.value : toolboxFunctions.get(name));
    if (variable ? variable.value === globalThis : KEYS_TO_ALL.includes(name)) names().forEach(use);
  };
  for (const cell of cells) {
    cell.names.forEach(use);
    cell.modules.forEach(meet);
  }
  const natureOf = classifier();
  for (const object of objects) {
    const nature = natureOf(object);
    if (hidesSomething(object, nature)) hidden.add(object);
    if (nature === "outside") {
      const address = addressOf(object);
      const isOwn = moduleOf(object) || !address;
      if (!isOwn && isFromLibrary(address)) packages.add(packageName(address[1]));
      if (isOwn && types.isModuleNamespaceObject(object))
        for (const key of Reflect.ownKeys(object)) meet(ownValue(object, key));
      continue;
    }
    if (nature === "hidden" && hidden.size <= MAX_LOOKS) hiddenValuesOf(object).forEach(meet);
    if (!types.isProxy(object))
      for (const [, value] of linksOf(object, nature === "hidden" ? "Object" : nature)) meet(value);
    const description = nature === "function" ? describeFunction(object) : undefined;
    if (description?.kind !== "written") continue;
    for (const name of description.scope.free.keys()) {
      // An import follows its variable, which the capture does not.
      const imported = description.module?.how === "import" && description.module.borrowed.get(name);
      if (imported) meet(readVariable(imported));
      if (!description.captures.some((capture) => capture.name === name)) use(name);
    }
    if (description.module && /\bimport\s*\(/.test(description.source)) {
      for (const module of workspaceModules.values()) module.variables.forEach(meet);
    }
  }
  return { hidden, packages };
}

/** The variables, the session's and its modules', that hold one of these objects. */
export function holdersOf(objects: Set<object>): string[] {
  if (objects.size === 0) return [];
  const roots = [...bindings()].map(([name, { value }]): [string, unknown] => [`\`${name}\``, value]);
  const inModules = new Set<unknown>();
  for (const { path, variables } of workspaceModules.values()) {
    for (const [name, accessor] of variables) {
      roots.push([inModule(name, path), accessor]);
      inModules.add(accessor).add(readVariable(accessor));
    }
  }
  const holders = new Map<unknown, object[]>(roots.map(([, value]) => [value, []]));
  const natureOf = classifier();
  for (const [object] of holders) {
    const nature = isObject(object) ? natureOf(object) : "outside";
    if (nature === "outside" || nature === "hidden") continue;
    for (const [label, value] of linksOf(object as object, nature)) {
      // A module's variable is named itself, and not through every function that uses it.
      if (!isObject(value) || (label.startsWith("(") && inModules.has(value))) continue;
      if (!holders.get(value)?.push(object as object)) holders.set(value, [object as object]);
    }
  }
  const holding = new Set<unknown>(objects);
  for (const object of holding) for (const holder of holders.get(object) ?? []) holding.add(holder);
  return roots.flatMap(([name, value]) => (holding.has(value) ? name : []));
}
