import { existsSync, readFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { dirname, isAbsolute, join } from "node:path";

/** The package that a specifier names. Paths, URLs, `#imports` and Node's own modules name none. */
export function packageOf(specifier: string): string | undefined {
  if (isAbsolute(specifier) || isBuiltin(specifier) || /^[.#]|^\w+:/.test(specifier)) return undefined;
  return specifier.split("/", specifier.startsWith("@") ? 2 : 1).join("/");
}

/** The package that a file outside any package gets when it loads this one, by whatever specifier. */
export function packageEntered(from: string, path: string): string | undefined {
  if (from.includes("/node_modules/")) return undefined;
  return /.*\/node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(path)?.[1];
}

/**
 * Whether Node would find this package from this file. Node is asked only about one that is there, because it remembers
 * each missing package.json for good, and would then misread the package once it is installed.
 */
export function isWithinReach(name: string, file: string, further: string[] = []): boolean {
  const holds = (modules: string) => ["", ".js", ".json", ".node"].some((end) => existsSync(join(modules, name + end)));
  const folders = [dirname(file)];
  for (const folder of folders) if (folder !== dirname(folder)) folders.push(dirname(folder));
  if (folders.some((folder) => holds(join(folder, "node_modules"))) || further.some(holds)) return true;
  // A package may import itself by its name.
  const manifest = folders.map((folder) => join(folder, "package.json")).find(existsSync);
  return manifest !== undefined && readFileSync(manifest, "utf8").replace(/\s/g, "").includes(`"name":"${name}"`);
}

/** A file from which Node will find a package that `install_packages` brought. */
export function installedBase(packages: string, name: string, code: string): string {
  if (existsSync(join(packages, "node", "node_modules", name))) return join(packages, "node", "index.js");
  throw Object.assign(new Error(`Cannot find package '${name}'.`), { code });
}

/** The files that TypeScript's conventions let a relative specifier stand for. */
export function alternativesTo(specifier: string): string[] {
  if (/\.[cm]?js$/.test(specifier)) return [specifier.replace(/js$/, "ts")];
  return [".ts", ".js", "/index.ts", "/index.js"].map((ending) => specifier + ending);
}
