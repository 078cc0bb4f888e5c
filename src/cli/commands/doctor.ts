import { rm } from "node:fs/promises";
import { join, resolve } from "node:path";
import type { Command } from "commander";
import { misspeltRule } from "../../calls/policy.ts";
import { findConfig } from "../../config/load.ts";
import { readConfig } from "../../config/read.ts";
import { CellhostError, messageOf } from "../../core/errors.ts";
import type { RuntimeOptions } from "../../core/options.ts";
import { servicesOf } from "../../runtime/assemble.ts";
import { createRuntime } from "../../runtime/create-runtime.ts";
import { bindingsOf, checkNames } from "../../runtime/globals.ts";
import {
  diagnoseFolders,
  diagnoseInterpreters,
  diagnoseSandbox,
  type Finding,
  finding,
} from "../../sandbox/diagnose.ts";
import { accept, changedFiles } from "../../sandbox/watch.ts";
import { type CommonFlags, loadOptions, paint, runningCommand, stateDirOf, workspaceOf } from "../common.ts";

type Setup = RuntimeOptions & { workspace: string; stateDir: string; configPath?: string };

interface Section {
  name: string;
  needs: string[];
  /** Default: always. */
  applies?(setup: Setup): boolean;
  diagnose(setup: Setup): Promise<Finding[]>;
}

const runsCells = ({ cluster }: Setup) => !cluster || cluster.sessions === "local";

/** A section is left out when one that it needs found a problem, which it would only repeat. */
const SECTIONS: Section[] = [
  { name: "Folders", needs: [], diagnose: diagnoseFolders },
  { name: "Interpreters", needs: ["Folders"], applies: runsCells, diagnose: diagnoseInterpreters },
  { name: "Sandbox", needs: ["Folders"], applies: runsCells, diagnose: diagnoseSandbox },
  { name: "Cluster", needs: [], applies: ({ cluster }) => cluster !== undefined, diagnose: askCluster },
  { name: "Sessions", needs: ["Folders", "Interpreters", "Sandbox", "Cluster"], diagnose: trySessions },
  {
    name: "Policy",
    needs: ["Folders", "Interpreters", "Sandbox", "Cluster", "Sessions"],
    applies: ({ policy = {} }) => Object.keys(policy).length > 0,
    diagnose: tryRules,
  },
];

const MARKS = { ok: ["green", "ok"], note: ["yellow", "note"], problem: ["red", "FAIL"] } as const;

export default function doctor(): Command {
  return runningCommand("doctor", "Show what cellhost found on this machine, and what to fix", "cellhost doctor --json")
    .option("--json", "print JSON")
    .option("--accept <file>", "trust a config or tool that changed while a cell could write it")
    .action(async (flags: CommonFlags & { json?: boolean; accept?: string }) => {
      if (flags.accept !== undefined) return acceptFile(resolve(flags.accept), flags);
      const sections = await examine(flags);
      const ok = !sections.some((section) => hasProblem(section.findings));
      console.log(flags.json ? JSON.stringify({ ok, sections }) : sections.map(format).join("\n"));
      process.exitCode = ok ? 0 : 1;
    });
}

async function examine(flags: CommonFlags): Promise<{ name: string; findings: Finding[] }[]> {
  let options: RuntimeOptions & { configPath?: string } = {};
  const config = await finding("file", async () => {
    options = await loadOptions(flags);
    return options.configPath ?? "None, so the defaults apply.";
  });
  const sections = [{ name: "Config", findings: [config] }];
  if (hasProblem([config])) return sections;
  const setup = { ...options, workspace: workspaceOf(options), stateDir: stateDirOf(options) };
  for (const { name, needs, diagnose } of SECTIONS.filter(({ applies }) => applies?.(setup) ?? true)) {
    if (sections.some((section) => needs.includes(section.name) && hasProblem(section.findings))) continue;
    const findings = await diagnose(setup).catch((error): Finding[] => [
      { name: name.toLowerCase(), status: "problem", detail: messageOf(error) },
    ]);
    sections.push({ name, findings });
  }
  return sections;
}

