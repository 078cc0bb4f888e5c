import { setTimeout as delay } from "node:timers/promises";
import { messageOf } from "../../core/errors.ts";
import { isObject, type JsonObject } from "../../core/json.ts";
import { asArray, asObject } from "../../core/loose-json.ts";
import { Queue } from "../../core/queue.ts";
import { failed, type InvokeContext, type Outcome } from "../../core/tool.ts";
import { LinkLost, Peer } from "../../rpc/peer.ts";
import type { ServerHealth, ToolSource, ToolSpec } from "../../tools/source.ts";
import { readListing } from "../../tools/sources/mcp/listing.ts";
import { schemaValidator } from "../../tools/validate.ts";
import type { Bus } from "../wire/bus.ts";
import { type Announcement, discover } from "../wire/discovery.ts";
import { Link } from "../wire/link.ts";
import { ObjectStore } from "../wire/object-store.ts";
import { newToken, transferBucketOf } from "../wire/subjects.ts";
import type { HostCallerMethods, HostMethods } from "./protocol.ts";

const SEARCH_MS = 1000;
const RETRY_MS = 100;
const CODES = ["failed", "invalid_arguments", "unknown_tool", "denied", "timeout", "outcome_unknown"] as const;

/** A tool host as a namespace of the caller's. Its tools stay listed while it is away. */
export class RemoteHost implements ToolSource {
  readonly name: string;
  tools: readonly ToolSpec[] = [];
  onChange?: () => void;
  readonly #bus: Bus;
  readonly #upkeep = new Queue();
  readonly #closed = new AbortController();
  /** The calls that are still wanted, and whether each has been told to start. */
  readonly #calls = new Map<number, { started: boolean }>();
  #lastCall = 0;
  #line?: { peer: Peer<HostMethods, Link>; nodeId: string };
  #connecting?: Promise<void>;
  #awaySince = performance.now();
  #problem?: string;
  #listing = "[]";
  #warnings: string[] = [];

  constructor(bus: Bus, name: string) {
    this.#bus = bus;
    this.name = name;
  }

  health(): ServerHealth {
    const state = this.#peer() ? "ready" : this.#upkeep.idle ? "failed" : "starting";
    const health = { name: this.name, state, tools: this.tools.length, warnings: this.#warnings } as const;
    return state === "failed" ? { ...health, error: this.#absence() } : health;
  }

  ready(): Promise<void> {
    return this.#upkeep.run(() => {});
  }

  refresh(): Promise<void> {
    return this.#peer() ? this.#upkeep.run(() => this.#list(true)) : this.connect();
  }

  /** Looks for the host, unless that is under way. */
  connect(): Promise<void> {
    this.#connecting ??= this.#upkeep.run(async () => {
      const suits = (announcement: Announcement) => !announcement.problem;
      const call = { name: this.name, suits, windowMs: RETRY_MS, patienceMs: SEARCH_MS, signal: this.#closed.signal };
      const announcements = this.#peer() ? [] : await discover(this.#bus, "host", call);
      const announcement = announcements.find(suits) ?? announcements[0];
      if (announcement) await this.#dial(announcement);
      this.#connecting = undefined;
    });
    return this.#connecting;
  }

  /** Takes note of a host of this name. It replaces the present one only if that is gone. */
  hear(announcement: Announcement): void {
    void this.#upkeep.run(async () => {
      if (announcement.id !== this.#line?.nodeId) await this.#peer()?.link.probe();
      if (!this.#peer()) await this.#dial(announcement);
    });
  }

  async close(): Promise<void> {
    this.#closed.abort();
    this.#line?.peer.link.end("the caller closed");
  }

  #peer(): Peer<HostMethods, Link> | undefined {
    return this.#line?.peer.link.reason ? undefined : this.#line?.peer;
  }

