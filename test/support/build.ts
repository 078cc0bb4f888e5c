import { execFileSync } from "node:child_process";

/** Tests run the bundled Node guest and CLI, so these must match the source. CI builds once for runs side by side. */
export default function build() {
  if (process.env.CELLHOST_TEST_BUILT) return;
  execFileSync(process.execPath, ["scripts/build.mjs", "--no-types"], { stdio: "inherit" });
}
