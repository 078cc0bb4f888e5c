// Hooks for Node's module loader, which runs them on a thread of its own.
import { existsSync, readFileSync } from "node:fs";
import type { LoadFnOutput, LoadHook, ResolveHook } from "node:module";
import { dirname, sep } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { type MessagePort, receiveMessageOnPort } from "node:worker_threads";
import { codeOf } from "../../src/core/errors.ts";
import { SELF } from "./compile/marks.ts";
import { files, setFiles, takeStale, type Watched, watch } from "./editions.ts";
import { alternativesTo, installedBase, isWithinReach, packageEntered, packageOf } from "./packages.ts";

/** Begins a specifier that carries the file to resolve from, which `import()` has no other way to be told. */
const FROM = "cellhost:";
/** A TypeScript file may be written for CommonJS. It is loaded as an ES module, which has no `module`. */
const MAIN_GUARD = /^if \(require\.main === module\)/m;

/** What the hooks tell the guest: how a file is now held, if at all, and whether it is loaded again after an edit. */
export type News = [path: string, file?: Watched, isReloaded?: boolean];
/** That a file has asked for a package. */
export type Asked = { from: string; name: string };

/** Node keeps a module for good under its URL, so each edition of a file needs another. This counts them. */
const editions = new Map<string, number>();
const awaited = new Set<string>();
let packages = "";
/** After an undo, the guest sends the files that were held in that state. */
let guest: MessagePort;

export function initialize(data: { packages: string; port: MessagePort }): void {
  ({ packages, port: guest } = data);
}

export const resolve: ResolveHook = async (request, context, next) => {
  if (request === SELF) return { url: String(context.parentURL), shortCircuit: true };
  for (let sent = receiveMessageOnPort(guest); sent; sent = receiveMessageOnPort(guest)) {
    setFiles(sent.message);
    awaited.clear();
  }
  const direct = request.startsWith(FROM);
  const [specifier, parentURL, staleInRequire] = direct
    ? JSON.parse(request.slice(FROM.length))
    : [request, context.parentURL];
  for (const path of direct ? takeStale(staleInRequire) : []) {
    awaited.add(path);
    tell([path]);
  }
  const resolved = await find(specifier, { ...context, parentURL }, next);
  if (!resolved.url.startsWith("file:")) return resolved;
  const path = fileURLToPath(resolved.url);
  if (path.startsWith(dirname(fileURLToPath(import.meta.url)) + sep)) return resolved;
  const from = parentURL?.startsWith("file:") ? fileURLToPath(parentURL) : undefined;
  const name = from && packageEntered(from, path);
  if (name) tell({ from, name });
  const before = files.get(path);
  const file = watch(path, direct ? undefined : from);
  if (file && !before) {
    file.edition = editions.get(path) ?? 0;
    editions.set(path, file.edition + 1);
  }
  if (file !== before) tell([path, file, awaited.delete(path)]);
  const url = file?.edition ? `${resolved.url}#${file.edition}` : resolved.url;
  return path.endsWith(".json") ? { ...resolved, url, importAttributes: { type: "json" } } : { ...resolved, url };
};

export const load: LoadHook = async (url, context, next) => {
  if (!url.startsWith("file:")) return next(url, context);
  const path = fileURLToPath(url);
  const file = files.get(path);
  // The guest follows what `require` loads, and both loaders then give the same object.
  if (file && path.endsWith(".json")) return { format: "commonjs", shortCircuit: true };
  const loaded = /\.m?ts$/.test(path) ? await loadTypeScript(path) : await next(url, context);
  if (!file || loaded.format !== "module") return loaded;
  const { compileModule } = await import("./compile/module.ts");
  const source = typeof loaded.source === "string" ? loaded.source : new TextDecoder().decode(loaded.source);
  return { ...loaded, source: compileModule(source, "import", path, file.digest) };
};

async function loadTypeScript(path: string): Promise<LoadFnOutput> {
  const { stripTypes } = await import("./typescript.ts");
  const source = stripTypes(readFileSync(path, "utf8"), "module").replace(MAIN_GUARD, "if (false)");
  return { format: "module", source, shortCircuit: true };
}

function tell(news: News | Asked): void {
  guest.postMessage(news);
}

const find: ResolveHook = async (specifier, context, next) => {
  const name = packageOf(specifier);
  if (name && context.parentURL?.startsWith("file:") && !isWithinReach(name, fileURLToPath(context.parentURL))) {
    const base = installedBase(packages, name, "ERR_MODULE_NOT_FOUND");
    return next(specifier, { ...context, parentURL: pathToFileURL(base).href });
  }
  try {
    return await next(specifier, context);
  } catch (error) {
    if (name || (codeOf(error) !== "ERR_MODULE_NOT_FOUND" && codeOf(error) !== "ERR_UNSUPPORTED_DIR_IMPORT"))
      throw error;
    const found = alternativesTo(specifier).find((other) => existsSync(new URL(other, context.parentURL)));
    if (!found) throw error;
    return next(found, context);
  }
};
