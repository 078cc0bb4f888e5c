import { createHash } from "node:crypto";
import { lstatSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { attempt } from "./shell.ts";

type Texts = Record<string, string>;

/** The workspace at one moment, as programs that know nothing of cellhost see it. */
export interface Snapshot {
  /** The digest of each file with contents, outside a repository's own folder. */
  files: Texts;
  /** All that an undo must bring back: bytes and modes, and what git and SQLite say in place of their own files. */
  state: Texts;
  /** The commits on each branch of the outer repository, newest first. */
  branches: Record<string, string[]>;
  /** What git, SQLite or make found wrong. */
  faults: string[];
}

export const digestOf = (bytes: string | Uint8Array) => createHash("sha1").update(bytes).digest("hex").slice(0, 12);

/** The database that a file is part of, if any. */
export const databaseOf = (path: string) => /^(.*\.db)(-wal|-shm|-journal)?$/.exec(path)?.[1];

export const differences = (a: Texts, b: Texts) =>
  Object.keys({ ...a, ...b }).flatMap((key) => (a[key] === b[key] ? [] : `${key}: ${a[key]} → ${b[key]}`));

// Without optional locks, `git status` leaves the index alone.
const ASK_GIT = `export GIT_DIR=.git GIT_OPTIONAL_LOCKS=0
git fsck --no-dangling --no-progress
git status --untracked-files=all; git ls-files --stage; git for-each-ref; git reflog --all; cat .git/HEAD
for branch in main topic; do echo branch $branch $(git rev-list --ignore-missing refs/heads/$branch --); done`;

const ASK_SQLITE = `rm -f *-shm; sqlite3 *.db 'pragma integrity_check; select * from items' | tee said
read -r verdict < said; test "$verdict" = ok`;

/** Takes snapshots without changing the workspace: SQLite and make get copies. */
export class Observer {
  readonly #root: string;
  readonly #spare: string;
  readonly #verdicts = new Map<string, { inputs: string; ok: boolean; output: string }>();

  constructor(root: string, spare: string) {
    this.#root = root;
    this.#spare = spare;
  }

  look(): Snapshot {
    const snapshot: Snapshot = { files: {}, state: {}, branches: {}, faults: [] };
    const all: Texts = {};
    this.#walk("", all, snapshot);
    const inputs = (wanted: (path: string) => boolean) =>
      JSON.stringify(Object.entries(all).filter(([p]) => wanted(p)));
    const ask = (subject: string, seen: string, script: string) => {
      let verdict = this.#verdicts.get(subject);
      if (verdict?.inputs !== seen) verdict = { inputs: seen, ...attempt(this.#root, script) };
      this.#verdicts.set(subject, verdict);
      if (!verdict.ok) snapshot.faults.push(`${subject}: ${verdict.output}`);
      return verdict.output;
    };
    const onCopy = (paths: string) => `rm -rf '${this.#spare}'; mkdir '${this.#spare}'; cp -p ${paths} '${this.#spare}'
cd '${this.#spare}'`;

    for (const path of Object.keys(all)) {
      const folder = /^(.*)\.git\/HEAD$/.exec(path)?.[1];
      if (folder !== undefined) {
        const seen = inputs((each) => (folder ? each.startsWith(folder) : /^(\.git|docs\/|[^/]*$)/.test(each)));
        const output = ask(`${folder}.git`, seen, `cd './${folder}'; ${ASK_GIT}`);
        snapshot.state[`${folder}.git`] = output;
        for (const [, branch = "", commits = ""] of folder ? [] : output.matchAll(/^branch (\w+) (.*)/gm))
          snapshot.branches[branch] = commits.split(" ");
      } else if (path.endsWith(".db")) {
        const seen = inputs((each) => each.startsWith(path) && !each.endsWith("-shm"));
        snapshot.state[path] = ask(path, seen, `${onCopy(`${path}*`)}; ${ASK_SQLITE}`);
      }
    }
    const rebuild = "make -s; mv out.txt made.txt; make -s; diff made.txt out.txt";
    const seen = inputs((each) => each.startsWith("build/"));
    ask("make, against a build from scratch", seen, `${onCopy("build/*")}; ${rebuild}`);
    return snapshot;
  }

  #walk(folder: string, all: Texts, snapshot: Snapshot): void {
    for (const name of readdirSync(join(this.#root, folder)).sort()) {
      const path = join(folder, name);
      if (path === ".cache") continue;
      const stats = lstatSync(join(this.#root, path));
      const digest = stats.isFile() ? digestOf(readFileSync(join(this.#root, path))) : "";
      const inRepository = /(^|\/)\.git(\/|$)/.test(path);
      if (digest) all[path] = `${digest} ${stats.mtimeMs}`;
      if (digest && stats.size > 0 && !inRepository && !path.endsWith("-shm")) snapshot.files[path] = digest;
      if (!inRepository && !databaseOf(path)) snapshot.state[path] = `${stats.mode.toString(8)} ${digest}`;
      if (stats.isDirectory()) this.#walk(path, all, snapshot);
    }
  }
}
