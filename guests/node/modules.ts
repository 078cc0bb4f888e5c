import { existsSync, readFileSync, statSync } from "node:fs";
import Module, { createRequire, isBuiltin, register } from "node:module";
import { dirname, isAbsolute, join, relative, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { types } from "node:util";
import { MessageChannel, type MessagePort, receiveMessageOnPort } from "node:worker_threads";
import { codeOf } from "../../src/core/errors.ts";
import { listWithin } from "../../src/core/text.ts";
import { process, stringifyJson } from "./builtins.ts";
import { REGISTER } from "./compile/marks.ts";
import { compileModule, MAX_MODULE_LENGTH } from "./compile/module.ts";
import type { Import } from "./compile/module-syntax.ts";
import { files, setFiles, takeStale, type Watched, watch } from "./editions.ts";
import { history } from "./history.ts";
import type { Asked, News } from "./hooks.ts";
import { type Export, watchPackageGlobals } from "./namespace.ts";
import { notify } from "./notices.ts";
import { GUEST_DIR, guestFile } from "./own-files.ts";
import { alternativesTo, installedBase, isWithinReach, packageEntered, packageOf } from "./packages.ts";
import { homes, keyOf, lastImport, moduleOf, type WorkspaceModule, workspaceModules } from "./workspace-modules.ts";
import { wrap } from "./wrap.ts";

export interface ModuleName {
  how: "import" | "require";
  specifier: string;
}

type Namespace = Record<string, unknown>;
export type Imported = [name: string, value: unknown, follows?: Export];

/** What both loaders hold of the user's files. */
export interface Loaders {
  modules: Map<string, WorkspaceModule>;
  required: Map<string, Watched>;
  cached: [path: string, module: NodeJS.Module | undefined][];
  imported: Map<string, Watched>;
}

/** What cells have loaded, and the packages that the workspace's modules have, in order. */
export const loaded = new Map<unknown, ModuleName>();
/** The packages among them. */
const notedPackages = new Set<string>();
/** By file, the packages that the loaders have found for it, however and whenever it asked. */
const askedFor = new Map<string, Set<string>>();
export const IMPORT_CALL = /\bimport\s*\(/;
export const WORKSPACE = process.cwd();
/** The file that a cell passes for when a module is resolved. */
export const CELL_FILE = join(WORKSPACE, "cell.js");

const ownRequire = createRequire(CELL_FILE);
/** What a script's `module` is to it. A cell passes for the main one. */
export const cellModule = { id: ".", filename: CELL_FILE, exports: {} };
/** The files that `require` has been made to forget: those not loaded again yet, and those the hooks have not heard of. */
const forgotten = new Set<string>();
const untold = new Set<string>();
/** The files loaded again since the last notice. */
const reloaded = new Set<string>();
let packages = "";
let watcher: {
  /** Is shown each of Node's own modules before other code gets it. */
  watchModule(exported: unknown, specifier: string): void;
  /** Is called before anything else is loaded, and what it returns is called afterwards. */
  watchLoading(isPackage: boolean): () => void;
};
/** There is none until the hooks are registered. */
let hooks: MessagePort | undefined;
/** The files that the hooks hold, as far as they have told. */
let imported = new Map<string, Watched>();

/** Teaches `require` about TypeScript and installed packages, in cells and in the files that they load. */
export function installModules(packagesDir: string, ofBuiltins: typeof watcher): void {
  watcher = ofBuiltins;
  packages = packagesDir;
  process.argv[1] = CELL_FILE;
  const loader = Module as unknown as {
    globalPaths: string[];
    _resolveFilename(request: string, from?: Module, ...rest: unknown[]): string;
  };
  const resolveFilename = loader._resolveFilename;
  loader._resolveFilename = (...args) => {
    const path = find(...args);
    if (isAbsolute(path) && !path.startsWith(GUEST_DIR)) {
      watch(path);
      const from = args[1]?.filename;
      const name = from && packageEntered(from, path);
      if (name) noteAsked({ from, name });
    }
    if (forgotten.delete(path)) reloaded.add(path);
    return path;
  };
  const find: typeof resolveFilename = (request, from, ...rest) => {
    const name = packageOf(request);
    const hasOwnPaths = Object(rest[1]).paths !== undefined;
    if (
      name &&
      from?.filename &&
      !hasOwnPaths &&
      !isWithinReach(name, from.filename, [...from.paths, ...loader.globalPaths])
    ) {
      return createRequire(installedBase(packages, name, "MODULE_NOT_FOUND")).resolve(request);
    }
    try {
      return resolveFilename.call(Module, request, from, ...rest);
    } catch (error) {
      if (name || codeOf(error) !== "MODULE_NOT_FOUND" || !from?.filename) throw error;
      const found = alternativesTo(resolve(dirname(from.filename), request)).find(existsSync);
      if (found) return found;
      throw error;
    }
  };
  ownRequire.extensions[".ts"] = (module, file) => {
    const code = toJavaScript(readFileSync(file, "utf8"), "commonjs");
    (module as unknown as { _compile(code: string, file: string, format: string): void })._compile(
      code,
      file,
      "commonjs",
    );
  };
  followRequiredFiles();
}

export function noteLoaders(): Loaders {
  hearHooks();
  const cached = [...files.keys(), ...imported.keys()].map((path): Loaders["cached"][0] => [
    path,
    ownRequire.cache[path],
  ]);
  return { modules: new Map(workspaceModules), required: new Map(files), cached, imported: new Map(imported) };
}

/** A file that has been loaded since will be loaded afresh, and one that has been loaded again gives its old module. */
export function rewindLoaders(wanted: Loaders): void {
  for (const [path] of noteLoaders().cached) delete ownRequire.cache[path];
  for (const [path, module] of wanted.cached) if (module) ownRequire.cache[path] = module;
  for (const each of [workspaceModules, forgotten, untold, reloaded]) each.clear();
  for (const [key, module] of wanted.modules) workspaceModules.set(key, module);
  setFiles(wanted.required);
  imported = new Map(wanted.imported);
  hooks?.postMessage(imported);
}

/** The user's files that are loaded, and whose state the guest cannot follow. */
export function unfollowedFiles(): string[] {
  const { cached } = noteLoaders();
  const paths = cached.flatMap(([path, module]) => (module || imported.has(path) ? path : []));
  const isFollowed = (path: string) =>
    (["import", "require"] as const).some((how) => workspaceModules.has(keyOf({ how, path })));
  return paths.filter((path) => !isFollowed(path)).map(inWorkspace);
}

/** From the workspace, if the path lies in it. */
export function inWorkspace(path: string): string {
  return path.startsWith(`${WORKSPACE}/`) ? path.slice(WORKSPACE.length + 1) : path;
}

export function packageName(specifier: string): string {
  return packageOf(specifier) ?? specifier.replace(/^\.\//, "");
}

export function noteLoaded<Value>(value: Value, name: ModuleName): Value {
  history.last?.modules.add(value);
  if (packageOf(name.specifier) && !moduleOf(value)) notedPackages.add(packageName(name.specifier));
  // JSON that is no module of the workspace counts as data.
  if (!name.specifier.endsWith(".json") && !loaded.has(value)) loaded.set(value, name);
  if (isBuiltin(name.specifier)) watcher.watchModule(value, name.specifier);
  return value;
}

/** The packages that this file has loaded, or that any has. The guest cannot follow their inner state. */
export function packagesAskedFor(file?: string): string[] {
  hearHooks();
  if (file) return [...(askedFor.get(file) ?? [])];
  return [...new Set([...notedPackages, ...[...askedFor.values()].flatMap((names) => [...names])])];
}

/** Whether the guest was shown the package's exports, and so knows its values when it meets them. */
export function isNoted(name: string): boolean {
  return notedPackages.has(name);
}

/** For those that every interpreter loads as it starts. */
export function forgetPackages(): void {
  hearHooks();
  notedPackages.clear();
  askedFor.clear();
}

function noteAsked({ from, name }: Asked): void {
  askedFor.set(from, (askedFor.get(from) ?? new Set<string>()).add(name));
}

function followRequiredFiles(): void {
  wrap(Module.prototype, "_compile", (call, args, self) => {
    const [source, path, format] = args as [string, string, string?];
    const file = path.startsWith(GUEST_DIR) || format === "module" ? undefined : watch(path);
    if (!file) return call();
    // Without the hooks, what it imports would go unseen.
    if (IMPORT_CALL.test(source)) startHooks();
    args[0] = compileModule(source, "require", path, file.digest);
    const require = (specifier: string) => {
      const exported = watchingLoad(specifier, () => Module.prototype.require.call(self, specifier));
      history.last?.modules.add(exported);
      return isBuiltin(specifier) || packageOf(specifier)
        ? noteLoaded(exported, { how: "require", specifier })
        : exported;
    };
    Object.defineProperty(self, "require", { value: require, writable: true, configurable: true });
    return call();
  });
  wrap(ownRequire.extensions, ".json", (call, args) => {
    const [module, path] = args as [Module, string];
    const { digest } = watch(path) ?? {};
    call();
    if (!digest || statSync(path).size > MAX_MODULE_LENGTH) return;
    const facts = { how: "require", path, digest, text: "", variables: [], borrowed: [], imports: [] };
    Reflect.get(globalThis, REGISTER)(module, () => facts).finish();
  });
}

/** Notes the globals and the patches that a package makes as it loads. */
function watchingLoad<Loading>(specifier: string, load: () => Loading): Loading {
  if (isBuiltin(specifier) || notedPackages.has(specifier)) return load();
  const isPackage = packageOf(specifier) !== undefined;
  const ends = [watcher.watchLoading(isPackage), ...(isPackage ? [watchPackageGlobals()] : [])];
  const done = () => {
    for (const end of ends) end();
  };
  const loading = load();
  if (types.isPromise(loading)) loading.then(done, done);
  else done();
  return loading;
}

export function toJavaScript(source: string, target: "cell" | "module" | "commonjs" = "cell"): string {
  const { stripTypes }: typeof import("./typescript.ts") = ownRequire(guestFile("typescript"));
  return stripTypes(source, target);
}

export const cellRequire = Object.assign(
  (specifier: string) => {
    if (!isBuiltin(specifier)) forgetEdited();
    const exported = watchingLoad(specifier, () => ownRequire(specifier));
    noticeReloads();
    return noteLoaded(exported, { how: "require", specifier });
  },
  ownRequire,
  { main: cellModule },
);

/** What stands in for `import()` and `import.meta` in code that the guest compiles. */
export function importer(file = CELL_FILE) {
  return Object.defineProperty((specifier: unknown) => importFrom(String(specifier), file), "meta", {
    get: () => ({ url: pathToFileURL(file).href, filename: file, dirname: dirname(file), main: file === CELL_FILE }),
  });
}

export async function importFrom(specifier: string, file = CELL_FILE): Promise<Namespace> {
  const namespace = await watchingLoad(
    specifier,
    () => import(isBuiltin(specifier) ? specifier : requestFor(specifier, file)),
  );
  noticeReloads();
  if (file === CELL_FILE) return noteLoaded(namespace, { how: "import", specifier });
  if (isBuiltin(specifier)) watcher.watchModule(namespace, specifier);
  return namespace;
}

/** The variables that an import statement declares. */
export async function importBindings({ specifier, bindings, mayBeType }: Import, file?: string): Promise<Imported[]> {
  const namespace = await importFrom(specifier, file);
  return bindings.flatMap(({ local, imported }): Imported[] => {
    if (imported === undefined) return [[local, namespace]];
    // Node finds only some of the names that a CommonJS module exports.
    const holder = [namespace, Object(namespace.default)].find((candidate) => imported in candidate);
    const isLive = holder === namespace && homes.has(namespace);
    if (holder) return [[local, holder[imported], isLive ? { namespace, key: imported } : undefined]];
    if (mayBeType?.(local)) return [];
    throw new SyntaxError(
      `The module '${specifier}' has no export named '${imported}'. For a type, use \`import type\`.`,
    );
  });
}

/** The hooks cost a thread, which a session that uses only Node's own modules never starts. */
function startHooks(): void {
  if (hooks) return;
  const { port1, port2 } = new MessageChannel();
  register(pathToFileURL(guestFile("hooks")), { data: { packages, port: port2 }, transferList: [port2] });
  hooks = port1;
}

function requestFor(specifier: string, file: string): string {
  startHooks();
  forgetEdited();
  const request = stringifyJson([specifier, pathToFileURL(file).href, [...untold]]);
  untold.clear();
  return `cellhost:${request}`;
}

/** These files, and all that import them by any route. */
export function withImporters(paths: string[]): Set<string> {
  hearHooks();
  noteChildren();
  const all = new Set(paths);
  for (const path of all) for (const held of [files, imported]) held.get(path)?.importers.forEach(all.add, all);
  return all;
}

/** Whether an addon or SQLite is loaded, which reach files and the network without Node. */
export function hasNativeCode(): boolean {
  const builtins: string[] = Reflect.get(process, "moduleLoadList");
  return (
    builtins.includes("NativeModule sqlite") || Object.keys(ownRequire.cache).some((path) => path.endsWith(".node"))
  );
}

function noteChildren(): void {
  // A module that `import` put in the cache may not know its own path.
  const paths = new Map(Object.entries(ownRequire.cache).map(([path, module]) => [module, path]));
  for (const [module, path] of paths) {
    if (path.includes("/node_modules/") || path.startsWith(GUEST_DIR)) continue;
    for (const child of module?.children ?? []) watch(paths.get(child) ?? child.id ?? path, path);
  }
}

function forgetEdited(): void {
  lastImport.at = performance.now();
  noteChildren();
  for (const path of takeStale()) {
    if (ownRequire.cache[path]) forgotten.add(path);
    delete ownRequire.cache[path];
    untold.add(path);
  }
}

function noticeReloads(): void {
  hearHooks();
  if (reloaded.size === 0) return;
  const paths = [...reloaded].map((path) => relative(WORKSPACE, path));
  reloaded.clear();
  notify(`Loaded again after an edit: ${listWithin(paths, 300)}. Names and objects taken earlier keep the old code.`);
}

function hearHooks(): void {
  const next = () => hooks && receiveMessageOnPort(hooks);
  for (let received = next(); received; received = next()) {
    const message: News | Asked = received.message;
    if ("name" in message) {
      noteAsked(message);
      continue;
    }
    const [path, file, isReloaded] = message;
    if (file) imported.set(path, file);
    else imported.delete(path);
    if (isReloaded) reloaded.add(path);
  }
}
