import type { Language } from "../../core/cell.ts";
import { messageOf } from "../../core/errors.ts";
import type { Json, JsonObject } from "../../core/json.ts";
import type { Access } from "../../core/options.ts";
import { clip } from "../../core/text.ts";
import { failed, type Tool } from "../../core/tool.ts";
import { isEmpty, realPathOf } from "../../sandbox/access.ts";
import { parseDomain } from "../../sandbox/domains.ts";
import { globalFunction } from "../bind.ts";

const MAX_ENTRIES = 20;
const MAX_REASON_CHARS = 500;

/** One session's sandbox. */
export interface AccessHost {
  base: { workspace: string; mayLook: boolean };
  lacking(wanted: Access): Access;
  check(wanted: Access, mustExist: boolean): void;
  grant(wanted: Access): Promise<void>;
}

/** What a policy needs to know of `request_access`. */
export const REQUEST_ACCESS = {
  name: "request_access",
  description:
    "Asks a person to open paths or domains that the sandbox hides. After a yes this session has them from its next cell on, " +
    "under the real paths that it returns. Variables are kept, but jobs end, so ask for all that you need at once.",
  inputSchema: {
    type: "object",
    properties: {
      read: { type: "array", items: { type: "string" }, description: "Files or folders." },
      write: { type: "array", items: { type: "string" }, description: "Files or folders, which can also be read." },
      network: {
        anyOf: [{ type: "array", items: { type: "string" } }, { type: "boolean" }],
        description: 'Such as "example.com", "*.example.com" or "localhost:5432". true is the whole network.',
      },
      reason: { type: "string", description: "What the person is told." },
    },
    additionalProperties: false,
  } as JsonObject,
  source: "function" as const,
  readOnly: false,
  idempotent: true,
  effects: ["sandbox"],
  asks: "It widens this session's sandbox, also after a restart. What cells write or send there cannot be undone.",
  asksEachTime: true as const,
};

/** `request_access`, for cells in this language. Without a `host` it only describes itself. */
export function accessTool(language: Language, host?: AccessHost): Tool {
  const session = () => {
    if (host) return host;
    throw new Error("Only a session's cell can ask for access.");
  };
  return globalFunction(
    {
      ...REQUEST_ACCESS,
      validate,
      async settle(args) {
        const { base } = session();
        const { read, write, network } = accessOf(args);
        const reals = (paths: string[]) => [...new Set(paths.map((path) => realPathOf(path, base.workspace)))];
        const wanted = { read: reals(read), write: reals(write), network };
        try {
          session().check(wanted, base.mayLook);
        } catch (error) {
          return failed("denied", `Access cannot be granted. ${messageOf(error)}`);
        }
        return { args: { ...wanted, reason: args.reason ?? "" } };
      },
      skipsApproval: async (args) => isEmpty(session().lacking(accessOf(args))),
      async invoke(args) {
        const wanted = accessOf(args);
        const isNew = !isEmpty(session().lacking(wanted));
        await session().grant(wanted);
        const notice = isNew ? "The access holds from the next cell on." : "The session has been given that already.";
        return { kind: "returned", value: { ...wanted }, warnings: [notice] };
      },
    },
    language,
  );
}

export function accessOf({ read = [], write = [], network }: JsonObject): Access {
  const list = (given: Json) => [given].flat().map(String);
  return { read: list(read), write: list(write), network: network === true || (network ? list(network) : []) };
}

function validate(args: JsonObject): string[] {
  const { read = [], write = [], network = [], reason = "" } = args;
  const [paths, domains] = [[read, write].flat(), typeof network === "boolean" ? [] : [network].flat()];
  const shown = (entry: Json) => clip(JSON.stringify(entry), 100);
  const isPath = (path: Json) => typeof path === "string" && /^[^\0]{1,4096}$/.test(path);
  return [
    ...(isEmpty(accessOf(args)) ? ["name something in read, write or network"] : []),
    ...(paths.length + domains.length > MAX_ENTRIES ? [`ask for at most ${MAX_ENTRIES} paths and domains`] : []),
    ...paths.filter((path) => !isPath(path)).map((path) => `${shown(path)} is not a path`),
    ...domains
      .filter((entry) => !isDomain(entry))
      .map((entry) => `${shown(entry)} is not a domain such as "example.com", with no scheme or path`),
    ...(typeof reason === "string" && reason.length <= MAX_REASON_CHARS
      ? []
      : [`"reason" must be text of at most ${MAX_REASON_CHARS} characters`]),
  ];
}

/** It must be written as it is compared, since a person could not tell `2130706433` or a look-alike letter for what it is. */
function isDomain(entry: Json): boolean {
  try {
    return typeof entry === "string" && entry.length < 300 && isAsWritten(entry.toLowerCase());
  } catch {
    return false;
  }
}

function isAsWritten(entry: string): boolean {
  const { host, wildcard, port } = parseDomain(entry);
  const name = `${wildcard ? "*." : ""}${host.includes(":") ? `[${host}]` : host}`;
  return entry === host || entry === (port === undefined ? name : `${name}:${port}`);
}
