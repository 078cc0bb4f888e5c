import { join } from "node:path";
import { checkOptions } from "../../config/check-options.ts";
import type { Settings } from "../../config/settings.ts";
import type { FileChange } from "../../core/cell.ts";
import { CellhostError, messageOf, noHistory } from "../../core/errors.ts";
import type { Limits } from "../../core/options.ts";
import { Queue } from "../../core/queue.ts";
import type { Tool } from "../../core/tool.ts";
import { makeScratch, removeScratch } from "../../files/scratch.ts";
import { type ContentStore, withHistory } from "../../history/index.ts";
import { UNLOAD } from "../../kernel/execute.ts";
import type { Kernel } from "../../kernel/kernel.ts";
import type { LiveSessions } from "../../kernel/live-sessions.ts";
import { LocalKernel } from "../../kernel/local-kernel.ts";
import type { Peer } from "../../rpc/peer.ts";
import { languageFor } from "../../session/open-kernel.ts";
import { type Checkpoint, CheckpointStore } from "../../states/store.ts";
import { unsentNotice } from "../files/replica.ts";
import type { Link } from "../wire/link.ts";
import type { ObjectStore } from "../wire/object-store.ts";
import { Fenced, type Lease } from "./lease.ts";
import type { CallerMethods, LogAppend, Opened, OpenRequest, Progress, SessionMethods } from "./protocol.ts";
import { ServedCell } from "./served-cell.ts";
import type { HeldWorkspace } from "./served-workspaces.ts";
import type { SessionStore } from "./session-store.ts";
import { download, exportedTo, type Snapshot, upload, uploadExport } from "./snapshots.ts";
import { StoredAttempt } from "./stored-attempt.ts";
import { StoredHistory } from "./stored-history.ts";
import { storedKeys } from "./stored-keys.ts";
import { appendLog, readLog } from "./stored-log.ts";

const MAX_OUTPUT_BYTES = 2 ** 24;
/** So many numbers are reserved at once, which the next worker passes over if this one and its caller both die. */
const RESERVED_STEPS = 100;

/** What a worker's sessions share. */
export interface WorkerContext {
  settings: Settings;
  liveSessions: LiveSessions;
  store: SessionStore;
  transfers: ObjectStore;
}

/** A session on the worker that holds its lease: a local kernel whose checkpoints go on to JetStream. */
export class ServedSession implements SessionMethods {
  readonly #context: WorkerContext;
  readonly #caller: Peer<CallerMethods, Link>;
  readonly #lease: Lease;
  readonly #folder: string;
  /** Keeps a `close` that comes of a lost link from reaching the kernel in the middle of a step. */
  readonly #steps = new Queue();
  readonly #held: HeldWorkspace;
  readonly #closingSoon = new AbortController();
  #local!: LocalKernel;
  /** `#local`, with its history if it has one. */
  #kernel!: Kernel;
  #releaseSandbox?: () => Promise<void>;
  #installer?: Tool;
  #history?: StoredHistory;
  #saveHistory?: () => Promise<void>;
  /** The stored checkpoint, unless it failed to restore and so may have damaged parts. */
  #sound?: Snapshot;
  #savesItself = true;
  #received = 0;
  /** The latest number that was given before this worker had the session. */
  #inherited = 0;
  #toolNames?: string[][];
  #cell?: ServedCell;
  readonly #commands = new Map<number, ServedCell>();
  #closing?: Promise<void>;

