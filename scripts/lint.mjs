// Runs every static check, and fails if any did.
import { spawnSync } from "node:child_process";

const checks = [
  "biome ci --error-on-warnings",
  "tsc",
  "tsc -p web",
  "depcruise src guests/node",
  ".cache/python/bin/ruff check",
  ".cache/python/bin/ruff format --check --exclude *.md",
  "pyright --pythonpath .cache/python/bin/python",
  "node scripts/setup.mjs --frameworks",
  "pyright --pythonpath .cache/frameworks/bin/python -p python",
];

for (const check of checks) {
  console.log(`$ ${check}`);
  const [command, ...args] = check.split(" ");
  if (spawnSync(command, args, { stdio: "inherit" }).status !== 0) process.exitCode = 1;
}
