import { join } from "node:path";
import { CellhostError, messageOf } from "../../core/errors.ts";
import { Queue } from "../../core/queue.ts";
import { listWithin } from "../../core/text.ts";
import { type Change, differs, type Entry, foldersAbove, isSame, nameOf, repositoryOf } from "../../history/entry.ts";
import { rewrite } from "../../history/rewrite.ts";
import { Ledger } from "../../history/store/ledger.ts";
import type { WorkspaceIndex } from "../../history/workspace-index.ts";
import { filesKey, type SessionStore } from "../sessions/session-store.ts";
import { getContents } from "./contents.ts";
import { readCopyNote, writeCopyNote } from "./copy-note.ts";
import { type Manifest, readManifest, replaceManifest, type StoredPath } from "./manifest.ts";

/** Keeps a worker's copy of a workspace in step with the cluster's. Where two workers change one path, the later wins. */
export class Replica {
  readonly #store: SessionStore;
  readonly #index: WorkspaceIndex;
  readonly #key: string;
  readonly #queue = new Queue();
  #known?: Manifest;

  constructor(store: SessionStore, index: WorkspaceIndex) {
    this.#store = store;
    this.#index = index;
    this.#key = filesKey(index.settings.workspace);
  }

  /** The cluster's copy wins. A file that only this worker has is sent, unless it is what a killed cell left. */
  open(): Promise<void> {
    return this.#queue.run(async () => {
      const { stateDir, workspace } = this.#index.settings;
      const note = readCopyNote(stateDir, workspace);
      const manifest = await readManifest(this.#store, this.#key);
      const local = [...(await this.#snapshot()).keys()];
      const stale = manifest.revision === 0 ? [] : note?.inUse ? local : (note?.paths ?? []);
      await this.#bring(manifest, [...stale, ...manifest.paths.keys()]);
      await this.#push();
      this.#note(true);
    });
  }

  /** Takes in what other workers have changed. */
  pull(): Promise<void> {
    return this.#queue.run(() => this.#pull());
  }

  /** Sends the changes at and below these paths, or all of them. Gives a notice for what cannot be sent. */
  push(paths?: string[]): Promise<string[]> {
    return this.#queue.run(() => this.#push(paths));
  }

  /** Whether the cluster has this path. */
  holds(path: string): boolean {
    return this.#known?.paths.has(path) ?? false;
  }

  async close(): Promise<void> {
    await this.push();
    this.#note(false);
  }

  async #pull(): Promise<void> {
    const before = this.#known?.paths ?? new Map<string, StoredPath>();
    const manifest = await readManifest(this.#store, this.#key, this.#known);
    if (manifest === this.#known) return;
    // NATS has come back without its storage, and this copy may be the only one.
    if (manifest.revision === 0) this.#known = manifest;
    const paths = manifest.revision === 0 ? [] : [...before.keys(), ...manifest.paths.keys()];
    await this.#bring(
      manifest,
      paths.filter((path) => !isSame(entryOf(before.get(path)), entryOf(manifest.paths.get(path)))),
    );
  }

  /** Makes these paths what the manifest says. */
  async #bring(manifest: Manifest, paths: string[]): Promise<void> {
    const now = await this.#snapshot();
    const all = [...new Set(paths)].map((path) => ({
      path,
      before: entryOf(manifest.paths.get(path)),
      after: now.get(path),
    }));
    const changes = all.filter(differs);
    for (const { path } of changes) await this.#download(manifest.paths.get(path));
    // What the cluster never had would be gone for good.
    const isOwn = ({ path, after }: Change) => after && !isSame(after, entryOf(this.#known?.paths.get(path)));
    const entry = changes.some(isOwn) ? ({ key: Ledger.newKey(), kind: "sync" } as const) : undefined;
    const { left } = await rewrite(this.#index, [changes], { entry, force: true, evenIfOpen: true });
    const [missing] = left.filter(({ path }) => manifest.paths.has(path));
    if (missing) {
      throw new CellhostError(
        "unavailable",
        `The worker could not get ${JSON.stringify(missing.path)} from the cluster: ${missing.reason}. Try again.`,
      );
    }
    this.#known = manifest;
  }

  async #download(stored: StoredPath | undefined): Promise<void> {
    const { store, settings } = this.#index;
    if (stored?.kind !== "file" || !store || store.has(stored.digest, stored.size)) return;
    await getContents(this.#store.checkpoints, stored.object, store, join(settings.stateDir, "tmp"));
  }

  /** A repository stays on its worker, as merging two workers' changes path by path would damage it. */
  async #snapshot(): Promise<Map<string, Entry>> {
    const isShared = ([path, { kind }]: [string, Entry]) =>
      kind !== "opaque" && nameOf(path) !== ".git" && !repositoryOf(path);
    return new Map([...(await this.#index.snapshot())].filter(isShared));
  }

  async #push(within?: string[]): Promise<string[]> {
    const known = this.#known?.paths ?? new Map<string, StoredPath>();
    const now = await this.#snapshot();
    const isWanted = within ? related(within) : () => true;
    const paths = [...new Set([...now.keys(), ...known.keys()])];
    const changed = paths.filter((path) => isWanted(path) && !isSame(now.get(path), entryOf(known.get(path))));
    const unsent = changed.filter((path) => this.#index.lacks(now.get(path)));
    const uploaded = new Map<string, string>();

    for (
      let manifest = this.#known;
      manifest && changed.length > 0;
      manifest = await readManifest(this.#store, this.#key)
    ) {
      const objects = new Map(uploaded);
      for (const stored of manifest.paths.values())
        if (stored.kind === "file") objects.set(stored.digest, stored.object);
      const next = new Map(manifest.paths);
      for (const path of changed) {
        const entry = this.#index.lacks(now.get(path)) ? undefined : now.get(path);
        if (entry?.kind === "file") {
          const { mode, size, digest = "" } = entry;
          const source = this.#index.store?.pathOf(digest) ?? "";
          const object = objects.get(digest) ?? (await this.#store.checkpoints.putFile(this.#key, source));
          if (!objects.has(digest)) for (const map of [objects, uploaded]) map.set(digest, object);
          next.set(path, { kind: "file", mode, size, digest, object });
        } else if (entry?.kind === "folder") next.set(path, { kind: "folder", mode: entry.mode });
        else if (entry?.kind === "link") next.set(path, entry);
        else next.delete(path);
      }
      const written = await replaceManifest(this.#store, this.#key, manifest, {
        paths: next,
        generation: manifest.generation,
      });
      if (!written) continue;
      // What other workers changed meanwhile is still to be pulled, so the revision is left unknown.
      const own = new Map(known);
      for (const path of changed) own.delete(path);
      for (const path of changed) if (next.has(path)) own.set(path, next.get(path) as StoredPath);
      this.#known = manifest === this.#known ? written : { ...written, paths: own, revision: -1 };
      break;
    }
    const reason = this.#index.lacks(now.get(unsent[0] ?? ""));
    return reason
      ? [`These files stay on this worker, and do not move with the session (${reason}): ${listWithin(unsent, 400)}.`]
      : [];
  }

  #note(inUse: boolean): void {
    const { stateDir, workspace } = this.#index.settings;
    const { paths, generation } = this.#known ?? {};
    writeCopyNote(stateDir, workspace, { inUse, generation, paths: [...(paths?.keys() ?? [])] });
  }
}

export function unsentNotice(error: unknown): string[] {
  return [`The changed files have not reached the cluster, and would be lost with this worker: ${messageOf(error)}`];
}

/** History compares files by their contents, so what the file system would say of this one does not matter. */
function entryOf(stored: StoredPath | undefined): Entry | undefined {
  return stored?.kind === "file" ? { ...stored, inode: 0, mtimeMs: 0, ctimeMs: 0 } : stored;
}

/** Tells whether a path is one of these, or lies above or below one. */
function related(given: string[]): (path: string) => boolean {
  const upwards = (path: string) => [path, ...foldersAbove(path)].filter(Boolean);
  const named = new Set(given.map((path) => path.replace(/\/$/, "")));
  const above = new Set([...named].flatMap(upwards));
  return (path) => above.has(path) || upwards(path).some((each) => named.has(each));
}
