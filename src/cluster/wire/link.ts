// Core NATS delivers in order but may drop. A link numbers its messages and sends again what was dropped, so each
// arrives exactly once or the link ends. A frame is the line `KIND SEQ ACK AT ECHO` and then a body: AT is the sender's
// clock, and ECHO the last AT that it heard. The two clocks are never compared.
import { setTimeout as delay, setImmediate } from "node:timers/promises";
import type { Msg, Subscription } from "@nats-io/transport-node";
import { messageOf } from "../../core/errors.ts";
import { Queue } from "../../core/queue.ts";
import { type Bus, isUndelivered } from "./bus.ts";
import { ObjectStore } from "./object-store.ts";
import { Outbox, weightOf } from "./outbox.ts";
import { type Address, from, to, transferBucketOf } from "./subjects.ts";

const BEATS_PER_LEASE = 5;
/** A node gives up this much sooner than its caller, so it has stopped by the time it is replaced. */
const NODE_SHARE = 0.9;
const ACK_EVERY_BYTES = 2 ** 20;
const POLL_MS = 100;

export interface LinkTerms {
  id: string;
  /** The worker or tool host, whichever side this is. */
  node: Address;
  side: "caller" | "node";
  leaseMs: number;
}

/** A leased line between a caller and a worker or tool host. */
export class Link {
  readonly terms: LinkTerms;
  /** Resolves with the reason, in words for the caller. */
  readonly ended: Promise<string>;
  reason?: string;
  onMessage: (text: string) => void = () => {};
  readonly #bus: Bus;
  readonly #subjects: { in: string; out: string };
  readonly #subscription: Subscription;
  readonly #objects: ObjectStore;
  readonly #outbox: Outbox;
  readonly #inbox = new Queue();
  readonly #now: () => number;
  readonly #beats?: NodeJS.Timeout;
  #expiry?: NodeJS.Timeout;
  #resolveEnded: (reason: string) => void = () => {};
  #heard = () => {};
  #renewedAt: number;
  #received = 0;
  #unackedBytes = 0;
  #theirClock = 0;
  #echoed = 0;

