import { defineConfig } from "vitest/config";
import { noSkips } from "./test/support/no-skips.ts";

export default defineConfig({
  // Node 20 and 22 cannot parse `await using`.
  oxc: { target: "node20" },
  test: {
    include: ["test/**/*.test.ts"],
    globalSetup: "test/support/build.ts",
    testTimeout: 60_000,
    hookTimeout: 60_000,
    // Many tests wait for a lease or a timeout, so one more worker than cores keeps two cores busy.
    maxWorkers: 3,
    reporters: process.env.CELLHOST_TEST_NO_SKIPS ? ["default", noSkips] : ["default"],
  },
});
