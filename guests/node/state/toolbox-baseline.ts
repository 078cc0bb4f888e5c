// The user's toolbox files are run afresh by each interpreter, so a checkpoint can only name the state that they lose.
import { toolboxFunctions } from "../given/user-toolbox.ts";
import { isUnchanged, note } from "./contents.ts";
import { classifier, isObject, linksOf } from "./graph.ts";

/** By function, notes of all that it held at the start. */
const baselines = new Map<string, unknown[][]>();

export function markToolbox(): void {
  const natureOf = classifier();
  for (const [name, fn] of toolboxFunctions) {
    const [objects, notes] = [new Set([fn]), [] as unknown[][]];
    for (const object of objects) {
      const nature = natureOf(object);
      if (nature === "outside" || nature === "hidden") continue;
      notes.push(note(object, nature));
      for (const [, value] of linksOf(object, nature, notes.at(-1))) if (isObject(value)) objects.add(value);
    }
    baselines.set(name, notes);
  }
}

export function changedInToolbox(): string[] {
  return [...baselines].flatMap(([name, notes]) => (notes.every(isUnchanged) ? [] : `the toolbox's \`${name}\``));
}
