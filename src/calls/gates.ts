import { CellhostError, messageOf } from "../core/errors.ts";
import type { GateDecision } from "../core/events.ts";
import type { JsonObject } from "../core/json.ts";
import type { RuntimeOptions } from "../core/options.ts";
import { type ApprovalScope, type Failed, failed, type Gate, type ToolInfo } from "../core/tool.ts";
import type { Run } from "../runs/runs.ts";
import { type Approvals, readApproval } from "./approvals.ts";
import { answerPosted, collectAnswers, postGate, retractGate } from "./posted-gates.ts";

/** The session that asks. */
export interface Asker {
  workspace: string;
  name?: string;
  context?: unknown;
  /** A file that exists for as long as the session's cell can be resumed. Its gates then outlive the host. */
  resumableWhile?: string;
}

export interface Question {
  run: Run;
  asker?: Asker;
  approvals: Approvals;
  callId: string;
  tool: ToolInfo;
  /** Exactly what the tool would get. */
  args: JsonObject;
  /** The same with personal data as tokens, for whatever goes to disk. */
  recordedArgs: JsonObject;
  reason: string;
  following?: number;
  reasked?: true;
  /** The gate that this very call had open when its cell was cut off. */
  earlier?: Gate;
}

export interface GatesOptions {
  approve?: RuntimeOptions["approve"];
  stateDir: string;
  limits?: { gateTimeoutMs: number };
}

export function createGates(options: GatesOptions): Gates {
  return new Gates(options);
}

interface Closing {
  decision: GateDecision;
  scope?: ApprovalScope;
  /** Why a denial was not a person's. */
  why?: string;
}

const POLL_MS = 25;
const MAX_DELAY_MS = 2 ** 31 - 1;

/** The open gates of one runtime. */
export class Gates {
  readonly #options: GatesOptions;
  /** Whether other processes can answer. */
  readonly #posts: boolean;
  readonly #open = new Map<string, { gate: Gate; close(closing: Closing): void }>();
  #poller?: NodeJS.Timeout;

  constructor(options: GatesOptions) {
    this.#options = options;
    this.#posts = typeof options.approve === "string";
  }

