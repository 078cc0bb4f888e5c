import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parseJson } from "../builtins.ts";
import { define, expectDeclaration } from "../namespace.ts";
import { setRandomState } from "../random.ts";
import { expectFolder } from "../working-folder.ts";
import { Decoder } from "./decoder.ts";
import { changeEnvironment } from "./environment.ts";
import { type LeftOut, type Pieces, type Root, VERSION } from "./format.ts";

export async function restore(spool: string, root: Root): Promise<{ lost: LeftOut[] }> {
  if (!(root.version >= 1 && root.version <= VERSION)) {
    throw new Error(
      `The checkpoint has format ${root.version} and this cellhost reads formats up to ${VERSION}. Upgrade cellhost.`,
    );
  }
  const readPiece = (digest: string) => parseJson(readFileSync(join(spool, digest), "utf8"));
  const [variables, ...groups] = "pieces" in root ? root.pieces : (root.parts.map(readPiece) as Pieces);
  // First, because a module may read it as it loads.
  changeEnvironment(root.env ?? {});
  const decoder = new Decoder(groups.flat(), spool);
  // A function is compiled for the variables that are there or on their way.
  const cleanUps = variables.map(([name, constant]) => expectDeclaration(name, constant));
  await decoder.decode();
  for (const cleanUp of cleanUps) cleanUp();
  const lost: LeftOut[] = [];
  for (const [name, constant, value] of variables) {
    const reason = decoder.failure(value);
    if (reason === undefined) define(name, decoder.read(value), constant);
    else lost.push({ name, reason });
  }
  // If it is missing, a resume or an undo may yet bring it back. If not, the next cell says so.
  if (root.cwd) expectFolder(root.cwd);
  // Last, because loading a module may draw numbers.
  setRandomState(root.random);
  return { lost };
}
