// Usage: npm run bench -- [SUITE]... [--json]. Every suite checks its results, and throws on a wrong one.
import { cpus } from "node:os";
import { parseArgs } from "node:util";
import { cleanUp } from "./support.mjs";

const DEFAULT = ["sessions", "peers", "startup", "api", "python", "tools", "state", "undo"];
const SUITES = [...DEFAULT, "rlm", "cluster", "scale", "soak"];

const { values, positionals } = parseArgs({ options: { json: { type: "boolean" } }, allowPositionals: true });
const asked = positionals.length === 0 ? DEFAULT : positionals.flatMap((name) => (name === "all" ? SUITES : name));
if (!asked.every((name) => SUITES.includes(name))) {
  console.error(`The suites are ${SUITES.join(", ")} and all.`);
  process.exit(2);
}

const machine = `${cpus().length} × ${cpus()[0].model.trim()}, ${process.platform}, Node ${process.version}`;
const suites = {};
try {
  for (const name of asked) {
    console.error(`Running ${name}…`);
    suites[name] = await (await import(`./${name}.mjs`)).default();
    if (!values.json) console.log(`\n## ${name}\n\n${table(suites[name])}\n`);
  }
} finally {
  cleanUp();
}
console.log(values.json ? JSON.stringify({ machine, suites }, null, 2) : machine);

/** Rows are objects with the same keys, more or less. */
function table(rows) {
  const columns = [...new Set(rows.flatMap(Object.keys))];
  const text = (value = "–") =>
    typeof value === "number" ? value.toLocaleString("en", { maximumSignificantDigits: 3 }) : String(value);
  const lines = [columns, columns.map(() => "---"), ...rows.map((row) => columns.map((key) => text(row[key])))];
  const widths = columns.map((_, at) => Math.max(...lines.map((line) => line[at].length)));
  return lines.map((line) => `| ${line.map((cell, at) => cell.padEnd(widths[at])).join(" | ")} |`).join("\n");
}
