import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";
import type { Language } from "./cell.ts";
import { messageOf } from "./errors.ts";
import type { JsonObject } from "./json.ts";

interface ToolTraits {
  /** @mayBeEmpty */
  description?: string;
  /** What a call does to the world, such as `"payment"`. A tool with effects asks before each call. */
  effects?: string[];
  readOnly?: boolean;
  /** Calling it twice with the same arguments is the same as calling it once. */
  idempotent?: boolean;
}

export interface HostTool<Schema = unknown> extends ToolTraits {
  /** A JSON Schema, a Zod schema or any other Standard Schema. @types object function */
  inputSchema?: Schema;
  /** Describes the result in signatures. It is not enforced. @types object function */
  outputSchema?: object;
  /** Cells can also call it by its bare name, with arguments by position in the order of `inputSchema`, required ones first. */
  global?: boolean;
  /** For a tool that is written in Python: a Python cell's arguments come as tagged values. */
  tagged?: boolean;
  /** For a tool that converts its arguments itself: whether it takes these, although they do not fit `inputSchema`. */
  accepts?(args: JsonObject, call: { callId: string; context: SessionContext }): boolean | Promise<boolean>;
  /** Decides for each call whether it asks first, in place of `effects`. Only `false` lets a call through unasked. */
  needsApproval?(
    args: ArgumentsOf<Schema>,
    call: { callId: string; context: SessionContext },
  ): boolean | PromiseLike<boolean>;
  execute(
    args: ArgumentsOf<Schema>,
    call: { signal: AbortSignal; callId: string; context: SessionContext; language?: Language; approved?: true },
  ): unknown;
}

export interface AddToolsOptions {
  /** Puts them under `tools.NAMESPACE`. */
  namespace?: string;
}

/** Thrown by a tool's `execute`, it ends the call with the code `denied`. */
export class Denial extends Error {}

/** Thrown by a tool's `execute` before it has acted, it opens a gate. A yes calls it again, as `approved`. @internal */
export class NeedsApproval extends Error {}

/** Thrown by a tool's `execute` before it has acted, it ends the call with the code `invalid_arguments`. @internal */
export class InvalidArguments extends Error {}

/** The tool has run, and what it gave cannot be read. A changing call then ends as `outcome_unknown`. @internal */
export class UnreadableResult extends Error {}

/** Returned by a tool's `execute`, it is parsed in the cell. That keeps integers past 2^53 and `1.0` exact in Python. */
export class JsonText {
  readonly text: string;

  constructor(text: string) {
    try {
      JSON.parse(text);
    } catch (error) {
      throw new UnreadableResult(`It is not JSON: ${messageOf(error)}`);
    }
    this.text = text;
  }
}

/** What the calling session was opened with, as in `open({ context })`. */
// biome-ignore lint/suspicious/noExplicitAny: each session brings its own, so only the caller knows its type.
type SessionContext = any;

// biome-ignore lint/suspicious/noExplicitAny: a JSON Schema gives the compiler nothing to infer from.
type ArgumentsOf<Schema> = Schema extends StandardSchemaV1 ? StandardSchemaV1.InferOutput<Schema> : any;

export interface ProgramOptions {
  /** Default: the workspace. */
  cwd?: string;
  /**
   * Added to `PATH`, `HOME` and the host's proxy, certificate, display and profile settings. Its other variables are not passed on.
   * @types string number boolean
   */
  env?: Record<string, string>;
  /** A file of further variables, in the format of `.env`. */
  envFile?: string;
}

export interface CommandOptions extends ToolTraits, ProgramOptions {
  inputSchema?: JsonObject;
  /** An argv, run without a shell. The arguments arrive as JSON on stdin. @minItems @mayBeEmpty */
  command: string[];
  /** Default: 60,000. 0 is no limit. */
  timeoutMs?: number;
}

export type McpServerOptions = (StdioServerOptions | RemoteServerOptions | UnusableServer) & {
  disabled?: boolean;
  /** How long a call may go without an answer or progress. Default: 60,000. 0 is no limit. */
  timeoutMs?: number;
  /** How long the server has to start and list its tools. Default: 60,000. 0 is no limit. */
  startTimeoutMs?: number;
};

export interface StdioServerOptions extends ProgramOptions {
  type?: "stdio";
  command: string;
  /** @mayBeEmpty */
  args?: string[];
}

export interface RemoteServerOptions {
  /** Default: Streamable HTTP, then the older SSE transport if the server turns that down. */
  type?: "http" | "sse";
  url: string;
  /** @types string number boolean */
  headers?: Record<string, string>;
  /** For `cellhost tools login`, where the authorization server does not register clients by itself. */
  oauth?: {
    clientId?: string;
    clientSecret?: string;
    scope?: string;
    /** @integer 1 65535 */
    callbackPort?: number;
  };
}

/** What a faulty entry of a config file becomes, so that it fails alone and says why. */
interface UnusableServer {
  /** @library */
  unusable: string;
}

/** The members of a Standard Schema, if this is one. @internal */
export function standardOf(
  schema: unknown,
): (StandardSchemaV1.Props & Partial<StandardJSONSchemaV1.Props>) | undefined {
  return (schema as { "~standard"?: StandardSchemaV1.Props } | undefined)?.["~standard"];
}
