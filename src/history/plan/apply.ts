import * as fs from "node:fs";
import { codeOf } from "../../core/errors.ts";
import { type Change, type Entry, type FileEntry, fileEntry, isSame, nameOf, parentOf } from "../entry.ts";
import { draftName, Folder, type OpenFile, reasonOf, toSystem } from "../folder.ts";
import type { Root } from "../graft.ts";
import { pace } from "../pace.ts";
import { hashStart } from "../store/contents.ts";
import type { ContentStore } from "../store/store.ts";
import { CACHES } from "../watch/coverage.ts";
import type { Stage } from "./draft.ts";
import { CHANGED_SINCE } from "./unit.ts";

const OWNER_ALL = 0o700;

export interface Writing {
  root: Root;
  store: ContentStore;
  /** When each file is to say that it was last changed. */
  times: Map<Entry, number>;
  /** What each file became on the disk, since a later stage may have to replace it. */
  written: Map<Entry | undefined, FileEntry>;
  /** Whether to write into the file that is there. It must be if the session has it open, and must not be in a database. */
  inPlace(edit: Change): boolean | undefined;
}

/** Carries the stages out, and gives why each path failed that did. The others go on. */
export async function applyStages(stages: Stage[], writing: Writing): Promise<Map<string, string>> {
  const failed = new Map<string, string>();
  for (const stage of stages) {
    if ("edits" in stage) await applyEdits(stage.edits, writing, failed);
    else {
      try {
        rename(writing.root, stage);
      } catch (error) {
        failed.set(stage.from, `it could not be renamed to ${stage.to}: ${reasonOf(error)}`);
      }
      await pace();
    }
  }
  return failed;
}

function rename(root: Root, { from, to, entry }: Exclude<Stage, { edits: unknown }>): void {
  using source = Folder.open(root, parentOf(from));
  using target = Folder.open(root, parentOf(to));
  const fold = (path: string) => path.normalize().toLowerCase();
  // On a disk that ignores case, the new name can lead to the very thing that is being renamed.
  const isTaken = target.stat(nameOf(to)) && (fold(from) !== fold(to) || target.names().includes(nameOf(to)));
  if (isTaken || source.stat(nameOf(from))?.isFile() !== (entry.kind === "file")) throw new Error(CHANGED_SINCE);
  fs.renameSync(source.at(nameOf(from)), target.at(nameOf(to)));
}

async function applyEdits(planned: Change[], writing: Writing, failed: Map<string, string>): Promise<void> {
  const edits = planned.map((edit) => ({ ...edit, before: writing.written.get(edit.before) ?? edit.before }));
  async function each(list: Change[], act: (parent: Folder, name: string, edit: Change) => unknown): Promise<void> {
    for (const edit of list) {
      if (failed.has(edit.path)) continue;
      try {
        using parent = Folder.open(writing.root, parentOf(edit.path));
        await act(parent, nameOf(edit.path), edit);
      } catch (error) {
        const isFull = codeOf(error) === "ENOSPC" || codeOf(error) === "EDQUOT";
        failed.set(
          edit.path,
          isFull ? "the disk is full. Make room, and `cellhost restore PATH` tries again" : reasonOf(error),
        );
      }
      await pace();
    }
  }
  const locked = edits.filter(({ before }) => before?.kind === "folder" && (before.mode & OWNER_ALL) !== OWNER_ALL);
  const cleared = edits.filter(({ before, after }) => before && before.kind !== after?.kind);
  const filled = edits.filter(({ after }) => after);
  const folders = edits.filter(({ after }) => after?.kind === "folder");

  await each(locked, (parent, name, { before }) => setMode(parent, name, before, OWNER_ALL));
  await each(cleared.reverse(), clear);
  await each(filled, (parent, name, edit) => fill(parent, name, edit, writing));
  await each(folders.reverse(), (parent, name, { after }) => setMode(parent, name, after));
}

