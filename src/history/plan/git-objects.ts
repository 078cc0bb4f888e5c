// Which objects a repository's state names, and whether it has them. gitformat-pack describes a pack's index.
import { type Change, type Entry, foldersAbove, isUnder, nameOf, repositoryOf } from "../entry.ts";
import { readAt } from "../store/contents.ts";
import type { ContentStore } from "../store/store.ts";
import { readIndex } from "./git-index.ts";

export const MAX_READ_BYTES = 256 << 20;
const NAMING = /\/(refs\/|logs\/|packed-refs$|HEAD$)/;
export const ID = "[\\da-f]{40}(?:[\\da-f]{24})?";
const SUBMODULE_MODE = `${0o160000} `;
const FAN_OUT_AT = 8;
const IDS_AT = FAN_OUT_AT + 256 * 4;

/** The repository as it would be. */
export interface Objects {
  at(path: string): Entry | undefined;
  children(folder: string): string[];
}

/** Whether taking back a change would name an object that has been pruned since, which would damage the repository. */
export function namesLostObject({ path, before, after }: Change, objects: Objects, store: ContentStore): boolean {
  const root = repositoryOf(path) ?? path;
  const folder = foldersAbove(path).find((above) => isUnder(above, root) && objects.at(`${above}/objects`));
  // A repository can borrow another's objects, which are out of sight.
  if (!folder || objects.at(`${folder}/objects/info/alternates`)) return false;
  const named = new Set(idsIn(path, store.read(after, MAX_READ_BYTES)));
  const isLoose = (id: string) => objects.at(`${folder}/objects/${id.slice(0, 2)}/${id.slice(2)}`);
  let missing = idsIn(path, store.read(before, MAX_READ_BYTES)).filter(
    (id) => !named.has(id) && /[^0]/.test(id) && !isLoose(id),
  );
  for (const index of objects.children(`${folder}/objects/pack`).filter((each) => each.endsWith(".idx"))) {
    if (missing.length === 0) break;
    using file = store.open(objects.at(index));
    missing = file ? missing.filter((id) => !isInPack(file.fd, Buffer.from(id, "hex"))) : [];
  }
  return missing.length > 0;
}

export function idsIn(path: string, bytes: Buffer | undefined): string[] {
  if (nameOf(path) === "index") {
    return (readIndex(bytes) ?? []).flatMap(({ id, traits }) => (traits.startsWith(SUBMODULE_MODE) ? [] : id));
  }
  // A line of a reflog begins with two ids, and its message can hold anything.
  const lines = NAMING.test(path)
    ? bytes?.toString("latin1").matchAll(new RegExp(`^\\^?(${ID})(?: (${ID}))?\\b`, "gm"))
    : [];
  return [...(lines ?? [])].flatMap(([, first = "", second]) => (second ? [first, second] : first));
}

export function isInPack(fd: number, id: Buffer): boolean {
  const countUpTo = (byte: number) =>
    byte < 0 ? 0 : Buffer.concat([readAt(fd, FAN_OUT_AT + 4 * byte, 4)], 4).readUInt32BE();
  for (let [low, high] = [countUpTo(id.readUInt8() - 1), countUpTo(id.readUInt8())]; low < high; ) {
    const middle = Math.floor((low + high) / 2);
    const order = id.compare(readAt(fd, IDS_AT + middle * id.length, id.length));
    if (order === 0) return true;
    [low, high] = order < 0 ? [low, middle] : [middle + 1, high];
  }
  return false;
}
