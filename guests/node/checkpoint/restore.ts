import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parseJson } from "../builtins.ts";
import { define, expectDeclaration, markLost } from "../namespace.ts";
import { setRandomState } from "../random.ts";
import { retire } from "../state/descriptors.ts";
import { expectFolder } from "../working-folder.ts";
import { Decoder } from "./decoder.ts";
import { environmentChanges, setEnvironment } from "./environment.ts";
import { type LeftOut, type Pieces, type Root, VERSION } from "./format.ts";
import { RestoredModules } from "./restore-modules.ts";
import { removeCreated } from "./shield-files.ts";

export async function restore(spool: string, root: Root): Promise<{ lost: LeftOut[]; notices: string[] }> {
  if (!(root.version >= 1 && root.version <= VERSION)) {
    throw new Error(
      `The checkpoint has format ${root.version} and this cellhost reads formats up to ${VERSION}. Upgrade cellhost.`,
    );
  }
  const readPiece = (digest: string) => parseJson(readFileSync(join(spool, digest), "utf8"));
  const pieces = "pieces" in root ? root.pieces : root.parts.map(readPiece);
  const [savedModules, homes, variables, ...groups] = (root.version < 3 ? [[], [], ...pieces] : pieces) as Pieces;
  // First, because a module may read the environment or open a file as it loads.
  setEnvironment(root.env ?? {});
  for (const fd of root.retired ?? []) retire(fd);
  const modules = new RestoredModules(savedModules);
  const decoder = new Decoder(groups.flat(), spool, modules, homes);
  for (const name of root.lostNames ?? []) markLost(name);
  // A function is compiled for the variables that are there or on their way.
  const cleanUps = variables.map(([name, constant]) => expectDeclaration(name, constant));
  await modules.load();
  await decoder.decode();
  for (const cleanUp of cleanUps) cleanUp();
  // What the modules did is in the checkpoint already, unless their code is new.
  setEnvironment({ ...(modules.isEdited && environmentChanges()), ...root.env });
  if (modules.areAsBefore) removeCreated();
  const lost: LeftOut[] = [];
  for (const [name, constant, value, follows] of variables) {
    const reason = decoder.failure(value);
    if (reason === undefined)
      define(name, decoder.read(value), constant, follows && modules.exportAt(follows, decoder.read(value)));
    else lost.push({ name, reason });
  }
  for (const { name } of lost) markLost(name);
  const { lost: inModules, notices } = modules.report(decoder);
  lost.push(...inModules);
  // If it is missing, a resume or an undo may yet bring it back. If not, the next cell says so.
  if (root.cwd) expectFolder(root.cwd);
  // Last, because loading a module may draw numbers.
  setRandomState(root.random);
  return { lost, notices: [...notices, ...(root.notices ?? [])] };
}
