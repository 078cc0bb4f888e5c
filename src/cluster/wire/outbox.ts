/** How much may be on its way at once. NATS cuts off a receiver that falls far behind. */
const WINDOW_BYTES = 4 * 2 ** 20;
const HEADER_BYTES = 200;

interface Entry {
  kind: "text" | "object";
  /** The message, or the name under which it was uploaded. */
  body: string;
  bytes: number;
  sentAt: number;
}

export interface OutboxHost {
  maxPayloadBytes: number;
  /** Gives the time at which it sent. */
  transmit(kind: Entry["kind"], seq: number, body: string): number;
  upload(text: string): Promise<string>;
  fail(error: unknown): void;
}

/** Small messages count for more than their size, which bounds their number too. */
export function weightOf(bytes: number): number {
  return Math.max(bytes, 1024);
}

/** A link's messages, in order, until the other side has them. */
export class Outbox {
  /** The number of the last message that went out. */
  sent = 0;
  bytes = 0;
  readonly #host: OutboxHost;
  #waiting: Entry[] = [];
  #unacked: Entry[] = [];
  #unackedBytes = 0;
  #uploading = false;

  constructor(host: OutboxHost) {
    this.#host = host;
  }

  add(text: string): void {
    const bytes = weightOf(Buffer.byteLength(text));
    this.bytes += bytes;
    this.#waiting.push({ kind: "text", body: text, bytes, sentAt: 0 });
    this.#pump();
  }

  /** The other side has everything up to `seq`, and has heard the frame that was sent at `echo`. */
  acknowledge(seq: number, echo: number): void {
    const beforeFirst = this.sent - this.#unacked.length;
    for (const { bytes } of this.#unacked.splice(0, seq - beforeFirst)) {
      this.bytes -= bytes;
      this.#unackedBytes -= bytes;
    }
    // It heard something later than a message that it lacks, so that one was dropped.
    if (echo > (this.#unacked[0]?.sentAt ?? echo)) {
      let next = this.sent - this.#unacked.length;
      for (const entry of this.#unacked) entry.sentAt = this.#host.transmit(entry.kind, ++next, entry.body);
    }
    this.#pump();
  }

  close(): void {
    this.#waiting = [];
    this.#unacked = [];
  }

  #pump(): void {
    while (!this.#uploading && this.#unackedBytes < WINDOW_BYTES) {
      const [entry] = this.#waiting;
      if (!entry) return;
      if (entry.kind === "text" && entry.bytes + HEADER_BYTES > this.#host.maxPayloadBytes) {
        return void this.#upload(entry).catch(this.#host.fail);
      }
      this.#waiting.shift();
      this.#unacked.push(entry);
      this.#unackedBytes += entry.bytes;
      entry.sentAt = this.#host.transmit(entry.kind, ++this.sent, entry.body);
    }
  }

  async #upload(entry: Entry): Promise<void> {
    this.#uploading = true;
    entry.body = await this.#host.upload(entry.body);
    entry.kind = "object";
    this.#uploading = false;
    this.#pump();
  }
}
