import { dirname, join, relative, resolve } from "node:path";
import { parse } from "smol-toml";
import type { Json, JsonObject } from "../../core/json.ts";
import { entryAt, follow, isWithin } from "../../files/paths.ts";
import { canonical, enclosingProject, type LocalPackage, localPackages } from "./local-packages.ts";
import { isPackageName } from "./names.ts";
import { poetryRequirements } from "./poetry.ts";
import {
  fault,
  type Listing,
  listOf,
  type Place,
  parseInside,
  readInside,
  requireKnownIndex,
  skip,
  table,
} from "./project.ts";
import { pythonLock } from "./python-lock.ts";

/** The groups and extras that it takes to run a project's tests. */
const FOR_TESTS = ["dev", "test", "tests", "testing"];
const MARKER = /^[\w .'"<>=!~()*,+-]*$/;
const HASH = /\s--hash[= ](\w+:[\da-f]+)/gi;
const NOT_FROM_INDEX = "only packages of the index can be installed";

export interface PythonProject extends Listing {
  language: "python";
  /** `names`, with any hashes. */
  requirements: string[];
  /** The projects in the workspace that become importable. Their `roots` start at the workspace. */
  sources: { name: string; version: string; roots: string[]; scripts: JsonObject; entryPoints: JsonObject }[];
}

/** Reads a pyproject.toml, or else a requirements file. */
export function readPythonProject(place: Place, file: string): PythonProject {
  return new Reader(place, file).project;
}

class Reader {
  readonly project: PythonProject = {
    language: "python",
    names: [],
    locked: [],
    skipped: [],
    requirements: [],
    sources: [],
  };
  readonly #place: Place;
  readonly #seen = new Set<string>();
  readonly #local: LocalPackage[];
  /** Where uv's settings say that a name comes from. */
  readonly #origins = new Map<string, { origin: JsonObject; folder: string }>();

  constructor(place: Place, file: string) {
    const { project } = this;
    const folder = dirname(file);
    this.#place = place;
    const roots = [place.workspace, enclosingProject(place.workspace) ?? []].flat();
    this.#local = roots.flatMap((root) => localPackages("python", root)).filter(({ kind }) => kind === "project");
    if (file.endsWith(".toml")) {
      const lock = pythonLock(place, folder);
      Object.assign(project, { lock: lock?.file, locked: lock?.pins.filter(isRequirement) ?? [] });
      this.#addProject(folder, FOR_TESTS, true);
    } else {
      this.#addFile(file, false);
      const beside = this.#local.find((each) => each.folder === folder || each.folder === place.workspace);
      if (beside) this.#addSource(beside.folder);
    }
    project.names = [...new Set(project.requirements.map((line) => line.replace(HASH, "")))];
    project.requirements = [...new Set(project.requirements)];
  }

  #isNew(...key: string[]): boolean {
    return this.#seen.size < this.#seen.add(key.join("\0")).size;
  }

  #addFile(file: string, isConstraints: boolean): void {
    const text = this.#isNew(file) ? readInside(this.#place, file) : "";
    if (text === undefined) throw fault(`There is no file ${relative(this.#place.workspace, file)}.`);
    for (const whole of text.replace(/\\\r?\n/g, " ").split(/\r?\n/)) {
      const line = whole.replace(/(^|\s)#.*/, "").trim();
      const [, option, value = ""] = /^(--[\w-]+|-\w)[ =]*(.*)/.exec(line) ?? [];
      if (option === "-r" || option === "--requirement") this.#addFile(resolve(dirname(file), value), isConstraints);
      else if (option === "-c" || option === "--constraint") this.#addFile(resolve(dirname(file), value), true);
      else if (/^(-[if]|--(extra-)?index-url|--find-links)$/.test(option ?? ""))
        requireKnownIndex(this.#place, value, file);
      else if (option === "-e" || option === "--editable") this.#addPath(value, this.#place.workspace);
      else if (option) this.project.skipped.push(skip(line, "options are not followed"));
      else if (isConstraints) this.project.locked.push(...[line.replace(HASH, "").trim()].filter(isRequirement));
      else if (/^(\.|\/|file:)/.test(line)) this.#addPath(line, this.#place.workspace);
      else if (line) this.#add(line, this.#place.workspace);
    }
  }

  #addProject(folder: string, extras: string[], withGroups = false): void {
    const file = join(folder, "pyproject.toml");
    const all = this.#addSource(folder);
    const [meta, uv, poetry] = [table(all, "project"), table(all, "tool", "uv"), table(all, "tool", "poetry")];
    const indexes = [uv.index, poetry.source, table(all, "tool", "pdm").source]
      .flatMap(listOf)
      .map((each) => table(each));
    const urls = indexes.flatMap(({ url, explicit, priority }) =>
      explicit || priority === "explicit" ? [] : listOf(url),
    );
    for (const url of [...urls, ...listOf(uv["index-url"]), ...listOf(uv["extra-index-url"])])
      requireKnownIndex(this.#place, String(url), file);
    const groups = withGroups ? [...FOR_TESTS, ...listOf(uv["default-groups"]).map(String)] : [];
    const poetryTables = [
      table(poetry, "dependencies"),
      ...groups.map((group) => table(poetry, "group", group, "dependencies")),
    ];
    if (withGroups) poetryTables.push(table(poetry, "dev-dependencies"));
    for (const [name, given] of [table(uv, "sources"), ...poetryTables].flatMap((each) => Object.entries(each))) {
      const origin = table(listOf(given)[0]);
      const index = indexes.find((each) => each.name === (origin.index ?? origin.source));
      if (index?.url) requireKnownIndex(this.#place, String(index.url), file);
      else if (origin.path || origin.git || origin.url || origin.workspace)
        this.#origins.set(canonical(name), { origin, folder });
    }

    const optional = extras.flatMap((extra) => listOf(table(poetry, "extras")[extra]));
    const requirements = [
      ...listOf(meta.dependencies),
      ...extras.flatMap((extra) => listOf(table(meta, "optional-dependencies")[extra])),
      ...groups.flatMap((group) => this.#group(all, folder, group)),
      ...(withGroups ? listOf(uv["dev-dependencies"]) : []),
      ...poetryTables.flatMap((each) => poetryRequirements(each, optional)),
    ];
    for (const requirement of requirements) this.#add(String(requirement), folder);
    if (!listOf(meta.dynamic).includes("dependencies") && (all.project || poetry.name)) return;
    const files = listOf(table(all, "tool", "setuptools", "dynamic", "dependencies").file);
    for (const name of files) this.#addFile(resolve(folder, String(name)), false);
    if (files.length === 0)
      this.project.skipped.push(
        skip(
          `what ${relative(this.#place.workspace, folder) || "the project"} needs`,
          "only its build code could tell",
        ),
      );
  }

  #group(all: JsonObject, folder: string, name: string): Json[] {
    const entries = this.#isNew(folder, "group", name) ? listOf(table(all, "dependency-groups")[name]) : [];
    return entries.flatMap((entry) =>
      typeof entry === "string" ? entry : this.#group(all, folder, String(table(entry)["include-group"])),
    );
  }

  /** Notes where the project in this folder is imported from, and gives its pyproject.toml. */
  #addSource(folder: string): JsonObject {
    const { workspace } = this.#place;
    const all = parseInside(this.#place, join(folder, "pyproject.toml"), parse) ?? {};
    if (!this.#isNew(folder, "source")) return all;
    const [meta, tool] = [{ ...table(all, "tool", "poetry"), ...table(all, "project") }, table(all, "tool")];
    const stated = [
      ...listOf(table(tool, "setuptools", "package-dir")[""] ?? table(tool, "setuptools", "packages", "find").where),
      ...listOf(table(tool, "hatch", "build", "targets", "wheel").packages).map((path) => dirname(String(path))),
      ...listOf(table(tool, "poetry").packages).map((each) => table(each).from ?? "."),
      ...listOf(table(tool, "maturin")["python-source"] ?? table(tool, "uv", "build-backend")["module-root"]),
    ];
    const hasSrc = entryAt(join(folder, "src"))?.isDirectory() && !entryAt(join(folder, "src/__init__.py"));
    const roots = (stated.length > 0 ? stated : hasSrc ? ["src"] : ["."]).map((root) => resolve(folder, String(root)));
    const name = meta.name ?? this.#local.find((each) => each.folder === folder)?.name ?? "project";
    this.project.sources.push({
      name: canonical(String(name)).replace(/[^\w-]/g, ""),
      version: /^\d[\w.!+]*$/.test(String(meta.version)) ? String(meta.version) : "0",
      roots: [...new Set(roots)].flatMap((root) =>
        isWithin(root, [workspace]) ? relative(workspace, root) || "." : [],
      ),
      scripts: table(meta, "scripts"),
      entryPoints: { ...table(meta, "plugins"), ...table(meta, "entry-points") },
    });
    return all;
  }

  #addPath(written: string, from: string, given: string[] = []): void {
    const [, path = "", extras = ""] = /^(?:file:(?:\/\/)?)?([^[;]*)(?:\[(.*?)\])?/.exec(written) ?? [];
    const folder = follow(resolve(from, path.trim())).real;
    const wanted = [...given, ...(extras.match(/[\w.-]+/g) ?? [])];
    if (/^[\w+]+:\/\/|@/.test(path)) this.project.skipped.push(skip(written, NOT_FROM_INDEX));
    else if (!isWithin(folder, [this.#place.workspace]))
      this.project.skipped.push(skip(written, "it is outside the workspace"));
    else if (!entryAt(folder)?.isDirectory()) this.project.skipped.push(skip(written, NOT_FROM_INDEX));
    else if (this.#isNew(folder, "extras", ...wanted)) this.#addProject(folder, wanted);
  }

  #add(written: string, from: string): void {
    const hashes = [...written.matchAll(HASH)].map((match) => ` --hash=${match[1]}`).join("");
    const line = written
      .replace(HASH, "")
      .replace(/^([^;(]*)\((.*?)\)/, "$1$2")
      .trim();
    const [, head = "", listed = "", url] = /^([\w.-]+) *(?:\[(.*?)\])? *(?:@ *(\S+))?/.exec(line) ?? [];
    const [name, extras] = [canonical(head), listed.match(/[\w.-]+/g) ?? []];
    const { origin, folder = from } = this.#origins.get(name) ?? {};
    const isLocked = this.project.locked.some((pin) => pin.startsWith(`${name}==`));
    const local = isLocked && this.project.lock ? undefined : this.#local.find((each) => each.name === name);
    if (url?.startsWith("file:")) this.#addPath(url, from, extras);
    else if (origin?.path) this.#addPath(String(origin.path), folder, extras);
    else if (local) this.#addPath(local.folder, from, extras);
    else if (origin || !isRequirement(line)) this.project.skipped.push(skip(line, NOT_FROM_INDEX));
    else this.project.requirements.push(line + hashes);
  }
}

/** In a file, pip takes any word that starts with a dash for an option. */
function isRequirement(line: string): boolean {
  const [name = "", ...marker] = line.split(";");
  return isPackageName("python", name.trim()) && MARKER.test(marker.join(";")) && !/\s-/.test(line);
}
