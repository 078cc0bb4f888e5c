// How callers find workers and tool hosts. The request and an announcement's first three fields are the same in every
// version, so that a mismatch can always be told.
import type { Subscription } from "@nats-io/transport-node";
import { isObject, type JsonObject } from "../../core/json.ts";
import { packageVersion } from "../../files/package-files.ts";
import { type Bus, isUndelivered, jsonIn } from "./bus.ts";
import { discoverySubject, from, isToken, type Kind, nameIn, newToken } from "./subjects.ts";

/** Goes up with any change to what crosses a link. */
export const PROTOCOL = 3;

const REPEAT_MS = 250;
/** How long others have to answer once a suitable node has. */
const RIVALS_MS = 5;

export interface Announcement {
  /** New with each start of the process. */
  id: string;
  name: string;
  machine: string;
  version: string;
  /** Why this caller cannot use it. */
  problem?: string;
  /** What a node of its kind adds. */
  facts: JsonObject;
}

export interface Discovery {
  /** Default: all. */
  name?: string;
  /** Ends the call early. */
  suits?(announcement: Announcement): boolean;
  /** How long to go on listening after the first answer. */
  windowMs: number;
  /** How long to wait for the first. */
  patienceMs: number;
  signal?: AbortSignal;
}

/** The nodes that answer. It resolves at once if NATS knows of none. */
export function discover(bus: Bus, kind: Kind, call: Discovery): Promise<Announcement[]> {
  const token = newToken();
  const announcements = new Map<string, Announcement>();
  const ask = () => bus.publish(discoverySubject(kind), token, from({ kind, name: "_" }, token));
  return new Promise((resolve) => {
    if (call.signal?.aborted || bus.nc.isClosed()) return resolve([]);
    const timers = [setTimeout(finish, call.patienceMs), setInterval(ask, REPEAT_MS)];
    const subscription = listen(bus, kind, token, (announcement) => {
      if (!announcement) return finish();
      if (call.name !== undefined && announcement.name !== call.name) return;
      if (announcements.size === 0) {
        timers.forEach(clearTimeout);
        timers.push(setTimeout(finish, call.windowMs));
      }
      announcements.set(announcement.id, announcement);
      if (call.suits?.(announcement)) timers.push(setTimeout(finish, RIVALS_MS));
    });
    function finish(): void {
      timers.forEach(clearTimeout);
      subscription.unsubscribe();
      call.signal?.removeEventListener("abort", finish);
      resolve([...announcements.values()]);
    }
    call.signal?.addEventListener("abort", finish);
    ask();
  });
}

/** Hears the announcements that are sent for `token`, and `undefined` if a request reached nobody. */
export function listen(bus: Bus, kind: Kind, token: string, hear: (announcement?: Announcement) => void): Subscription {
  return bus.subscribe(from({ kind, name: "*" }, token), (message) => {
    if (isUndelivered(message)) return hear();
    const said = jsonIn(message.string());
    if (!isObject(said) || !isToken(said.id)) return;
    const [name, version] = [nameIn(message.subject), printable(said.version)];
    const announcement = { id: said.id, name, machine: printable(said.machine), version };
    if (said.protocol === PROTOCOL) return hear({ ...announcement, facts: isObject(said.facts) ? said.facts : {} });
    const problem =
      `The ${kind === "host" ? "tool host" : kind} ${name} runs cellhost ${version} with protocol ` +
      `${printable(said.protocol)}, and this is ${packageVersion()} with protocol ${PROTOCOL}. Upgrade the older one.`;
    hear({ ...announcement, problem, facts: {} });
  });
}

function printable(value: unknown): string {
  return typeof value === "object" ? "?" : String(value).slice(0, 100).replace(/\p{C}/gu, "?");
}
