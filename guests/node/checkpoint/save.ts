import { types } from "node:util";
import { Buffer, stringifyJson } from "../builtins.ts";
import { inWorkspace, packagesAskedFor, unfollowedFiles } from "../modules.ts";
import { bindings, namesToMark } from "../namespace.ts";
import { randomState } from "../random.ts";
import { openDescriptors, retiredNumbers } from "../state/descriptors.ts";
import { holdersOf } from "../state/holders.ts";
import { describeOpenFiles, sentences } from "../state/naming.ts";
import { withUnsure } from "../state/patches.ts";
import { describeStarted } from "../state/started.ts";
import type { Surroundings } from "../state/stirring.ts";
import { changedInToolbox } from "../state/toolbox-baseline.ts";
import { workingFolder } from "../working-folder.ts";
import { keyOf, moduleOf, workspaceModules } from "../workspace-modules.ts";
import { Encoder } from "./encoder.ts";
import { type LeftOut, type Pieces, type Root, reasonOf, type SavedVariable, Unsaveable, VERSION } from "./format.ts";
import { bytesPart, writeParts } from "./parts.ts";
import { saveModules } from "./save-modules.ts";

const MAX_ROOT_BYTES = 200_000;
/** Groups keep each string far below V8's limit, and those before the first change keep their digests. */
const GROUP_SIZE = 10_000;

export function save(
  spool: string,
  known: string[],
  around: Surroundings,
): { root: Root; parts: string[]; skipped: LeftOut[] } {
  const encoder = new Encoder();
  const variables: SavedVariable[] = [];
  const skipped: LeftOut[] = [];
  for (const [name, { value, constant, computed, follows }] of bindings()) {
    try {
      if (computed) throw new Unsaveable("a getter on the global object");
      const module = follows && moduleOf(follows.namespace);
      const saved = [name, constant, encoder.add(value)] as const;
      const isCurrent = module && workspaceModules.get(keyOf(module)) === module;
      variables.push(isCurrent ? [...saved, [inWorkspace(module.path), follows.key]] : [...saved]);
    } catch (error) {
      skipped.push({ name, reason: reasonOf(error) });
    }
  }
  const ofModules = saveModules(encoder, around.env);
  skipped.push(...ofModules.skipped);
  const { entries, parts } = encoder;
  const pieces: Pieces = [ofModules.modules, encoder.homes, variables];
  for (let start = 0; start < entries.length; start += GROUP_SIZE)
    pieces.push(entries.slice(start, start + GROUP_SIZE));

  const header = {
    version: VERSION,
    cwd: workingFolder,
    env: around.env,
    random: randomState(),
    lostNames: namesToMark(skipped.map(({ name }) => name)),
    ...leftBehind(around, encoder),
  };
  const texts = pieces.map((piece) => stringifyJson(piece));
  if (texts.reduce((bytes, text) => bytes + Buffer.byteLength(text), 0) <= MAX_ROOT_BYTES) {
    return { root: { ...header, pieces }, parts: writeParts(parts, spool, known), skipped };
  }
  const groups = texts.map((text) => bytesPart(Buffer.from(text)));
  const root = { ...header, parts: groups.map(({ digest }) => digest) };
  return { root, parts: writeParts([...parts, ...groups], spool, known), skipped };
}

/** What ends with this interpreter, and belongs to no variable. */
function leftBehind({ started, requests, patches }: Surroundings, encoder: Encoder): Pick<Root, "retired" | "notices"> {
  const descriptors = openDescriptors();
  const notices = sentences([
    [
      "These start afresh, without what calls had set inside them",
      [...packagesAskedFor(), ...unfollowedFiles(), ...changedInToolbox()],
    ],
    [
      "These were running, and are not started again unless a module does so as it loads",
      describeStarted(started, requests),
    ],
    ["These are without what a WeakMap or a WeakSet held for them", holdersOf(weakKeys(encoder))],
    ["These open files are closed, and must be opened again", describeOpenFiles(descriptors)],
    [
      "These changes to built-ins are gone, or as a module first makes them",
      withUnsure(patches).map(({ label }) => `\`${label}\``),
    ],
  ]);
  return { retired: [...retiredNumbers(), ...descriptors.map(({ fd }) => fd)], notices };
}

/** The saved objects that are keys of a weak collection, whichever code keeps it. No such collection is saved. */
function weakKeys(encoder: Encoder): Set<object> {
  const collections = new Set(encoder.refused.filter(isWeak));
  for (const { made } of workspaceModules.values()) {
    for (const { value, contents } of made.values()) if (!contents && isWeak(value)) collections.add(value);
  }
  const keys = new Set<object>();
  for (const collection of collections) {
    const { has } = (types.isWeakMap(collection) ? WeakMap : WeakSet).prototype;
    for (const value of encoder.values as object[]) if (has.call(collection, value)) keys.add(value);
  }
  return keys;
}

function isWeak(value: object): boolean {
  return types.isWeakMap(value) || types.isWeakSet(value);
}