async function askCluster({ cluster, workspace }: Setup): Promise<Finding[]> {
  return cluster ? (await import("../../cluster/diagnose.ts")).diagnoseCluster(cluster, workspace) : [];
}

/** Starts none of the user's tools, and keeps its runs out of theirs. */
async function trySessions({
  workspace,
  stateDir: usual,
  python,
  sandbox,
  limits,
  cluster,
}: Setup): Promise<Finding[]> {
  const stateDir = join(usual, `doctor-${process.pid}`);
  const runtime = await createRuntime({ workspace, stateDir, python, sandbox, limits, cluster });
  try {
    const start = (language: "python" | "typescript") =>
      finding(language, async () => {
        const cell = await (await runtime.open({ language })).run("6 * 7");
        if (cell.repr !== "42")
          throw new Error(`A cell ended as ${cell.status}: ${cell.error?.message ?? cell.stderr}`);
        return "Runs a cell.";
      });
    return await Promise.all([start("python"), start("typescript")]);
  } finally {
    await runtime.close();
    await rm(stateDir, { recursive: true, force: true });
  }
}

/** Starts the MCP servers, since only they know their tools. */
async function tryRules({ policy = {}, ...setup }: Setup): Promise<Finding[]> {
  const runtime = await createRuntime({ ...setup, retention: undefined });
  try {
    await runtime.ready();
    const services = servicesOf(runtime);
    const { catalogue, settings } = services;
    const workspaceHost = await services.workspaceHost(settings.workspace);
    const { functions } = bindingsOf({ language: "python", workspaceHost, catalogue, policies: [] }, services);
    const findings: Finding[] = runtime
      .servers()
      .flatMap(({ name, error }) =>
        error ? { name, status: "note", detail: `Its rules were not checked. ${error}` } : [],
      );
    for (const [rule, decision] of Object.entries(policy)) {
      await checkNames(catalogue, functions, [rule]).catch((error) => {
        findings.push({
          name: "rule",
          status: "note",
          detail: `${JSON.stringify(rule)}: "${decision}" matches nothing. ${messageOf(error)}`,
        });
      });
    }
    for (const tool of catalogue.known()) {
      const slip = misspeltRule(tool, [policy], () => [...catalogue.known(), ...functions()]);
      if (slip) findings.push({ name: "rule", status: "problem", detail: slip });
    }
    return findings.length > 0 ? findings : [{ name: "rules", status: "ok", detail: "Each matches a tool." }];
  } finally {
    await runtime.close();
  }
}

async function acceptFile(path: string, flags: CommonFlags): Promise<void> {
  // loadConfig would refuse the very file that is to be accepted.
  const config = flags.stateDir === undefined ? findConfig(flags) : undefined;
  const folders = [stateDirOf(flags), ...(config ? [stateDirOf(await readConfig(config, undefined, () => {}))] : [])];
  const holding = folders.filter((folder) => changedFiles(folder).includes(path));
  if (holding.length === 0) {
    throw new CellhostError("not_found", `${path} is not noted as changed. \`cellhost doctor\` lists those that are.`);
  }
  for (const folder of holding) accept(folder, path);
  console.error(`${path} is trusted as it is now.`);
}

function hasProblem(findings: Finding[]): boolean {
  return findings.some(({ status }) => status === "problem");
}

function format({ name, findings }: { name: string; findings: Finding[] }): string {
  const lines = findings.map(({ name, status, detail, fix }) => {
    const [colour, mark] = MARKS[status];
    const text = [detail, fix ?? []]
      .flat()
      .join("\n")
      .replace(/\n\s*/g, `\n${" ".repeat(22)}`);
    return `  ${paint(colour, mark.padEnd(5))} ${name.padEnd(13)} ${text}`;
  });
  return [paint("bold", name), ...lines].join("\n");
}
