import { dirname, isAbsolute, join } from "node:path";
import { entryAt, follow, isWithin, readSettings, upwardsFrom } from "../../files/paths.ts";
import { canonical, enclosingProject, entriesOf, type LocalPackage, localPackages } from "../project/local-packages.ts";
import { PYPI_NAMES } from "./pypi-names.ts";
import { askFor, canSee, fromFileCall, installCall, quoted, type Scene, shown } from "./scene.ts";

const MISSING = {
  python: /No module named '?([A-Za-z]\w*)(?:'|$)/m,
  node: /Cannot find (?:package|module) '(?:\/[^']*\/node_modules\/)?((?:@[\w.-]+\/)?\w[\w.-]*)(?:\/[^']*)?'/,
};
const MANIFESTS = { python: ["pyproject.toml", "requirements.txt", "requirements-dev.txt"], node: ["package.json"] };

/** Where the module that this text misses is to be had. The public index is the last resort. */
export function missingModule(scene: Scene, text: string): string | undefined {
  const { workspace, interpreter } = scene;
  const { language } = interpreter;
  const name = MISSING[language].exec(text)?.[1];
  if (!name || text.includes("was built without it")) return undefined;
  // Then it is a file of the package that is missing.
  const modules = follow(join(workspace, "node_modules", name)).real;
  if (language === "node" && canSee(scene, modules) && entryAt(modules)) return undefined;

  const outside = (language === "python" ? editable(scene, name) : linked(scene, name)).filter(
    (path) => !canSee(scene, path),
  );
  if (outside.length > 0)
    return `${quoted(name)} is installed from ${quoted(outside[0] as string)}, which is outside the sandbox. ${askFor(scene, "read", outside)}`;

  const published = language === "python" && Object.hasOwn(PYPI_NAMES, name) ? (PYPI_NAMES[name] as string) : name;
  const listing = MANIFESTS[language].map((file) => join(workspace, file)).find((file) => lists(file, published));
  const local = findLocal(scene, name, listing !== undefined);
  if (local) return localHint(scene, name, local);
  if (listing) return `The project lists it. Install its dependencies with ${fromFileCall(scene, listing)}.`;
  const caveat = language === "python" && published === name ? ", using its name on PyPI" : "";
  return `Install it with ${installCall(scene, published)}${caveat}.`;
}

/** A stray file of the same name does not make a listed dependency the project's own. */
function findLocal(
  { workspace, interpreter, mayLook }: Scene,
  name: string,
  isListed: boolean,
): LocalPackage | undefined {
  const within = (root: string | undefined, depth?: number) => {
    const all = root ? localPackages(interpreter.language, root, depth) : [];
    const candidates = all.filter((each) => each.manifest || (root === workspace && !isListed));
    return (
      candidates.find((each) => each.name === name && each.kind === "module") ??
      candidates.find((each) => each.kind === "project" && canonical(each.name) === canonical(name))
    );
  };
  return (
    within(workspace) ?? within(enclosingProject(workspace)) ?? (mayLook ? within(dirname(workspace), 3) : undefined)
  );
}

function localHint(scene: Scene, name: string, { folder, manifest }: LocalPackage): string {
  const isPython = scene.interpreter.language === "python";
  const use = isPython ? "add that folder to sys.path or PYTHONPATH" : "import it by its path";
  if (!isWithin(folder, [scene.workspace])) {
    const fact = `${quoted(name)} is a neighbouring project's, in ${quoted(folder)}`;
    if (canSee(scene, folder)) return `${fact}, so ${use}.`;
    return `${fact}, which is outside the sandbox. ${askFor(scene, "read", [folder])}${scene.check ? ` Then ${use}.` : ""}`;
  }
  const fact = `${quoted(name)} is the project's own, in ${shown(scene, folder)}`;
  const top = join(scene.workspace, "package.json");
  const file = !isPython && /"workspaces"/.test(readSettings(top) ?? "") ? top : manifest;
  return file && /\.(toml|json)$/.test(file)
    ? `${fact}. Use ${fromFileCall(scene, file)}, or ${use}.`
    : `${fact}, so ${use}.`;
}

function lists(file: string, name: string): boolean {
  const spelling = name.replace(/[-_.]/g, "[-_.]");
  const entry = file.endsWith(".json") ? `"${spelling}"\\s*:` : `(^|["'])${spelling}\\s*([\\[<>=!~;@"']|$)`;
  return entryAt(file)?.isFile() === true && new RegExp(entry, "im").test(readSettings(file) ?? "");
}

/** The folders that an editable install of this module points to. */
function editable({ interpreter, mayLook }: Scene, name: string): string[] {
  const { env, version } = interpreter;
  const read = [...interpreter.read, ...(env.VIRTUAL_ENV ? [join(env.VIRTUAL_ENV, "lib")] : [])];
  const sites = read
    .flatMap((path) => [path, join(path, `python${version}`, "site-packages")])
    .filter((path) => path.endsWith("site-packages"));
  const files = sites.flatMap((site) =>
    entriesOf(site).flatMap((entry) =>
      entry.isFile() && /\.pth$|^__editable__.*\.py$/.test(entry.name) ? { site, file: entry.name } : [],
    ),
  );
  return files
    .flatMap(({ site, file }) => {
      const text = readSettings(join(site, file)) ?? "";
      if (file.endsWith(".py")) return new RegExp(`'${name}': '(/[^']+)'`).exec(text)?.[1] ?? [];
      const isNamed = `-${canonical(file)}`.includes(`-${canonical(name)}-`);
      const holds = (folder: string) => mayLook && [name, `${name}.py`].some((each) => entryAt(join(folder, each)));
      return text.split("\n").filter((line) => isAbsolute(line) && (isNamed || holds(line)));
    })
    .slice(0, 1);
}

/** Where Node would have found this package without a sandbox: through a link, or in a folder above the workspace. */
function linked({ workspace, mayLook }: Scene, name: string): string[] {
  const top = enclosingProject(workspace) ?? workspace;
  const folders = upwardsFrom(workspace).filter((folder) => mayLook || isWithin(folder, [top]));
  const modules = folders.map((folder) => join(folder, "node_modules")).find((folder) => entryAt(join(folder, name)));
  if (!modules) return [];
  const { real } = follow(join(modules, name));
  // pnpm keeps a package's dependencies beside it.
  const store = real.replace(/(\/node_modules)\/.*/, "$1");
  return [...new Set([store, modules])];
}
