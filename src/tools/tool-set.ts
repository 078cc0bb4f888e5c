import { CellhostError } from "../core/errors.ts";
import { Directory } from "./directory.ts";
import type { ToolSource, ToolSpec } from "./source.ts";

/** How long after its start a slow server may hold up a search or the guide. */
const PATIENCE_MS = 15_000;

/** A tool that a program added to a runtime or a session. */
interface Added {
  namespace?: string;
  spec: ToolSpec;
}

/** The runtime's configured tools and servers, which all its catalogues share. */
export class Configured {
  readonly specs: ToolSpec[];
  readonly sources: ToolSource[] = [];
  readonly listeners = new Set<() => void>();
  search?: Promise<void>;
  #patientUntil = 0;

  constructor(specs: ToolSpec[]) {
    this.specs = specs;
  }

  add(source: ToolSource): void {
    refuseTwins([...this.specs, ...this.sources, source].map(({ name }) => name));
    this.sources.push(source);
    this.#patientUntil = performance.now() + PATIENCE_MS;
    source.onChange = () => this.announce();
    this.announce();
  }

  /** A listener that fails has nobody to tell, and must not end the host from a server's timer. */
  announce(): void {
    for (const listener of this.listeners)
      Promise.resolve()
        .then(listener)
        .catch(() => {});
  }

  async ready(wait?: "all"): Promise<void> {
    await this.search;
    const settled = Promise.all(this.sources.map((source) => source.ready()));
    let timer: NodeJS.Timeout | undefined;
    await new Promise((resolve) => {
      if (!wait) timer = setTimeout(resolve, Math.max(1000, this.#patientUntil - performance.now()));
      settled.then(resolve);
    });
    clearTimeout(timer);
  }
}

/** The configured tools with those that were added: to the runtime, or with a `parent` to one of its sessions. */
export class ToolSet {
  readonly configured: Configured;
  readonly parent?: ToolSet;
  /** By their dotted names. Each change makes a new map. */
  #added = new Map<string, Added>();
  #seen: unknown[] = [];
  #current?: { directory: Directory; version: number };

  constructor(configured: Configured, parent?: ToolSet) {
    this.configured = configured;
    this.parent = parent;
  }

  get current(): { directory: Directory; version: number } {
    const { specs, sources } = this.configured;
    const inherited = this.parent?.current.directory;
    const inputs = [this.#added, ...(inherited ? [inherited] : sources.map(({ tools }) => tools))];
    if (this.#current && inputs.length === this.#seen.length && inputs.every((input, at) => input === this.#seen[at]))
      return this.#current;
    const { loose, namespaces } = grouped(this.#all(this.#added));
    const directory =
      (this.#added.size === 0 && inherited) || new Directory([...specs, ...loose], [...sources, ...namespaces]);
    this.#seen = inputs;
    this.#current = { directory, version: (this.#current?.version ?? 0) + 1 };
    return this.#current;
  }

  has(name: string): boolean {
    return this.#added.has(name);
  }

  /** Replaces any that were added here under the same names. Gives their dotted names. Adds none if `check` throws. */
  add(specs: ToolSpec[], namespace: string | undefined, check: (directory: Directory) => void): string[] {
    const entries = specs.map(
      (spec) => [namespace ? `${namespace}.${spec.name}` : spec.name, { namespace, spec }] as const,
    );
    const [before, names] = [this.#added, entries.map(([name]) => name)];
    const added = new Map([...before, ...entries]);
    const { loose, namespaces } = grouped(this.#all(added));
    refuseTwins([...(this.parent ? this.parent.#added.keys() : []), ...names.filter((name) => !before.has(name))]);
    refuseTwins(
      [...this.configured.specs, ...this.configured.sources, ...loose, ...namespaces].map(({ name }) => name),
    );
    this.#added = added;
    try {
      check(this.current.directory);
    } catch (error) {
      this.#added = before;
      throw error;
    }
    if (!this.parent) this.configured.announce();
    return names;
  }

  remove(names: string[]): void {
    const unknown = names.find((name) => !this.#added.has(name));
    if (unknown !== undefined) {
      const known = [...this.#added.keys()].join(", ") || "none";
      throw new CellhostError("not_found", `"${unknown}" is not among the tools that were added here (${known}).`);
    }
    this.#added = new Map([...this.#added].filter(([name]) => !names.includes(name)));
    if (!this.parent) this.configured.announce();
  }

  /** A fork starts with the tools of its original. */
  copyFrom(other: ToolSet): void {
    this.#added = other.#added;
  }

  #all(own: Map<string, Added>): Added[] {
    // A name that a session's cells use does not go to a tool that the runtime gets later.
    const bare = new Set([...own.values()].flatMap(({ spec }) => (spec.global ? spec.name : [])));
    const inherited = [...(this.parent ? this.parent.#added : [])].map(
      ([name, it]) => [name, bare.has(it.spec.name) ? { ...it, spec: { ...it.spec, global: undefined } } : it] as const,
    );
    return [...new Map([...inherited, ...own]).values()];
  }
}

function grouped(added: Added[]): { loose: ToolSpec[]; namespaces: ToolSource[] } {
  const specsIn = (name?: string) => added.flatMap(({ namespace, spec }) => (namespace === name ? spec : []));
  const settled = async () => {};
  const namespaces = [...new Set(added.flatMap(({ namespace }) => namespace ?? []))].map((name): ToolSource => {
    const tools = specsIn(name);
    const health = () => ({ name, state: "ready" as const, tools: tools.length, warnings: [] });
    return { name, tools, health, ready: settled, refresh: settled, close: settled };
  });
  return { loose: specsIn(undefined), namespaces };
}

export function refuseTwins(names: string[]): void {
  const seen = new Set<string>();
  for (const name of names) {
    if (seen.has(name)) {
      throw new CellhostError("invalid_option", `"${name}" names more than one tool, command or server. Rename one.`);
    }
    seen.add(name);
  }
}
