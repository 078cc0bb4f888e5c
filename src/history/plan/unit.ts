import type { Change, Entry } from "../entry.ts";
import type { ContentStore } from "../store/store.ts";
import type { Holder } from "./open-files.ts";

/** Some state of the workspace, and the contents of its files. */
export interface View {
  at(path: string): Entry | undefined;
  store: ContentStore | undefined;
}

/** What a plan needs to know of the workspace, beyond its paths. */
export interface Context {
  workspace: string;
  store: ContentStore;
  /** Also takes back what has changed since, or may be another session's. */
  force?: boolean;
  /** Why history could not write this entry back, if it could not. */
  lacks(entry: Entry | undefined): string | undefined;
  /** Why this entry must not be overwritten or removed, if it must not. */
  protects(entry: Entry | undefined): string | undefined;
  /** The process, other than one that an undo replaces, that has this file open. */
  holderOf(entry: Entry | undefined): Holder | undefined;
  isGuarded(path: string): boolean;
  /** If the workspace is a linked worktree: why its paths in `.git/` cannot be given their `before`. */
  sharedObstacle?(going: Change[]): string | undefined;
  /** Whether what is at this path must be neither overwritten nor removed. */
  isSpared?(path: string): boolean;
}

/** Paths that go back together or stay together, with one step's changes to them. */
export interface Unit {
  /** How users know it. */
  name: string;
  /** Why it cannot go back, if that is plain before trying. */
  obstacle?: string;
  /** What to take back, in place of the step's own changes to its members. */
  changes: Change[];
  /** Its file is written into, as the session has it open. */
  inPlace?: boolean;
  /** It cannot go back without these paths. */
  needs(path: string): boolean;
  /** These paths stay if it does. */
  binds(path: string): boolean;
  /** What stays although the step added it, and the present state cannot be restored without. */
  added?: string[];
}

export const CHANGED_SINCE = "it has changed since";

export function inUse({ name, pid, isOwn }: Holder): string {
  if (isOwn) return "this session has it open. Close it in a cell first";
  return `${name || "another program"} (process ${pid}) has it open`;
}
