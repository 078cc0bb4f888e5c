import { cpSync, existsSync } from "node:fs";
import { join } from "node:path";
import { root, run } from "./isolate.mjs";

/** Makes `copy` a repository of the working tree, so that changes are checked before they are committed. Gives its URL. */
export async function repository(copy) {
  const files = await run("git", ["ls-files", "--cached", "--others", "--exclude-standard"], root);
  for (const file of files.trim().split("\n")) {
    if (existsSync(join(root, file))) {
      cpSync(join(root, file), join(copy, file), { recursive: true, verbatimSymlinks: true });
    }
  }
  await run("git", ["init"], copy);
  await run("git", ["add", "."], copy);
  await run("git", ["-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-qm", "Copy"], copy);
  return `git+file://${copy}`;
}
