import { types } from "node:util";
import { Buffer } from "../builtins.ts";
import { type Accessor, readVariable } from "../compile/accessors.ts";
import { globalToolKey } from "../given/global-tools.ts";
import { toolsPath } from "../given/tools.ts";
import { flagsOf, KIND, keysOf, PROTOTYPE } from "../state/contents.ts";
import { type Home, homes, type WorkspaceModule } from "../workspace-modules.ts";
import { CONTAINERS, type Shape, shapeOf, VIEWS } from "./classify.ts";
import {
  accessors,
  type Capture,
  classOf,
  declaring,
  describeFunction,
  needsClass,
  obstacle,
  type Written,
} from "./describe-function.ts";
import { ACCESSOR, type Entry, type Kind, type SavedHome, Unsaveable, type Value } from "./format.ts";
import { hiddenValuesOf } from "./internals.ts";
import { type Address, addressOf } from "./known.ts";
import { isFromLibrary } from "./library-class.ts";
import { bytesPart, PART_LENGTH, type Part, stringPart } from "./parts.ts";
import { functionsOf } from "./revive-function.ts";

/** A longer string gets an entry, so that a million references to it cost no more than one. */
const INLINE_LENGTH = 128;

/** A Map takes -0 for 0. */
const NEGATIVE_ZERO = Symbol();
/** From Node 22 on, `stack` is an accessor whose getter every error shares. */
const stackGetter = Object.getOwnPropertyDescriptor(new Error(), "stack")?.get;
/** Each method's class, for the classes met so far. */
const owners = new WeakMap<object, { owner: object; isStatic: boolean }>();

/** Turns values into entries, without calling a getter, a proxy's trap or any other code of the user's. */
export class Encoder {
  readonly entries: Entry[] = [];
  readonly parts: Part[] = [];
  readonly homes: SavedHome[] = [];
  /** The workspace's modules that entries refer to, with their ids. */
  readonly modules = new Map<WorkspaceModule, number>();
  /** The objects whose hidden state has cost a variable. */
  readonly refused: object[] = [];
  readonly #queue: unknown[] = [];
  readonly #positions = new Map<unknown, [number]>();
  /** The stand-ins by which the contents of imported objects are asked for. */
  readonly #contentsWanted = new Map<unknown, Home>();

  get values(): readonly unknown[] {
    return this.#queue;
  }

