import { join } from "node:path";
import { Queue } from "../../core/queue.ts";
import type { Entry } from "../../history/entry.ts";
import type { AttemptStore, ContentStore, Step } from "../../history/index.ts";
import { getContents } from "../files/contents.ts";
import type { ObjectStore } from "../wire/object-store.ts";
import type { Lease } from "./lease.ts";

/** A cell that changed more than this can be resumed only by a worker that has the copies. */
const MAX_BYTES = 256 * 2 ** 20;

/** The object that has an unfinished cell's step, and those that have the files' earlier contents. */
export interface AttemptObjects {
  step: string;
  contents: string[];
}

/** What the `step` object holds. `contents` names an object for each digest. */
interface Stored {
  step: Step;
  contents: Record<string, string>;
}

/** Keeps what a named session's cell has done to files in JetStream, so that any worker can put it back to resume it. */
export class StoredAttempt implements AttemptStore {
  readonly #objects: ObjectStore;
  readonly #lease: Lease;
  readonly #scratch: string;
  readonly #queue = new Queue();
  #contents: Stored["contents"] = {};
  #saved = "";

  constructor(objects: ObjectStore, lease: Lease, stateDir: string) {
    this.#objects = objects;
    this.#lease = lease;
    this.#scratch = join(stateDir, "tmp");
  }

  async load(store: ContentStore): Promise<Step | undefined> {
    const { attempt } = this.#lease.entry;
    const text = attempt && (await this.#objects.getText(attempt.step));
    if (!text) return undefined;
    const { step, contents } = JSON.parse(text) as Stored;
    for (const { digest = "", size } of neededBy(step)) {
      const object = contents[digest];
      // If there is no room for it, the resume is refused and says why.
      if (object && !store.has(digest, size))
        await getContents(this.#objects, object, store, this.#scratch).catch(() => {});
    }
    this.#contents = contents;
    return step;
  }

  save(current: () => Step | undefined, store: ContentStore): Promise<void> {
    return this.#queue.run(async () => {
      const step = current();
      // Time passing and calls being counted are not worth a write.
      const text = step?.changes.length ? JSON.stringify({ ...step, calls: {}, busyMs: 0 }) : "";
      if (text ? text === this.#saved : !this.#lease.entry.attempt) return;
      const contents: Stored["contents"] = {};
      let bytes = 0;
      for (const { digest = "", size } of step ? neededBy(step) : []) {
        const path = store.pathOf(digest);
        if (!path || digest in contents || bytes + size > MAX_BYTES) continue;
        bytes += size;
        contents[digest] = this.#contents[digest] ?? (await this.#objects.putFile(this.#lease.key, path));
      }
      const name = text && (await this.#objects.putText(JSON.stringify({ step, contents }), this.#lease.key));
      this.#contents = {}; // If the write fails, it is not known which of them the entry still has.
      await this.#lease.update({ attempt: name ? { step: name, contents: Object.values(contents) } : undefined });
      [this.#contents, this.#saved] = [contents, text];
    });
  }
}

/** What each changed file held at first, and what others made of it, the smallest first. */
function neededBy({ changes }: Step) {
  const first = new Map(changes.toReversed().map(({ path, before }) => [path, before]));
  const entries: (Entry | undefined)[] = [...first.values(), ...changes.map(({ by, after }) => by && after)];
  return entries.filter((entry) => entry?.kind === "file").sort((a, b) => a.size - b.size);
}
