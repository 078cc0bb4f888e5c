// The workspace. Its names are few and fixed, so it stays small however long a campaign is.
import { MAX_FILE_BYTES } from "./host.ts";

export const TEXTS = ["docs/a.txt", "docs/b.txt", "docs/c.txt"];
export const DATABASES = { wal: "db/wal.db", rollback: "db/rollback.db" };
export const LARGE = "data/large.csv";

export const write = (path: string, word: string) => `mkdir -p "$(dirname ${path})"; echo ${word} > ${path}`;

export const writeLarge = (word: string) => `seq -f ${word},%g ${Math.ceil(MAX_FILE_BYTES / 6)} > ${LARGE}`;

export const commit = (path: string, word: string) =>
  `${write(path, word)}; git add ${path}; git commit -qm ${word} ${path}`;

export const INIT = "git init -q --template= -b main";

const createDatabase = (path: string, mode: string) =>
  `sqlite3 ${path} "pragma journal_mode = ${mode}; create table items (word); insert into items values ('first')"`;

// The outer repository has only docs/, so git's commands and the others do not get in each other's way.
export const CREATE = `mkdir .cache build data db docs
printf '/*\\n!/.gitignore\\n!/docs\\n' > .gitignore
printf 'out.txt: in.txt\\n\\ttr a-z A-Z < in.txt > out.txt\\n' > build/Makefile
echo source > build/in.txt; make -sC build
${TEXTS.map((path) => `echo ${path} > ${path}`).join("; ")}
${createDatabase(DATABASES.wal, "wal")}; ${createDatabase(DATABASES.rollback, "delete")}
${createDatabase("db/kept-wal.db", "wal")}; ${createDatabase("db/kept-rollback.db", "delete")}
${INIT}; mkdir .git/hooks; git add -A; git commit -qm first; git branch topic`;
