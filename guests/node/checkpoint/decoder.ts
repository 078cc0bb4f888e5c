import { readFileSync } from "node:fs";
import { join } from "node:path";
import { types } from "node:util";
import { messageOf } from "../../../src/core/errors.ts";
import { Buffer } from "../builtins.ts";
import type { Accessor } from "../compile/accessors.ts";
import { compiledSource, unmarked } from "../compile/marks.ts";
import { globalTool } from "../given/global-tools.ts";
import { toolsAt } from "../given/tools.ts";
import { bytesOf, KIND, type Kind, note, OBJECT, propertyOf, putBack } from "../state/contents.ts";
import type { Home } from "../workspace-modules.ts";
import { CONTAINERS, VIEWS } from "./classify.ts";
import type { Form } from "./describe-function.ts";
import { ACCESSOR, type Entry, type SavedHome, type Value } from "./format.ts";
import type { Source } from "./known.ts";
import { functionsOf, newVariable, reviveFunction } from "./revive-function.ts";

/** The workspace's modules, as they have been loaded again. */
export interface Homes {
  /** Gives a global or a module, which it may have to load. */
  open(source: Source, name: string): Promise<{ value: unknown }>;
  /** What the import has made at this address. Throws if it has made nothing. */
  find(module: number, address: string): unknown;
  /** The same, but only if it may take the contents that were saved for it. */
  claim(module: number, address: string, suits: (home: Home) => boolean): Home | undefined;
}

/** Turns entries back into values. All are made first and filled afterwards, which is what closes cycles. */
export class Decoder {
  /** The modules' objects that did not take their contents. */
  readonly stuck: Home[] = [];
  readonly #entries: Entry[];
  readonly #modules: Homes;
  readonly #homes: Map<number, SavedHome>;
  /** The modules' objects, each with the copy from which it takes its contents once nothing in them has failed. */
  readonly #claimed = new Map<number, { home: Home; copy: object }>();
  readonly #spool: string;
  readonly #values = new Map<number, unknown>();
  readonly #sources = new Map<number, unknown>();
  readonly #failures = new Map<number, string>();
  readonly #finishers: (() => void)[] = [];

  constructor(entries: Entry[], spool: string, modules: Homes, homes: SavedHome[]) {
    this.#modules = modules;
    this.#homes = new Map(homes.map((home) => [home[0], home]));
    this.#entries = entries;
    this.#spool = spool;
  }

