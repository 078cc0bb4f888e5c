// Variables are properties of the global object, so that functions of every cell see the live value at full speed.
// Those that would hide one of Node's globals from libraries, or make them take Node for a browser, are kept apart.
import { MARK } from "./compile/marks.ts";
import { history } from "./history.ts";

type Holder = Record<string, unknown>;

/** The variables kept apart. Code that mentions one is compiled with this object in its scope. */
export const shadows: Holder = Object.create(null);
export const nodeGlobals = Object.getOwnPropertyNames(globalThis);
/** The functions that every cell is given. A variable may take the name of one. */
export const given = new Map<string, unknown>();

const globals = globalThis as Holder;
const BROWSER_GLOBALS = ["window", "document", "self", "define"];
// A file that found the cells' `module` would take itself for the main one.
const reserved = new Set([...nodeGlobals, ...BROWSER_GLOBALS, "module", "exports"]);
const inherent = new Set(Object.keys(globalThis));
/** The getters that stand for variables. */
const accessors = new WeakMap<object, Pick<Binding, "constant" | "follows">>();
const packageGlobals = new Set<string>();
/** The variables that a restart lost, and that had hidden one of Node's globals or a given function. */
const lostNames = new Set<string>();
let resultAssigned = false;

/** A function may also be written before the variable that it uses, which is likely only for these few names. */
export function mayUseShadows(code: string): boolean {
  const candidates = [...Object.getOwnPropertyNames(shadows), ...BROWSER_GLOBALS, "crypto"];
  return new RegExp(`\\b(${candidates.join("|")})\\b`).test(code);
}

export function give(name: string, value: unknown): void {
  given.set(name, value);
  place(name, { get: () => value, set: (own) => define(name, own), enumerable: false });
}

/** Like `give`, but a variable of that name stays in front. The function returned takes it back. */
export function lend(name: string, value: unknown): () => void {
  const holder = holderOf(name);
  const [before, wasGiven] = [Object.getOwnPropertyDescriptor(holder, name), given.get(name)];
  if (lookUp(name)) return () => {};
  // Libraries must go on seeing Node's own global of that name, and only a variable is compiled to hide it.
  if (holder === shadows) place(name, { value, writable: true, enumerable: false });
  else give(name, value);
  return () => {
    if (wasGiven) given.set(name, wasGiven);
    else given.delete(name);
    if (lookUp(name)) return;
    if (before) place(name, before);
    else delete holder[name];
  };
}

/** Creates or replaces a variable, whatever it was before. */
export function define(name: string, value: unknown, constant = false, follows?: Export): void {
  packageGlobals.delete(name);
  if (name === "result") resultAssigned = true;
  if (!constant && name !== "result") {
    place(name, { value, writable: true, enumerable: true });
    return;
  }
  const get = follows ? () => follows.namespace[follows.key] : () => value;
  const set = (next: unknown) => {
    if (constant) throw new TypeError(`Assignment to constant variable ${name}. Declare it again to replace it.`);
    value = next;
    resultAssigned = true;
  };
  accessors.set(get, { constant, follows });
  place(name, { get, set, enumerable: true });
}

/** Sets a variable from outside the code. A constant takes the value and stays a constant. */
export function assign(name: string, value: unknown): void {
  if (!/^[\p{ID_Start}$_][\p{ID_Continue}$]*$/u.test(name)) throw new TypeError(`"${name}" is not a variable name.`);
  define(name, value, lookUp(name)?.constant);
}

/**
 * Makes the next assignment to `name` its declaration. Until then the name keeps its old meaning, and the function
 * returned puts that back if the declaration was never reached.
 */
export function expectDeclaration(name: string, constant: boolean): () => void {
  const holder = holderOf(name);
  const before = Object.getOwnPropertyDescriptor(holder, name);
  const get = () => {
    if (before) return before.get ? before.get() : before.value;
    if (holder === shadows) return globals[name];
    const error = new ReferenceError(`Cannot access '${name}' before initialization`);
    // A library may look for its own name while it loads, as in `const _ = require("lodash")`.
    if (isRaisedInCell(error)) throw error;
    return undefined;
  };
  accessors.set(get, { constant: false });
  place(name, { get, set: (value) => define(name, value, constant), enumerable: before?.enumerable ?? false });
  return () => {
    if (Object.getOwnPropertyDescriptor(holder, name)?.get !== get) return;
    if (before) place(name, before);
    else delete holder[name];
  };
}

