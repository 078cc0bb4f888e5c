import { join } from "node:path";
import { expect, test } from "vitest";
import { listingOf, readProject } from "../../src/sandbox/project/read.ts";
import { scratch } from "../support/machine.ts";
import { put } from "./support.ts";

const LOCKS = {
  "yarn.lock": 'ms@^1.0.0:\n  version "1.0.0"\n\ninner@^3.0.0:\n  version "3.0.0"\n',
  "pnpm-lock.yaml":
    "importers:\n  .:\n    dependencies:\n      ms:\n        specifier: ^1.0.0\n        version: 1.0.0\npackages:\n  ms@1.0.0:\n  inner@3.0.0:\n",
  "package-lock.json": JSON.stringify({
    packages: {
      "": { dependencies: { ms: "^1.0.0" } },
      "node_modules/ms": { version: "1.0.0" },
      "node_modules/inner": { version: "3.0.0" },
    },
  }),
};

test.each(Object.entries(LOCKS))("the gate shows no version of %s that the manifest has left", (name, text) => {
  const { workspace } = scratch();
  put(join(workspace, name), text);
  const locked = (ms: string) => {
    put(join(workspace, "package.json"), JSON.stringify({ dependencies: { ms } }));
    return listingOf(readProject("node", "package.json", workspace, [workspace])).locked;
  };
  expect([locked("^1.0.0"), locked("^2.1.3")]).toEqual(["ms@1.0.0, inner@3.0.0", "inner@3.0.0"]);
});
