import { AsyncResource } from "node:async_hooks";
import { checkOptions } from "../config/check-options.ts";
import type { Output } from "../core/cell.ts";
import { CellhostError, messageOf } from "../core/errors.ts";
import type { ExecOptions, ExecResult } from "../core/exec.ts";
import { clipBytes } from "../core/text.ts";
import type { CellParts } from "./cell-run.ts";
import { maskOutput } from "./masking.ts";

const MAX_COMMANDS = 64;
const MAX_INPUT_BYTES = 64 * 2 ** 20;
const MAX_OUTPUT_BYTES = 16 * 2 ** 20;
/** More than any system takes. */
const MAX_ARGUMENT_CHARS = 4 * 2 ** 20;

/** Runs a session's commands, which take no turn among its cells, and records them. */
export class Commands {
  readonly #parts: CellParts;
  readonly #running = new Set<Promise<unknown>>();
  #barrier?: Promise<unknown>;

  constructor(parts: CellParts) {
    this.#parts = parts;
  }

  run(argv: string[], options: ExecOptions): Promise<ExecResult> {
    checkCommand(argv, options);
    if (this.#running.size >= MAX_COMMANDS)
      throw new CellhostError(
        "unavailable",
        `${MAX_COMMANDS} commands are running in this session. Wait for one to end.`,
      );
    const running = this.#run([...argv], options).finally(() => this.#running.delete(running));
    this.#running.add(running);
    return running;
  }

  /** No command starts during this work, which takes a step's number and may replace the sandbox. */
  without<T>(work: () => Promise<T>): Promise<T> {
    const working = work();
    this.#barrier = working.catch(() => {});
    return working;
  }

  /** Closing the session stops them. */
  ended(): Promise<unknown> {
    return Promise.allSettled(this.#running);
  }

  async #run(argv: string[], { cwd, env, input: given, onOutput, ...options }: ExecOptions): Promise<ExecResult> {
    const { kernel, run, masker, limits, resumption, closing } = this.#parts;
    const isText = !(given instanceof Uint8Array);
    const input = given === undefined ? undefined : Buffer.from(given).toString("base64");
    const listener = onOutput && AsyncResource.bind(onOutput);
    await this.#barrier;

    const began = performance.now();
    const { timeoutMs = limits.timeoutMs, stdoutEncoding } = options;
    const commandId = kernel.takeStep();
    const recorded = isText ? { input: given } : { input, encoding: "base64" as const };
    run.append({ type: "command.started", commandId, argv, cwd, env, timeoutMs: options.timeoutMs, ...recorded });

    const printed = { stdout: stdoutEncoding ? new Base64Head() : new Ends(), stderr: new Ends() };
    const emit = (output: Output) => {
      printed[output.stream].add(output.text);
      try {
        listener?.(output);
      } catch (error) {
        process.emitWarning(`The onOutput callback of a command threw: ${messageOf(error)}`); // A throw here would end the host.
      }
    };
    const masked = masker && maskOutput(emit, masker);
    const stop = new AbortController();
    const signals = [closing.signal, ...(options.signal ? [options.signal] : [])];
    const abort = () => stop.abort();
    for (const signal of signals) signal.aborted ? abort() : signal.addEventListener("abort", abort);
    const spec = {
      step: commandId,
      argv,
      cwd,
      env,
      input,
      stdoutEncoding,
      timeoutMs,
      besideUnfinished: resumption?.cell !== undefined,
    };
    const take = (output: Output) =>
      masked && !(stdoutEncoding && output.stream === "stdout") ? masked.push(output) : emit(output);
    const ran = await kernel.exec({ ...spec, signal: stop.signal, onOutput: take }).finally(() => {
      for (const signal of signals) signal.removeEventListener("abort", abort);
    });
    masked?.end();

    const [stdout, stderr] = [printed.stdout.read(), printed.stderr.read()];
    const files = ran.files.map((file) => ({ ...file, path: masker?.mask(file.path) ?? file.path }));
    const truncated = printed.stdout.isCut || printed.stderr.isCut;
    const result = {
      ...ran,
      files,
      stdout,
      stderr,
      truncated,
      durationMs: Math.round((performance.now() - began) * 100) / 100,
    };
    const clipped = {
      stdout: stdoutEncoding ? "" : clipBytes(stdout, limits.maxOutputBytes),
      stderr: clipBytes(stderr, limits.maxOutputBytes),
    };
    run.append({ type: "command.finished", commandId, result: { ...result, ...clipped } });
    return result;
  }
}

/** The head and tail of a stream. */
class Ends {
  #text = "";
  #bytes = 0;

  get isCut(): boolean {
    return this.#bytes > MAX_OUTPUT_BYTES;
  }

  add(text: string): void {
    this.#bytes += Buffer.byteLength(text);
    this.#text += text;
    if (this.#text.length > 4 * MAX_OUTPUT_BYTES)
      this.#text = this.#text.slice(0, MAX_OUTPUT_BYTES) + this.#text.slice(-MAX_OUTPUT_BYTES);
  }

  read(): string {
    return clipBytes(this.#text, MAX_OUTPUT_BYTES);
  }
}

/** The start of a stream whose pieces, joined, are base64. */
class Base64Head {
  isCut = false;
  #text = "";

  add(text: string): void {
    const room = Math.floor(MAX_OUTPUT_BYTES / 3) * 4 - this.#text.length;
    this.isCut ||= text.length > room;
    this.#text += text.slice(0, room);
  }

  read(): string {
    return this.#text;
  }
}

function checkCommand(argv: string[], options: ExecOptions): void {
  const invalid = (message: string) => new CellhostError("invalid_argument", message);
  if (!Array.isArray(argv) || !argv[0] || argv.some((word) => typeof word !== "string"))
    throw invalid(
      'exec() takes a program and its arguments, as a list of strings. For a shell, use ["sh", "-c", command].',
    );
  checkOptions(options, "exec");
  const { cwd = "", env = {}, input = "" } = options;
  if (typeof input !== "string" && !(input instanceof Uint8Array))
    throw invalid('"input" must be a string or a Uint8Array.');
  const words = [...argv, cwd, ...Object.entries(env).flat()].join("");
  if (words.includes("\0") || Object.keys(env).some((name) => !name || name.includes("=")))
    throw invalid(
      "A command's arguments and variables cannot hold a NUL, nor a variable's name a \"=\". Pass such data as input.",
    );
  if (words.length > MAX_ARGUMENT_CHARS || Buffer.byteLength(input) > MAX_INPUT_BYTES)
    throw new CellhostError(
      "too_large",
      "exec() takes up to 4 MiB of arguments and 64 MiB of input. Put more in a file with files.write().",
    );
}
