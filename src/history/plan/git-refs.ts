// A ref is a file of its own or, failing that, a line of `packed-refs`, and `git gc` moves it from one to the other.
import { type Change, differs, type Entry, isFolder, nameOf, net, parentOf, repositoryOf } from "../entry.ts";
import type { ContentStore } from "../store/store.ts";
import { ID, MAX_READ_BYTES } from "./git-objects.ts";
import type { View } from "./unit.ts";

const REF = /^(.*?\.git(?:\/modules\/.+?)?)\/(refs\/(?:(?:heads|tags|notes)\/.+|stash))$/;

/** The branch that a `HEAD` in this folder names, as the path of its file. */
export function branchOf(folder: string, head: Entry | undefined, store: View["store"]): string | undefined {
  const [, ref] = /^ref: (refs\/[^\n]+)/.exec(store?.read(head, 4096)?.toString() ?? "") ?? [];
  return ref && `${folder.replace(/\/worktrees\/[^/]+$/, "")}/${ref}`;
}

/** The newest stash, if this path is its log, whose lines are the earlier ones. */
export function stashOf(path: string): string | undefined {
  return repositoryOf(path) && path.endsWith("/logs/refs/stash")
    ? path.replace(/logs\/(?=refs\/stash$)/, "")
    : undefined;
}

/** Each branch, tag, stash and detached HEAD that these changes have moved or removed, with the start of its former id. */
export function formerTips(changes: Change[], at: View["at"], store: ContentStore): string[] {
  const moved = changes.filter((change) => repositoryOf(change.path) && differs(change));
  const before = new Map(moved.map((change) => [change.path, change.before]));
  const [was, is] = [
    tipFinder((path) => (before.has(path) ? before.get(path) : at(path)), store),
    tipFinder(at, store),
  ];
  const paths = moved.flatMap(({ path, before }) =>
    nameOf(path) === "packed-refs" ? [...packedIn(path, before, store).keys()] : path,
  );
  const tips = [...new Set(paths)].flatMap((path) => {
    const id = (REF.test(path) || /(\.git|\/worktrees\/[^/]+)\/HEAD$/.test(path)) && was(path);
    return id && id !== is(path) ? { path, id, rank: path.includes("/refs/tags/") ? 2 : is(path) ? 0 : 1 } : [];
  });
  // A notice has room for only a few. Each commit is named once before any is named again, and tags come last.
  tips.sort((a, b) => a.rank - b.rank);
  const firsts = new Map(tips.toReversed().map((tip) => [tip.id, tip]));
  return [...new Set([...tips.filter((tip) => firsts.get(tip.id) === tip), ...tips])].map(
    ({ path, id }) => `${path.replace(/^\.git\/(refs\/(heads\/|tags\/)?)?/, "")} was at ${id.slice(0, 10)}`,
  );
}

/** Whether these changes gave the ref at this path another id, or the stash another log. Nothing if the path is no ref. */
export function altersRef(path: string, changes: Change[], store: View["store"]): boolean | undefined {
  const list = packedRefsOf(path);
  if (!list || !store) return undefined;
  if (changes.some((change) => stashOf(change.path) === path && differs(change))) return true;
  const own = changes.filter((change) => (change.path === path || change.path === list) && differs(change));
  if (own.some(({ before, after }) => isFolder(before) || isFolder(after))) return undefined;
  if (!own.some((change) => change.path === list)) return own.length > 0;
  const whole = net(own);
  const [before, after] = (["before", "after"] as const).map((side) =>
    tipFinder((each) => whole.find((change) => change.path === each)?.[side], store)(path),
  );
  return before !== after;
}

/**
 * What gives the ref at this path the id that it had before these changes, and leaves every other ref alone. Nothing if
 * the path is no ref, and the reason if that cannot be done.
 */
export function refChanges(path: string, changes: Change[], { at, store }: View): Change[] | string | undefined {
  const packedPath = packedRefsOf(path);
  const [loose, packed] = [path, packedPath].map((each) => changes.find((change) => change.path === each));
  if (!packedPath || !store || [at(path), loose?.before, loose?.after].some(isFolder)) return undefined;
  const log = changes.filter((change) => stashOf(change.path) === path);
  if (loose?.before) return [loose, ...log];
  if (packed?.before && !store.read(packed.before, MAX_READ_BYTES))
    return "history has no copy of packed-refs from then";
  const id = packedIn(packedPath, packed?.before, store).get(path);
  if (!id) {
    const isPacked = packedIn(packedPath, at(packedPath), store).has(path);
    return isPacked ? "it did not exist then, and only git can remove it from packed-refs" : [{ path }, ...log];
  }
  const bytes = Buffer.from(`${id}\n`);
  return [
    {
      path,
      before: { ...(packed?.before as Entry & { kind: "file" }), size: bytes.length, digest: store.addBytes(bytes) },
    },
    ...log,
  ];
}

function packedRefsOf(path: string): string | undefined {
  const [, folder] = REF.exec(path) ?? [];
  return folder && `${folder}/packed-refs`;
}

function tipFinder(at: View["at"], store: ContentStore): (path: string) => string | undefined {
  const packed = new Map<string, Map<string, string>>();
  return (path) => {
    const list = packedRefsOf(path);
    if (at(path) || !list) return new RegExp(`^${ID}`).exec(store.read(at(path), 1024)?.toString() ?? "")?.[0];
    if (!packed.has(list)) packed.set(list, packedIn(list, at(list), store));
    return packed.get(list)?.get(path);
  };
}

/** The ids in a `packed-refs`, by the paths that their own files would have. */
function packedIn(path: string, entry: Entry | undefined, store: View["store"]): Map<string, string> {
  const lines =
    store
      ?.read(entry, MAX_READ_BYTES)
      ?.toString()
      .matchAll(new RegExp(`^(${ID}) (.+)$`, "gm")) ?? [];
  return new Map([...lines].map(([, id = "", ref]) => [`${parentOf(path)}/${ref}`, id]));
}
