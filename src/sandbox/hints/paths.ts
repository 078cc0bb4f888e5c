import { homedir } from "node:os";
import { dirname, join, relative, resolve } from "node:path";
import { entryAt, follow, isWithin, onPath, upwardsFrom } from "../../files/paths.ts";
import { enclosingProject, entriesOf } from "../project/local-packages.ts";
import { askFor, canSee, quoted, type Scene, shown } from "./scene.ts";
import { LISTS_FILES, PATH_FAULT } from "./signs.ts";

const MAX_CANDIDATES = 20;
const WRITES =
  /["'][wax]b?\+?["']|\b(write\w*|appendFile\w*|mkdir\w*|makedirs|to_\w+|save\w*)\(|\b(touch|mkdir|tee) |>>? ?[/~.]/;
const RECURSES = /\*\*\/|\b(rglob|walk|recursive)\b|\bfind \.|\b(grep -\w*r|ls -\w*R)/;
const MISSING_PROGRAM =
  /(?:: (?:line )?\d+|\b(?:ba)?sh): ([\w.+-]+): (?:command )?not found|\bspawn(?:Sync)? ([\w.+-]+) ENOENT|\benv: .?([\w.+-]+).?: No such file/g;

/** For the paths that errors name. */
export function refusedPaths(scene: Scene): string[] {
  const lines = scene.said.split("\n").filter((line) => line.length < 2000 && PATH_FAULT.test(line));
  return lines.slice(-MAX_CANDIDATES).flatMap((line) => {
    const inQuotes = [...line.matchAll(/(?<!\w)['"‘`]([^'"’`]+)['"’`]/g)].map((match) => match[1] as string);
    const bare = /([^\s:'"]+): (?:No such file|Permission denied|Read-only)|File (\S+) does not exist/.exec(line);
    const paths = [...inQuotes, bare?.[1] ?? bare?.[2] ?? []].flat();
    return paths.flatMap((path) => readOnly(scene, path, line) ?? hidden(scene, path, isWriting(scene, line)) ?? []);
  });
}

/** For a cell that lists files, since what the sandbox hides is simply not there and raises nothing. */
export function hiddenFromListing(scene: Scene): string[] {
  const { code, workspace, mayLook } = scene;
  if (!LISTS_FILES.test(code)) return [];
  const words = [...code.matchAll(/["'`]([^"'`\n]{1,300})["'`]/g)].flatMap((match) => String(match[1]).split(" "));
  const named = [...new Set(words)].slice(0, 5 * MAX_CANDIDATES).flatMap((word) => {
    const folder = word.replace(/[^/]*[*?[].*/, "");
    // Without a look, a route such as "/api/users" could not be told from a path.
    return folder && (mayLook || folder !== word || !/^(\/|~|\.\.)/.test(word)) ? folder : [];
  });
  const entries = RECURSES.test(code) ? entriesOf(workspace) : [];
  const links = entries.flatMap((entry) => (entry.isSymbolicLink() && !entry.name.startsWith(".") ? entry.name : []));
  return [...named, ...links.slice(0, MAX_CANDIDATES)].flatMap(
    (path) => (path !== "/" && hidden(scene, path, false)) || [],
  );
}

export function missingPrograms(scene: Scene): string[] {
  const named = [...scene.said.matchAll(MISSING_PROGRAM)].map((match) => String(match[1] ?? match[2] ?? match[3]));
  // Python words a missing program as it does a missing file.
  const spawned =
    /\b(subprocess|Popen)\b/.test(scene.code) && /No such file or directory: '([\w.+-]+)'/.exec(scene.said)?.[1];
  return [...new Set([...named, ...(spawned ? [spawned] : [])])].slice(0, 3).flatMap((name) => {
    const [found] = onPath(name);
    if (!found && !named.includes(name)) return [];
    if (!found)
      return `${quoted(name)} is not on the user's PATH either, so the sandbox is not the cause. If a package has it, use install_packages.`;
    const { real } = follow(found);
    if (canSee(scene, real)) return `${quoted(name)} is not on this command's PATH. Run it as ${quoted(real)}.`;
    const ask = askFor(scene, "read", [dirname(real)]);
    return `${quoted(name)} is outside the sandbox. Run it as ${quoted(real)} once that can be read. ${ask}`;
  });
}

export function hiddenRepository(scene: Scene): string[] {
  const top = scene.said.includes("not a git repository") ? enclosingProject(scene.workspace) : undefined;
  if (!top || !entryAt(join(top, ".git")) || canSee(scene, top)) return [];
  const commits = /\bgit\W+(add|commit|stash|switch|checkout|restore|merge|rebase)\b/.test(scene.code);
  return [
    `The workspace's repository, ${quoted(top)}, is outside the sandbox. ${askFor(scene, commits ? "write" : "read", [top])}`,
  ];
}

function isWriting({ code }: Scene, line: string): boolean {
  return /Read-only file|EROFS|cannot (create|touch)|\bmkdir\b/i.test(line) || WRITES.test(code);
}

function readOnly(scene: Scene, path: string, line: string): string | undefined {
  const { real } = follow(resolve(scene.workspace, path));
  const isRefused =
    /Read-only file|EROFS/i.test(line) || (/Permission denied|EACCES/i.test(line) && isWriting(scene, line));
  if (!isRefused || !scene.grants || !isWithin(real, scene.grants.read)) return undefined;
  return `${quoted(real)} is read-only in the sandbox. ${askFor(scene, "write", [existingAt(real)])}`;
}

/** Says why this path is out of reach, if the sandbox is why. */
function hidden(scene: Scene, written: string, isWrite: boolean): string | undefined {
  const { workspace, home, mayLook, backend } = scene;
  const full = resolve(workspace, written.replace(/^~(?=\/|$)/, home));
  if (isWithin(full, [home])) {
    const theirs = join(homedir(), relative(home, full));
    if (!mayLook || !/~|home/i.test(scene.code) || entryAt(full) || !entryAt(theirs)) return undefined;
    return `The sandbox has an empty HOME of its own, and the user's file is ${quoted(theirs)}. ${askFor(scene, "read", [theirs])}`;
  }

  const { real, links } = follow(full);
  const link = links.find((each) => isWithin(each.path, [workspace]) && !canSee(scene, follow(each.path).real));
  if (link) {
    const target = mayLook ? follow(link.path).real : resolve(dirname(link.path), link.target);
    if (mayLook && !entryAt(target)) return undefined;
    const ask = askFor(scene, isWrite ? "write" : "read", [target]);
    return `${shown(scene, link.path)} is a link to ${quoted(target)}, which is outside the sandbox. ${ask}`;
  }
  if (canSee(scene, mayLook ? real : full)) return undefined;

  const isInTmp = isWithin(full, ["/tmp"]);
  const path = mayLook ? real : full;
  if (isWrite && dirname(full) === "/tmp")
    return backend === "bubblewrap" ? undefined : "/tmp is closed in the sandbox. Use the folder that TMPDIR names.";
  const exists = mayLook && entryAt(path) !== undefined;
  if (mayLook && !exists && !(isWrite && entryAt(dirname(path)))) return undefined;
  const ask = askFor(scene, isWrite ? "write" : "read", [isWrite && !exists ? dirname(path) : path]);
  if (!mayLook && isInTmp && backend === "bubblewrap")
    return `The sandbox has a /tmp of its own, so the machine's ${quoted(path)} is outside it. ${ask}`;
  return `${quoted(path)} is outside the sandbox. ${ask}`;
}

function existingAt(path: string): string {
  return upwardsFrom(path).find((each) => entryAt(each)) ?? path;
}
