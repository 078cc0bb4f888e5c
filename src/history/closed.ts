import type { HistoryEntry, Restored, RestoreOptions, Version } from "../core/undo.ts";
import { CheckpointStore } from "../states/store.ts";
import { diffOf } from "./diff.ts";
import { changesOf, historyOf } from "./listing.ts";
import { restore, versionsOf } from "./restore.ts";
import { Timeline } from "./timeline.ts";
import { type HistoryRequest, openHistory, type WorkspaceHistory } from "./workspace-history.ts";
import type { WorkspaceIndex } from "./workspace-index.ts";

/** What can be read and restored of a workspace's history with no session open, and so with no interpreter and no lock. */
export class ClosedHistory implements AsyncDisposable {
  readonly #history: WorkspaceHistory;
  readonly #index: WorkspaceIndex;
  readonly #folders: Map<string, string>;
  readonly #session?: string;

  /** `folders` are those of the named sessions. `session` is the one whose entries and numbers are meant. */
  constructor(request: HistoryRequest, folders: Map<string, string>, session?: string) {
    this.#history = openHistory(request);
    this.#index = this.#history.join();
    this.#folders = folders;
    this.#session = session;
  }

  history(): Promise<HistoryEntry[]> {
    const [name, timeline] = this.#own();
    const store = new CheckpointStore(this.#folders.get(name) ?? "");
    const stateStep = store.list()[0]?.step ?? 0;
    const held = new Set([0, stateStep, ...store.list("earlier").map(({ step }) => step)]);
    const stateAt = async (step: number) => (held.has(step) ? ("restored" as const) : undefined);
    return historyOf(this.#index, timeline, { stateStep, stateAt }, name);
  }

  async diff(id: HistoryEntry["id"]): Promise<string> {
    const [name, timeline] = this.#own();
    return diffOf(changesOf(this.#index, timeline, name, id), this.#index.store);
  }

  versions(path: string): Promise<Version[]> {
    return versionsOf(this.#index, this.#asker(), path);
  }

  restore(path: string, options: RestoreOptions = {}): Promise<Restored> {
    return restore(this.#index, this.#asker(), path, options);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.#history.close();
  }

  #own(name = this.#session ?? ""): [string, Timeline] {
    return [name, new Timeline(this.#history.cells, this.#folders.get(name))];
  }

  #asker() {
    return { session: this.#session, timelines: new Map([...this.#folders.keys()].map((name) => this.#own(name))) };
  }
}
