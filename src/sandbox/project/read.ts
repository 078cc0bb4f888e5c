import { createHash } from "node:crypto";
import { basename, relative, resolve } from "node:path";
import type { JsonObject } from "../../core/json.ts";
import { follow } from "../../files/paths.ts";
import { indexSettings } from "../index-settings.ts";
import { type NodeProject, readNodeProject } from "./node.ts";
import { fault, readInside } from "./project.ts";
import { type PythonProject, readPythonProject } from "./python.ts";

/** `digest` changes with anything that would be installed. */
export type Project = (PythonProject | NodeProject) & { file: string; digest: string };

/** What installing from this file of the workspace comes to. Throws, with the fix, if it cannot be done. */
export function readProject(
  language: "python" | "node",
  written: string,
  workspace: string,
  writable: string[],
): Project {
  const managers = language === "python" ? (["pip", "uv"] as const) : (["npm"] as const);
  const place = { workspace, indexHosts: managers.flatMap((manager) => indexSettings(manager, writable).hosts) };
  const name = basename(written);
  if (language === "python" ? !/^pyproject\.toml$|\.(txt|in)$/.test(name) : name !== "package.json") {
    throw fault(
      language === "python"
        ? "A Python session installs from a pyproject.toml or a requirements.txt, and finds the lock file itself."
        : "A JavaScript session installs from a package.json, and finds the lock file itself.",
    );
  }
  const path = resolve(workspace, written);
  if (readInside(place, path) === undefined) throw fault(`There is no file ${written} in ${workspace}.`);
  const file = resolve(follow(resolve(path, "..")).real, name);
  const project = (language === "python" ? readPythonProject : readNodeProject)(place, file);
  const digest = createHash("sha256").update(JSON.stringify(project)).digest("hex").slice(0, 32);
  return { ...project, file: relative(workspace, file), digest };
}

/** The arguments that its gate shows. */
export function listingOf({ file, names, lock, locked, skipped, digest }: Project): JsonObject {
  return {
    from_file: file,
    names,
    ...(lock && { lock }),
    ...(locked.length > 0 && { locked: locked.join(", ") }),
    ...(skipped.length > 0 && { skipped }),
    digest,
  };
}
