import type { Language } from "../../core/cell.ts";
import { messageOf } from "../../core/errors.ts";
import type { Json, JsonObject } from "../../core/json.ts";
import { clip, listWithin } from "../../core/text.ts";
import { failed, type Tool } from "../../core/tool.ts";
import { languageOf } from "../../languages/index.ts";
import type { Interpreter } from "../../sandbox/interpreters.ts";
import { isPackageName } from "../../sandbox/project/names.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import { globalFunction } from "../bind.ts";

const MAX_NAMES = 100;
const CHECK_MS = 10_000;
/** No cell's clock runs meanwhile, so an index that never answers needs a limit of its own. */
const INSTALL_MINUTES = 30;

const REGISTRIES = {
  python: {
    name: "PyPI",
    example: '"rich", "httpx[http2]" or "numpy>=2,<3"',
    files: "a pyproject.toml or a requirements.txt",
  },
  node: {
    name: "npm",
    example: '"zod", "lodash@4" or "@scope/name@^1.2"',
    files: "a package.json",
  },
};

export interface PackagesHost {
  language: Language;
  workspace: string;
  sandbox(): Sandbox;
  interpreter(): Interpreter | Promise<Interpreter>;
}

/** `install_packages`, for cells in this language. */
export function packagesTool({ language, workspace, sandbox, interpreter }: PackagesHost): Tool {
  const kind = languageOf(language).interpreter;
  const registry = REGISTRIES[kind];
  /** Calls that nobody agreed to. They download nothing, even if a cell has since removed what it had. */
  const unasked = new Set<string>();
  const keyOf = ({ names, digest }: JsonObject, callId: string) => `${callId} ${digest ?? names}`;

  async function projectOf(file: Json) {
    const { readProject, listingOf } = await import("../../sandbox/project/read.ts");
    const project = readProject(kind, String(file), workspace, sandbox().writable);
    return { project, listing: listingOf(project) };
  }

  async function jobFor({ names, from_file: file, digest }: JsonObject, signal: AbortSignal) {
    const project = file === undefined ? undefined : (await projectOf(file)).project;
    if (project && project.digest !== digest)
      throw new Error(
        `Nothing was installed, as what ${project.file} lists has changed since it was shown. Ask again.`,
      );
    const wanted = project?.names ?? [names].flat().map(String);
    return { sandbox: sandbox(), interpreter: await interpreter(), workspace, names: wanted, project, signal };
  }

  async function hasAll(args: JsonObject, signal: AbortSignal): Promise<boolean> {
    const { isSatisfied } = await import("../../sandbox/install.ts");
    return jobFor(args, signal)
      .then(isSatisfied)
      .catch(() => false);
  }

  return globalFunction(
    {
      name: "install_packages",
      description: `Installs packages from ${registry.name} for this workspace, once a person agrees. They can be imported at once. If all are there already, nobody is asked.`,
      inputSchema: {
        type: "object",
        properties: {
          names: { type: "array", items: { type: "string" }, description: `Such as ${registry.example}.` },
          from_file: {
            type: "string",
            description: `In place of names, ${registry.files} in the workspace. It installs what that lists, at the versions of its lock file, and makes the project importable.`,
          },
        },
        additionalProperties: false,
      },
      source: "function",
      readOnly: false,
      effects: ["install"],
      asks: `It downloads packages from ${registry.name} into the workspace.`,
      validate({ names = [], from_file: file }) {
        if (file !== undefined && [names].flat().length > 0) return ['give "names" or "from_file", not both'];
        if (file !== undefined)
          return typeof file === "string" && /^[^\0]+$/.test(file) ? [] : ['"from_file" must be a path'];
        const list = [names].flat();
        if (list.length === 0 || list.length > MAX_NAMES) return [`"names" must list 1 to ${MAX_NAMES} packages`];
        const wrong = list.filter((name) => !isPackageName(kind, name)).map((name) => clip(JSON.stringify(name), 100));
        return wrong.map((name) => `${name} is not a package name such as ${registry.example}`);
      },
      settle: async (args) =>
        args.from_file === undefined
          ? { args }
          : projectOf(args.from_file).then(
              ({ listing }) => ({ args: listing }),
              (error) => failed("invalid_arguments", messageOf(error)),
            ),
      pausesClocks: true,
      async skipsApproval(args, callId) {
        const satisfied = await hasAll(args, AbortSignal.timeout(CHECK_MS));
        if (satisfied) unasked.add(keyOf(args, callId));
        return satisfied;
      },
      async invoke(args, { signal, callId }) {
        const needless = unasked.delete(keyOf(args, callId)) || (await hasAll(args, signal));
        const { install } = await import("../../sandbox/install.ts");
        const deadline = AbortSignal.timeout(INSTALL_MINUTES * 60_000);
        try {
          const job = await jobFor(args, AbortSignal.any([signal, deadline]));
          if (needless && !job.project) return { kind: "returned", value: { installed: [] } };
          const { installed, kept } = await install(job, !needless);
          return { kind: "returned", value: { installed }, warnings: shortfalls(job.project?.skipped ?? [], kept) };
        } catch (error) {
          if (!deadline.aborted) throw error;
          return failed("timeout", `The install was stopped after ${INSTALL_MINUTES} minutes. Ask for fewer packages.`);
        }
      },
    },
    language,
  );
}

function shortfalls(skipped: string[], kept: string[]): string[] | undefined {
  const notices = [
    ...(skipped.length > 0 ? [`These were not installed: ${listWithin(skipped, 1000)}.`] : []),
    ...(kept.length > 0
      ? [`node_modules had these at other versions, and they stay until you delete them: ${listWithin(kept, 500)}.`]
      : []),
  ];
  return notices.length > 0 ? notices : undefined;
}
