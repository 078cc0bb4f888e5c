// The types from which scripts/schema.mjs makes the rules for options, and the schema of the protocol.
import type { ClientRequests, Notifications, PROTOCOL, Requests } from "../src/api/protocol.ts";
import type { CellhostErrorCode } from "../src/core/errors.ts";
import type { ExecOptions } from "../src/core/exec.ts";
import type { RuntimeOptions } from "../src/core/options.ts";
import type { AddToolsOptions } from "../src/core/tool-options.ts";
import type { RedoOptions, RestoreOptions, UndoOptions } from "../src/core/undo.ts";
import type { AnswerOptions, InstructionsOptions, OpenOptions, ReplayOptions } from "../src/runtime/public.ts";
import type { ForkOptions, ResumeOptions } from "../src/session/public.ts";

export interface Options {
  runtime: RuntimeOptions & {
    /** @library */
    configPath?: string;
  };
  open: OpenOptions;
  replay: ReplayOptions;
  resume: Pick<ResumeOptions, "answers">;
  undo: UndoOptions;
  redo: RedoOptions;
  restore: RestoreOptions;
  answer: AnswerOptions;
  sessions: { workspace?: string };
  forget: { workspace: string };
  fork: ForkOptions;
  exec: ExecOptions;
  addTools: AddToolsOptions;
  instructions: InstructionsOptions;
}

export interface Protocol {
  requests: Requests;
  clientRequests: ClientRequests;
  notifications: Notifications;
}

export type ErrorCode = CellhostErrorCode;
export type Version = typeof PROTOCOL;

declare global {
  // The generator loads no types of the platform.
  interface AbortSignal {
    readonly aborted: boolean;
  }
}
