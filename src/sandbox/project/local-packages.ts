// Finds the packages whose source is at hand. Their names must never be looked up in an index, where they may be anyone's.
import { type Dirent, readdirSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join } from "node:path";
import { entryAt, isWithin, readSettings, upwardsFrom } from "../../files/paths.ts";

const MAX_FOLDERS = 3000;
const MAX_DEPTH = 4;
const SKIPPED = /^(\.|(node_modules|site-packages|venv|__pycache__|dist|target|vendor|(__)?fixtures(__)?)$)/;
const ROOT_MARKS = [".git", "pnpm-workspace.yaml", "lerna.json", "uv.lock", "package-lock.json", "yarn.lock"];

export interface LocalPackage {
  /** As `import` takes it, or for a Python `project` in the form that `canonical` gives. */
  name: string;
  /** For a Python module, the folder from which it can be imported. */
  folder: string;
  /** The package.json or pyproject.toml that it belongs to. */
  manifest?: string;
  kind: "project" | "module";
}

export function canonical(name: string): string {
  return name.toLowerCase().replace(/[-_.]+/g, "-");
}

/** The repository or monorepo that the workspace is a part of, if any. */
export function enclosingProject(workspace: string): string | undefined {
  if (entryAt(join(workspace, ".git"))) return undefined;
  const above = upwardsFrom(dirname(workspace)).filter((folder) => !isWithin(homedir(), [folder]));
  return above.find((folder) => ROOT_MARKS.some((mark) => entryAt(join(folder, mark))));
}

/** The nearest first. It follows no link, and gives up on a very large tree. */
export function localPackages(language: "python" | "node", root: string, depth = MAX_DEPTH): LocalPackage[] {
  const found: LocalPackage[] = [];
  const queue: { folder: string; level: number; manifest?: string }[] = [{ folder: root, level: 0 }];
  for (const { folder, level, manifest: above } of queue) {
    const entries = entriesOf(folder);
    const has = (name: string) => entries.some((entry) => entry.name === name && entry.isFile());
    if (language === "python" && level > 0 && has("__init__.py")) {
      found.push({ name: basename(folder), folder: dirname(folder), manifest: above, kind: "module" });
      continue;
    }
    const file = (language === "node" ? ["package.json"] : ["pyproject.toml", "setup.cfg", "setup.py"]).filter(has);
    const [name] = file.flatMap((each) => nameIn(join(folder, each)) ?? []);
    const manifest = file[0] && join(folder, file[0]);
    if (name) found.push({ name, folder, manifest, kind: "project" });
    const owner = manifest ?? (basename(folder) === "src" ? above : undefined);
    for (const entry of entries) {
      if (language === "python" && entry.isFile() && entry.name.endsWith(".py"))
        found.push({ name: entry.name.slice(0, -3), folder, manifest: owner, kind: "module" });
      if (entry.isDirectory() && level < depth && queue.length < MAX_FOLDERS && !SKIPPED.test(entry.name))
        queue.push({ folder: join(folder, entry.name), level: level + 1, manifest: owner });
    }
  }
  return found;
}

export function entriesOf(folder: string): Dirent[] {
  try {
    return readdirSync(folder, { withFileTypes: true });
  } catch {
    return [];
  }
}

function nameIn(manifest: string): string | undefined {
  const text = readSettings(manifest) ?? "";
  if (!manifest.endsWith(".json")) {
    const start = manifest.endsWith(".py") ? /\bsetup\(/ : /^\[(project|tool\.poetry|metadata)\]/m;
    const at = text.search(start);
    const name = at < 0 ? undefined : /(?:^|[(,][ \t]*|^[ \t]+)name *= *["']?([\w.-]+)/m.exec(text.slice(at))?.[1];
    return name && canonical(name);
  }
  try {
    const { name } = JSON.parse(text);
    return typeof name === "string" ? name : undefined;
  } catch {
    return undefined;
  }
}
