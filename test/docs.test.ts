import { execFile } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { cli, dataPython, root, scratch } from "./support/machine.ts";

const pages = ["README.md", ...readdirSync(join(root, "docs")).map((name) => `docs/${name}`)]
  .filter((page) => page.endsWith(".md"))
  .map((page) => ({ page, text: readFileSync(join(root, page), "utf8") }));

/** A `js` block that starts with `import` is a whole program, and so are a `python` block that starts with `import cellhost`
 * and a `sh` block after `<!-- run -->`. An `output` block after it is what it prints, in which `…` stands for any text. */
const EXAMPLE =
  /^(?:```js\n(import .*?)|```python\n(import cellhost\n(?!from cellhost\.).*?)|<!-- run -->\s*```sh\n(.*?))^```$(?:\s*```output\n(.*?)^```$)?/gms;
const examples = pages.flatMap(({ page, text }) =>
  [...text.matchAll(EXAMPLE)].map(([, js, python, sh, output], at) => ({
    title: `${page}, example ${at + 1}`,
    js,
    python,
    sh,
    output,
  })),
);

test.each(examples)("$title runs", async ({ js, python, sh, output }) => {
  const { folder, workspace, stateDir } = scratch();
  for (const name of ["bin", "home", "node_modules"]) mkdirSync(join(folder, name));
  symlinkSync(cli, join(folder, "bin/cellhost"));
  symlinkSync(root, join(folder, "node_modules/cellhost"));
  for (const name of readdirSync(join(root, "node_modules"))) {
    symlinkSync(join(root, "node_modules", name), join(folder, "node_modules", name));
  }
  const PATH = [join(folder, "bin"), dirname(process.execPath), process.env.PATH].join(":");
  const options = {
    cwd: workspace,
    env: { PATH, HOME: join(folder, "home"), CELLHOST_STATE_DIR: stateDir, PYTHONPATH: join(root, "python") },
  };

  if (js) writeFileSync(join(workspace, "example.mjs"), js);
  const [command, ...args] = js
    ? [process.execPath, "example.mjs"]
    : python
      ? [dataPython, "-c", python]
      : ["bash", "-euo", "pipefail", "-c", `exec 2>&1\n${sh}`];
  const { stdout, stderr } = await promisify(execFile)(command, args, options);
  // A failed cell is a result and not a throw, so it would pass unseen.
  expect(stdout + stderr).not.toMatch(/Traceback|(Reference|Syntax|Name)Error/);
  expect(output, `The page does not show this output:\n${stdout}`).toBeDefined();
  const pieces = output
    .trim()
    .split("…")
    .map((piece) => piece.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  expect(stdout.trim()).toMatch(new RegExp(`^${pieces.join(".*")}$`, "s"));
});

describe.each(pages)("$page", ({ page, text }) => {
  test("links only to files and headings that exist", () => {
    const links = [...text.replace(/^```.*?^```$|`[^`]*`/gms, "").matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)];
    const broken = links.filter(([, file, anchor]) => {
      const target = file ? join(root, dirname(page), file) : join(root, page);
      if (!existsSync(target)) return true;
      const slug = (heading) =>
        heading
          .toLowerCase()
          .replace(/[^\w -]/g, "")
          .replaceAll(" ", "-");
      return (
        anchor && ![...readFileSync(target, "utf8").matchAll(/^#+ (.*)$/gm)].some(([, title]) => slug(title) === anchor)
      );
    });
    expect(broken.map(([link]) => link)).toEqual([]);
  });
});
