// Turns a request into the command line that a person would type. Nothing in a request chooses a flag.
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { z } from "zod";
import { inputName } from "../agent/variables.ts";
import type { Settings } from "../config/settings.ts";
import { LANGUAGES } from "../core/cell.ts";
import { CellhostError } from "../core/errors.ts";
import { follow, isWithin } from "../files/paths.ts";
import { offerOf } from "./offer.ts";
import { parseBody } from "./parse-body.ts";
import { titleOf } from "./run-digest.ts";
import type { RunIndex } from "./run-index.ts";
import type { LaunchRequest, RunRow } from "./wire.ts";

export interface Plan {
  id?: string;
  kind: LaunchRequest["kind"];
  title: string;
  session?: string;
  argv: string[];
  stdin?: string;
  /** The config's interpreter, which can run the supervisor where the machine's own is too old. */
  python?: string;
}

// Linux allows 128 KiB in one argument.
const text = z
  .string()
  .max(30_000)
  .regex(/^[^\0]*$/, "must not hold a NUL character");
const value = text.regex(/\S/, "must not be empty");
const variable = z.string().regex(/^[A-Za-z_]\w*$/);
const id = z.uuid().optional();
const REQUEST: z.ZodType<LaunchRequest> = z.discriminatedUnion("kind", [
  z.strictObject({
    id,
    kind: z.literal("code"),
    code: z.string().regex(/\S/, "must not be empty"),
    language: z.enum(LANGUAGES).optional(),
    session: value.regex(/^(?!\s*-)/, 'must not start with "-", as a flag does').optional(),
  }),
  z.strictObject({
    id,
    kind: z.literal("question"),
    question: value,
    agent: value.optional(),
    provider: value.optional(),
    model: value.optional(),
    context: z.array(value).max(100).optional(),
    inputs: z.record(variable, text).optional(),
  }),
  z.strictObject({ id, kind: z.literal("replay"), runId: value }),
  z.strictObject({ id, kind: z.literal("resume"), runId: value, maxTurns: z.int().min(1).optional() }),
]);

export function planLaunch(body: unknown, settings: Settings, runs: RunIndex, clusterFlags: string[]): Plan {
  const request = parseBody(REQUEST, body);
  const { workspace, stateDir, configPath, python } = settings;
  const common = flags({ config: configPath, "state-dir": stateDir });
  const live = [...common, ...clusterFlags, ...flags({ approvals: "wait" })];
  const { id, kind } = request;
  if (kind === "code") {
    const { code, language, session } = request;
    const versions = settings.history === false ? [] : ["--keep-versions"];
    const argv = ["exec", ...live, ...versions, ...flags({ workspace, lang: language, session }), "-"];
    return { id, kind, python, title: titleOf(code), session, argv, stdin: code };
  }
  if (kind === "question") {
    const argv = ["ask", ...live, ...flags({ workspace }), ...questionFlags(request, settings), "--", request.question];
    return { id, kind, python, title: titleOf(request.question), argv };
  }
  const run = runs.getInWorkspace(request.runId, workspace);
  checkInWorkspace(run, workspace, `cellhost ${kind} ${run.id}`);
  const own =
    kind === "replay"
      ? common
      : [...live, ...flags({ workspace: run.workspace, "max-turns": request.maxTurns?.toString() })];
  return {
    id,
    kind,
    python,
    title: run.title,
    session: kind === "resume" ? run.name : undefined,
    argv: [kind, ...own, "--", run.id],
  };
}

/** The page acts only on runs of its own workspace. `command` does the same from a terminal. */
export function checkInWorkspace(run: RunRow, workspace: string, command: string): void {
  if (isWithin(follow(run.workspace).real, [workspace])) return;
  refuse(`Run ${run.id} worked in ${run.workspace}, outside this workspace. Run "${command}" there.`);
}

function questionFlags(request: LaunchRequest & { kind: "question" }, settings: Settings): string[] {
  const { agent, provider, model, context = [], inputs = {} } = request;
  const offer = offerOf(settings);
  checkOffered("agent", agent, offer.agents);
  checkOffered(
    "provider",
    provider,
    offer.providers.map((each) => each.provider),
  );
  const name = model ?? offer.providers.find((each) => each.provider === provider)?.id;
  if (!provider !== !name) refuse("Give a provider and a model's name together, or neither.");
  return [
    ...flags({ agent, model: provider && `${provider}/${name}` }),
    ...context.map((path) => `--context=${inWorkspace(path, settings.workspace)}`),
    ...Object.entries(inputs).map(([name, input]) => `--input=${inputName(name)}=${input}`),
  ];
}

function checkOffered(noun: string, choice: string | undefined, offered: string[]): void {
  if (choice === undefined || offered.includes(choice)) return;
  refuse(`The ${noun} ${JSON.stringify(choice)} is not on offer. On offer: ${offered.join(", ") || "none"}.`);
}

function inWorkspace(path: string, workspace: string): string {
  const { real } = follow(resolve(workspace, path));
  if (!isWithin(real, [workspace])) refuse(`${JSON.stringify(path)} leads outside the workspace, ${workspace}.`);
  if (!existsSync(real)) refuse(`There is no ${JSON.stringify(path)} in the workspace, ${workspace}.`);
  return real;
}

function flags(values: Record<string, string | undefined>): string[] {
  return Object.entries(values).flatMap(([name, given]) => (given === undefined ? [] : `--${name}=${given}`));
}

function refuse(message: string): never {
  throw new CellhostError("invalid_argument", message);
}
