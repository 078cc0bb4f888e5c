// What belongs to Node, the guest or a module is saved as the way to find it again.
import { types } from "node:util";
import { Buffer, process } from "../builtins.ts";
import { briefBlock } from "../calls.ts";
import { JOB_METHODS } from "../jobs/job.ts";
import { cellRequire, importFrom, loaded } from "../modules.ts";
import { given, nodeGlobals } from "../namespace.ts";
import { showShellResult } from "../shell-result.ts";
import { homes, moduleOf } from "../workspace-modules.ts";

export type Source = "global" | "given" | "hidden" | "import" | "require" | "module";
export type Address = [source: Source, name: string, ...keys: (string | symbol)[]];

const DEPTH = 2;
const IN_WORKSPACE: Address = ["module", ""];
const DATA_PROTOTYPES = new Set<unknown>([Array, Map, Set, Date, RegExp, Buffer].map(({ prototype }) => prototype));
/** The functions that no global names. */
const HIDDEN: Record<string, unknown> = {
  async: (async () => {}).constructor,
  generator: function* () {}.constructor,
  asyncGenerator: async function* () {}.constructor,
  briefBlock,
  showShellResult,
  job: JOB_METHODS,
};

const addresses = new Map<unknown, Address>();
let indexedModules = 0;

/** What a module of the workspace made has an address that says only so. Its home says the rest. */
export function addressOf(value: object | symbol): Address | undefined {
  return homes.has(value as object) ? IN_WORKSPACE : publicAddressOf(value);
}

/** The way that any code could take to the value. */
export function publicAddressOf(value: object | symbol): Address | undefined {
  updateIndex();
  return addresses.get(value) ?? (typeof value === "function" && !types.isProxy(value) ? lazyGlobal(value) : undefined);
}

/** Whether it is known to belong to Node, the guest or a package. */
export function isOutside(value: object): boolean {
  updateIndex();
  return addresses.has(value) && !homes.has(value);
}

export async function openSource(source: Source, name: string): Promise<{ value: unknown }> {
  if (source === "import") return { value: await importFrom(name) };
  if (source === "require") return { value: cellRequire(name) };
  if (source === "global") return { value: Reflect.get(globalThis, name) };
  return { value: source === "given" ? given.get(name) : HIDDEN[name] };
}

function updateIndex(): void {
  if (addresses.size === 0) indexBuiltins();
  if (indexedModules < loaded.size) {
    index([...loaded].slice(indexedModules).map(([module, { how, specifier }]) => [module, [how, specifier]]));
    indexedModules = loaded.size;
  }
}

function indexBuiltins(): void {
  addresses.set(globalThis, ["global", "globalThis"]).set(process.env, ["global", "process", "env"]);
  const globals = nodeGlobals.map((name) => [name, Object.getOwnPropertyDescriptor(globalThis, name)?.value]);
  const from = (source: Source, values: object) =>
    Object.entries(values).map(([name, value]): [unknown, Address] => [value, [source, name]]);
  index([
    ...from("global", { ...Object.fromEntries(globals), Buffer, process }),
    ...from("given", Object.fromEntries(given)),
    ...from("hidden", HIDDEN),
  ]);
}

/** Node loads globals such as `TextEncoder` when they are first read. */
function lazyGlobal(fn: object): Address | undefined {
  const name = Object.getOwnPropertyDescriptor(fn, "name")?.value;
  if (nodeGlobals.includes(name) && Reflect.get(globalThis, name) === fn) addresses.set(fn, ["global", name]);
  return addresses.get(fn);
}

/** Breadth first, so that each value gets its shortest address. */
function index(queue: [unknown, Address][]): void {
  for (const [value, address] of queue) {
    if (addresses.has(value) || !(typeof value === "symbol" || Object(value) === value)) continue;
    if (typeof value === "symbol" || types.isProxy(value)) {
      addresses.set(value, address);
      continue;
    }
    if (address.at(-1) !== "prototype" && isData(value as object)) continue;
    addresses.set(value, address);
    if (value === cellRequire) continue;
    if (address.length - 2 >= DEPTH) {
      // Or the class could be saved, and its instances not.
      if (typeof value === "function") queue.push([read(value, "prototype", false), [...address, "prototype"]]);
      continue;
    }
    const isModule = address.length === 2 && address[0] === "require";
    for (const key of Reflect.ownKeys(value as object)) {
      const member = read(value as object, key, isModule);
      // The rest of what is in a module of the workspace has been put there since.
      if (!moduleOf(value) || homes.has(member as object)) queue.push([member, [...address, key]]);
    }
  }
}

/** Data that a module exports is saved by value, because a cell may have changed it. */
function isData(value: object): boolean {
  const prototype = Object.getPrototypeOf(value);
  if (DATA_PROTOTYPES.has(prototype) || ArrayBuffer.isView(value)) return true;
  if (prototype !== Object.prototype || typeof value === "function") return false;
  return Object.values(Object.getOwnPropertyDescriptors(value)).every(
    (property) => !property.get && typeof property.value !== "function",
  );
}

/** A CommonJS module that was compiled from ES syntax exports through getters. */
function read(holder: object, key: string | symbol, isModule: boolean): unknown {
  try {
    const property = Object.getOwnPropertyDescriptor(holder, key);
    return isModule && property?.enumerable && property.get ? property.get.call(holder) : property?.value;
  } catch {
    // An export that fails to load cannot be in a variable either.
    return undefined;
  }
}
