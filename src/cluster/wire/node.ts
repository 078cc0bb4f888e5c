import { hostname } from "node:os";
import { isObject, type JsonObject } from "../../core/json.ts";
import { packageVersion } from "../../files/package-files.ts";
import { type Bus, jsonIn } from "./bus.ts";
import { PROTOCOL } from "./discovery.ts";
import { Link } from "./link.ts";
import { type Address, discoverySubject, EVERYONE, from, isToken, to } from "./subjects.ts";

const MAX_LEASE_MS = 600_000;

export interface NodeTerms {
  address: Address;
  id: string;
  facts(): JsonObject;
  accept(link: Link): void;
}

export interface Presence {
  /** The links that have not ended, by id. */
  links: ReadonlyMap<string, Link>;
  /** Tells every caller of this node, without being asked. */
  announce(): void;
  /** Takes no new links. */
  withdraw(): void;
}

/** Makes a worker or tool host answer discovery requests and take up the links that callers dial. */
export function appear(bus: Bus, { address, id, facts, accept }: NodeTerms): Presence {
  const links = new Map<string, Link>();
  const fixed = { protocol: PROTOCOL, version: packageVersion(), id, machine: hostname() };
  const introduce = (token: string) => bus.publish(from(address, token), JSON.stringify({ ...fixed, facts: facts() }));

  function takeUp(dial: unknown): void {
    if (!isObject(dial) || !isToken(dial.id) || links.has(dial.id) || typeof dial.leaseMs !== "number") return;
    const leaseMs = Math.min(dial.leaseMs, MAX_LEASE_MS);
    const link = new Link(bus, { id: dial.id, node: address, side: "node", leaseMs });
    links.set(dial.id, link);
    void link.ended.then(() => links.delete(link.terms.id));
    accept(link);
  }

  const subscriptions = [
    bus.subscribe(to(address, id), (message) => takeUp(jsonIn(message.string()))),
    bus.subscribe(
      discoverySubject(address.kind),
      (message) => isToken(message.string()) && introduce(message.string()),
    ),
  ];
  return {
    links,
    announce: () => introduce(EVERYONE),
    withdraw() {
      for (const subscription of subscriptions) subscription.unsubscribe();
    },
  };
}
