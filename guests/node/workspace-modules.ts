// The user's own modules, whose state is part of the session's.
import { types } from "node:util";
import type { EnvironmentChanges } from "./checkpoint/environment.ts";
import type { Accessor } from "./compile/accessors.ts";

export interface ModuleFacts {
  how: "import" | "require";
  path: string;
  /** Of the file as it was loaded. */
  digest: string;
  /** What V8 compiled. */
  text: string;
  /** Its top-level declarations. */
  variables: [name: string, accessor: Accessor][];
  /** The names that it imports, or that CommonJS gives it. */
  borrowed: [name: string, read: Accessor][];
  /** The packages that it imports, and Node's own modules. */
  imports: [specifier: string, namespace: unknown][];
}

/** One loading of one file. */
export interface WorkspaceModule extends Pick<ModuleFacts, "how" | "path" | "digest" | "text"> {
  /** Also has what it exports without a name. */
  variables: Map<string, Accessor>;
  borrowed: Map<string, Accessor>;
  firstLine: 1;
  /** What its import made, by address. It is empty until the module has run to its end. */
  made: Map<string, Home>;
  /** By variable, a digest of what the import put there. */
  digests: Map<string, string>;
  /** The same for the functions among that: which they are, and what they close over. */
  codeDigests: Map<string, string>;
  /** What had been changed in the environment when it had run. */
  env?: EnvironmentChanges;
  /** The variables whose state cannot all be read. */
  unreadable: Set<string>;
  /** Without any, it is a script or a plugin. */
  hasExports: boolean;
  /** How long the import that ran it had taken by its end. */
  loadMs: number;
  /** Is called by the module's last statement. */
  finish(): void;
}

/** Where an import left an object, and so where the next import of that module will leave its like. */
export interface Home {
  module: WorkspaceModule;
  variable: string;
  address: string;
  value: object;
  /** What it held then, unless that cannot be read. */
  contents?: unknown[];
}

/** Those that an import would give, by `keyOf`, in the order in which they ran. */
export const workspaceModules = new Map<string, WorkspaceModule>();
/** When a cell last asked for a module. */
export const lastImport = { at: 0 };
/** Symbols have homes too. */
export const homes = new WeakMap<object, Home>();

export function keyOf({ how, path }: Pick<ModuleFacts, "how" | "path">): string {
  return `${how} ${path}`;
}

/** The module whose namespace or `exports` this is. */
export function moduleOf(exported: unknown): WorkspaceModule | undefined {
  const isNamespace = !homes.has(exported as object) && types.isModuleNamespaceObject(exported);
  return homes.get((isNamespace ? Object(exported).default : exported) as object)?.module;
}