  async decode(): Promise<void> {
    for (const [position, [kind, [source, name]]] of this.#entries.entries()) {
      if (kind !== "known") continue;
      await this.#modules.open(source as Source, this.read(name) as string).then(
        ({ value }) => this.#sources.set(position, value),
        (error) => this.#failures.set(position, messageOf(error)),
      );
    }
    this.#attemptEach((_, position) => this.read([position]));
    this.#attemptEach((entry, position) =>
      this.#fill(this.#claimed.get(position)?.copy ?? this.#values.get(position), entry),
    );
    for (const finish of this.#finishers) finish();
    if (this.#failures.size > 0) this.#spreadFailures();
    for (const [position, { home, copy }] of this.#claimed) {
      if (this.#failures.has(position)) continue;
      const noted = note(copy, home.contents?.[KIND] as Kind);
      noted[OBJECT] = home.value;
      if (!putBack(noted)) this.stuck.push(home);
    }
  }

  /** Why the value, or something in it, could not be made. */
  failure(value: Value): string | undefined {
    return Array.isArray(value) ? this.#failures.get(value[0]) : undefined;
  }

  readonly read = (value: Value | undefined): unknown => {
    if (!Array.isArray(value)) return value;
    const [position] = value;
    const made = this.#values.get(position);
    if (made !== undefined) return made;
    if (this.#failures.has(position)) throw new Error(this.#failures.get(position));
    const entry = this.#entries[position] as Entry;
    const copy = this.#make(entry, position);
    this.#values.set(position, this.#claim(entry, position, copy as object) ?? copy);
    return this.#values.get(position);
  };

  /** The module's own object, if the entry stands for one. */
  #claim([kind, data]: Entry, position: number, copy: object): object | undefined {
    const [module, address] = kind === "contents" ? data.map(this.read) : (this.#homes.get(position)?.slice(1) ?? []);
    if (address === undefined) return undefined;
    const suits = ({ value, contents }: Home) => {
      const actual = contents?.[KIND];
      if (kind === "contents") return actual === "Object" || actual === "function";
      if (!ArrayBuffer.isView(copy) && !types.isArrayBuffer(copy)) return actual === kind;
      return (
        actual === (ArrayBuffer.isView(copy) && actual !== "bytes" ? data[0] : "bytes") &&
        bytesOf(value).length === bytesOf(copy).length
      );
    };
    const home = this.#modules.claim(module as number, address as string, suits);
    if (home) this.#claimed.set(position, { home, copy });
    return home?.value;
  }

  #attemptEach(step: (entry: Entry, position: number) => void): void {
    this.#entries.forEach((entry, position) => {
      try {
        if (!this.#failures.has(position)) step(entry, position);
      } catch (error) {
        this.#failures.set(position, messageOf(error));
      }
    });
  }

  #make([kind, data]: Entry, position: number): unknown {
    if (kind === "Object" || kind === "contents") return {};
    if (kind === "Array" || kind === "Map" || kind === "Set" || kind === "Error")
      return Reflect.construct(CONTAINERS[kind], []);
    if (kind === "variable") return newVariable();
    if (kind === "function") return this.#makeFunction(data);
    const args = data.map(this.read);
    const [first, second] = args as [string, string];
    switch (kind) {
      case "undefined":
        return undefined;
      case "number":
        return Number(first);
      case "bigint":
        return BigInt(first);
      case "string":
        return first;
      case "stringPart":
        return readFileSync(join(this.#spool, first), second as BufferEncoding);
      case "symbol":
        return Symbol(first);
      case "registeredSymbol":
        return Symbol.for(first);
      case "known": {
        const keys = args.slice(2) as PropertyKey[];
        const value = keys.reduce((holder, key) => Object(holder)[key], this.#sources.get(position));
        if (value === undefined) throw new Error(`${[second, ...keys.map(String)].join(".")} no longer exists`);
        return value;
      }
      case "imported":
        return this.#modules.find(Number(first), second);
      case "tool":
        return toolsAt(args as string[]);
      case "globalTool":
        return globalTool(first);
      case "boundFunction":
        return Reflect.apply(Function.prototype.bind, first, args.slice(1));
      case "prototype":
        return Object(first).prototype;
      case "member":
        return findMember(second ? Object(first) : Object(first).prototype, args[2]);
      case "Date":
      case "RegExp":
      case "URL":
        return Reflect.construct(CONTAINERS[kind], args);
      case "URLSearchParams":
        return (args[1] as URL | undefined)?.searchParams ?? new CONTAINERS[kind](first);
      case "ArrayBuffer":
        return new Uint8Array(Buffer.from(first, "base64")).buffer;
      case "ArrayBufferPart": {
        const bytes = readFileSync(join(this.#spool, first));
        return bytes.length === bytes.buffer.byteLength ? bytes.buffer : new Uint8Array(bytes).buffer;
      }
      case "view":
        return Reflect.construct(VIEWS[first as keyof typeof VIEWS], args.slice(1));
    }
  }

  #makeFunction(data: Value[]): object {
    const [source, form, file, line, column, strict] = data.slice(0, 6).map(this.read) as [
      string,
      Form,
      string,
      number,
      number,
      boolean,
    ];
    const constants = new Map<string, Value>();
    const shared: [string, Accessor][] = [];
    for (let at = 6; at < data.length; at += 2) {
      const [name, value] = [this.read(data[at]) as string, data[at + 1] as Value];
      const isShared = Array.isArray(value) && this.#entries[value[0]]?.[0] === "variable";
      if (isShared) shared.push([name, this.read(value) as Accessor]);
      else constants.set(name, value);
    }
    const { fn, setConstants } = reviveFunction({
      source,
      form,
      file,
      line,
      column,
      strict,
      constants: [...constants.keys()],
      shared,
    });
    this.#finishers.push(() =>
      setConstants([...constants.values()].map((value) => (this.failure(value) ? undefined : this.read(value)))),
    );
    return fn;
  }

  #fill(target: unknown, [kind, data, properties, prototype, extensible]: Entry): void {
    if (kind === "variable") (target as Accessor)(this.read(data[0]));
    if (!properties) return;
    const object = target as object;
    if (kind === "known") {
      for (let at = 0; at < properties.length; at += 2)
        Reflect.set(object, this.read(properties[at]) as string, this.read(properties[at + 1]));
      return;
    }
    if (kind === "Array") for (const element of data) (object as unknown[]).push(this.read(element));
    if (kind === "Set") for (const element of data) (object as Set<unknown>).add(this.read(element));
    for (let at = 0; kind === "Map" && at < data.length; at += 2) {
      (object as Map<unknown, unknown>).set(this.read(data[at]), this.read(data[at + 1]));
    }
    // These are born with properties, which the original may have lost or have in another order.
    if (typeof object === "function" || kind === "prototype" || kind === "Error") {
      for (const key of Reflect.ownKeys(object)) Reflect.deleteProperty(object, key);
    }
    for (let at = 0; at < properties.length; ) {
      const key = this.read(properties[at++]) as PropertyKey;
      const flags = properties[at++] as number;
      const value = this.read(properties[at++]);
      Object.defineProperty(object, key, propertyOf(flags, value, flags & ACCESSOR && this.read(properties[at++])));
    }
    if (prototype !== undefined) Object.setPrototypeOf(object, this.read(prototype) as object | null);
    if (extensible === false) Object.preventExtensions(object);
  }

  #spreadFailures(): void {
    const holders = this.#entries.map((): number[] => []);
    this.#entries.forEach(([, data, properties = [], prototype], position) => {
      for (const value of [...data, ...properties, prototype])
        if (Array.isArray(value)) holders[value[0]]?.push(position);
    });
    for (const [position, reason] of this.#failures) {
      for (const holder of holders[position] ?? []) if (!this.#failures.has(holder)) this.#failures.set(holder, reason);
    }
  }
}

function findMember(holder: object, source: unknown): object {
  const member = functionsOf(holder).find((method) => unmarked(compiledSource(method)) === source);
  if (!member) throw new Error("a method is no longer in its class");
  return member;
}
