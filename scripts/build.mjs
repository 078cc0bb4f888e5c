// Builds dist/. The host is bundled so that it loads quickly, and the Node guest so that it needs no node_modules
// inside the sandbox. With --standalone, for the wheel, the host takes its dependencies in too.
import { execFileSync } from "node:child_process";
import { chmodSync, cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { build } from "rolldown";
import { licences } from "./licences.mjs";
import { writeSchemas } from "./schema.mjs";

process.chdir(join(import.meta.dirname, ".."));
const { dependencies, exports } = JSON.parse(readFileSync("package.json", "utf8"));
const standalone = process.argv.includes("--standalone");

/** Importing one of Node's modules loads all of its lazy parts, such as web crypto. Requiring it does not. */
const requireBuiltins = {
  name: "require-builtins",
  resolveId: { filter: { id: /^node:(?!module$)/ }, handler: (id) => `\0${id}.cjs` },
  load: {
    filter: { id: /^\0node:/ },
    handler: (id) => `module.exports = globalThis.process.getBuiltinModule("${id.slice(1, -4)}");`,
  },
};

/** A bundler follows a plain `require`, which stays lazy, but not one that `createRequire` made. */
const bundleTracing = {
  name: "bundle-tracing",
  transform: {
    filter: { id: /src\/runs\/tracing\.ts$/ },
    handler: (code) => code.replace("createRequire(import.meta.url)", "require"),
  },
};

async function bundle(input, dir, { groups = [], ...options } = {}) {
  const { output } = await build({
    ...options,
    input,
    platform: "node",
    transform: { target: "node20" },
    output: { dir, comments: false, chunkFileNames: "chunks/[name]-[hash].js", codeSplitting: { groups } },
  });
  return output.flatMap((chunk) => chunk.moduleIds ?? []);
}

async function bundlePage() {
  const { output } = await build({
    input: { app: "web/main.tsx" },
    tsconfig: "web/tsconfig.json",
    output: { dir: "dist/web", minify: true },
  });
  const styles = readdirSync("web/styles").sort();
  writeFileSync("dist/web/app.css", styles.map((name) => readFileSync(join("web/styles", name), "utf8")).join("\n"));
  cpSync("web/public", "dist/web", { recursive: true });
  return output[0].moduleIds;
}

/** Writes the declarations that the entry points reach, and no others. */
function declare() {
  rmSync(".cache/dist", { recursive: true, force: true });
  const tsc = ["node_modules/typescript/bin/tsc", "-p", "tsconfig.types.json"];
  execFileSync(process.execPath, tsc, { stdio: "inherit" });
  const reached = new Set(Object.values(exports).flatMap(({ types }) => (types ? join(types) : [])));
  for (const file of reached) {
    cpSync(join(".cache", file), file);
    for (const [, path] of readFileSync(file, "utf8").matchAll(/"(\.\.?\/[^"]+)\.ts"/g)) {
      reached.add(join(dirname(file), `${path}.d.ts`));
    }
  }
}

// The host compiles the Python programs afresh when it finds no bytecode.
for (const stale of ["dist", "guests/python/cellhost_guest/__pycache__", "guests/supervisor/__pycache__"])
  rmSync(stale, { recursive: true, force: true });
const isDependency = (id) => Object.keys(dependencies).some((name) => id === name || id.startsWith(`${name}/`));
const host = {
  index: "src/index.ts",
  cli: "src/cli/main.ts",
  agent: "src/agent/index.ts",
  "ai-sdk": "src/adapters/ai-sdk/index.ts",
  extract: "src/agent/context/extract-main.ts",
  pi: "src/adapters/pi/index.ts",
};
// Every file costs time to load, so all that the library needs at once is one, and so is what `exec` adds.
const groups = [
  { name: "library", test: /src\/(runtime\/create-runtime|config\/load|core\/format)\.ts$/, priority: 1 },
  { name: "exec", test: /src\/cli\/commands\/exec\.ts$/ },
];
// jsonc-parser's main file is UMD, whose requires a bundler cannot follow.
const alias = { "jsonc-parser": "jsonc-parser/lib/esm/main.js" };
const variant = standalone
  ? { plugins: [requireBuiltins, bundleTracing], resolve: { alias } }
  : { plugins: [requireBuiltins], external: isDependency };
const inHost = await bundle(host, "dist", { ...variant, groups });
const guest = ["main", "watchdog", "hooks", "typescript", "job-keeper"].map((name) => [name, `guests/node/${name}.ts`]);
const bundled = await bundle(Object.fromEntries(guest), "dist/guest");
writeFileSync("dist/guest/package.json", '{ "type": "module" }\n');
writeFileSync("dist/THIRD-PARTY-LICENCES.txt", licences([...inHost, ...bundled, ...(await bundlePage())]));
writeSchemas();
chmodSync("dist/cli.js", 0o755);
if (!standalone && !process.argv.includes("--no-types")) declare();
