import { dirname, join } from "node:path";
import type { Access } from "../core/options.ts";
import type { Guest } from "../guest/guest.ts";
import type { Scene } from "../sandbox/hints/scene.ts";
import { hasSigns } from "../sandbox/hints/signs.ts";
import type { CellOutput } from "./output/session-output.ts";
import type { Report } from "./report.ts";

const MAX_HINTS = 3;
const TAIL_CHARS = 4000;

/** The session's part in what a hint may say. */
export interface HintAccess {
  base: { mayLook: boolean; fixed?: string };
  /** Whether the session has been granted more than this guest's sandbox gives. */
  isOutgrown(guest: Guest): boolean;
  check(wanted: Access, mustExist: boolean): void;
}

/** Tells one session when the sandbox or a missing package is why a cell went wrong, and what to call. */
export class Hints {
  readonly #access?: HintAccess;
  /** A cell that lists files may have missed nothing, so it is told once. */
  readonly #told = new Set<string>();

  constructor(access: HintAccess | undefined) {
    this.#access = access;
  }

  /** Adds to the report's error and notices. Never rejects, and gives no promise for a cell that shows no sign. */
  addTo(report: Report & CellOutput, code: string, guest: Guest): Promise<void> | undefined {
    const { error, stdout, stderr, repr, failedCommands = [] } = report;
    const texts = [
      stdout,
      stderr,
      repr,
      ...failedCommands.map(({ output }) => output),
      error?.traceback,
      error?.message,
    ];
    const said = texts.flatMap((text) => text?.slice(-TAIL_CHARS) || []).join("\n");
    if (failedCommands.length === 0 && !hasSigns(code, said)) return undefined;
    const { sandbox, interpreter, grants, workspace } = guest.confined;
    const access = this.#access;
    const scene: Scene = {
      ...{ code, said, workspace, interpreter, grants, backend: sandbox.backend },
      failedCommands: failedCommands.map(({ command }) => command),
      home: join(dirname(guest.hello.spool), "tmp"),
      mayLook: access?.base.mayLook === true,
      check: access && !access.base.fixed ? (wanted) => access.check(wanted, false) : undefined,
    };
    // Text that only looks like a path can make a look at the disk throw, and a cell must still get its result.
    return this.#add(report, scene, !grants || access?.isOutgrown(guest) === true).catch(() => {});
  }

  async #add(report: Report, scene: Scene, onlyModules: boolean): Promise<void> {
    const hints = await import("../sandbox/hints/index.ts");
    const { error } = report;
    const forError = error && hints.missingModule(scene, error.message);
    if (forError) {
      const message = `${error.message.replace(/\.$/, "")}. ${forError}`;
      report.error = { ...error, message, traceback: `${error.traceback}\n${forError}` };
    }
    const forOutput = forError ? undefined : hints.missingModule(scene, scene.said);
    const lines = forOutput ? [`A module is missing. ${forOutput}`] : [];
    if (!onlyModules) {
      const unlisted = hints.hiddenFromListing(scene).filter((line) => !this.#told.has(line));
      for (const line of unlisted.slice(0, MAX_HINTS)) this.#told.add(line);
      const downloads = hints.blockedDownloads(scene);
      // An installer that is missing could not have downloaded anything either.
      lines.push(...(downloads.length > 0 ? downloads : hints.missingPrograms(scene)));
      lines.push(...hints.hiddenRepository(scene), ...hints.refusedPaths(scene), ...unlisted);
    }
    report.notices.push(...[...new Set(lines)].slice(0, MAX_HINTS));
  }
}
