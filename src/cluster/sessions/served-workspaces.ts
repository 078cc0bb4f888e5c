import { mkdirSync } from "node:fs";
import { rm } from "node:fs/promises";
import type { Settings } from "../../config/settings.ts";
import { CellhostError } from "../../core/errors.ts";
import { Queue } from "../../core/queue.ts";
import { copyWorkspace, forgetHistory, removeCopy } from "../../history/index.ts";
import type { LocalWorkspace } from "../../runtime/workspace-host.ts";
import type { WorkspaceHosts } from "../../runtime/workspace-hosts.ts";
import { forgetSkillsAndCaches } from "../../tools/forget.ts";
import { copiedWorkspaces, readCopyNote, removeCopyNote, writeCopyNote } from "../files/copy-note.ts";
import { forgetManifest } from "../files/manifest.ts";
import { Replica } from "../files/replica.ts";
import { filesKey, type SessionStore } from "./session-store.ts";

export interface HeldWorkspace {
  host: LocalWorkspace;
  /** Present if its files travel. */
  replica?: Replica;
  release(): Promise<void>;
}

/** A worker's workspaces, by their real paths. */
export class ServedWorkspaces {
  readonly #hosts: WorkspaceHosts<LocalWorkspace>;
  readonly #store: SessionStore;
  readonly #settings: Settings;
  /** Each workspace in use has a queue, in which its replica is opened and closed. */
  readonly #used = new Map<string, { queue: Queue; holders: number; replica?: Replica }>();

  constructor(hosts: WorkspaceHosts<LocalWorkspace>, store: SessionStore, settings: Settings) {
    this.#hosts = hosts;
    this.#store = store;
    this.#settings = settings;
  }

  hold(workspace: string, files: boolean): Promise<HeldWorkspace> {
    return this.#inTurn(workspace, async (used) => {
      if (files && used.holders === 0) await this.#removeIfForgotten(workspace);
      if (files) this.#make(workspace);
      const { host, release } = await this.#hosts.hold(workspace);
      try {
        if (files) used.replica ??= await this.#replicate(host);
      } catch (error) {
        release();
        throw error;
      }
      used.holders++;
      const leave = async () => {
        const replica = --used.holders === 0 ? used.replica : undefined;
        if (replica) used.replica = undefined;
        await replica?.close().finally(() => host.history?.leave());
      };
      return { host, replica: used.replica, release: () => this.#inTurn(workspace, leave).finally(release) };
    });
  }

  /** Gives the function that takes the copy away again. */
  async copy(from: string, to: string, files: boolean): Promise<() => Promise<void>> {
    if (files && (await this.#store.read(filesKey(to))).entry.files?.name) {
      throw new CellhostError("invalid_argument", `The cluster already has files for ${to}. Name a new folder.`);
    }
    if (files) await this.#removeIfForgotten(to).then(() => this.#make(to));
    const made = await copyWorkspace(from, to, this.#settings.stateDir);
    if (files) await (await this.hold(to, true)).release();
    return async () => {
      await removeCopy(to, made);
      if (files) await this.forget(to).then(() => forgetManifest(this.#store, to));
    };
  }

  /** Removes this worker's own traces. The folder goes only if the worker made it. */
  forget(workspace: string): Promise<void> {
    return this.#inTurn(workspace, ({ holders }) => {
      if (holders === 0) return this.#remove(workspace);
      throw new CellhostError("session_locked", `A session is still open in ${workspace}. Close it, then try again.`);
    });
  }

  /** For the workspaces that were forgotten while this worker was away. */
  async tidy(): Promise<void> {
    for (const workspace of copiedWorkspaces(this.#settings.stateDir)) {
      await this.#inTurn(workspace, async ({ holders }) => holders === 0 && this.#removeIfForgotten(workspace));
    }
  }

  async #replicate({ history, workspace }: LocalWorkspace): Promise<Replica> {
    if (!history) {
      throw new CellhostError(
        "invalid_option",
        `The worker for ${workspace} has "history": false, and cluster.files needs it.`,
      );
    }
    const replica = new Replica(this.#store, history.join());
    await replica.open().catch((error) => {
      history.leave();
      throw error;
    });
    return replica;
  }

  #make(workspace: string): void {
    if (mkdirSync(workspace, { recursive: true })) {
      writeCopyNote(this.#settings.stateDir, workspace, { made: true, inUse: false, paths: [] });
    }
  }

  async #removeIfForgotten(workspace: string): Promise<void> {
    const note = readCopyNote(this.#settings.stateDir, workspace);
    const generation = note && (await this.#store.read(filesKey(workspace))).entry.files?.generation;
    if (generation && generation !== note.generation) await this.#remove(workspace);
  }

  async #remove(workspace: string): Promise<void> {
    const { stateDir } = this.#settings;
    if (workspace !== this.#settings.workspace) await this.#hosts.drop(workspace);
    await forgetHistory(stateDir, workspace);
    await forgetSkillsAndCaches(stateDir, workspace);
    if (readCopyNote(stateDir, workspace)?.made) await rm(workspace, { recursive: true, force: true });
    removeCopyNote(stateDir, workspace);
  }

  #inTurn<T>(workspace: string, work: (used: { holders: number; replica?: Replica }) => Promise<T>): Promise<T> {
    const used = this.#used.get(workspace) ?? {
      holders: 0,
      queue: new Queue(() => used.holders || this.#used.delete(workspace)),
    };
    this.#used.set(workspace, used);
    return used.queue.run(() => work(used));
  }
}
