const MAX_DELAY_MS = 2 ** 31 - 1;

/** A cell's time limit and silence watchdog. 0 switches either off. */
export class Clocks {
  onExpire?: (which: "timeout" | "silence") => void;
  readonly #timeoutMs: number;
  readonly #silenceMs: number;
  readonly #onWait: () => void;
  #waits = 0;
  #usedMs = 0;
  #runningSince = 0;
  #heardAt = 0;
  #calls = 0;
  #pauses = 1;
  #timer?: NodeJS.Timeout;

  constructor(timeoutMs: number, silenceMs: number, onWait: () => void) {
    this.#timeoutMs = timeoutMs || Number.POSITIVE_INFINITY;
    this.#silenceMs = silenceMs || Number.POSITIVE_INFINITY;
    this.#onWait = onWait;
  }

  get waiting(): boolean {
    return this.#waits > 0;
  }

  /** Undoes one `stop`. The clocks begin stopped. */
  start(): void {
    if (--this.#pauses > 0) return;
    this.#runningSince = this.#heardAt = performance.now();
    this.#check();
  }

  stop(): void {
    if (this.#pauses++ > 0) return;
    this.#usedMs += performance.now() - this.#runningSince;
    clearTimeout(this.#timer);
  }

  readonly pause = (): (() => void) => {
    this.stop();
    if (this.#waits++ === 0) this.#onWait();
    return () => {
      this.#waits--;
      this.start();
    };
  };

  /** Notes output, or with 1 and -1 the start and end of a call. A cell that waits for a tool is not silent. */
  hear(calls = 0): void {
    this.#calls += calls;
    this.#heardAt = performance.now();
  }

  readonly #check = (): void => {
    const now = performance.now();
    if (this.#calls > 0) this.#heardAt = now;
    const timeLeft = this.#timeoutMs - this.#usedMs - (now - this.#runningSince);
    const silenceLeft = this.#silenceMs - (now - this.#heardAt);
    if (timeLeft <= 0) this.onExpire?.("timeout");
    else if (silenceLeft <= 0) this.onExpire?.("silence");
    else this.#timer = setTimeout(this.#check, Math.ceil(Math.min(timeLeft, silenceLeft, MAX_DELAY_MS)));
  };
}