  list(): Gate[] {
    return [...this.#open.values()].map(({ gate }) => gate);
  }

  /** Takes in the answers that other processes have just given. */
  refresh(): void {
    if (this.#posts) this.#poll();
  }

  /** Throws, with the reason, if the gate is not open. */
  answer(id: string, allowed: boolean, scope?: ApprovalScope): void {
    if (typeof allowed !== "boolean") {
      throw new CellhostError("invalid_argument", `An answer is true or false, not ${JSON.stringify(allowed)}.`);
    }
    if (scope && !allowed)
      throw new CellhostError("invalid_argument", "Only a yes has a scope. Deny calls one by one.");
    const open = this.#open.get(id);
    // A posted gate is answered through its file even from here, so that only one of two racing answers counts.
    if (!open || this.#posts) answerPosted(this.#options.stateDir, id, allowed, scope);
    open?.close({ decision: allowed ? "allowed" : "denied", scope });
  }

  /** Gives the id of the gate whose answer lets the call go on, or a refusal. An abort withdraws the gate and rejects. */
  async ask(question: Question, signal: AbortSignal): Promise<string | Failed> {
    signal.throwIfAborted();
    const { name } = question.tool;
    const standing = !question.reasked && question.approvals.allowedBy(question.tool);
    // A gate that a person has been shown gets its own answer, which may be a no.
    if (standing && !question.earlier) return standing;
    const gate = this.#gateFor(question);
    const { decision, why } = await new Promise<Closing>((resolve) => this.#openGate(gate, question, signal, resolve));
    signal.throwIfAborted();
    if (decision === "allowed" && gate.reasked) question.approvals.doubt = undefined;
    if (decision === "allowed") return gate.id;
    if (decision === "withdrawn") return failed("denied", `${name} was not called: the runtime closed first.`);
    if (decision === "expired") return failed("denied", `${name} was not called: nobody answered in time.`);
    if (why === undefined) return failed("denied", `${name} was not called: the request for approval was denied.`);
    const line = `"policy": { ${JSON.stringify(name)}: "allow" }`;
    return failed("denied", `${name} needs approval, but ${why}. To allow it without asking, configure ${line}.`);
  }

  close(): void {
    for (const open of this.#open.values()) open.close({ decision: "withdrawn" });
  }

  #gateFor({ run, asker, approvals, tool, args, reason, following, reasked, earlier }: Question): Gate {
    const { approve, limits } = this.#options;
    const same = earlier && (approve === "suspend" || approvals.answers.has(earlier.id)) ? earlier : undefined;
    const expiresAt = same ? same.expiresAt : limits?.gateTimeoutMs && Date.now() + limits.gateTimeoutMs;
    return {
      id: same?.id ?? run.nextId("g"),
      tool: tool.name,
      // The copy keeps whoever is asked from changing what the tool gets.
      args: structuredClone(args),
      effects: [...tool.effects],
      reason,
      runId: run.id,
      ...(asker && { workspace: asker.workspace }),
      ...(asker?.name !== undefined && { session: asker.name }),
      ...(following && { following }),
      ...(reasked && { reasked }),
      ...(tool.asksEachTime && { single: true }),
      ...(expiresAt && { expiresAt }),
    };
  }

  #openGate(gate: Gate, question: Question, signal: AbortSignal, closed: (closing: Closing) => void): void {
    const { run, asker, approvals, callId, args, recordedArgs } = question;
    const { approve, stateDir } = this.#options;
    const { id, expiresAt } = gate;
    const recorded = { ...gate, args: recordedArgs };
    const asking = new AbortController();
    let expiry: NodeJS.Timeout | undefined;
    const close = ({ decision, scope: wanted, why }: Closing) => {
      const scope = gate.single ? undefined : wanted;
      if (!this.#open.delete(id)) return;
      approvals.open.delete(id);
      clearTimeout(expiry);
      asking.abort();
      if (approvals.unloaded && !asker?.resumableWhile) retractGate(stateDir, id);
      if (approvals.unloaded) return; // The gate stays open in the record, and keeps any answer that it has just had.
      run.append({ type: "gate.closed", gateId: id, decision, scope });
      if (this.#posts || question.earlier) retractGate(stateDir, id);
      closed({ decision, why });
      if (scope) this.#allowFurther(gate, approvals, scope);
      approvals.onChange?.();
    };
    const answer = (approval: unknown) => {
      const { allowed, scope } = readApproval(approval);
      close({ decision: allowed ? "allowed" : "denied", scope });
    };

    const given = approvals.answers.get(id);
    approvals.answers.delete(id);
    // Posted and listed first, so that whoever hears of the gate can answer it.
    if (this.#posts && given === undefined) postGate(stateDir, recorded, args !== recordedArgs, asker?.resumableWhile);
    this.#open.set(id, { gate, close });
    approvals.open.set(id, gate);
    signal.addEventListener("abort", () => {
      close({ decision: "withdrawn" });
      closed({ decision: "withdrawn" });
    });
    run.append({ type: "gate.opened", callId, gate: recorded });

    if (given !== undefined) answer(given);
    else if (this.#posts && question.earlier) this.#poll();
    if (asking.signal.aborted) return;
    if (!gate.reasked && approvals.allowedBy(question.tool)) this.#allowQuietly(id);
    else if (approve === undefined) close({ decision: "denied", why: "there is nobody to ask" });
    if (asking.signal.aborted) return;

    if (this.#posts) this.#poller ??= setInterval(this.#poll, POLL_MS);
    const expire = () => {
      const leftMs = (expiresAt ?? 0) - Date.now();
      if (leftMs > 0) expiry = setTimeout(expire, Math.min(leftMs, MAX_DELAY_MS));
      else this.refresh(); // An answer that came in time counts.
      if (leftMs <= 0) close({ decision: "expired" });
    };
    if (expiresAt) expiry = setTimeout(expire);
    approvals.onChange?.();
    if (typeof approve !== "function") return;
    new Promise((resolve) => resolve(approve(gate, { signal: asking.signal, context: asker?.context }))).then(
      answer,
      (error) => close({ decision: "denied", why: `asking failed (${messageOf(error)})` }),
    );
  }

  #allowFurther(gate: Gate, approvals: Approvals, scope: ApprovalScope): void {
    approvals.allowed[scope].set(gate.tool, gate);
    // Answers that were given together with this one come first, since some may be a no.
    queueMicrotask(() => {
      for (const other of approvals.open.values()) if (other.tool === gate.tool) this.#allowQuietly(other.id);
    });
  }

  #allowQuietly(id: string): void {
    try {
      this.answer(id, true);
    } catch {
      // Somebody has just answered it, and the poller brings that answer in.
    }
  }

  readonly #poll = (): void => {
    if (this.#open.size === 0) {
      clearInterval(this.#poller);
      this.#poller = undefined;
    }
    try {
      for (const [id, closing] of collectAnswers(this.#options.stateDir)) this.#open.get(id)?.close(closing);
    } catch {
      // The process may be out of descriptors for a moment. The answer stays in its file until the next look.
    }
  };
}
