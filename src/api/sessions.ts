import { setImmediate } from "node:timers/promises";
import type { Cell, Output } from "../core/cell.ts";
import { CellhostError } from "../core/errors.ts";
import { formatCell } from "../core/format.ts";
import type { Json } from "../core/json.ts";
import { Queue } from "../core/queue.ts";
import { Tagged } from "../core/tagged.ts";
import { neverRan } from "../kernel/kernel.ts";
import type { Id, Incoming } from "../rpc/peer.ts";
import type { Session } from "../session/public.ts";
import { type ClientPeer, clientTools, Feed, type OriginOf } from "./client.ts";
import { abandonable, type Handlers } from "./handlers.ts";
import { historyHandlers } from "./local.ts";
import type { OpenedSession } from "./protocol.ts";

/** What a client's session is opened with, so that its calls can be traced back to it. */
export class Held {
  session?: Session;
  /** The request that has the turn. */
  turn?: Id;
  /** For each key that is queued or running: whether its request came to its turn. */
  readonly keys = new Map<string, Promise<boolean>>();
  readonly context?: Json;
  /** Requests take turns here too, so that one can be cancelled while it waits, and waits for a client that is behind. */
  readonly queue = new Queue();
  isClosing = false;

  constructor(context: unknown) {
    this.context = context as Json;
  }
}

/** The sessions that a client has open. */
export class Sessions {
  readonly #peer: () => ClientPeer;
  readonly #held = new Map<string, Held>();
  readonly #byRun = new Map<string, Held>();
  /** The `ask` request of each agent's run. */
  readonly agents = new Map<string, Id | undefined>();
  /** The requests that a session's own tool has made of it. */
  readonly fromTools = new WeakSet<Incoming>();

  constructor(peer: () => ClientPeer) {
    this.#peer = peer;
  }

  /** An id starts with that of its run. A resumed call has an earlier run's, and a fork has the context of its original. */
  readonly originOf: OriginOf = (id, context) => {
    const [runId = ""] = id.split("-");
    const held = this.#byRun.get(runId) ?? (context instanceof Held ? context : undefined);
    return { session: held?.session?.id, request: held?.turn ?? this.agents.get(runId), context: held?.context };
  };

  async adopt(opening: Promise<Session>, held: Held, request: Incoming): Promise<OpenedSession> {
    const session = await abandonable(opening, request, (unwanted) => unwanted.close());
    const { id, runId, name, language, unfinished } = session;
    held.session = session;
    this.#held.set(id, held);
    this.#byRun.set(runId, held);
    return { session: id, runId, name, language, unfinished };
  }

  get(id: string): Session {
    return this.#find(id).session as Session;
  }