  #absence(): string {
    return this.#problem ?? `The tool host ${this.name} is not connected.${this.#bus.trouble}`;
  }

  async #dial({ id, problem }: Announcement): Promise<void> {
    this.#problem = problem;
    if (problem) return;
    const node = { kind: "host", name: this.name } as const;
    // The host may not create streams, with which it could copy others. If this fails, a large message says so.
    await new ObjectStore(this.#bus, transferBucketOf(node)).create("transfers").catch(() => {});
    if (this.#closed.signal.aborted) return;
    const link = new Link(this.#bus, { id: newToken(), node, side: "caller", leaseMs: this.#bus.leaseMs });
    const peer = new Peer<HostMethods, Link>(link, {
      mayStart: (id) => {
        const call = this.#calls.get(id);
        if (call) call.started = true;
        return call !== undefined;
      },
      toolsChanged: () => void this.#upkeep.run(() => this.#list(false)),
    } satisfies HostCallerMethods);
    const closing = () => link.end("the caller closed");
    this.#closed.signal.addEventListener("abort", closing);
    await link.dial(id);
    this.#closed.signal.removeEventListener("abort", closing);
    if (link.reason) return;
    this.#line = { peer, nodeId: id };
    void link.ended.then(() => {
      this.#awaySince = performance.now();
    });
    await this.#list(false);
  }

  async #list(retry: boolean): Promise<void> {
    const answer = await this.#peer()
      ?.request("list", { retry })
      .catch(() => undefined);
    if (!isObject(answer)) return;
    const listing = JSON.stringify(answer.tools);
    this.#warnings = asArray(answer.warnings).filter((warning) => typeof warning === "string");
    if (listing === this.#listing) return;
    this.#listing = listing;
    const listed = readListing(asArray(answer.tools), (warning) => this.#warnings.push(warning));
    this.tools = listed.map(({ name, description, inputSchema, outputSchema }) => ({
      name,
      description,
      inputSchema,
      outputSchema,
      source: "remote",
      readOnly: false,
      idempotent: false,
      effects: ["remote"],
      asks: `It runs on the tool host ${this.name}, and only the policy here can say that it is safe.`,
      // The host checks again, and knows what to do about a faulty schema.
      validate: schemaValidator(inputSchema, () => []),
      invoke: (args, context) => this.#invoke(name, args, context),
    }));
    this.onChange?.();
  }

  /** A call that was never told to start is safe to send again, which it is until the host has been away for a lease. */
  async #invoke(tool: string, args: JsonObject, context: InvokeContext): Promise<Outcome> {
    const began = performance.now();
    for (;;) {
      if (!this.#peer()) await this.connect();
      context.signal.throwIfAborted();
      const peer = this.#peer();
      const outcome = peer && (await this.#send(peer, tool, args, context));
      if (outcome) return outcome;
      const waitedMs = performance.now() - Math.min(this.#awaySince, began);
      if (!peer && (this.#problem || this.#closed.signal.aborted || waitedMs > this.#bus.leaseMs)) {
        return failed("failed", `${this.name}.${tool} did not run. ${this.#absence()}`);
      }
      await delay(RETRY_MS);
    }
  }

  /** Undefined if the host was lost before the tool can have started. */
  async #send(peer: Peer<HostMethods, Link>, tool: string, args: JsonObject, { signal, raw, callId }: InvokeContext) {
    const [call, progress] = [++this.#lastCall, { started: false }];
    this.#calls.set(call, progress);
    try {
      return outcomeOf(await peer.request("call", { call, tool, args, raw, callId }, signal));
    } catch (error) {
      if (!progress.started && error instanceof LinkLost) return undefined;
      if (!progress.started || signal.aborted) throw error;
      return failed(
        "outcome_unknown",
        `The tool host was lost while ${this.name}.${tool} ran: ${messageOf(error)}. The call may have taken effect, ` +
          "and was not made again. Check before you repeat it.",
      );
    } finally {
      this.#calls.delete(call);
    }
  }
}

/** Another machine's word is not trusted for shape. */
function outcomeOf(answer: unknown): Outcome {
  const { kind, value = null, encoding, binary, warnings, code, message } = asObject(answer as JsonObject);
  if (kind !== "returned") return failed(CODES.find((known) => known === code) ?? "failed", String(message));
  return {
    kind,
    value,
    ...(encoding === "json" && typeof value === "string" && { encoding }),
    ...(binary === true && { binary }),
    ...(warnings && { warnings: asArray(warnings).filter((warning) => typeof warning === "string") }),
  };
}
