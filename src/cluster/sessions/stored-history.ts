import { mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type ContentStore, contentsNeeded, Timeline } from "../../history/index.ts";
import { type Checkpoint, CheckpointStore } from "../../states/store.ts";
import { getContents } from "../files/contents.ts";
import type { ObjectStore } from "../wire/object-store.ts";
import type { Lease } from "./lease.ts";

/** So much goes to JetStream of earlier variables, and as much of files' contents. The marks' variables go in any case. */
const MAX_BYTES = 64 * 2 ** 20;
const MAX_CONTENTS = 500;

/** The object that has a session's `Stored` history, and all those that it names. */
export interface HistoryObjects {
  index: string;
  objects: string[];
}

interface Stored {
  /** The state that the variables were in. */
  stateStep: number;
  timeline: string;
  earlier: Checkpoint[];
  /** An object for each digest. */
  parts: Record<string, string>;
  contents: Record<string, { object: string; size: number }>;
}

/** Keeps a named session's history in JetStream while no worker has it. `folder` is the session's on this one. */
export class StoredHistory {
  readonly #objects: ObjectStore;
  readonly #lease: Lease;
  readonly #folder: string;
  #known: Pick<Stored, "parts" | "contents"> = { parts: {}, contents: {} };

  constructor(objects: ObjectStore, lease: Lease, folder: string) {
    this.#objects = objects;
    this.#lease = lease;
    this.#folder = folder;
  }

  /** Call when the present checkpoint is in the folder, and before the kernel opens. */
  async load(store: ContentStore | undefined): Promise<void> {
    const { history, checkpoint } = this.#lease.entry;
    const text = history && (await this.#objects.getText(history.index));
    const stored = text ? (JSON.parse(text) as Stored) : undefined;
    const present = checkpoint?.step ?? 0;
    if (!stored || stored.stateStep > present) return;
    const states = new CheckpointStore(this.#folder);
    mkdirSync(join(this.#folder, "parts"), { recursive: true, mode: 0o700 });
    for (const [digest, object] of Object.entries(stored.parts))
      if (/^[\da-f]{64}$/.test(digest) && !states.hasPart(digest))
        await this.#objects.getFile(object, this.#part(digest));
    for (const each of stored.earlier) if (Number.isInteger(each.step)) await states.commit(each, "earlier");
    // If there is no room for one, an undo names the file that it lacks.
    for (const [digest, { object, size }] of Object.entries(stored.contents))
      if (store && !store.has(digest, size))
        await getContents(this.#objects, object, store, this.#folder).catch(() => {});
    writeFileSync(join(this.#folder, "history.jsonl"), stored.timeline, { mode: 0o600 });
    this.#known = stored;
    if (stored.stateStep === present) return;

    const timeline = new Timeline(Number.POSITIVE_INFINITY, this.#folder);
    const label = "the cells of a worker that was lost";
    timeline.add({ t: "begin", id: present, from: stored.stateStep, label, beganMs: Date.now() });
    timeline.add({ t: "end", changes: [], cutOff: true, told: true });
    timeline.close();
  }

  async save(stateStep: number, store: ContentStore | undefined): Promise<void> {
    const { state } = new Timeline(Number.POSITIVE_INFINITY, this.#folder);
    if (!state.root) return;
    const { key, entry } = this.#lease;
    const timeline = readFileSync(join(this.#folder, "history.jsonl"), "utf8");
    const stored: Stored = { stateStep, timeline, earlier: [], parts: {}, contents: {} };
    const isMarked = ({ step }: Checkpoint) => state.marks.some(({ to }) => to === step);
    const states = new CheckpointStore(this.#folder);
    const all = [...states.list().slice(0, 1), ...states.list("earlier")].flatMap(({ checkpoint }) => checkpoint ?? []);
    let room = MAX_BYTES;
    for (const checkpoint of new Set([...all.filter(isMarked), ...all])) {
      const further = [...new Set(checkpoint.parts)].filter((digest) => !stored.parts[digest]);
      const shared = (digest: string) => entry.checkpoint?.files[`parts/${digest}`];
      const bytes = further.reduce((sum, digest) => sum + (shared(digest) ? 0 : statSync(this.#part(digest)).size), 0);
      if (bytes > room && !isMarked(checkpoint)) continue;
      room = Math.max(0, room - bytes);
      for (const digest of further)
        stored.parts[digest] =
          shared(digest) ?? this.#known.parts[digest] ?? (await this.#objects.putFile(key, this.#part(digest)));
      stored.earlier.push(checkpoint);
    }

    let [bytes, amount] = [0, 0];
    for (const [digest, size] of contentsNeeded(state)) {
      const path = store?.pathOf(digest);
      if (!path || bytes + size > MAX_BYTES || ++amount > MAX_CONTENTS) continue;
      bytes += size;
      stored.contents[digest] = this.#known.contents[digest] ?? {
        object: await this.#objects.putFile(key, path),
        size,
      };
    }
    const objects = [...Object.values(stored.parts), ...Object.values(stored.contents).map(({ object }) => object)];
    const index = await this.#objects.putText(JSON.stringify(stored), key);
    this.forget(); // If the write fails, it is not known which of them the entry still has.
    await this.#lease.update({ history: { index, objects } });
    this.#known = stored;
  }

  /** The entry no longer has its objects. */
  forget(): void {
    this.#known = { parts: {}, contents: {} };
  }

  #part(digest: string): string {
    return join(this.#folder, "parts", digest);
  }
}
