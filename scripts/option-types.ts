// The types from which scripts/schema.mjs makes the rules for options.
import type { RuntimeOptions } from "../src/core/options.ts";
import type { RestoreOptions, UndoOptions } from "../src/core/undo.ts";
import type { AnswerOptions, OpenOptions, ReplayOptions } from "../src/runtime/public.ts";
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
  redo: Pick<UndoOptions, "dryRun">;
  restore: RestoreOptions;
  answer: AnswerOptions;
  sessions: { workspace?: string };
  forget: { workspace: string };
  fork: ForkOptions;
}

declare global {
  // The generator loads no types of the platform.
  interface AbortSignal {
    readonly aborted: boolean;
  }
}
