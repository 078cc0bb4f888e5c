import nodeCrypto from "node:crypto";
import { basename } from "node:path";
import { journal, siteName } from "./recorded.ts";

const NativeError = Error;

/** Has the UUIDs recorded that the user's code makes, by itself or with the package `uuid`. */
export function installUuids(): void {
  for (const holder of [nodeCrypto, Object.getPrototypeOf(nodeCrypto.webcrypto)]) {
    const original = holder.randomUUID;
    holder.randomUUID = function randomUUID(this: unknown, ...given: unknown[]) {
      const fresh = original.apply(this, given);
      const place = journal && placeOfCaller(randomUUID);
      return place ? journal?.uuid(siteName("u", place), fresh) : fresh;
    };
  }
}

/** Leaves out what differs between attempts: a cell's number, a file's folder, and columns, which a checkpoint moves. */
function placeOfCaller(callee: () => unknown): string | undefined {
  const frames = framesAbove(callee).filter(({ file }) => file && !file.includes("/node_modules/uuid/"));
  const [caller, outer] = frames.map(({ file, line }) => {
    if (file.startsWith("node:") || file.includes("/node_modules/")) return undefined;
    return file.startsWith("<") ? `:${line}` : basename(file).replace(/#\d+$/, "");
  });
  // A helper such as `newId()` serves many lines.
  return caller && caller + (outer?.startsWith(":") ? outer : "");
}

function framesAbove(callee: () => unknown): { file: string; line: number | null }[] {
  const { prepareStackTrace, stackTraceLimit } = NativeError;
  const holder: { stack?: NodeJS.CallSite[] } = {};
  try {
    NativeError.prepareStackTrace = (_, sites) => sites;
    NativeError.stackTraceLimit = 4;
    NativeError.captureStackTrace(holder, callee);
    return (holder.stack ?? []).map((site) => ({ file: site.getFileName() ?? "", line: site.getLineNumber() }));
  } finally {
    Object.assign(NativeError, { prepareStackTrace, stackTraceLimit });
  }
}
