// What the guest changes inside a function is marked, so that the function can still show the text that was written.

/** A letter that no program uses. Every name that the guest adds to a cell has it. */
export const MARK = "ǂ";

/** The global through which a module of the workspace makes itself known, and the specifier by which it imports itself. */
export const REGISTER = `${MARK}register`;
export const SELF = "cellhost:self";

const nativeToString = Function.prototype.toString;
const MARKED = /\/\*ǂ(?:(\d+)|:([^*]+))\*\//g;

export function added(text: string): string {
  return `/*${MARK}${text.length}*/${text}`;
}

export function hidden(text: string): string {
  return `/*${MARK}:${text}*/`;
}

export function unmarked(compiled: string): string {
  let text = "";
  let from = 0;
  for (const { 0: mark, 1: length = 0, 2: original = "", index } of compiled.matchAll(MARKED)) {
    text += compiled.slice(from, index) + original;
    from = index + mark.length + Number(length);
  }
  return text + compiled.slice(from);
}

export function compiledSource(fn: object): string {
  return nativeToString.call(fn);
}

/** Code that sends a function's text to a worker or a browser must get text that works there. */
export function installToString(): void {
  Function.prototype.toString = new Proxy(nativeToString, { apply: (_, fn) => unmarked(compiledSource(fn)) });
}
