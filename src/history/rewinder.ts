import { CellhostError, messageOf } from "../core/errors.ts";
import { type RedoOptions, secondHand, type Undo, type UndoOptions } from "../core/undo.ts";
import type { RewindableKernel } from "../kernel/kernel.ts";
import { cannot, targetOf } from "./aim.ts";
import { allSteps, changesAlong, headOf, isCell, pointOf, variablesOf } from "./branches.ts";
import { byPath, type Change, isSame, listed, nameOf, shareDigests } from "./entry.ts";
import { cutOffNotices, leftNotices, type Rewind, rewindNotices } from "./notices.ts";
import type { RewriteOptions, Rewritten } from "./rewrite.ts";
import type { Aim, Intent, Step } from "./steps.ts";
import { Ledger } from "./store/ledger.ts";
import type { Timeline } from "./timeline.ts";
import { matcherOf, OTHER_REPOSITORIES } from "./watch/coverage.ts";
import type { WorkspaceIndex } from "./workspace-index.ts";

/** An undo or a redo. */
interface Move
  extends Omit<Rewind, "key" | "files" | "lacking" | "uncovered" | "others">,
    Pick<Aim, "head" | "variables" | "part" | "by"> {
  /** The changes to take back, in turn. */
  changes: Change[][];
  state: Undo["state"];
  /** It takes back an undo of which the next cell has not heard. */
  isUnheard?: boolean;
  /** The time of the point that it was asked to go to, if it was given one. */
  sinceMs?: number;
}

/** Moves a session's files and variables along its timeline, both or neither. */
export class Rewinder {
  readonly #kernel: RewindableKernel;
  readonly #index: WorkspaceIndex;
  readonly #timeline: Timeline;
  readonly #session: string;

  constructor(kernel: RewindableKernel, index: WorkspaceIndex, timeline: Timeline, session: string) {
    this.#kernel = kernel;
    this.#index = index;
    this.#timeline = timeline;
    this.#session = session;
  }

