import { type FSWatcher, readFileSync, statfsSync, watch } from "node:fs";
import { codeOf } from "../../core/errors.ts";
import type { Folder } from "../folder.ts";

/** The names to look at again, by folder. */
export type Hints = Map<string, Set<string>>;

/** The hint that all of a folder must be listed again. */
export const WHOLE = ".";

/** NFS, SMB, CIFS, SMB2, 9p, FUSE, Ceph, Lustre, AFS, GPFS, GFS2, OCFS2 and VirtualBox: others change them unheard. */
const REMOTE = new Set([
  0x6969, 0x517b, 0xff534d42, 0xfe534d42, 0x01021997, 0x65735546, 0x00c36400, 0x0bd00bd0, 0x5346414f, 0x47504653,
  0x01161970, 0x7461636f, 0x786f4256,
]);
const MAX_NAMES = 10_000;

// All the watches of a process share one queue in the kernel, and Node says nothing when that overflows. But the queue
// is always read to its end, so an overflow shows as a great many events in one turn of the event loop.
let burst = 0;
let floods = 0;
let watches = 0;
let limits: { burst: number; watches: number } | undefined;

/** Hears where a workspace may have changed. What it cannot hear, it has scanned. */
export class Watcher {
  /** Why some folders are scanned at every turn, if that is unusual here. */
  trouble?: string;
  /** Whether some folder is on another machine, with another clock. */
  remote = false;
  onEvent?: () => void;
  readonly #handles = new Map<string, FSWatcher>();
  readonly #unwatched = new Set<string>();
  readonly #maxWatches: number;
  #hints: Hints = new Map();
  #floods = floods;

  constructor(maxWatches = Number.POSITIVE_INFINITY) {
    this.#maxWatches = maxWatches;
  }

  get quiet(): boolean {
    return this.#hints.size === 0 && this.#unwatched.size === 0 && this.#floods === floods;
  }

  /** Whether every look at the workspace has some folders to list. */
  get scans(): boolean {
    return this.#unwatched.size > 0;
  }

  /** Whether any folder is watched, and so is not scanned. */
  get hears(): boolean {
    return this.#handles.size > 0;
  }

  /** Call before listing the folder. On other systems than Linux, events come too late to be of use. `as` is where to look. */
  watch(path: string, folder: Folder, as = path): void {
    const earlier = this.#handles.get(path);
    const handle = process.platform === "linux" ? this.#start(as, folder, earlier !== undefined) : undefined;
    this.drop(path);
    if (handle) this.#handles.set(path, handle);
    else this.#unwatched.add(as);
  }

  drop(path: string): void {
    this.#unwatched.delete(path);
    const handle = this.#handles.get(path);
    if (!handle) return;
    this.#handles.delete(path);
    handle.close();
    watches--;
    countEvent(); // The kernel queues one for a watch that ends.
  }

  /** Has the folder listed at every turn, until it is watched again. */
  distrust(path: string): void {
    this.#unwatched.add(path);
  }

  distrustAll(): void {
    this.#floods = -1;
  }

  hint(folder: string, name: string): void {
    const names = this.#hints.get(folder) ?? new Set();
    this.#hints.set(folder, names.add(names.size < MAX_NAMES ? name : WHOLE));
  }

  take(): Hints {
    for (const path of this.#unwatched) this.hint(path, WHOLE);
    if (this.#floods !== floods) for (const path of this.#handles.keys()) this.hint(path, WHOLE);
    this.#floods = floods;
    const hints = this.#hints;
    this.#hints = new Map();
    return hints;
  }

  close(): void {
    for (const path of this.#handles.keys()) this.drop(path);
  }

  #start(path: string, folder: Folder, replaces: boolean): FSWatcher | undefined {
    limits ??= { burst: setting("max_queued_events", 16_384) / 2, watches: setting("max_user_watches", 8192) / 2 };
    const tooFew = "the system allows too few watches (fs.inotify.max_user_watches and max_user_instances)";
    if (!replaces && (watches >= limits.watches || this.#handles.size >= this.#maxWatches)) return this.#cannot(tooFew);
    if (isRemote(folder)) {
      this.remote = true;
      return this.#cannot("they are on a network or FUSE file system");
    }
    try {
      // An event of the folder itself comes with the last name in this path.
      const handle = watch(`${folder.path}/${WHOLE}`, { persistent: false }, (_, name) => {
        countEvent();
        this.hint(path, name === null || name.includes("\ufffd") ? WHOLE : name);
        this.onEvent?.();
      });
      watches++;
      return handle.on("error", () => this.distrust(path));
    } catch (error) {
      return codeOf(error) === "EACCES" ? undefined : this.#cannot(tooFew);
    }
  }

  #cannot(reason: string): undefined {
    this.trouble = reason;
  }
}

export function isRemote(folder: Folder): boolean {
  return REMOTE.has(statfsSync(folder.path).type >>> 0);
}

function countEvent(): void {
  if (burst === 0) {
    setImmediate(() => {
      burst = 0;
    }).unref();
  }
  if (++burst >= (limits?.burst ?? 0)) floods++;
}

function setting(name: string, usual: number): number {
  try {
    return Number(readFileSync(`/proc/sys/fs/inotify/${name}`, "latin1")) || usual;
  } catch {
    return usual;
  }
}