  constructor(bus: Bus, terms: LinkTerms) {
    const { id, node, side, leaseMs } = terms;
    const [there, back] = [to(node, id), from(node, id)];
    this.terms = terms;
    this.#bus = bus;
    this.#subjects = side === "caller" ? { out: there, in: back } : { out: back, in: there };
    this.#now = side === "caller" ? () => performance.now() : wakingClock();
    this.#renewedAt = this.#now();
    this.#objects = new ObjectStore(bus, transferBucketOf(node));
    this.#outbox = new Outbox({
      maxPayloadBytes: bus.maxPayloadBytes,
      transmit: (kind, seq, body) => this.#transmit(kind, body, seq),
      upload: (text) => this.#objects.putText(text),
      fail: this.#transferFailed,
    });
    this.ended = new Promise((resolve) => {
      this.#resolveEnded = resolve;
    });
    this.#subscription = bus.subscribe(this.#subjects.in, this.#hear);
    bus.onReconnect.add(this.#beat);
    this.#watchLease();
    if (side === "caller") return;
    this.#beats = setInterval(this.#beat, leaseMs / BEATS_PER_LEASE);
    this.#beat();
  }

  /** What has been sent and not yet received. */
  get backlogBytes(): number {
    return this.#outbox.bytes;
  }

  send(text: string): void {
    if (!this.reason) this.#outbox.add(text);
  }

  /** Asks the node with this id to take up its end. Resolves once it has, or the link has ended. */
  dial(nodeId: string): Promise<void> {
    const { id, node, leaseMs } = this.terms;
    const ask = () => this.#bus.publish(to(node, nodeId), JSON.stringify({ id, leaseMs }), this.#subjects.in);
    return this.#poll(ask, () => this.#theirClock > 0);
  }

  /** Resolves once the other side has shown that it lives, or the link has ended. One that NATS has lost ends it at once. */
  probe(): Promise<void> {
    const since = this.#now();
    const ask = () => this.#transmit("beat", "", undefined, this.#subjects.in);
    return this.#poll(ask, () => this.#echoed >= since);
  }

  /** Resolves once the other side has everything, the answers that are on their way out included. */
  async drain(): Promise<void> {
    await setImmediate();
    await this.#poll(this.#beat, () => this.#outbox.bytes === 0);
  }

  end(reason: string): void {
    if (this.reason) return;
    this.reason = reason;
    this.#transmit("end", reason);
    clearInterval(this.#beats);
    clearTimeout(this.#expiry);
    this.#subscription.unsubscribe();
    this.#bus.onReconnect.delete(this.#beat);
    this.#outbox.close();
    this.#resolveEnded(reason);
    this.#heard();
  }

  readonly #hear = (message: Msg): void => {
    if (message.subject !== this.#subjects.in || !this.#isLeased()) return;
    const frame = parseFrame(message.string());
    if (isUndelivered(message)) this.end("it is no longer connected to NATS");
    else if (frame.kind === "end") void this.#inbox.run(() => this.end(frame.body.slice(0, 500) || "it hung up"));
    else this.#receive(frame);
  };

  #receive({ kind, seq, ack, at, echo, body }: ReturnType<typeof parseFrame>): void {
    const isCaller = this.terms.side === "caller";
    this.#theirClock = at;
    this.#echoed = Math.max(this.#echoed, echo);
    // A node counts from a moment at which the caller is known to have been waiting for it still.
    this.#renewedAt = isCaller ? this.#now() : Math.max(this.#renewedAt, echo);
    const carries = kind === "text" || kind === "object";
    const isNext = carries && seq === this.#received + 1;
    if (isNext) this.#received = seq;
    this.#outbox.acknowledge(ack, echo);

    if (isNext) this.#unackedBytes += kind === "text" ? weightOf(Buffer.byteLength(body)) : ACK_EVERY_BYTES;
    const missed = seq > this.#received;
    if (kind === "beat" || (kind === "ack" && isCaller) || missed || this.#unackedBytes >= ACK_EVERY_BYTES) {
      this.#transmit("ack");
    }
    this.#heard();
    if (!isNext) return;
    if (kind === "text" && this.#inbox.idle) this.onMessage(body);
    else void this.#inbox.run(() => this.#deliverLater(kind, body)).catch(this.#transferFailed);
  }

  async #deliverLater(kind: "text" | "object", body: string): Promise<void> {
    if (this.reason) return;
    const text = kind === "text" ? body : await this.#objects.getText(body);
    if (text === undefined) throw new Error("it is not in the object store");
    if (kind === "object") void this.#objects.remove([body]);
    if (this.#isLeased()) this.onMessage(text);
  }

  #transmit(kind: string, body = "", seq = this.#outbox.sent, reply?: string): number {
    const at = this.#now();
    this.#unackedBytes = 0;
    this.#bus.publish(this.#subjects.out, `${kind} ${seq} ${this.#received} ${at} ${this.#theirClock}\n${body}`, reply);
    return at;
  }

  readonly #beat = (): void => {
    if (this.#isLeased()) this.#transmit("beat");
  };

  readonly #transferFailed = (error: unknown): void => {
    this.end(`a large message could not be passed on (${messageOf(error)})`);
  };

  async #poll(ask: () => void, answered: () => boolean): Promise<void> {
    while (!this.reason && !answered()) {
      ask();
      const heard = new Promise<void>((resolve) => {
        this.#heard = () => void ((this.reason || answered()) && resolve());
      });
      await Promise.race([heard, delay(POLL_MS)]);
    }
  }

  #leftMs(): number {
    const { side, leaseMs } = this.terms;
    return this.#renewedAt + leaseMs * (side === "node" ? NODE_SHARE : 1) - this.#now();
  }

  /** Checked before each message too, because a process that wakes from a pause may read before its timers fire. */
  #isLeased(): boolean {
    if (this.#leftMs() <= 0) this.end(`there was no contact for the length of the lease, ${this.terms.leaseMs} ms`);
    return !this.reason;
  }

  readonly #watchLease = (): void => {
    if (this.#isLeased()) this.#expiry = setTimeout(this.#watchLease, this.#leftMs());
  };
}

function parseFrame(text: string) {
  const cut = text.indexOf("\n");
  const [kind, ...numbers] = text.slice(0, cut).split(" ", 5);
  const [seq = 0, ack = 0, at = 0, echo = 0] = numbers.map((number) => Number(number) || 0);
  return { kind, seq, ack, at, echo, body: text.slice(cut + 1) };
}

/** Never goes back, and unlike `performance.now` counts the time for which the machine was suspended. */
function wakingClock(): () => number {
  let offset = 0;
  return () => {
    const now = performance.now();
    offset = Math.max(offset, Date.now() - performance.timeOrigin - now);
    return now + offset;
  };
}
