// How notices refer to parts of the state.
import { types } from "node:util";
import { listWithin } from "../../../src/core/text.ts";
import { ownValue } from "../checkpoint/internals.ts";
import { inWorkspace } from "../modules.ts";
import { bindings } from "../namespace.ts";
import type { Descriptor } from "./descriptors.ts";
import { isObject } from "./graph.ts";

/** The host cuts a longer notice. */
const MAX_LIST_LENGTH = 3000;

/** A notice for each opening that has names to go with it. */
export function sentences(lists: [opening: string, names: string[]][]): string[] {
  return lists.flatMap(([opening, names]) => (names.length > 0 ? `${opening}: ${list(names)}.` : []));
}

function list(names: Iterable<string>): string {
  return listWithin([...new Set(names)], MAX_LIST_LENGTH);
}

export function inModule(variable: string, path: string): string {
  return `\`${variable}\` in ${inWorkspace(path)}`;
}

/** Each file by its path, with the variables that hold its number, or a stream or a handle on it. */
export function describeOpenFiles(descriptors: Descriptor[]): string[] {
  const variables = [...bindings()];
  return descriptors.map(({ fd, path, handle }) => {
    const holds = (value: unknown) =>
      isObject(value)
        ? value === handle?.deref() || (!types.isProxy(value) && ownValue(value, "fd") === fd)
        : value === fd;
    const names = variables.flatMap(([name, { value }]) => (holds(value) ? `\`${name}\`` : []));
    return inWorkspace(path) + (names.length > 0 ? ` (${names.join(", ")})` : "");
  });
}
