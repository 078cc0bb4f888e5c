import { CellhostError, messageOf } from "../core/errors.ts";
import { count } from "../core/text.ts";
import type { Undo, UndoOptions } from "../core/undo.ts";
import type { RewindableKernel } from "../kernel/kernel.ts";
import { type Change, isSame, listed, shareDigests } from "./entry.ts";
import { cutOffNotices, FORCE_ADVICE, leftNotices, rewindNotices } from "./notices.ts";
import type { RewriteOptions, Rewritten } from "./rewrite.ts";
import { Ledger } from "./store/ledger.ts";
import type { Intent, Step, Timeline } from "./timeline.ts";
import type { WorkspaceIndex } from "./workspace-index.ts";

/** An undo or a redo. */
interface Move extends Pick<UndoOptions, "dryRun" | "force"> {
  kind: "undo" | "redo";
  steps: Step[];
  /** The changes to take back, the newest first. */
  changes: Change[][];
  /** The step whose variables it goes to, and how those are held. */
  to: number;
  state: Undo["state"];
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
  async undo({ dryRun, force, ...extent }: UndoOptions, soFar: () => Change[] | undefined): Promise<Undo> {
    const steps = this.#timeline.state.steps.slice(-this.#countOf(extent));
    const { id, from } = steps[0] as Step;
    const state = await this.#kernel.stateAt(from);
    if (!state) throw cannot(`The variables from before cell ${id} are no longer held. ${await this.#otherCounts()}`);
    // A program that a cell started may have written through a memory map, which nothing else would show.
    await this.#index.findUnheard(Number.POSITIVE_INFINITY);
    const { steps: all, undone } = this.#timeline.state;
    shareDigests([...all, ...undone.flatMap((each) => each.steps)].flatMap((step) => step.changes));
    const running = soFar();
    if (running) steps.push({ ...(steps.pop() as Step), changes: running, open: undefined });
    const changes = steps.map((step) => step.changes).reverse();
    return this.#move({ kind: "undo", steps, changes, to: from, state, dryRun, force });
  }

  async redo({ dryRun }: Pick<UndoOptions, "dryRun">): Promise<Undo> {
    const undone = this.#timeline.state.undone.at(-1);
    if (!undone) throw cannot("There is nothing to redo. An undo can be taken back only until the next cell or set().");
    const { steps, from, edits } = undone;
    const state = await this.#kernel.stateAt(from);
    if (!state) throw cannot("The variables from before the undo are no longer held. Run the cells again.");
    return this.#move({ kind: "redo", steps, changes: [edits], to: from, state, dryRun });
  }

  /** How an entry of the session's changes files. Without `id` it is a part of some work, and only its key names it. */
  optionsFor(kind: Intent["kind"], id?: number): RewriteOptions & Required<Pick<RewriteOptions, "entry">> {
    const { interpreter } = this.#kernel;
    const entry = { key: Ledger.newKey(), id, kind, session: this.#session };
    return { entry, own: { interpreter, goesOn: kind === "resume" } };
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

  /** The files go first: the interpreter that takes over opens files and imports modules by their paths. */
  async #move({ kind, steps, changes, to, state, dryRun, force }: Move): Promise<Undo> {
    const id = this.#kernel.step + 1;
    const uncovered = kind === "undo" ? [...this.#index.tree.otherRepositories].map((path) => `${path}/`) : [];
    const result = (files: Rewritten, reached: Pick<Undo, "state" | "notices">): Undo => {
      const notices = rewindNotices({ kind, id, steps, files, lacking: reached.notices, uncovered, dryRun, force });
      return {
        id,
        state: reached.state,
        cellIds: steps.map((step) => step.id),
        files: listed(files.changes),
        left: files.left,
        notices,
      };
    };
    // The next cell never heard of an undo that is redone, so it is told only what the two have left different.
    const forNextCell = ({ left, notices }: Undo, lacking: string[] = []) =>
      kind === "undo"
        ? notices.filter((notice) => notice !== FORCE_ADVICE)
        : [...leftNotices(left, "An undo was taken back, but not for these files"), ...lacking];
    const confirm = (plan: Rewritten) => {
      const notices = forNextCell(result(plan, { state, notices: [] }));
      this.intend({ kind, count: kind === "undo" ? steps.length : undefined, edits: plan.changes, notices });
    };

    const { rewrite } = await import("./rewrite.ts");
    try {
      const files = await rewrite(this.#index, changes, { ...this.optionsFor(kind, id), dryRun, force, confirm });
      if (dryRun) return result(files, { state, notices: [] });
      if (kind === "undo") this.keep(steps);
      const isFilesOnly = to === this.#kernel.stateStep && steps.every((step) => step.command);
      if (isFilesOnly) this.#kernel.takeStep();
      const reached = isFilesOnly ? { state: "rolledBack" as const, notices: [] } : await this.#kernel.goTo(to);
      const undo = result(files, reached);
      this.#timeline.add({ t: "outcome", edits: files.changes, notices: forNextCell(undo, reached.notices) });
      return undo;
    } catch (error) {
      await this.abandon();
      throw error;
    }
  }

  /** Lets a restore bring back what these steps overwrote, although they are not in the timeline or will leave it. */
  keep(steps: Step[]): void {
    const { ledger, store, tree } = this.#index;
    try {
      for (const step of steps) {
        ledger.write(Ledger.entryOf(this.#session, step));
        for (const { path, before } of step.changes)
          if (!isSame(before, tree.entries.get(path))) store?.keepCopy(before);
      }
    } catch {
      // The disk is full. The undo has displaced none of it, and so goes on.
    }
  }

  #countOf({ cells, to }: UndoOptions): number {
    const { steps } = this.#timeline.state;
    if (!this.#index.settings.keepCopies)
      throw cannot("This session keeps no history. Give it a name, or leave `rollback` on.");
    if (cells !== undefined && to !== undefined) {
      throw new CellhostError("invalid_argument", 'An undo takes "cells" or "to", and not both.');
    }
    const [oldest] = steps;
    if (!oldest) throw cannot("There is nothing to undo: history holds no cell of this session.");
    if (to === undefined) {
      if ((cells ?? 1) <= steps.length) return cells ?? 1;
      throw cannot(
        `History holds only ${count(steps.length, "cell")} of this session, and not ${cells}. Ask for fewer.`,
      );
    }
    const at = steps.findLastIndex(({ id }) => id === to);
    if (at === steps.length - 1) throw cannot(`Cell ${to} is the latest, so there is nothing after it to undo.`);
    if (at >= 0 || oldest.from === to) return steps.length - 1 - at;
    const why =
      to < oldest.id ? `is older than history, which begins at cell ${oldest.id}` : "was undone, or never ran";
    throw cannot(`Cell ${to} ${why}.`);
  }

  async #otherCounts(): Promise<string> {
    const possible: number[] = [];
    for (const [at, { from }] of this.#timeline.state.steps.toReversed().entries()) {
      if (possible.length < 10 && (await this.#kernel.stateAt(from))) possible.push(at + 1);
    }
    const advice = possible.length > 0 ? `An undo can go back by this many cells: ${possible.join(", ")}.` : "";
    return `Nothing was changed. ${advice}`.trim();
  }
}

function cannot(message: string): CellhostError {
  return new CellhostError("cannot_undo", message);
}
