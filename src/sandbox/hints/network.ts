import { join } from "node:path";
import { entryAt } from "../../files/paths.ts";
import { isListed, parseDomain } from "../domains.ts";
import { askFor, fromFileCall, installCall, type Scene } from "./scene.ts";
import { NETWORK_FAULT } from "./signs.ts";

const PYTHON_INSTALL =
  /\b(?:pip[\d.]*\W+install|uv\W+(?:sync|add|run|pip\W+sync)|(?:poetry|pdm)\W+(?:install|sync|add))\b(.*)/;
const NODE_INSTALL = /\b(?:npm|pnpm|yarn)\W+(?:install|i|ci|add)\b(.*)|\byarn\s*$/;
const HOST =
  /(?:https?:\/\/(?:[^\s/@]*@)?|host[=:] ?'?|EAI_AGAIN |ENOTFOUND |\blookup )((?:[a-z\d-]+\.)+[a-z\d-]+|localhost)(?::(\d+))?/gi;
/** A client that is let through to the first needs the second next. */
const COMPANIONS: Record<string, string> = {
  "index.crates.io": "static.crates.io",
  "proxy.golang.org": "sum.golang.org",
};

/** For an installer, or else any client, that found no network. */
export function blockedDownloads(scene: Scene): string[] {
  const { grants, said, code, failedCommands, backend } = scene;
  if (!grants || grants.network === true) return [];
  const faults = said.split("\n").filter((line) => NETWORK_FAULT.test(line));
  const mayHaveFailed = faults.length > 0 || /CalledProcessError|No matching distribution/.test(said);
  const commands = [...failedCommands, ...(mayHaveFailed ? code.split("\n") : [])];
  const [installer] = commands.flatMap((command) => installerHint(scene, command, faults.length > 0) ?? []);
  if (installer) return [installer];
  if (faults.length === 0) return [];

  const listed = (grants.network || []).map(parseDomain);
  const [found] = [faults.join("\n"), code].map((text) => [...text.matchAll(HOST)]).filter((all) => all.length > 0);
  const blocked = (found ?? []).flatMap(([, name = "", port]) => {
    const host = name.toLowerCase();
    if (isListed(listed, host, Number(port ?? 443))) return [];
    return [port ? `${host}:${port}` : host, COMPANIONS[host] ?? []].flat();
  });
  if (found && blocked.length === 0) return [];
  const cause = listed.length > 0 ? "The sandbox's network reaches only some domains." : "The sandbox has no network.";
  const domains = blocked.length > 0 ? [...new Set(blocked)].slice(0, 4) : ["the.domain"];
  return [`${cause} ${askFor(scene, "network", backend === "landlock" || domains)}`];
}

function installerHint(scene: Scene, command: string, sawFault: boolean): string | undefined {
  const python = PYTHON_INSTALL.exec(command);
  const match = python ?? NODE_INSTALL.exec(command);
  if (!match || (/^uv\W+run/.test(match[0]) && !sawFault)) return undefined;
  const cause = "An installer cannot reach its index from the sandbox.";
  if ((scene.interpreter.language === "python") !== Boolean(python))
    return `${cause} Use install_packages in a ${python ? "Python" : "JavaScript"} session of this workspace.`;

  const rest = (match[1] ?? "").replace(/[|;&].*|\d?>[ &/].*/, "");
  const words: string[] = rest.match(/[\w@./~[\]=<>^-]+/g) ?? [];
  const listed = words[words.findIndex((word) => word === "-r" || word === "--requirement") + 1 || -1];
  const hasNames =
    !/^\w+\W+(sync|run|ci)/.test(match[0]) && words.some((word) => /^@?[a-z]/i.test(word)) && !words.includes("-e");
  const files = listed ? [listed] : hasNames ? [] : python ? ["pyproject.toml", "requirements.txt"] : ["package.json"];
  const folder = join(scene.workspace, /\bcd +([\w./-]+) *&&/.exec(command)?.[1] ?? "");
  const file = files
    .map((name) => join(folder, name))
    .find((path) => path.startsWith(`${scene.workspace}/`) && entryAt(path));
  const after = /^uv\W+run/.test(match[0]) ? ", and then run the command without uv" : "";
  return `${cause} Use ${file ? fromFileCall(scene, file) : installCall(scene, "name")}${after}.`;
}
