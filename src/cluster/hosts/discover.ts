import { setTimeout as delay } from "node:timers/promises";
import { CellhostError, messageOf } from "../../core/errors.ts";
import type { Catalogue } from "../../tools/catalogue.ts";
import type { Bus } from "../wire/bus.ts";
import { type Announcement, listen } from "../wire/discovery.ts";
import { discoverySubject, EVERYONE, from, isHostName, newToken } from "../wire/subjects.ts";
import { RemoteHost } from "./remote-host.ts";

/** How long hosts have to answer before a name counts as unknown. One that is later is still added. */
const FIRST_ANSWERS_MS = 400;

/** Adds tool hosts to the catalogue as they appear: all of them, or only those named. */
export function discoverHosts(bus: Bus, catalogue: Catalogue, only?: string[]): void {
  const hosts = new Map<string, RemoteHost | undefined>();
  function add(name: string): RemoteHost {
    hosts.set(name, undefined); // It stays so if the catalogue refuses the name.
    const host = new RemoteHost(bus, name);
    catalogue.add(host);
    hosts.set(name, host);
    return host;
  }

  function hear(announcement?: Announcement): void {
    if (!announcement || !isHostName(announcement.name)) return;
    try {
      if (!only && !hosts.has(announcement.name)) add(announcement.name);
    } catch (error) {
      process.emitWarning(`A tool host is left out: ${messageOf(error)}`);
    }
    hosts.get(announcement.name)?.hear(announcement);
  }

  for (const name of new Set(only)) {
    if (!isHostName(name))
      throw new CellhostError("invalid_option", `"${name}" in cluster.toolHosts cannot name a host.`);
    void add(name).connect();
  }

  const token = newToken();
  const ask = () => bus.publish(discoverySubject("host"), token, from({ kind: "host", name: "_" }, token));
  const nobody = new Promise<void>((resolve) =>
    listen(bus, "host", token, (announcement) => (announcement ? hear(announcement) : resolve())),
  );
  listen(bus, "host", EVERYONE, hear);
  bus.onReconnect.add(ask);
  if (only) return;
  ask();
  catalogue.expect(Promise.race([nobody, delay(FIRST_ANSWERS_MS, undefined, { ref: false })]));
}