  /** A dry run can come during a cell, whose changes `soFar` then gives. */
  async undo(options: UndoOptions, soFar: () => Change[] | undefined): Promise<Undo> {
    const [index, { state: tree }, present] = [this.#index, this.#timeline, this.#kernel.stateStep];
    const { only = options.paths && "files", paths, dryRun, force, by } = options;
    this.#checkPlan(options);
    if (!index.settings.keepCopies)
      throw cannot("This session keeps no history. Give it a name, or leave `rollback` on.");
    const { id, state: to, when, back, forward } = targetOf(tree, present, options);
    const isCommands =
      to === present && [...back, ...forward].every(({ kind }) => kind === "command" || kind === "undo");
    const state = only === "files" ? "kept" : isCommands ? "rolledBack" : await this.#kernel.stateAt(to);
    if (!state) {
      const point =
        options.to === undefined ? `before cell ${back[0]?.id}` : when.replace(/^before \w+/, `after cell ${id}`);
      throw cannot(
        `The variables from ${point.replace(/^at /, "")} are no longer held. ${await this.#alternatives(only)}`,
      );
    }
    // A program that a cell started may have written through a memory map, which nothing else would show.
    await index.findUnheard(Number.POSITIVE_INFINITY);
    await index.look();
    shareDigests(allSteps(tree).flatMap((step) => step.changes));
    const running = soFar();
    const last = tree.steps.at(-1);
    if (running && last && back.at(-1) === last) back.splice(-1, 1, { ...last, changes: running, open: undefined });

    const all = only === "variables" ? [] : changesAlong({ back, forward });
    const { within, withoutMissing } = await import("./plan/select.ts");
    const changes = withoutMissing(index, paths ? within(index, all, paths) : all);
    const head = only === "variables" || paths ? (headOf(tree)?.id ?? id) : id;
    const variables = only === "files" || isCommands ? undefined : to;
    const owner = variablesOf(tree, only === "files" ? (headOf(tree)?.id ?? id) : id);
    const { endedMs } = (pointOf(tree, id) ?? {}) as Partial<Step>;
    const part = only && { variablesOf: owner, hasEdits: paths !== undefined };
    return this.#move({
      kind: "undo",
      sinceMs: options.to === undefined || only === "variables" || paths ? undefined : (endedMs ?? tree.sinceMs),
      back,
      forward,
      when,
      only,
      paths,
      changes,
      head,
      variables,
      part,
      state,
      dryRun,
      force,
      by,
    });
  }

  async redo({ dryRun, planId, by }: RedoOptions): Promise<Undo> {
    this.#checkPlan({ planId });
    const { state: tree } = this.#timeline;
    const undone = tree.undone.at(-1);
    if (!undone)
      throw cannot("There is nothing to redo. After a further cell, bring an undone one back by an undo `to` its id.");
    const { head, from, filesOnly, edits } = undone;
    const state = filesOnly ? "kept" : await this.#kernel.stateAt(from);
    if (!state) throw cannot("The variables from before the undo are no longer held. Run the cells again.");
    await this.#index.look();
    const stepsOf = (ids: number[]) => ids.flatMap((id) => (pointOf(tree, id) as Step | undefined) ?? []);
    return this.#move({
      ...{ kind: "redo", back: stepsOf(undone.cellIds), forward: stepsOf(undone.otherIds), when: "before the undo" },
      ...{ only: filesOnly ? "files" : undefined, changes: [edits], head, state, dryRun, by },
      variables: filesOnly ? undefined : from,
      isUnheard: undone.by !== "model",
      sinceMs: tree.log.find(({ id }) => id === undone.id)?.at,
    });
  }

  /** How an entry of the session's changes files. Without `id` it is a part of some work, and only its key names it. */
  optionsFor(
    kind: Intent["kind"],
    id?: number,
    goesOn = kind === "resume",
  ): RewriteOptions & Required<Pick<RewriteOptions, "entry">> {
    const { interpreter } = this.#kernel;
    const entry = { key: Ledger.newKey(), id, kind, session: this.#session };
    return { entry, own: { interpreter, goesOn } };
  }

  /** Writes down a change of files that is about to begin. Throws if it cannot. */
  intend(intent: Omit<Intent, "step" | "from">): void {
    const { step, stateStep: from } = this.#kernel;
    const unwritten = this.#timeline.add({ t: "intent", intent: { ...intent, step, from } });
    if (!unwritten) return;
    this.#timeline.add({ t: "outcome" });
    const message = `The session's folder cannot be written (${messageOf(unwritten)}). Put that right, and try again.`;
    throw new CellhostError(intent.kind === "resume" ? "cannot_resume" : "cannot_undo", message);
  }

  /** Finishes or reverts what has begun, whichever makes the files agree with the variables. */
  async recover(): Promise<void> {
    const { intent } = this.#timeline.state;
    if (!intent) return;
    if (this.#kernel.stateStep > intent.step) {
      this.#timeline.add({ t: "outcome", edits: intent.edits, notices: intent.notices });
      return;
    }
    this.#timeline.add({ t: "notices", notices: cutOffNotices(intent.kind, await this.abandon()) });
  }

  /** Takes back as much as has been done of the intent, if there is one. */
  async abandon(): Promise<Pick<Rewritten, "left" | "merged">> {
    const { intent } = this.#timeline.state;
    if (!intent) return { left: [], merged: [] };
    const { rollBack } = await import("./rewrite.ts");
    const done = await rollBack(this.#index, intent.edits, this.optionsFor(intent.kind));
    this.#timeline.add({ t: "outcome" });
    return done;
  }

  #checkPlan({ planId }: RedoOptions): void {
    if (planId !== undefined && planId !== this.#kernel.step + 1)
      throw cannot("The session has gone on since that plan was made. Nothing was changed: look at a new one.");
  }

  /** The files go first: the interpreter that takes over opens files and imports modules by their paths. */
  async #move(move: Move): Promise<Undo> {
    const { kind, back, forward, changes, head, variables, part, state, only, paths, dryRun, force, by } = move;
    const [id, { sinceMs }] = [this.#kernel.step + 1, move];
    const isOfAllFiles = kind === "undo" && only !== "variables" && !paths;
    const isRepository = (path: string) => OTHER_REPOSITORIES.has(nameOf(path));
    const uncovered = isOfAllFiles ? [...this.#index.tree.leftOut].filter(isRepository).map((path) => `${path}/`) : [];
    const { changedByOthers, changedInLeftOut, movedSince } = await import("./standing.ts");
    const others = sinceMs ? changedByOthers(this.#index, this.#session, this.#timeline, sinceMs) : [];
    const standing: Undo["left"] = [];
    const [cellIds, otherIds] = [idsOf(back), idsOf(forward)];
    const unsaved = (kind === "undo" ? forward : back)
      .filter((step) => !step.kind && step.from === variables)
      .map((step) => `The variables lack the work of cell ${step.id}, which crashed or was not saved.`);
    const result = (done: Rewritten, reached: Pick<Undo, "state" | "notices">): Undo => {
      const files = { ...done, left: [...done.left, ...standing].sort(byPath) };
      const lacking = [...unsaved, ...reached.notices];
      return {
        id,
        state: reached.state,
        cellIds,
        ...(otherIds.length > 0 && { otherIds }),
        files: listed(files.changes),
        left: files.left,
        notices: rewindNotices({ ...move, key: options.entry.key, files, lacking, uncovered, others }),
      };
    };
    const forNextCell = ({ left, notices }: Undo, lacking: string[] = []) => {
      if (by === "model") return [];
      if (!move.isUnheard) return secondHand(notices, by);
      return [...leftNotices(left, "An undo was taken back, but not for these files"), ...lacking];
    };
    const options = this.optionsFor(kind, id, variables === undefined);
    const confirm = (plan: Rewritten) => {
      const notices = forNextCell(result(plan, { state, notices: [] }));
      const aim = { head, variables, part, cellIds, otherIds, by };
      this.intend({ kind, aim, key: options.entry.key, at: Date.now(), edits: plan.changes, notices });
    };

    const { rewrite } = await import("./rewrite.ts");
    const isSpared = await matcherOf(this.#index.settings.spare?.join("\n") ?? "");
    try {
      const files = await rewrite(this.#index, changes, { ...options, dryRun, force, confirm, isSpared });
      const isNamed = (path: string) => files.left.some((each) => each.path === path);
      const isPassedOver = (path: string) => isNamed(path) || isRepository(path);
      if (isOfAllFiles) standing.push(...(await changedInLeftOut(this.#index, back, isPassedOver)));
      if (isOfAllFiles) standing.push(...(this.#index.lostRefs?.bringBack(back, dryRun) ?? []));
      standing.push(...movedSince(this.#index, changes, files.changes).filter(({ path }) => !isNamed(path)));
      if (dryRun) return result(files, { state, notices: [] });
      if (kind === "undo" && only !== "variables") this.#keep(back.filter(isCell));
      if (variables === undefined) this.#kernel.takeStep();
      const reached = variables === undefined ? { state, notices: [] } : await this.#kernel.goTo(variables);
      const undo = result(files, reached);
      this.#timeline.add({
        t: "outcome",
        edits: files.changes,
        notices: forNextCell(undo, [...unsaved, ...reached.notices]),
      });
      return undo;
    } catch (error) {
      await this.abandon();
      throw error;
    }
  }

  /** Lets a restore bring back what these steps overwrote, also once they have left the timeline. */
  #keep(steps: Step[]): void {
    const { ledger, store, tree } = this.#index;
    try {
      for (const step of steps) {
        for (const entry of Ledger.entriesOf(this.#session, step)) ledger.write(entry);
        for (const { path, before } of step.changes)
          if (!isSame(before, tree.entries.get(path))) store?.keepCopy(before);
      }
    } catch {
      // The disk is full. The undo has displaced none of it, and so goes on.
    }
  }

  async #alternatives(only: UndoOptions["only"]): Promise<string> {
    const possible: number[] = [];
    for (const [at, { from, old }] of this.#timeline.state.steps.filter(isCell).reverse().entries()) {
      if (!old && possible.length < 10 && (await this.#kernel.stateAt(from))) possible.push(at + 1);
    }
    return [
      "Nothing was changed.",
      ...(possible.length > 0 ? [`An undo can go back by this many cells: ${possible.join(", ")}.`] : []),
      ...(only ? [] : ['The files alone can go back, with only: "files" or --only files.']),
    ].join(" ");
  }
}

function idsOf(steps: Step[]): number[] {
  return steps.filter(isCell).map(({ id }) => id);
}