  /** Adds a value with all that it refers to, or throws and adds nothing. */
  add(value: unknown): Value {
    const [entryCount, partCount, homeCount] = [this.entries.length, this.parts.length, this.homes.length];
    try {
      const encoded = this.#refer(value);
      while (this.entries.length < this.#queue.length)
        this.entries.push(this.#encode(this.#queue[this.entries.length]));
      return encoded;
    } catch (error) {
      for (const dropped of this.#queue.splice(entryCount)) this.#positions.delete(dropped);
      this.entries.length = entryCount;
      this.parts.length = partCount;
      this.homes.length = homeCount;
      throw error;
    }
  }

  /** Adds a list of what these objects of a module hold now. */
  addContents(objects: Home[]): Value {
    const standIn = (home: Home) => {
      const key = {};
      this.#contentsWanted.set(key, home);
      return key;
    };
    return this.add(objects.map((home) => (isSavedByValue(home) ? home.value : standIn(home))));
  }

  /** Whether this is a module's object, and saved by value. */
  hasContentsOf(value: unknown): boolean {
    const home = homes.get(value as object);
    return home !== undefined && this.#positions.has(value) && isSavedByValue(home);
  }

  readonly #refer = (value: unknown): Value => {
    if (Object.is(value, -0)) return this.#refer(NEGATIVE_ZERO);
    if (value === null || typeof value === "boolean" || Number.isFinite(value)) return value as Value;
    if (typeof value === "string" && value.length <= INLINE_LENGTH) return value;
    let position = this.#positions.get(value);
    if (!position) {
      position = [this.#queue.push(value) - 1];
      this.#positions.set(value, position);
    }
    return position;
  };

  #entry(kind: Kind, ...data: unknown[]): Entry {
    return [kind, data.map(this.#refer)];
  }

  #encode(value: unknown): Entry {
    if (value === undefined) return ["undefined", []];
    if (value === NEGATIVE_ZERO) return ["number", ["-0"]];
    if (typeof value === "number") return ["number", [String(value)]];
    if (typeof value === "bigint") return ["bigint", [String(value)]];
    if (typeof value === "string") {
      if (value.length < PART_LENGTH) return ["string", [value]];
      const part = stringPart(value);
      return ["stringPart", [this.#keep(part), part.encoding]];
    }
    const wanted = this.#contentsWanted.get(value);
    if (wanted) {
      const entry = this.#entry("contents", this.#idOf(wanted), wanted.address);
      return this.#withProperties(wanted.value, entry, undefined, Reflect.ownKeys(wanted.value));
    }
    const home = homes.get(value as object);
    if (home) {
      if (!isSavedByValue(home)) return this.#entry("imported", this.#idOf(home), home.address);
      this.homes.push([this.entries.length, this.#idOf(home), home.address]);
      return typeof value === "function" ? this.#encodeFunction(value) : this.#encodeObject(value as object);
    }
    if (typeof value === "symbol") {
      const key = Symbol.keyFor(value);
      if (key !== undefined) return this.#entry("registeredSymbol", key);
      const address = addressOf(value);
      return address ? this.#entry("known", ...address) : this.#entry("symbol", value.description);
    }
    if (typeof value === "function") return this.#encodeFunction(value);
    const address = addressOf(value as object);
    return address ? this.#entry("known", ...address) : this.#encodeObject(value as object);
  }

  #encodeObject(value: object): Entry {
    const owner = types.isProxy(value) ? undefined : classOf(value);
    if (owner) return this.#withProperties(value, this.#entry("prototype", owner), undefined, Reflect.ownKeys(value));
    const shape = shapeOf(value);
    if (typeof shape !== "string") {
      this.refused.push(value);
      throw new Unsaveable(shape.hidden);
    }
    if (shape in VIEWS) return this.#encodeView(value as ArrayBufferView, shape as keyof typeof VIEWS);
    const usual = CONTAINERS[shape as keyof typeof CONTAINERS].prototype;
    const entry = this.#contents(value, shape);
    return this.#withProperties(value, entry, usual, keysOf(value, shape, entry[1].length));
  }

  #contents(value: object, shape: Shape): Entry {
    const slot = (name: string) => Reflect.get(CONTAINERS[shape as keyof typeof CONTAINERS].prototype, name, value);
    switch (shape) {
      case "Array": {
        const elements: Value[] = [];
        for (;;) {
          const element = Object.getOwnPropertyDescriptor(value, elements.length);
          if (!element?.writable || !element.enumerable || !element.configurable) return [shape, elements];
          elements.push(this.#refer(element.value));
        }
      }
      case "Map":
        return [shape, [...Map.prototype.entries.call(value)].flat().map(this.#refer)];
      case "Set":
        return [shape, Array.from(Set.prototype.values.call(value), this.#refer)];
      case "Date":
        return this.#entry(shape, Date.prototype.getTime.call(value));
      case "RegExp":
        return this.#entry(shape, slot("source"), slot("flags"));
      case "URL":
        return this.#entry(shape, slot("href"));
      case "URLSearchParams": {
        const url = hiddenValuesOf(value).find((each) => each instanceof CONTAINERS.URL);
        return this.#entry(shape, CONTAINERS[shape].prototype.toString.call(value), url);
      }
      case "ArrayBuffer": {
        if (slot("resizable")) throw new Unsaveable("a resizable ArrayBuffer");
        const bytes = Buffer.from(value as ArrayBuffer);
        if (bytes.length < PART_LENGTH) return [shape, [bytes.toString("base64")]];
        return ["ArrayBufferPart", [this.#keep(bytesPart(bytes))]];
      }
      default:
        return [shape as Kind, []];
    }
  }

  #encodeView(view: ArrayBufferView, shape: keyof typeof VIEWS): Entry {
    const View = VIEWS[shape] as Uint8ArrayConstructor;
    const slots = ["buffer", "byteOffset", shape === "DataView" ? "byteLength" : "length"];
    const [buffer, offset, length] = slots.map((name) => Reflect.get(View.prototype, name, view));
    const keys = keysOf(view, shape, 0);
    return this.#withProperties(view, this.#entry("view", shape, buffer, offset, length), View.prototype, keys);
  }

  #encodeFunction(fn: object): Entry {
    if (accessors.has(fn)) return this.#entry("variable", readVariable(fn as Accessor));
    const path = toolsPath(fn);
    if (path) return this.#entry("tool", ...path);
    const key = globalToolKey(fn);
    if (key) return this.#entry("globalTool", key);
    const description = types.isProxy(fn) ? undefined : describeFunction(fn);
    const address = addressOf(fn);
    // A function that a cell put on a module or a built-in will not be there next time.
    if (address && (address[0] === "given" || description?.kind !== "written")) return this.#encodeKnown(fn, address);
    if (!description) throw new Unsaveable("a Proxy");
    if (description.kind === "foreign") throw new Unsaveable("a function that a library or eval made");
    const entry =
      description.kind === "bound"
        ? this.#entry("boundFunction", description.target, description.self, ...description.args)
        : this.#encodeWritten(fn, description);
    // Some versions of V8 give sloppy functions these two, which describe the current call.
    const isInherent = (key: string | symbol) =>
      (key === "arguments" || key === "caller") && !Object.getOwnPropertyDescriptor(fn, key)?.configurable;
    return this.#withProperties(
      fn,
      entry,
      undefined,
      Reflect.ownKeys(fn).filter((key) => !isInherent(key)),
    );
  }

  /** A library's class may hold its settings, as `Decimal.precision`. */
  #encodeKnown(fn: object, address: Address): Entry {
    const [kind, data] = this.#entry("known", ...address);
    if (!isFromLibrary(address) || types.isProxy(fn)) return [kind, data];
    const settings = Object.keys(fn).flatMap((key) => {
      const { value, writable } = Object.getOwnPropertyDescriptor(fn, key) as PropertyDescriptor;
      return writable && (typeof value === "number" || typeof value === "boolean") ? [key, value] : [];
    });
    return [kind, data, settings.map(this.#refer)];
  }

  #encodeWritten(fn: object, written: Written): Entry {
    const { source, form, file, line, column, scope, captures } = written;
    const problem = obstacle(written) ?? tieToModule(written);
    if (problem) throw new Unsaveable(`a ${scope.kind} that ${problem} (${file}:${line})`);
    if (needsClass(written)) {
      const { owner, isStatic } = owners.get(fn) ?? {};
      const outer = owner && describeFunction(owner);
      if (outer?.kind === "written" && outer.scope === scope.parent)
        return this.#entry("member", owner, isStatic, source);
      throw new Unsaveable(`a function that uses super or a #private name away from its class (${file}:${line})`);
    }
    if (scope.kind === "class") {
      for (const holder of [fn, (fn as () => void).prototype]) {
        for (const method of functionsOf(holder)) {
          if (!owners.has(method)) owners.set(method, { owner: fn, isStatic: holder === fn });
        }
      }
    }
    const captured = captures.flatMap(({ name, value, accessor }) => [name, accessor ?? value]);
    const strict = scope.strict || written.module?.how === "import";
    return this.#entry("function", source, form, file, line, column, strict, ...captured);
  }

  #withProperties(
    value: object,
    [kind, data]: Entry,
    usualPrototype: object | undefined,
    keys: (string | symbol)[],
  ): Entry {
    const properties: Value[] = [];
    for (const key of keys) {
      let property = Object.getOwnPropertyDescriptor(value, key) as PropertyDescriptor;
      if (stackGetter && property.get === stackGetter) {
        property = {
          value: stackGetter.call(value),
          writable: property.configurable,
          configurable: property.configurable,
        };
      }
      const flags = flagsOf(property);
      if (flags & ACCESSOR) {
        properties.push(this.#refer(key), flags, this.#refer(property.get), this.#refer(property.set));
      } else {
        properties.push(this.#refer(key), flags, this.#refer(property.value));
      }
    }
    const [prototype, extensible] = [Object.getPrototypeOf(value), Object.isExtensible(value)];
    if (prototype === usualPrototype && extensible) return [kind, data, properties];
    return [kind, data, properties, this.#refer(prototype), extensible];
  }

  #idOf({ module }: Home): number {
    if (!this.modules.has(module)) this.modules.set(module, this.modules.size);
    return this.modules.get(module) as number;
  }

  #keep(part: Part): string {
    this.parts.push(part);
    return part.digest;
  }
}

/** Data is, so that it outlives an edit of its module. Code, and an object that is a module's face, are found again. */
function isSavedByValue({ value, contents }: Home): boolean {
  if (!contents || contents[KIND] === "function") return false;
  if (contents[KIND] !== "Object") return true;
  const prototype = contents[PROTOTYPE];
  const isInstance = prototype !== Object.prototype && prototype !== null && !Object.hasOwn(value, "constructor");
  return isInstance || !contents.some((each) => typeof each === "function");
}

/** Why a closure that a module made after its import would not work when it is compiled alone, if it would not. */
function tieToModule({ module, source, captures, scope }: Written): string | undefined {
  if (!module) return undefined;
  if (/\bimport\s*[.(]/.test(source)) return "uses its module's `import`";
  // An import follows its variable, and a copy would not.
  const mayChange = ({ name, value }: Capture) =>
    module.how === "import" && Object(value) !== value && !declaring(name, scope);
  const imported = captures.find(mayChange);
  return imported && `uses the imported ${imported.name}`;
}