  /** Takes over the lease, and gives it up if the session cannot be opened. */
  static async open(
    context: WorkerContext,
    caller: Peer<CallerMethods, Link>,
    lease: Lease,
    held: HeldWorkspace,
    spec: OpenRequest,
  ) {
    const session = new ServedSession(context, caller, lease, held);
    try {
      return { session, opened: await session.#start(spec) };
    } catch (error) {
      await (session.#kernel ?? session.#local)?.close();
      await session.#leave(lease.release());
      throw error;
    }
  }

  private constructor(context: WorkerContext, caller: Peer<CallerMethods, Link>, lease: Lease, held: HeldWorkspace) {
    this.#held = held;
    this.#context = context;
    this.#caller = caller;
    this.#lease = lease;
    this.#folder = this.#scratch();
  }

  run({ toolNames = this.#toolNames, ...spec }: Parameters<SessionMethods["run"]>[0]) {
    const step = Math.max(spec.step, this.#inherited + 1); // Another caller may have had the session meanwhile.
    const cell = new ServedCell(this.#caller);
    const { stop, onOutput, onValues, call } = cell;
    this.#toolNames = toolNames;
    const running = this.#takeStep(step, async () => {
      if (!(await this.#caller.request("mayStart"))) stop.abort();
      const own = { step, toolNames, signal: stop.signal, onOutput, onValues, call };
      const ran = await this.#kernel.run({ ...spec, ...own }).finally(() => {
        this.#cell = undefined;
      });
      cell.reportDropped();
      if (!ran.unloaded) ran.cell.notices.push(...cell.notices, ...(await this.#send(ran.cell.files)));
      return { ...ran, ...this.#progress() };
    });
    this.#cell = cell;
    return running;
  }

  async exec(spec: Parameters<SessionMethods["exec"]>[0]): ReturnType<SessionMethods["exec"]> {
    const command = new ServedCell(this.#caller, spec.step);
    const { stop, onOutput } = command;
    this.#commands.set(spec.step, command);
    try {
      await this.#takeStep(spec.step, async () => {});
      const ran = await this.#kernel.exec({ ...spec, signal: stop.signal, onOutput });
      command.reportDropped();
      // A cell that is running has these changes too, and sends them when it ends.
      const unsent = this.#cell ? [] : await this.#takeStep(0, () => this.#send(ran.files));
      for (const text of unsent) onOutput({ stream: "stderr", text: `${text}\n` });
      return ran;
    } finally {
      this.#commands.delete(spec.step);
    }
  }

  stopCommand(step: number): void {
    this.#commands.get(step)?.stop.abort();
  }

  readonly getKey: SessionMethods["getKey"] = (key) =>
    storedKeys(this.#context.store.checkpoints, this.#lease).get(key);
  readonly putKey: SessionMethods["putKey"] = ({ key, entry }) =>
    storedKeys(this.#context.store.checkpoints, this.#lease).put(key, entry);

  rewind({ undo: options, redo, step }: Parameters<SessionMethods["rewind"]>[0]) {
    checkOptions(options, "undo");
    return this.#takeStep(step, async () => {
      const undo = await (this.#kernel[redo ? "redo" : "undo"]?.(options) ?? noHistory());
      if (!options.dryRun) undo.notices.push(...(await this.#send(undo.files)));
      return { undo, ...this.#progress() };
    });
  }

  restore({ path, options }: Parameters<SessionMethods["restore"]>[0]) {
    checkOptions(options, "restore");
    return this.#takeStep(0, async () => {
      const restored = await (this.#kernel.restore?.(path, options) ?? noHistory());
      if (!options.dryRun) restored.notices.push(...(await this.#send(restored.files)));
      return restored;
    });
  }

  readonly versions: SessionMethods["versions"] = async (path) => this.#kernel.versions?.(path) ?? noHistory();
  readonly history: SessionMethods["history"] = async () => this.#kernel.history?.() ?? noHistory();
  readonly takeNotices: SessionMethods["takeNotices"] = async () => this.#kernel.takeNotices?.() ?? [];
  readonly diff: SessionMethods["diff"] = async (id) => this.#kernel.diff?.(id) ?? noHistory();

  mark(name: string): Promise<void> {
    return this.#takeStep(0, async () => {
      await (this.#kernel.mark?.(String(name)) ?? noHistory());
      await this.#saveHistory?.();
    });
  }

  log(spec: LogAppend): Promise<void> {
    return appendLog(this.#context.store.checkpoints, this.#lease, spec);
  }

  async install({ part, args, callId }: Parameters<SessionMethods["install"]>[0]): Promise<unknown> {
    const [tool, signal] = [this.#installer, this.#cell?.stop.signal];
    if (!tool || !signal)
      throw new CellhostError("unavailable", "This worker does not install packages (cluster.installs).");
    // The rest of a project's arguments is for its gate, and is made anew from the file.
    const isSettled = part !== "check" && args.from_file !== undefined;
    const problem = await tool.check?.(isSettled ? { from_file: args.from_file ?? null } : args);
    if (part === "check") return problem;
    if (problem) throw new CellhostError("invalid_argument", problem);
    if (part === "settle") return tool.settle?.(args);
    return part === "skipsApproval"
      ? tool.skipsApproval?.(args, callId)
      : tool.invoke(args, { signal, callId, raw: false });
  }

  set({ name, value, encoding, step }: Parameters<SessionMethods["set"]>[0]): Promise<Progress> {
    return this.#takeStep(step, () => this.#kernel.set(name, value, encoding).then(() => this.#progress()));
  }

  received(step: number): void {
    this.#received = step;
  }

  interrupt(notice?: string): void {
    if (notice) this.#cell?.notices.push(notice);
    this.#cell?.stop.abort();
  }

  unload(): void {
    this.#cell?.stop.abort(UNLOAD);
  }

  pause(paused: boolean): void {
    this.#cell?.pause(paused);
  }

  readonly newCall: SessionMethods["newCall"] = async (isRecorded) =>
    this.#cell?.onNew?.(isRecorded) ?? { notices: [] };
  readonly query: SessionMethods["query"] = (query) => this.#kernel.query(query);
  readonly readOutput: SessionMethods["readOutput"] = (args) => this.#kernel.readOutput(args);

  checkpoint(): Promise<void> {
    if (this.#savesItself) return this.#kernel.checkpoint();
    return this.#exported((folder) => this.#replicate(folder, exportedTo(folder)));
  }

  export(): Promise<Snapshot | "empty"> {
    return this.#exported((folder) => uploadExport(this.#context.transfers, folder));
  }

  async reset(): Promise<void> {
    await this.#kernel.reset();
    this.#sound = undefined;
    this.#history?.forget();
    await this.#lease.update({ checkpoint: undefined, setAside: undefined, attempt: undefined, history: undefined });
  }

  close({ keep }: { keep: boolean }): Promise<void> {
    // A caller that is gone may have left the cell at a gate, and another can resume it only from the state before it.
    if (this.#lease.entry.log) this.unload();
    this.interrupt();
    for (const { stop } of this.#commands.values()) stop.abort();
    this.#closingSoon.abort(new CellhostError("closed", "The session is closed."));
    this.#closing ??= this.#steps.run(async () => {
      if (!keep) await this.#kernel.reset();
      try {
        if (keep) await this.checkpoint();
        if (keep && this.#saveHistory) await this.#local.sleep().then(this.#saveHistory);
      } finally {
        await this.#kernel.reset(); // Or its `close` would try to save again.
        await this.#kernel.close();
        await this.#leave(keep ? this.#lease.release({ step: this.#local.step }) : this.#lease.destroy());
      }
    });
    return this.#closing;
  }

  /** What comes during a cell does not wait for it. */
  #takeStep<T>(latest: number, work: () => Promise<T>): Promise<T> {
    this.#local.takeStep(latest);
    if (this.#cell) return work();
    return this.#steps.run(async () => {
      const { identity, step = 0 } = this.#lease.entry;
      if (identity?.name && this.#local.step >= step)
        await this.#lease.update({ step: this.#local.step + RESERVED_STEPS });
      await this.#held.replica?.pull();
      return work();
    });
  }

  /** Files go to the cluster only between steps, so that it never has half of a cell's work. */
  async #send(files: FileChange[]): Promise<string[]> {
    return (files.length > 0 && this.#held.replica?.push(files.map(({ path }) => path)).catch(unsentNotice)) || [];
  }

  async #start(spec: OpenRequest): Promise<Opened> {
    const { settings, liveSessions, store, transfers } = this.#context;
    const { identity, checkpoint, log } = this.#lease.entry;
    const { name, startFrom, rollback = settings.rollback } = spec;
    const folder = this.#folder;
    const language = languageFor(spec, identity);
    if (checkpoint) await download(store.checkpoints, checkpoint, folder);
    if (typeof startFrom === "object") {
      await download(transfers, startFrom, folder);
      await this.#replicate(folder, exportedTo(folder), startFrom.step);
    }

    // As on one machine, a session with neither a name nor rollback is not saved after its cells.
    this.#savesItself = name !== undefined || rollback;
    const replicate = (saved: Checkpoint) => this.#replicate(folder, saved);
    const keeping = this.#savesItself ? { named: { folder, liveSessions, replicate } } : { startFrom: folder };
    const limits = narrowed(settings.limits, spec.limits);
    const { host, replica } = this.#held;
    const wishes = {
      workspace: host.workspace,
      name,
      sandbox: spec.sandbox,
      history: replica ? undefined : spec.history,
    };
    const { launch, history, release } = await host.prepare(wishes, limits, rollback || replica !== undefined);
    this.#releaseSandbox = release;
    if (settings.cluster?.installs) [this.#installer] = host.functions(language);
    if (history && name !== undefined) {
      const stored = new StoredHistory(store.checkpoints, this.#lease, folder);
      const withStore = (work: (contents?: ContentStore) => Promise<void>) =>
        work(history.join().store).finally(() => history.leave());
      await withStore((contents) => stored.load(contents));
      this.#history = stored;
      this.#saveHistory = () => withStore((contents) => stored.save(this.#kernel.stateStep, contents));
    }
    const seed = identity?.seed ?? spec.seed;
    const { signal } = this.#closingSoon;
    this.#local = await LocalKernel.open({ ...settings, ...keeping, language, limits, rollback, launch, seed, signal });
    const named = name && {
      name,
      folder,
      attempts: new StoredAttempt(store.checkpoints, this.#lease, settings.stateDir),
    };
    this.#kernel = history ? await withHistory(this.#local, { history, ...named }) : this.#local;

    // A caller that had the last worker too knows which of the reserved numbers were used.
    if (!this.#lease.continues) this.#local.takeStep(this.#lease.entry.step ?? 0);
    this.#inherited = this.#local.step;
    const stored = this.#lease.entry.checkpoint;
    if (this.#kernel.stateStep > 0) this.#sound = stored;
    if (new CheckpointStore(folder).list("set-aside").length > 0) await this.#lease.update({ setAside: stored });
    if (!identity) await this.#lease.update({ identity: { name: name ?? "", language, seed: this.#kernel.seed } });
    return {
      ...this.#progress(),
      language,
      seed: this.#kernel.seed,
      isNew: !identity,
      installer: this.#installer,
      log: log && { revision: log.revision, text: await readLog(store.checkpoints, log) },
    };
  }

  /** A checkpoint never holds a cell whose result the caller lacks: to the caller that cell crashed, or is to be resumed. */
  async #replicate(folder: string, checkpoint: Checkpoint | undefined, received = this.#received): Promise<void> {
    if (!checkpoint) return;
    if (checkpoint.step > received) await this.#caller.request("ping");
    const objects = this.#context.store.checkpoints;
    const snapshot = await upload(objects, { folder, checkpoint, prefix: this.#lease.key, earlier: this.#sound });
    this.#sound = undefined; // If the write fails, it is not known which of the two the entry has.
    await this.#lease.update({ checkpoint: snapshot }).catch((error) => {
      if (error instanceof Fenced) this.#caller.link.end(error.message);
      throw new CellhostError("checkpoint_failed", messageOf(error), { cause: error });
    });
    this.#sound = snapshot;
  }

  async #exported<T>(use: (folder: string) => Promise<T>): Promise<T> {
    const folder = this.#scratch();
    try {
      await this.#kernel.exportCheckpoint(folder);
      return await use(folder);
    } finally {
      await removeScratch(folder);
    }
  }

  async #leave(lettingGo: Promise<void>): Promise<void> {
    await Promise.all([lettingGo, removeScratch(this.#folder), this.#releaseSandbox?.()]);
  }

  #scratch(): string {
    return makeScratch(join(this.#context.settings.stateDir, "tmp"));
  }

  #progress(): Progress {
    return { step: this.#kernel.step, stateStep: this.#kernel.stateStep };
  }
}

/** A caller can lower what protects the worker's machine, and never raise it. 0 is no limit. */
function narrowed(own: Limits, asked: Partial<Limits>): Limits {
  const lower = (key: "memoryMb" | "maxProcesses") => Math.min(own[key] || asked[key] || 0, asked[key] || own[key]);
  return {
    ...own,
    memoryMb: lower("memoryMb"),
    maxProcesses: lower("maxProcesses"),
    graceMs: Math.min(own.graceMs, asked.graceMs ?? own.graceMs),
    maxOutputBytes: Math.min(
      asked.maxOutputBytes ?? own.maxOutputBytes,
      Math.max(own.maxOutputBytes, MAX_OUTPUT_BYTES),
    ),
  };
}
