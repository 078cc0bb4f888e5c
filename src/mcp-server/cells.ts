import { randomBytes } from "node:crypto";
import { EventEmitter } from "node:events";
import type { CallToolResult } from "@modelcontextprotocol/server";
import type { Cell, Output } from "../core/cell.ts";
import { CellhostError, messageOf } from "../core/errors.ts";
import { tailOf } from "../core/text.ts";
import type { Runtime } from "../runtime/public.ts";
import type { Execution, Session } from "../session/public.ts";
import { errorReply } from "./replies.ts";
import type { Address } from "./session-address.ts";

const MAX_UNFINISHED = 64;
const MAX_FINISHED = 32;
const MAX_UNREAD_BYTES = 4000;

/** An execution, as a model knows it by its handle. */
export interface Handed {
  /** Random, so that a handle from before a restart names no other cell. */
  handle: string;
  sessionKey: string;
  /** Absent while its session is opening. */
  execution?: Execution;
  stop: AbortController;
  /** It never rejects. */
  done: Promise<CallToolResult>;
  reply?: CallToolResult;
  /** The end of what it has printed since the last reply. */
  unread: string;
  /** The gates that the latest reply named. Absent until a reply has given the handle to the model. */
  announced?: string[];
  /** When it became the first of its session's. */
  leadsSince: number;
}

/** This process's sessions and their cells. They live outside requests, which the 2026 revision keeps apart. */
export class Cells {
  /** Emits `change` when a cell ends, a gate opens or closes, or a reply has been given. */
  readonly changes = new EventEmitter().setMaxListeners(0);
  readonly #runtime: Runtime;
  readonly #saveWithinMs: number;
  readonly #sessions = new Map<string, { address: Address; opening: Promise<Session> }>();
  /** In the order they came, which is the order that a session runs them in. */
  readonly #unfinished = new Map<string, Handed>();
  readonly #finished = new Map<string, Handed>();

  constructor(runtime: Runtime, saveWithinMs: number) {
    this.#runtime = runtime;
    this.#saveWithinMs = saveWithinMs;
  }

  start(
    address: Address,
    code: string,
    timeoutMs: number | undefined,
    toReply: (cell: Cell) => Promise<CallToolResult>,
  ): Handed {
    if (this.#unfinished.size >= MAX_UNFINISHED) {
      const [oldest] = this.#unfinished.keys();
      throw new CellhostError(
        "unavailable",
        `${MAX_UNFINISHED} cells are unfinished, so this one was not run. Wait for some or stop them: the oldest is ${oldest}.`,
      );
    }
    const stop = new AbortController();
    const onOutput = ({ text }: Output) => {
      cell.unread = tailOf(cell.unread + text, MAX_UNREAD_BYTES);
    };
    const result = new Promise<Cell>((resolve, reject) => {
      stop.signal.onabort = () =>
        cell.execution || reject(new Error("[aborted] The cell was stopped before it started."));
      const run = (session: Session) => {
        const options = { language: address.language, timeoutMs, signal: stop.signal, onOutput, guardRetries: true };
        cell.execution = session.start(code, options);
        return session.name === undefined ? cell.execution.result : this.#onceSaved(session, cell.execution);
      };
      this.open(address).then(run).then(resolve, reject);
    });
    const done = result
      .then(toReply)
      .catch((error) => errorReply(messageOf(error)))
      .then((reply) => this.#retire(cell, reply));
    const handle = `cell-${randomBytes(4).toString("hex")}`;
    const cell: Handed = { handle, sessionKey: keyOf(address), stop, done, unread: "", leadsSince: performance.now() };
    this.#unfinished.set(handle, cell);
    return cell;
  }

  find(handle: string): Handed {
    const cell = this.#unfinished.get(handle) ?? this.#finished.get(handle);
    if (cell) return cell;
    const unfinished = [...this.#unfinished.keys()].join(", ") || "none";
    throw new CellhostError(
      "not_found",
      `There is no cell ${JSON.stringify(handle)}: its result was dropped, or the server has restarted. ` +
        `It may have run, so look at its effects before you run it again. Unfinished cells: ${unfinished}.`,
    );
  }

  /** Forgets a cell whose result went out with the request that started it. */
  forget({ handle }: Handed): void {
    this.#finished.delete(handle);
  }

  /** The cell that has a session's turn. */
  leaderOf(sessionKey: string): Handed | undefined {
    return [...this.#unfinished.values()].find((cell) => cell.sessionKey === sessionKey);
  }

  /** Changes a session between cells. It is refused behind a cell, whose result the model has yet to see. */
  async whenIdle<T>(address: Address, work: (session: Session) => Promise<T>): Promise<T> {
    const running = this.leaderOf(keyOf(address));
    if (!running) return this.open(address).then(work);
    throw new CellhostError(
      "unavailable",
      `Nothing was changed, because ${running.handle} is unfinished in this session. Wait for it or stop it first.`,
    );
  }

  /** The workspace's files. Any session gives them, and this does not wait for its cells. */
  async files(client: string): Promise<Session["files"]> {
    const openings = [...this.#sessions.values()].map(({ opening }) => opening);
    return (await Promise.any(openings).catch(() => this.open({ client }))).files;
  }

  async all(): Promise<{ address: Address; session: Session }[]> {
    const opened = [...this.#sessions.values()].map(async (it) => ({ address: it.address, session: await it.opening }));
    return (await Promise.allSettled(opened)).flatMap((it) => (it.status === "fulfilled" ? it.value : []));
  }

  /** The runtime sends idle sessions to disk, and closes them in the end. */
  open(address: Address): Promise<Session> {
    const key = keyOf(address);
    const opening = this.#sessions.get(key)?.opening ?? this.#runtime.open(address);
    if (!this.#sessions.has(key)) opening.catch(() => this.#sessions.delete(key));
    this.#sessions.set(key, { address, opening });
    return opening;
  }

  /** Clients kill a server soon after they ask it to end, so the save cannot be left to then. It is queued with its cell. */
  async #onceSaved(session: Session, execution: Execution): Promise<Cell> {
    const saved = session.checkpoint().then(() => undefined, messageOf);
    const cell = await execution.result;
    if (cell.id === undefined) return cell;
    const late =
      `The session is still being saved after ${this.#saveWithinMs / 1000} s. ` +
      "If the server ends before that is done, this cell's changes to the variables are lost.";
    const trouble = await new Promise<string | undefined>((resolve) => {
      const timer = setTimeout(resolve, Math.min(this.#saveWithinMs, 2 ** 31 - 1), late);
      void saved.then(resolve).finally(() => clearTimeout(timer));
    });
    return trouble ? { ...cell, notices: [...cell.notices, trouble] } : cell;
  }

  #retire(cell: Handed, reply: CallToolResult): CallToolResult {
    const wasLeader = this.leaderOf(cell.sessionKey) === cell;
    [cell.reply, cell.execution] = [reply, undefined];
    this.#unfinished.delete(cell.handle);
    for (const handle of [...this.#finished.keys()].slice(0, -MAX_FINISHED)) this.#finished.delete(handle);
    this.#finished.set(cell.handle, cell);
    if (wasLeader) Object.assign(this.leaderOf(cell.sessionKey) ?? {}, { leadsSince: performance.now() });
    this.changes.emit("change");
    return reply;
  }
}

/** The same for every address of one session. */
function keyOf({ language = "python", name }: Address): string {
  return name === undefined ? language : `named ${name.normalize()}`;
}
