import { readVariable } from "../compile/accessors.ts";
import { bindings } from "../namespace.ts";
import { workspaceModules } from "../workspace-modules.ts";
import { classifier, isObject, linksOf } from "./graph.ts";
import { inModule } from "./naming.ts";
import { patches, valueIn, withUnsure } from "./patches.ts";

/** The variables, the session's and its modules', and the patches that hold one of these objects. */
export function holdersOf(objects: Set<object>): string[] {
  if (objects.size === 0) return [];
  const own = bindings();
  const roots = [...own].map(([name, { value }]): [string, unknown] => [`\`${name}\``, value]);
  for (const patch of withUnsure(patches())) roots.push([`\`${patch.label}\``, valueIn(patch)]);
  const inModules = new Set<unknown>();
  for (const { path, variables } of workspaceModules.values()) {
    for (const [name, accessor] of variables) {
      // One that a cell has imported is named once.
      const isImported = isObject(readVariable(accessor)) && own.get(name)?.value === readVariable(accessor);
      roots.push([isImported ? `\`${name}\`` : inModule(name, path), accessor]);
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
