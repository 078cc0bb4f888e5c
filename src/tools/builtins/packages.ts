import type { Language } from "../../core/cell.ts";
import type { Json, JsonObject } from "../../core/json.ts";
import { clip } from "../../core/text.ts";
import { failed, type Tool } from "../../core/tool.ts";
import { languageOf } from "../../languages/index.ts";
import type { Interpreter } from "../../sandbox/interpreters.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import { globalFunction } from "../bind.ts";

const MAX_NAMES = 100;
const MAX_NAME_CHARS = 250;
const CHECK_MS = 10_000;
/** No cell's clock runs meanwhile, so an index that never answers needs a limit of its own. */
const INSTALL_MINUTES = 30;

// A name and a version only. A flag, a path or a URL would make the installer do other than what was approved.
const REGISTRIES = {
  python: {
    name: "PyPI",
    example: '"rich", "httpx[http2]" or "numpy>=2,<3"',
    pattern: /^[a-z\d][\w.-]*(\[[\w., -]+\])? *([<>=!~]=?[\w.*+!<>=~, -]+)?$/i,
  },
  node: {
    name: "npm",
    example: '"zod", "lodash@4" or "@scope/name@^1.2"',
    pattern: /^(@[a-z\d][\w.-]*\/)?[a-z\d][\w.-]*(@[\w^~<>=*][\w.^~<>=*+| -]*)?$/i,
  },
};
const ARCHIVE = /\.(whl|zip|tgz|tar|tar\.\w+)$/i;

export interface PackagesHost {
  language: Language;
  workspace: string;
  sandbox(): Sandbox;
  interpreter(): Interpreter | Promise<Interpreter>;
}

/** `install_packages`, for cells in this language. */
export function packagesTool({ language, workspace, sandbox, interpreter }: PackagesHost): Tool {
  const registry = REGISTRIES[languageOf(language).interpreter];
  const isName = (name: Json) =>
    typeof name === "string" && name.length <= MAX_NAME_CHARS && registry.pattern.test(name) && !ARCHIVE.test(name);
  /** Calls that nobody agreed to. They download nothing, even if a cell has since removed what it had. */
  const unasked = new Set<string>();
  const keyOf = ({ names }: JsonObject, callId: string) => `${callId} ${names}`;

  async function jobFor({ names }: JsonObject, signal: AbortSignal) {
    return {
      sandbox: sandbox(),
      interpreter: await interpreter(),
      workspace,
      names: [names].flat().map(String),
      signal,
    };
  }

  async function hasAll(args: JsonObject, signal: AbortSignal): Promise<boolean> {
    const { isSatisfied } = await import("../../sandbox/install.ts");
    return isSatisfied(await jobFor(args, signal)).catch(() => false);
  }

  return globalFunction(
    {
      name: "install_packages",
      description: `Installs packages from ${registry.name} for this workspace, once a person agrees. They can be imported at once. If all are there already, nobody is asked.`,
      inputSchema: {
        type: "object",
        properties: {
          names: { type: "array", items: { type: "string" }, description: `Such as ${registry.example}.` },
        },
        required: ["names"],
        additionalProperties: false,
      },
      source: "function",
      readOnly: false,
      effects: ["install"],
      asks: `It downloads packages from ${registry.name} into the workspace.`,
      validate({ names = [] }) {
        const list = [names].flat();
        if (list.length === 0 || list.length > MAX_NAMES) return [`"names" must list 1 to ${MAX_NAMES} packages`];
        const wrong = list.filter((name) => !isName(name)).map((name) => clip(JSON.stringify(name), 100));
        return wrong.map((name) => `${name} is not a package name such as ${registry.example}`);
      },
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
          const installed = needless ? [] : await install(await jobFor(args, AbortSignal.any([signal, deadline])));
          return { kind: "returned", value: { installed } };
        } catch (error) {
          if (!deadline.aborted) throw error;
          return failed("timeout", `The install was stopped after ${INSTALL_MINUTES} minutes. Ask for fewer packages.`);
        }
      },
    },
    language,
  );
}
