import { messageOf } from "../../../src/core/errors.ts";
import { Buffer, stringifyJson } from "../builtins.ts";
import { lookUp, names } from "../namespace.ts";
import { randomState } from "../random.ts";
import { workingFolder } from "../working-folder.ts";
import { Encoder } from "./encoder.ts";
import { environmentChanges } from "./environment.ts";
import { type LeftOut, type Pieces, type Root, type SavedVariable, Unsaveable, VERSION } from "./format.ts";
import { bytesPart, writeParts } from "./parts.ts";

const MAX_ROOT_BYTES = 200_000;
/** Groups keep each string far below V8's limit, and those before the first change keep their digests. */
const GROUP_SIZE = 10_000;

export function save(spool: string, known: string[]): { root: Root; parts: string[]; skipped: LeftOut[] } {
  const encoder = new Encoder();
  const variables: SavedVariable[] = [];
  const skipped: LeftOut[] = [];
  for (const name of names()) {
    const { value, constant = false, computed } = lookUp(name) ?? {};
    try {
      if (computed) throw new Unsaveable("a getter on the global object");
      variables.push([name, constant, encoder.add(value)]);
    } catch (error) {
      skipped.push({ name, reason: error instanceof Unsaveable ? `it holds ${error.message}` : messageOf(error) });
    }
  }
  const { entries, parts } = encoder;
  const pieces: Pieces = [variables];
  for (let start = 0; start < entries.length; start += GROUP_SIZE)
    pieces.push(entries.slice(start, start + GROUP_SIZE));

  const header = { version: VERSION, cwd: workingFolder, env: environmentChanges(), random: randomState() };
  const texts = pieces.map((piece) => stringifyJson(piece));
  if (texts.reduce((bytes, text) => bytes + Buffer.byteLength(text), 0) <= MAX_ROOT_BYTES) {
    return { root: { ...header, pieces }, parts: writeParts(parts, spool, known), skipped };
  }
  const groups = texts.map((text) => bytesPart(Buffer.from(text)));
  const root = { ...header, parts: groups.map(({ digest }) => digest) };
  return { root, parts: writeParts([...parts, ...groups], spool, known), skipped };
}
