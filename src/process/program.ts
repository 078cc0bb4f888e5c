import { PassThrough, type Readable, type Writable } from "node:stream";
import { type Exit, type ProgramSpec, Supervisor } from "./supervisor.ts";

export type { Exit } from "./supervisor.ts";

export interface Program {
  stdin: Writable;
  stdout: Readable;
  stderr: Readable;
  /** Known once the program has started. */
  readonly pid: number | undefined;
  /** Settles once the program and all that it started have ended. Its streams end by themselves. */
  exited: Promise<Exit>;
  /** Sends SIGTERM to the group and, after `graceMs`, kills what is left. */
  stop(graceMs: number): Promise<Exit>;
}

/** Runs a program whose descendants end with it, and which ends with the host. */
export function startProgram(job: ProgramSpec): Program {
  let program: number | undefined;
  let exit: Exit | undefined;
  const supervisor = new Supervisor(job, [], ["pipe", "pipe", "pipe", "ignore", "ignore"], {
    started(pid) {
      program = pid;
    },
    ended(pid, how) {
      if (pid === program) exit = how;
    },
  });
  const exited = supervisor.closed.then((own) => exit ?? own);
  const { stdin, stdout, stderr } = supervisor.child;
  return {
    stdin: stdin ?? new PassThrough(),
    stdout: stdout ?? new PassThrough().end(),
    stderr: stderr ?? new PassThrough().end(),
    get pid() {
      return program;
    },
    exited,
    async stop(graceMs) {
      void supervisor.command("terminate");
      const timer = setTimeout(() => void supervisor.close(), graceMs);
      return exited.finally(() => clearTimeout(timer));
    },
  };
}
