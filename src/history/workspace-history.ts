import { CellhostError } from "../core/errors.ts";
import type { HistoryOptions } from "../core/options.ts";
import { follow } from "../files/paths.ts";
import { isUnder } from "./entry.ts";
import { type IndexSettings, WorkspaceIndex } from "./workspace-index.ts";

export interface HistoryRequest
  extends HistoryOptions,
    Pick<IndexSettings, "workspace" | "stateDir" | "maxWatches" | "isGuarded"> {
  /** With `false`, cells say which files changed, and nothing is stored or can be undone. */
  keepCopies?: boolean;
}

/** Does nothing until the first session needs it. */
export function openHistory(request: HistoryRequest): WorkspaceHistory {
  return new WorkspaceHistory(request);
}

/** What a runtime's sessions in one workspace share. It lasts between them, so that opening one costs no scan. */
export class WorkspaceHistory {
  /** How many steps each session can go back. */
  readonly cells: number;
  readonly #settings: IndexSettings;
  #index?: WorkspaceIndex;
  #sessions = 0;
  #retired?: Promise<unknown>;
  #closing?: Promise<void>;

  constructor({ cells = 20, maxMb = 2048, maxFileMb = 1024, ignore = [], keepCopies = true, ...rest }: HistoryRequest) {
    this.cells = keepCopies ? cells : 0;
    this.#settings = { ...rest, maxMb, maxFileMb, ignore, keepCopies };
  }

  /** The index, which is the caller's to use until it calls `leave`. */
  join(): WorkspaceIndex {
    if (this.#closing) throw new CellhostError("closed", "The runtime is closed. Make another with createRuntime().");
    if (this.#sessions++ === 0 && (this.#index?.forgotten || this.#index?.fault)) {
      this.#retired = Promise.all([this.#retired, this.#index.close().catch(() => {})]);
      this.#index = undefined;
    }
    this.#index ??= new WorkspaceIndex({ ...this.#settings, stateDir: follow(this.#settings.stateDir).real });
    this.#index.tidy();
    return this.#index;
  }

  leave(): void {
    this.#sessions--;
  }

  /** Does work of the host's own at or below a path. No cell that runs meanwhile takes it for its own. */
  async asHost<T>(path: string, work: () => Promise<T> | T): Promise<T> {
    const touches = (each: string) => isUnder(each, path) || isUnder(path, each);
    return this.#index && !this.#closing ? this.#index.asHost({ touches }, work) : work();
  }

  close(): Promise<void> {
    this.#closing ??= Promise.all([this.#retired, this.#index?.close()]).then(() => {});
    return this.#closing;
  }
}
