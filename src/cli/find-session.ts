// Which session a person's command means, and the way to its history.
import { dirname } from "node:path";
import { heldHistory, isOpen, ownerOf, type SessionHistory } from "../api/held-history.ts";
import { savedHistory } from "../api/saved-history.ts";
import { chooseSession, type Wish } from "../core/choose-session.ts";
import { CellhostError } from "../core/errors.ts";
import { showControls } from "../core/gate-text.ts";
import type { RuntimeOptions } from "../core/options.ts";
import { listWithin } from "../core/text.ts";
import { hasCopies } from "../history/index.ts";
import { RunList, type RunSummary } from "../runs/list.ts";
import { type CommonFlags, loadOptions, stateDirOf, workspaceOf } from "./common.ts";

export const SESSION_ARGUMENT = [
  "[session]",
  "a session's name, or the id of its run (default: the one that last ran a cell in this workspace)",
] as const;

export interface Found extends SessionHistory {
  title: string;
  /** The other open sessions of the workspace, as a command names them. */
  others?: string;
  workspace: string;
}

/** Unless a workspace is given, it is the nearest folder, from the current one upwards, in which a session has run. */
export async function optionsWithHistory(flags: CommonFlags): Promise<RuntimeOptions> {
  const options = await loadOptions(flags);
  const [stateDir, here] = [stateDirOf(options), workspaceOf(options)];
  if (options.workspace !== undefined || hasCopies(stateDir, here)) return options;
  const used = new Set([...new RunList(stateDir).all()].map((run) => run.workspace));
  for (let folder = here; folder !== dirname(folder); folder = dirname(folder)) {
    if (used.has(folder) || hasCopies(stateDir, folder)) return loadOptions({ ...flags, workspace: folder }, () => {});
  }
  return options;
}

export async function findSession(flags: CommonFlags, given: string | undefined, wish?: Wish): Promise<Found> {
  const options = await optionsWithHistory(flags);
  const [stateDir, workspace] = [stateDirOf(options), workspaceOf(options)];
  const lastCellAt = (run: RunSummary) => run.lastCellAt ?? (run.cells > 0 ? run.updatedAt : 0);
  const runs = [...new RunList(stateDir).all()]
    .filter((run) => run.workspace === workspace && !run.replays && (run.kind === "session" || !run.parent))
    .sort((a, b) => lastCellAt(b) - lastCellAt(a));
  const open = runs.filter(isOpen);
  const names = (all: RunSummary[]) =>
    listWithin(
      all.map((each) => showControls(`${each.name ?? each.id} (${each.language})`)),
      400,
    );
  const held = (run: RunSummary): Found => {
    const others = names(open.filter((each) => each !== run && each.cells > 0));
    return { ...heldHistory(stateDir, run.id), title: titleOf(run), others, workspace };
  };
  const saved = async (name?: string): Promise<Found> => ({
    ...(await savedHistory(options, name)),
    title: titleOf({ name }),
    workspace,
  });
  const byName = (name: string) => open.find((run) => run.name?.normalize() === name.normalize());

  const named = given === undefined ? undefined : (byName(given) ?? runs.find(({ id }) => id === given));
  const last = given === undefined ? runs.find(lastCellAt) : named;
  const run = (last?.name !== undefined && byName(last.name)) || last;
  if (given !== undefined && !named) return saved(given);
  const advice = `Name one: ${names(open)}.`;

  if (wish?.kind === "restore") {
    // Only its holder knows the cells of a session that has no name. Files can come back without a holder's answer.
    const isKnown = given !== undefined || (run && !isOpen(run));
    const closed = await saved(isKnown ? run?.name : undefined).catch(() => saved());
    const reachable = await Promise.all(
      open
        .filter((each) => given === undefined || each === run)
        .map(held)
        .map((it) =>
          it.versions(wish.path).then(
            () => [it],
            () => [],
          ),
        ),
    );
    const all = [...reachable.flat(), closed];
    let chosen: Found | undefined;
    try {
      chosen = (await chooseSession(all, wish, "Give --session, or a key from --list.")) ?? closed;
      return chosen;
    } finally {
      if (chosen !== closed) await closed[Symbol.asyncDispose]();
    }
  }
  if (!run)
    throw new CellhostError("not_found", `No session has run a cell in ${workspace}. Name one, or give --workspace.`);
  if (!isOpen(run) && run.name !== undefined) return saved(run.name);
  if (!isOpen(run)) {
    const ended = `The ${given === undefined ? "last cell here ran in a session that" : "session"} had no name, and has ended.`;
    throw new CellhostError(
      "not_found",
      `${ended} "cellhost restore PATH" may still bring a file back. ${open.length > 0 ? advice : ""}`.trim(),
    );
  }
  if (given !== undefined || !wish) return held(run);
  // A coding agent has a session for each language.
  const owner = ownerOf(stateDir, run.id);
  const together = open.filter(({ id, cells, name }) => (cells > 0 || name) && ownerOf(stateDir, id) === owner);
  return (await chooseSession(together.map(held), wish, advice)) ?? held(run);
}

function titleOf({ name, language, client, id }: Partial<RunSummary>): string {
  const unnamed = `the ${language} session ${id}${client ? ` of ${client}` : ""}`;
  return showControls(name === undefined ? unnamed : `the session "${name}"`);
}
