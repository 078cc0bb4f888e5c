// Brings a checkout up to date: packages, then dist/ or, with --python or --frameworks, the Python packages that tests use.
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";

process.chdir(join(import.meta.dirname, ".."));
const run = (command, ...args) => execFileSync(command, args, { stdio: ["ignore", 2, 2] });

const installed = "node_modules/.package-lock.json";
// npm prepares a package after its own install, which leaves out the build tools if it is global or omits dev.
const stale = process.argv.includes("--prepare")
  ? !existsSync("node_modules/rolldown")
  : !existsSync(installed) || statSync(installed).mtimeMs < statSync("package-lock.json").mtimeMs;
if (stale) run("npm", "ci", "--ignore-scripts", "--include=dev", "--global=false");

/** Brings a virtual environment under .cache/ up to date with a list of packages. */
function environment(name, list) {
  const [wanted, stamp] = [readFileSync(list, "utf8"), `.cache/${name}/requirements.txt`];
  if (existsSync(stamp) && readFileSync(stamp, "utf8") === wanted) return;
  run("python3", "-m", "venv", `.cache/${name}`);
  const python = `.cache/${name}/bin/python`;
  run(python, "-m", "pip", "install", "--quiet", "uv");
  // A sandbox cannot write bytecode here, and would compile each library again at every import.
  run(python, "-m", "uv", "pip", "install", "--quiet", "--compile-bytecode", "-r", list);
  writeFileSync(stamp, wanted);
}

if (process.argv.includes("--frameworks")) {
  environment("frameworks", "test/frameworks/requirements.txt");
} else if (process.argv.includes("--python")) {
  environment("python", "test/requirements.txt");
  if (!existsSync(".cache/bare")) run("python3", "-m", "venv", "--without-pip", ".cache/bare");
} else {
  run(process.execPath, "scripts/build.mjs", ...process.argv.slice(2));
}
