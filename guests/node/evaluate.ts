import { compileFunction } from "node:vm";
import { MARK } from "./compile/marks.ts";
import { importer } from "./modules.ts";
import { mayUseShadows, shadows } from "./namespace.ts";
import { readClock } from "./recorded.ts";

/** Where a piece of code came from. Every function made by that code has it in scope, under the name `MARK`. */
export class Origin {
  import = importer();
  readonly clock = readClock;
  readonly file: string;
  /** The text that V8 compiled, and the line of the file that its first line counts as. */
  readonly text: string;
  readonly firstLine: number;
  /** The cell's last expression. */
  value?: unknown;
  /** What the cell's top-level `await` passes through. */
  wait?: (awaited: unknown) => Promise<unknown>;
  /** Runs one of the cell's `import` statements. */
  link?: (index: number) => Promise<void>;

  constructor(file: string, text: string, firstLine: number) {
    this.file = file;
    this.text = text;
    this.firstLine = firstLine;
  }
}

export interface Code {
  file: string;
  /** The line of the file on which `expression` starts. */
  line: number;
  strict: boolean;
  /** Statements, on one line, that run first. */
  prelude?: string;
  expression: string;
  /** An object whose properties the code sees as variables. */
  scope?: object;
}

/** Evaluates an expression among the session's variables. */
export function evaluate({ file, line, strict, prelude = "", expression, scope }: Code) {
  // The unused arrow makes V8 keep the origin for closures.
  const text = `${strict ? '"use strict";' : ""}()=>${MARK};${prelude}return(\n${expression})`;
  const origin = new Origin(file, text, line - 1);
  // Such a scope slows the look-up of every global, so it is left out where it cannot matter.
  const contextExtensions: object[] = mayUseShadows(text) ? [shadows] : [];
  if (scope) contextExtensions.push(scope);
  const make = compileFunction(text, [MARK], { filename: file, lineOffset: line - 2, contextExtensions });
  return { origin, value: make(origin) as unknown };
}
