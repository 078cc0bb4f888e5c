import { relative } from "node:path";
import { messageOf } from "../../core/errors.ts";
import { visible } from "../../core/gate-text.ts";
import type { Access } from "../../core/options.ts";
import { clip } from "../../core/text.ts";
import { isWithin } from "../../files/paths.ts";
import type { Interpreter } from "../installation.ts";
import type { Confinement, Sandbox } from "../sandbox.ts";

/** A finished cell, and the sandbox that it ran in. All its text is the guest's word, and only suggests what to check. */
export interface Scene {
  code: string;
  /** The ends of its error, its output and the output of its commands that failed. */
  said: string;
  failedCommands: string[];
  workspace: string;
  /** The guest's HOME. */
  home: string;
  interpreter: Interpreter;
  backend: Sandbox["backend"];
  grants: Confinement["grants"];
  /** Whether a hint may tell which paths exist outside the sandbox. */
  mayLook: boolean;
  /** Throws if this could not be granted. Absent if the session cannot ask. */
  check?(wanted: Access): void;
}

export function canSee({ grants }: Scene, real: string): boolean {
  return !grants || isWithin(real, [...grants.read, ...grants.write, "/proc", "/dev"]);
}

/** A path or a name in quotes, which cannot break its line. */
export function quoted(text: string): string {
  return visible(JSON.stringify(clip(text, 300)));
}

export function shown({ workspace }: Scene, path: string): string {
  return quoted(isWithin(path, [workspace]) ? relative(workspace, path) || "." : path);
}

/** A call with one named argument, as a cell in this language writes it. */
export function callOf({ interpreter }: Scene, name: string, key: string, value: string): string {
  return interpreter.language === "python" ? `${name}(${key}=${value})` : `await ${name}({ ${key}: ${value} })`;
}

export function installCall({ interpreter }: Scene, name: string): string {
  return `${interpreter.language === "python" ? "" : "await "}install_packages([${quoted(name)}])`;
}

export function fromFileCall(scene: Scene, file: string): string {
  return callOf(scene, "install_packages", "from_file", shown(scene, file));
}

/** The sentence that says how to get this, or why there is no way. */
export function askFor(scene: Scene, key: keyof Access, entries: string[] | true): string {
  if (!scene.check) return "This session cannot ask for more.";
  try {
    scene.check({ read: [], write: [], network: [], [key]: entries });
  } catch (error) {
    return `It cannot be granted: ${visible(messageOf(error))}`;
  }
  const all = scene.interpreter.language === "python" ? "True" : "true";
  return `Ask with ${callOf(scene, "request_access", key, entries === true ? all : `[${entries.map(quoted).join(", ")}]`)}.`;
}
