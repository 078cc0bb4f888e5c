// Works out what some cells could have touched.
import { types } from "node:util";
import { describeFunction } from "../checkpoint/describe-function.ts";
import { hiddenValuesOf, ownValue } from "../checkpoint/internals.ts";
import { addressOf } from "../checkpoint/known.ts";
import { isFromLibrary } from "../checkpoint/library-class.ts";
import { readVariable } from "../compile/accessors.ts";
import { toolboxFunctions } from "../given/user-toolbox.ts";
import type { PastCell } from "../history.ts";
import { IMPORT_CALL, isNoted, packageName, packagesAskedFor } from "../modules.ts";
import { lookUp, names } from "../namespace.ts";
import { classifier, hidesSomething, isObject, linksOf } from "../state/graph.ts";
import { patches, polyfills, valueIn, withUnsure } from "../state/patches.ts";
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
  // Any code may call a built-in without naming it.
  withUnsure(patches()).map(valueIn).forEach(meet);
  // The guest knows nothing of a package that a file loads in another way than by an `import` statement or its own `require`.
  const enter = (path: string, mayImport: boolean) => {
    for (const name of packagesAskedFor(path)) if (mayImport || !isNoted(name)) packages.add(name);
  };
  const natureOf = classifier();
  for (const object of objects) {
    const nature = natureOf(object);
    if (hidesSomething(object, nature)) hidden.add(object);
    if (nature === "outside") {
      const address = addressOf(object);
      const module = moduleOf(object);
      if (module) enter(module.path, false);
      const isOwn = module || !address;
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
    if (!description.module) continue;
    const mayImport = IMPORT_CALL.test(description.source);
    enter(description.module.path, mayImport);
    if (mayImport) for (const module of workspaceModules.values()) module.variables.forEach(meet);
  }
  for (const polyfill of [...polyfills.sure, ...polyfills.unsure]) {
    const { holder, key, label } = polyfill;
    const name = holder === globalThis ? String(key) : (label.split(/[.[]/)[0] as string);
    if (used.has(name) || objects.has(holder)) for (const each of polyfill.packages) packages.add(each);
  }
  return { hidden, packages };
}