  /** The runtime is closing, so what is queued will not run. */
  closeAll(): void {
    for (const held of this.#held.values()) held.isClosing = true;
  }

  readonly handlers: Handlers<"session."> = {
    "session.run": async ({ session: id, code, output, events, text, ...options }, request) => {
      const feed = new Feed(this.#peer(), request);
      const run = async (session: Session) => {
        const execution = session.start(code, { ...options, signal: request.signal, onOutput: printer(feed, output) });
        const stream = events ? execution.events() : undefined;
        void (async () => {
          for await (const event of stream ?? []) feed.send("event", { event });
        })();
        const cell = await execution.result
          .finally(stream && (() => setImmediate().then(stream.return)))
          .finally(feed.end);
        return { ...ended(cell, text), origin: execution.origin };
      };
      const [{ keys }, { key }] = [this.#find(id), options];
      const unrun = () => ({ ...ended(neverRan(), text), origin: "new" as const });
      if (key === undefined) return this.#inTurn(id, request, run, unrun);
      if (this.fromTools.has(request)) throw waitsForItself();
      // A key joins its first request once that has its turn.
      for (let first = keys.get(key); first; first = keys.get(key))
        if (await abandonable(first, request)) return run(this.get(id));
      let begin: (isBegun: boolean) => void;
      keys.set(key, new Promise((resolve) => (begin = resolve)));
      const first = (session: Session) => {
        begin(true);
        return run(session);
      };
      return this.#inTurn(id, request, first, unrun).finally(() => {
        keys.delete(key);
        begin(false);
      });
    },
    "session.resume": ({ session: id, output, text, ...options }, request) => {
      const feed = new Feed(this.#peer(), request);
      const resume = async (session: Session) => {
        const resuming = session.resume({ ...options, signal: request.signal, onOutput: printer(feed, output) });
        return ended(await resuming.finally(feed.end), text);
      };
      return this.#inTurn(id, request, resume, () => ended(neverRan(), text));
    },
    "session.unfinished": ({ session }) => ({ unfinished: this.get(session).unfinished }),
    "session.exec": async ({ session, argv, input, encoding, output, ...options }, request) => {
      const feed = new Feed(this.#peer(), request);
      const given = {
        input: input !== undefined && encoding ? bytesOf(input) : input,
        onOutput: printer(feed, output),
      };
      await abandonable(this.#peer().link.caughtUp(), request);
      return this.get(session)
        .exec(argv, { ...options, ...given, signal: request.signal })
        .finally(feed.end);
    },
    "session.addTools": ({ session, tools, namespace }) =>
      this.get(session).addTools(clientTools(this.#peer(), this.originOf, tools, namespace), { namespace }),
    "session.removeTools": ({ session, names }) => this.get(session).removeTools(names),
    "session.checkTools": ({ session, names }, request) => abandonable(this.get(session).checkTools(names), request),
    "session.variables": ({ session }, request) =>
      this.#inTurn(session, request, async (it) => ({ variables: await it.variables() })),
    "session.get": ({ session, name, encoding }, request) =>
      this.#inTurn(session, request, async (it) => ({ value: await it.get(name, { encoding }) })),
    "session.set": ({ session, name, value, encoding }, request) =>
      this.#inTurn(session, request, (it) =>
        it.set(name, encoding === "tagged" ? new Tagged(value) : encoding ? bytesOf(value) : value),
      ),
    "session.complete": ({ session, code }, request) =>
      this.#inTurn(session, request, async (it) => ({ completions: await it.complete(code) })),
    "session.instructions": async ({ session }, request) => ({
      text: await abandonable(this.get(session).instructions(), request),
    }),
    ...historyHandlers((id, request, work, changes) =>
      changes ? this.#inTurn(id, request, work) : abandonable(work(this.get(id)), request),
    ),
    "session.takeNotices": async ({ session }) => ({ notices: await this.get(session).takeNotices() }),
    "session.mark": ({ session, name }, request) => this.#inTurn(session, request, (it) => it.mark(name)),
    "session.interrupt": async ({ session }) => {
      await setImmediate(); // A cell that was sent just before has then begun.
      await this.get(session).interrupt();
    },
    "session.reset": ({ session }, request) => this.#inTurn(session, request, (it) => it.reset()),
    "session.checkpoint": ({ session }, request) => this.#inTurn(session, request, (it) => it.checkpoint()),
    "session.fork": ({ session, ...options }, request) =>
      this.#inTurn(session, request, (it) =>
        this.adopt(it.fork(options), new Held(this.#find(session).context), request),
      ),
    "session.close": async ({ session: id, ...options }) => {
      const held = this.#held.get(id);
      if (!held?.session) return;
      held.isClosing = true;
      await held.session.close(options);
      this.#held.delete(id);
      this.#byRun.delete(held.session.runId);
    },
  };

  #find(id: string): Held {
    const held = this.#held.get(id);
    if (held && !held.isClosing) return held;
    throw new CellhostError("closed", `No session ${JSON.stringify(id)} is open. Open one with runtime.open.`);
  }

  /** A request that is cancelled while it waits leaves the queue. A cell then gives `unrun`, as it does if its session closes. */
  #inTurn<T>(id: string, request: Incoming, work: (session: Session) => Promise<T>, unrun?: () => T): Promise<T> {
    const [held, { link }, { signal }] = [this.#find(id), this.#peer(), request];
    if (this.fromTools.has(request)) throw waitsForItself();
    return new Promise((resolve, reject) => {
      const leave = () => (unrun ? resolve(unrun()) : reject(signal.reason));
      signal.addEventListener("abort", leave);
      const turn = held.queue.run(async () => {
        if (link.isBehind) await link.caughtUp();
        signal.removeEventListener("abort", leave);
        if (signal.aborted || (held.isClosing && unrun)) return leave();
        held.turn = request.id;
        try {
          resolve(await work(held.session as Session));
        } finally {
          held.turn = undefined;
        }
      });
      turn.catch(reject);
    });
  }
}

function waitsForItself(): CellhostError {
  return new CellhostError(
    "unavailable",
    "A tool cannot run cells or use the variables or history of the session that calls it, whose cell waits for the tool. Pass values as arguments, or open another session.",
  );
}

function ended(cell: Cell, wantsText: boolean | undefined): { cell: Cell; text?: string } {
  return { cell, text: wantsText ? formatCell(cell) : undefined };
}

function printer(feed: Feed, isWanted: boolean | undefined): ((output: Output) => void) | undefined {
  return isWanted ? (output) => feed.send("output", output) : undefined;
}

export function bytesOf(base64: Json): Buffer {
  const bytes = typeof base64 === "string" ? Buffer.from(base64, "base64") : undefined;
  // Node passes over whatever is not base64.
  const text = base64 as string;
  if (bytes && text.length % 4 === 0 && bytes.length === Buffer.byteLength(text, "base64")) return bytes;
  throw new CellhostError("invalid_argument", "The data is not base64. Encode it with padding and no line breaks.");
}