function setMode(parent: Folder, name: string, entry: Entry | undefined, more = 0): void {
  using folder = parent.enter(name);
  if (entry?.kind === "folder") folder.setMode(entry.mode | more);
}

async function clear(parent: Folder, name: string, { before }: Change): Promise<void> {
  if (before?.kind !== "folder") {
    expectAt(parent, name, before);
    return fs.unlinkSync(parent.at(name));
  }
  using folder = parent.enter(name);
  const names = folder.names();
  if (!names.every((each) => CACHES.has(each))) throw new Error("it holds files that stay");
  for (const cache of names) await folder.remove(cache);
  fs.rmdirSync(parent.at(name));
}

async function fill(parent: Folder, name: string, edit: Change, writing: Writing): Promise<void> {
  const { before, after } = edit;
  const there = before?.kind === after?.kind ? before : undefined;
  if (after?.kind === "folder") {
    if (!there) fs.mkdirSync(parent.at(name), OWNER_ALL);
  } else if (after?.kind === "link") {
    expectAt(parent, name, there);
    const draft = parent.at(draftName());
    fs.symlinkSync(toSystem(after.target), draft);
    fs.renameSync(draft, parent.at(name));
  } else if (after?.kind === "file") {
    if (there?.kind === "file" && (await rewrite(parent, name, there, after, writing.inPlace(edit), writing))) return;
    await parent.writeFile(
      name,
      async (file) => {
        fs.fchmodSync(file.fd, 0o600);
        await writing.store.copyTo(file, after);
        finish(file, after, writing);
      },
      (commit) => {
        expectAt(parent, name, there);
        commit();
      },
    );
  }
}

/**
 * Changes a file where it is, so that whatever has it open goes on using it. That is safe against a kill if only its
 * mode differs, or if it was only added to and can be cut back.
 */
async function rewrite(
  parent: Folder,
  name: string,
  now: FileEntry,
  wanted: FileEntry,
  inPlace: boolean | undefined,
  writing: Writing,
) {
  const isModeOnly = isSame({ ...now, mode: wanted.mode }, wanted);
  if (!isModeOnly && !(inPlace ?? wanted.size < now.size)) return false;
  let file: OpenFile;
  try {
    file = parent.openFile(name, isModeOnly ? fs.constants.O_RDONLY : fs.constants.O_RDWR);
  } catch (error) {
    if (codeOf(error) === undefined) throw error;
    return false; // It is read-only or running, and can still be replaced.
  }
  using _ = file;
  const isCut = !isModeOnly && wanted.size < now.size && (await hashStart(file.fd, wanted.size)) === wanted.digest;
  // Another name of the same file may lie outside the workspace.
  if (file.stats.nlink > 1 || !(isModeOnly || isCut || inPlace)) return false;
  if (!isSame(fileEntry(fs.fstatSync(file.fd)), now)) throw new Error(CHANGED_SINCE);
  if (!isModeOnly && !isCut) await writing.store.copyTo(file, wanted);
  if (!isModeOnly) fs.ftruncateSync(file.fd, wanted.size);
  finish(file, wanted, writing, isModeOnly && now.mode !== wanted.mode);
  return true;
}

function finish({ fd }: OpenFile, entry: FileEntry, { times, written }: Writing, keepsTime = false): void {
  const seconds = (times.get(entry) ?? Date.now()) / 1000;
  fs.fchmodSync(fd, entry.mode);
  if (!keepsTime) fs.futimesSync(fd, seconds, seconds);
  written.set(entry, fileEntry(fs.fstatSync(fd)));
}

/** The last look before something is replaced, since a person can save a file at any moment. */
function expectAt(parent: Folder, name: string, expected: Entry | undefined): void {
  const stats = parent.stat(name);
  const isLink = stats?.isSymbolicLink() && expected?.kind === "link" && parent.readLink(name) === expected.target;
  if (stats ? isLink || (stats.isFile() && isSame(fileEntry(stats), expected)) : !expected) return;
  throw new Error(CHANGED_SINCE);
}
