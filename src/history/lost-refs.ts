// What a linked worktree shares with the others and has lost during a step: branches, tags and stashes. Another worktree
// may have removed them on purpose, so branches and tags are only named. A stash returns, as an undo takes its work away.
import { renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Undo } from "../core/undo.ts";
import { entryAt } from "../files/paths.ts";
import { Folder, reasonOf } from "./folder.ts";
import { ID } from "./plan/git-objects.ts";
import { read, type SharedRefs } from "./shared-refs.ts";
import type { Step } from "./steps.ts";
import { CLOCK_SLACK_MS } from "./watch/change-log.ts";

const PACKED_LINE = new RegExp(`^(${ID}) (refs/(?:heads|tags)/.+)$`, "gm");
const STASH_LINE = new RegExp(`^${ID} (${ID}) (.*)$`, "gm");
const LOOSE = new RegExp(`^${ID}`);
const MAX_DEPTH = 20;

export interface Ref {
  name: string;
  id: string;
  /** For a stash: its place from the oldest, and the rest of its line in the log. */
  stash?: { at: number; note: string };
}

/** The refs at one time, by their names, and the stashes by their ids. */
export type Refs = ReadonlyMap<string, Ref>;

export class LostRefs {
  readonly #common: string;
  readonly #shared: SharedRefs;
  #last?: { refs: Refs; paths: string[]; atMs: number };

  constructor(common: string, shared: SharedRefs) {
    [this.#common, this.#shared] = [common, shared];
  }

  /** git renames a ref into place, so the folders' times tell whether to read them again. */
  look(): Refs {
    const [last, common, atMs] = [this.#last, this.#common, Date.now()];
    const isOld = (path: string) => (entryAt(join(common, path))?.ctimeMs ?? 0) < (last?.atMs ?? 0) - CLOCK_SLACK_MS;
    if (last?.paths.every(isOld)) return last.refs;
    const [refs, paths] = [new Map<string, Ref>(), [".", "refs", "logs/refs/stash"]];
    for (const [, id = "", name = ""] of read(common, "packed-refs").matchAll(PACKED_LINE))
      refs.set(name, { name, id });
    const walk = (path: string) => {
      paths.push(path);
      try {
        using folder = Folder.open("/", join(common, path).slice(1));
        for (const each of folder.names().filter((it) => !it.endsWith(".lock"))) {
          const name = `${path}/${each}`;
          const id = LOOSE.exec(read(join(common, path), each, 1024))?.[0];
          if (id) refs.set(name, { name, id });
          else if (name.split("/").length < MAX_DEPTH && folder.stat(each)?.isDirectory()) walk(name);
        }
      } catch {
        // git removes a folder with its last ref.
      }
    };
    for (const path of ["refs/heads", "refs/tags"]) walk(path);
    for (const stash of this.#stashes()) refs.set(stash.id, stash);
    this.#last = { refs, paths, atMs };
    return refs;
  }

  /** Those that have gone or moved since, but for the branches that history follows or that another worktree is on. */
  since(before: Refs, changes: Step["changes"]): Ref[] | undefined {
    const now = this.look();
    if (now === before) return undefined;
    const [theirs, ours] = [this.#shared.checkedOutElsewhere(), new Set(changes.map(({ path }) => path))];
    const lost = [...before].flatMap(([key, ref]) =>
      now.get(key)?.id === ref.id || theirs.has(key) || ours.has(`.git/${key}`) ? [] : ref,
    );
    return lost.length > 0 ? lost : undefined;
  }

  /** Brings back the stashes that these steps lost, and gives the refs that are still not as they were. */
  bringBack(steps: Step[], dryRun = false): Undo["left"] {
    const lost = steps.toReversed().flatMap((step) => step.lostRefs ?? []);
    if (lost.length === 0) return [];
    const now = this.look();
    const missing = [...new Map(lost.map((ref) => [ref.stash ? ref.id : ref.name, ref]))].flatMap(([key, ref]) =>
      now.get(key)?.id === ref.id ? [] : ref,
    );
    const isPruned = ({ id }: Ref) => this.#shared.lacksAny([id]);
    const stashes = missing.filter((ref) => ref.stash && !isPruned(ref));
    const failure = stashes.length > 0 && !dryRun ? this.#store(stashes) : undefined;
    return missing.flatMap((ref) => {
      const { name, id, stash } = ref;
      const path = `.git/${name}`;
      if (isPruned(ref)) return { path, reason: `it was at ${id}, which has been pruned` };
      if (stash) return failure ? { path, reason: `${failure}; \`git stash store ${id}\` brings it back` } : [];
      return { path, reason: `worktrees share it, so it stays changed; it was at ${id}, for \`git update-ref\`` };
    });
  }

  #stashes(): Ref[] {
    const lines = [...read(join(this.#common, "logs/refs"), "stash").matchAll(STASH_LINE)];
    return lines.map(([, id = "", note = ""], at) => ({ name: "refs/stash", id, stash: { at, note } }));
  }

  /** Puts each at its old place in the list, under git's own lock. Gives the reason if it cannot. */
  #store(returning: Ref[]): string | undefined {
    try {
      using refs = Folder.open("/", join(this.#common, "refs").slice(1));
      using logs = Folder.open("/", join(this.#common, "logs/refs").slice(1), true);
      const held: (string | Buffer)[] = [];
      try {
        writeFileSync(refs.at("stash.lock"), "", { flag: "wx" });
        held.push(refs.at("stash.lock"));
        const all = this.#stashes();
        for (const ref of returning) all.splice(ref.stash?.at ?? 0, 0, ref);
        const lines = all.map(
          ({ id, stash }, at) => `${all[at - 1]?.id ?? "0".repeat(id.length)} ${id} ${stash?.note}\n`,
        );
        for (const [folder, text] of [
          [logs, lines.join("")],
          [refs, `${all.at(-1)?.id}\n`],
        ] as const) {
          const draft = folder.at("stash.cellhost.lock");
          writeFileSync(draft, text, { flag: "wx" });
          held.push(draft);
          renameSync(draft, folder.at("stash"));
        }
      } finally {
        for (const path of held) rmSync(path, { force: true });
      }
      return undefined;
    } catch (error) {
      return `the stash could not be written: ${reasonOf(error)}`;
    }
  }
}
