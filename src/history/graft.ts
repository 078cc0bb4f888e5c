// A linked worktree or a submodule keeps its HEAD, index and branches outside the workspace. History sees them where an
// ordinary repository has them, in `.git/`, so all that it knows about repositories holds for these too.
import { join } from "node:path";
import { entryAt, isWithin } from "../files/paths.ts";
import { type LinkedRepository, linkedRepository } from "../sandbox/git-link.ts";
import { foldersAbove } from "./entry.ts";

/** A workspace as history sees it. */
export interface Root {
  path: string;
  /** The paths that really lie elsewhere, with their real paths. */
  grafts: ReadonlyMap<string, string>;
  repository?: LinkedRepository;
}

export function rootOf(workspace: string): Root {
  const repository = linkedRepository(workspace, [workspace]);
  if (!repository || isWithin(repository.common, [workspace])) return { path: workspace, grafts: new Map() };
  const { own, common } = repository;
  const logs = entryAt(join(common, "logs/refs")) ? ["logs/refs"] : [];
  const shared = own === common ? [] : ["refs", "packed-refs", ...logs];
  const grafts = new Map([
    [".git", own],
    // A cell can delete the file that the folder takes the place of.
    [".git/gitfile", join(workspace, ".git")],
    ...shared.map((name) => [`.git/${name}`, join(common, name)] as const),
  ]);
  return { path: workspace, grafts, repository };
}

export function realPathOf({ path: workspace, grafts }: Root, path: string): string {
  const graft = [path, ...foldersAbove(path)].find((each) => grafts.has(each));
  return graft ? `${grafts.get(graft)}${path.slice(graft.length)}` : `${workspace}/${path}`;
}
