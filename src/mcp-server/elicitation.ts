import { randomBytes } from "node:crypto";
import {
  type ClientCapabilities,
  createRequestStateCodec,
  type ElicitRequestFormParams,
  type InputRequiredResult,
  inputRequired,
  inputResponse,
  type ServerContext,
} from "@modelcontextprotocol/server";
import { CellhostError } from "../core/errors.ts";
import { APPROVAL_SCOPES, formatGate, visible } from "../core/gate-text.ts";
import type { Gate } from "../core/tool.ts";
import type { Runtime } from "../runtime/public.ts";

const NEVER_MS = 2 ** 31 - 1;

/** What a 2026 client sends back with its answers. It is signed, so an answer counts only for the gate it was asked of. */
export interface Round {
  handle: string;
  gateIds: string[];
  /** How many rounds this one call has had. */
  count: number;
}

export function canElicit({ elicitation }: ClientCapabilities = {}): boolean {
  return elicitation !== undefined && (elicitation.form !== undefined || elicitation.url === undefined);
}

/** Puts gates to the person at the client. They stay open to `cellhost approve` too, and the first answer counts. */
export class Elicitation {
  readonly #runtime: Runtime;
  readonly #onDismissed: () => void;
  readonly #codec = createRequestStateCodec<Round>({ key: randomBytes(32), ttlSeconds: NEVER_MS });
  /** By gate. */
  readonly #dialogs = new Map<string, AbortController>();
  /** Open gates whose question failed or was cancelled, as a client with nobody at it does. They are not asked again. */
  readonly #dismissed = new Set<string>();

  constructor(runtime: Runtime, onDismissed: () => void) {
    this.#runtime = runtime;
    this.#onDismissed = onDismissed;
  }

  closed(gateId: string): void {
    this.#dialogs.get(gateId)?.abort();
    this.#dialogs.delete(gateId);
    this.#dismissed.delete(gateId);
  }

  mayAsk({ id }: Gate): boolean {
    return !this.#dismissed.has(id);
  }

  /** Asks a 2025 client, once for each gate. The dialog can outlast the request. */
  show(gate: Gate, { mcpReq }: ServerContext): void {
    if (this.#dialogs.has(gate.id)) return;
    const dialog = new AbortController();
    this.#dialogs.set(gate.id, dialog);
    mcpReq
      .send({ method: "elicitation/create", params: formOf(gate) }, { signal: dialog.signal, timeout: NEVER_MS })
      .then((answer) => this.#answer(gate.id, answer))
      .catch(() => this.#dismiss(gate.id));
  }

  /** The result that asks a 2026 client, which then sends its request again with the answers. */
  async ask(gates: Gate[], handle: string, count: number): Promise<InputRequiredResult> {
    return inputRequired({
      inputRequests: Object.fromEntries(gates.map((gate) => [gate.id, inputRequired.elicit(formOf(gate))])),
      requestState: await this.#codec.mint({ handle, gateIds: gates.map(({ id }) => id), count }),
    });
  }

  readonly verify = (state: string, context: ServerContext): Promise<Round> => this.#codec.verify(state, context);

  /** Passes on the answers that a request carries. Undefined for a request that is not a repeat. */
  collect({ mcpReq }: ServerContext): Round | undefined {
    const round = mcpReq.requestState<Round>();
    if (!round && Object.keys(mcpReq.inputResponses ?? {}).length > 0) {
      throw new CellhostError("invalid_argument", "The answers came without their requestState, so nothing was done.");
    }
    for (const id of round?.gateIds ?? []) {
      const answer = inputResponse(mcpReq.inputResponses, id);
      if (answer.kind === "elicit") this.#answer(id, answer);
    }
    return round;
  }

  #answer(id: string, { action, content }: { action: string; content?: Record<string, unknown> }): void {
    if (action === "cancel") {
      this.#dismiss(id);
      return;
    }
    const allowed = action === "accept" && content?.approve === true;
    const scope = allowed ? APPROVAL_SCOPES.find((scope) => scope === content?.scope) : undefined;
    try {
      this.#runtime.answer(id, allowed, { scope });
    } catch (error) {
      if (!(error instanceof CellhostError && error.code === "stale_gate")) throw error;
    }
  }

  #dismiss(id: string): void {
    if (this.#runtime.gates().some((gate) => gate.id === id)) this.#dismissed.add(id);
    this.#onDismissed();
  }
}

/** `approve` is required because a client may accept an empty form without showing it to anybody. */
function formOf(gate: Gate) {
  const tool = visible(gate.tool);
  return {
    mode: "form",
    message: `A cell wants to call ${tool}.\n\n${formatGate(gate)}`,
    requestedSchema: {
      type: "object",
      properties: {
        approve: { type: "boolean", title: `Allow ${tool}` },
        ...(!gate.single && {
          scope: {
            type: "string",
            title: "For",
            description: `This call only, or every call of ${tool} for the rest of the cell or of the session`,
            enum: ["call", ...APPROVAL_SCOPES],
            default: "call",
          },
        }),
      },
      required: ["approve"],
    },
  } satisfies ElicitRequestFormParams;
}
