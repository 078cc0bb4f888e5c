// The clock readings and UUIDs of the running cell, which the host records and gives back in a resume or a replay.
// They are kept by call site, so a loop or a timer that asks more often the second time takes none of another's.
import { types } from "node:util";
import { MAX_VALUES_PER_CELL, type RecordedValues, type Values } from "../../src/core/values.ts";
import { process } from "./builtins.ts";
import { send } from "./channel.ts";

/** A site that asks more often than this between two calls is not recorded for the rest of the cell. */
const MAX_PER_SITE = 10_000;
/** How long the clock may run on from a recorded reading. A deadline from elsewhere must still come. */
const MAX_LAG_MS = 30_000;

const NativeDate = Date;
const { now: liveNow } = Date;
const { uptime } = process;

/** One attempt at a cell. */
class Journal {
  readonly #earlier: Values;
  readonly #sites = new Map<string, { taken: number; isFull: boolean }>();
  #unsent?: Values;
  #room = MAX_VALUES_PER_CELL;
  #callsBehind: number;
  /** The last reading that was given back, and when. */
  #anchor?: { ms: number; uptime: number };

  constructor(recorded?: RecordedValues) {
    this.#earlier = recorded?.values ?? {};
    this.#callsBehind = recorded?.calls ?? 0;
  }

  time(site: string, live: number): number {
    const given = this.#next(site);
    if (given) this.#anchor = { ms: Number(given), uptime: uptime() };
    return this.#note(site, given ? Number(given) : (this.#runningOn() ?? live), given);
  }

  uuid(site: string, fresh: string): string {
    const given = this.#next(site);
    return this.#note(site, given ?? fresh, given);
  }

  beforeCall(): void {
    this.#callsBehind--;
    this.send();
  }

  send(): void {
    if (this.#unsent) send({ t: "values", values: this.#unsent });
    this.#unsent = undefined;
  }

  #next(site: string): string | undefined {
    return this.#earlier[site]?.[this.#sites.get(site)?.taken ?? 0];
  }

  /** A wait that takes one more round than before must not find its deadline long past. */
  #runningOn(): number | undefined {
    if (this.#callsBehind <= 0 || !this.#anchor) return undefined;
    const lagMs = Math.floor((uptime() - this.#anchor.uptime) * 1000);
    return lagMs < MAX_LAG_MS ? this.#anchor.ms + lagMs : undefined;
  }

  #note<Value>(name: string, value: Value, given: string | undefined): Value {
    let site = this.#sites.get(name);
    if (!site) {
      site = { taken: 0, isFull: false };
      this.#sites.set(name, site);
    }
    site.taken++;
    site.isFull ||= this.#room <= 0 || (!given && (this.#unsent?.[name]?.length ?? 0) >= MAX_PER_SITE);
    if (site.isFull) return value;
    this.#room--;
    this.#unsent ??= {};
    this.#unsent[name] ??= [];
    this.#unsent[name].push(String(value));
    return value;
  }
}

/** There is none between cells. */
export let journal: Journal | undefined;

export function beginValues(recorded?: RecordedValues): void {
  journal = new Journal(recorded);
}

export function endValues(): void {
  journal?.send();
  journal = undefined;
}

/** Records and cassettes hold these names, so a place must keep its own. */
export function siteName(kind: "t" | "u", place: string): string {
  return kind + [...place].reduce((hash, letter) => (hash * 65_599 + letter.charCodeAt(0)) % 4_294_967_291, 0);
}

/** The time for a command that commits. All share one site, as their caller may not be on the stack. */
export function gitClock(): number | undefined {
  return journal?.time("t0", liveNow());
}

/** Takes what `Date.now()`, `new Date()` or `Date()` gave, and gives what the code is to get. */
export function readClock(live: unknown, site: string): unknown {
  const isDate = typeof live === "object" && types.isDate(live);
  const ms = isDate ? live.getTime() : typeof live === "string" ? NativeDate.parse(live) : live;
  // The code may have a `Date` of its own.
  if (!journal || typeof ms !== "number" || !Number.isSafeInteger(ms)) return live;
  const now = journal.time(site, ms);
  if (now === ms) return live;
  if (isDate) live.setTime(now);
  return isDate ? live : typeof live === "string" ? new NativeDate(now).toString() : now;
}
