// Which of several sessions an undo, a redo or a restore means, when it names none.
import { CellhostError } from "./errors.ts";
import type { HistoryEntry, Version } from "./undo.ts";

interface Candidate {
  history(): Promise<HistoryEntry[]>;
  versions(path: string): Promise<Version[]>;
}

export type Wish =
  | { kind: "undo" | "entry"; id?: number | string }
  | { kind: "redo" }
  | { kind: "restore"; path: string; id?: number | string };

/** The session with the latest entry that fits, or nothing. A number must be only one session's. */
export async function chooseSession<T extends Candidate>(all: T[], wish: Wish, advice: string): Promise<T | undefined> {
  if (all.length < 2) return all[0];
  const id = "id" in wish ? wish.id : undefined;
  const fits = (entry: HistoryEntry) => {
    if (wish.kind === "redo") return entry.canRedo;
    if (id !== undefined) return entry.id === id || entry.marks.includes(String(id));
    return entry.parent !== undefined && !entry.undone;
  };
  const latestOf = async (session: T) => {
    if (wish.kind !== "restore") return (await session.history()).findLast(fits)?.at;
    const versions = await session.versions(wish.path);
    const matches = versions.filter((it) => id === undefined || id === it.id || id === it.key);
    const [version] = matches;
    // Each session sees the others' undos, beside its own cell of that number.
    const kinds = new Set(
      matches.map(({ kind }) => kind).filter((kind) => kind === "cell" || kind === "undo" || kind === "redo"),
    );
    if (typeof id === "number" && kinds.size > 1) throw several(id, advice);
    if (typeof id === "number" || !version) return version?.at;
    // All see every change, but only the session whose cell it was has a number for it.
    return versions.find((it) => it.id !== undefined && it.kind !== "outside")?.at ?? 0;
  };
  const times = await Promise.all(all.map(latestOf));
  const found = new Set(times.filter((at) => at !== undefined));
  if (found.size > 1 && id !== undefined && (wish.kind !== "restore" || typeof id === "number"))
    throw several(id, advice);
  return all[times.indexOf(Math.max(...found))];
}

function several(id: number | string, advice: string): CellhostError {
  return new CellhostError("invalid_argument", `Several sessions have an entry ${id}. ${advice}`);
}

/** An id as a person or a model types it. */
export function idOf<T extends number | string | undefined>(given: T): T | number {
  return typeof given === "string" && /^\d+$/.test(given) ? Number(given) : given;
}