/** Keeps code that means a lost variable from getting the built-in of that name. Libraries still get the built-in. */
export function markLost(name: string): void {
  if (!nodeGlobals.includes(name) && !given.has(name)) return;
  lostNames.add(name);
  const get = () => {
    const builtin = given.has(name) ? "" : ` Node's own is globalThis.${name}.`;
    const error = new ReferenceError(`The variable ${name} was lost in a restart. Declare it again.${builtin}`);
    if (isRaisedInCell(error)) throw error;
    return given.get(name) ?? globals[name];
  };
  place(name, { get, set: (value) => define(name, value), enumerable: false });
}

/** Those of these names and of the earlier lost ones that the next restore must mark. */
export function namesToMark(skipped: string[]): string[] {
  const hiding = skipped.filter((name) => nodeGlobals.includes(name) || given.has(name));
  return [...hiding, ...[...lostNames].filter((name) => !lookUp(name))];
}

/** What `var name` does before the code runs. */
export function hoist(name: string): void {
  const existing = lookUp(name);
  if (existing?.constant === false || (!existing && name === "result")) return;
  const assigned = resultAssigned;
  define(name, existing ? existing.value : (given.get(name) ?? globals[name]));
  resultAssigned = assigned;
}

export function names(): string[] {
  const own = Object.keys(globalThis).filter((name) => !inherent.has(name) && !name.startsWith(MARK));
  return [...new Set([...own, ...Object.keys(shadows)])];
}

/** A name of one of the workspace's ES modules, which the module may assign to. */
export interface Export {
  namespace: Holder;
  key: string;
}

export interface Binding {
  value: unknown;
  constant: boolean;
  follows?: Export;
  /** The code defined it with a getter of its own, which was not called. */
  computed?: PropertyDescriptor;
}

export type Bindings = Map<string, Binding>;

/** The variables, without the globals that packages have made for themselves. */
export function bindings(): Bindings {
  const own = names().filter((name) => !packageGlobals.has(name));
  return new Map(own.map((name) => [name, lookUp(name) ?? { value: undefined, constant: false }]));
}

/** Makes these the only variables. */
export function setBindings(wanted: Bindings): void {
  for (const name of bindings().keys()) {
    if (wanted.has(name)) continue;
    if (lostNames.has(name)) markLost(name);
    else if (given.has(name)) give(name, given.get(name));
    else Reflect.deleteProperty(holderOf(name), name);
  }
  for (const [name, { value, constant, computed, follows }] of wanted) {
    if (Object.getOwnPropertyDescriptor(holderOf(name), name)?.configurable === false)
      Reflect.set(globalThis, name, value);
    else if (computed) place(name, computed);
    else define(name, value, constant, follows);
  }
}

/** The function returned takes the globals that have appeared meanwhile for a package's, but for those that the cell names. */
export function watchPackageGlobals(): () => void {
  const before = new Set([...Reflect.ownKeys(globalThis), ...(history.last?.names ?? [])]);
  return () => {
    for (const name of Object.keys(globalThis)) if (!before.has(name)) packageGlobals.add(name);
  };
}

export function lookUp(name: string): Binding | undefined {
  const found =
    Object.getOwnPropertyDescriptor(shadows, name) ??
    (inherent.has(name) ? undefined : Object.getOwnPropertyDescriptor(globalThis, name));
  if (!found?.enumerable) return undefined;
  if (!found.get) return { value: found.value, constant: false };
  const known = accessors.get(found.get);
  return known ? { value: found.get(), ...known } : { value: undefined, constant: false, computed: found };
}

/** Starts to watch for an assignment to `result`, which need not have been declared. */
export function watchResult(): void {
  resultAssigned = false;
  if (Object.hasOwn(globalThis, "result")) return;
  place("result", { get: () => undefined, set: (value) => define("result", value), enumerable: false });
}

/** Whether `result` was assigned since it was last asked or watched. */
export function takeResultAssigned(): boolean {
  const assigned = resultAssigned;
  resultAssigned = false;
  return assigned;
}

/** Whether it is a cell's code that called the getter which made this error. */
function isRaisedInCell({ stack = "" }: Error): boolean {
  return stack.split("\n")[1]?.includes("<cell ") ?? false;
}

function holderOf(name: string): Holder {
  return reserved.has(name) ? shadows : globals;
}

function place(name: string, descriptor: PropertyDescriptor): void {
  Object.defineProperty(holderOf(name), name, { ...descriptor, configurable: true });
}
