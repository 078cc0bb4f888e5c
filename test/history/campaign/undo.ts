import { unless } from "./host.ts";
import { differences, type Snapshot } from "./observer.ts";
import { LARGE } from "./project.ts";
import type { Span, World } from "./world.ts";

export type Outcome = { left: { path: string; reason: string }[]; notices: string[] };
export type Undone = Outcome & { id: number; cellIds: number[]; span: Span };
type Options = { cells?: number; force?: boolean; dryRun?: boolean };

/** Undoes cells that have just run, which cannot be refused. */
export async function undo(world: World, options: Options = {}): Promise<Undone> {
  const undone = await tryUndo(world, options);
  if (!undone) throw new Error("The undo of a cell that had just run was refused.");
  return undone;
}

/** Gives nothing if the undo is refused, as it may be when the variables from that far back are gone. */
export async function tryUndo(world: World, options: Options = {}): Promise<Undone | undefined> {
  const undone = await rewind(world, "undo", options, ({ cellIds }) => cellIds.map((id) => world.cells.get(id)));
  if (undone) world.count(options.dryRun ? "dry run" : options.force ? "forced undo" : "undo");
  if (undone && undone.cellIds.length > 1) world.count("undo of several cells");
  return undone;
}

export async function redo(world: World, undone: Undone): Promise<void> {
  const redone = await rewind(world, "redo", {}, () => [undone.span]);
  world.demand(redone, "an undo can be redone until the next cell");
  world.count("redo");
}

export function demandState(world: World, expected: Snapshot, promise: string): void {
  const wrong = differences(expected.state, world.now.state);
  world.demand(wrong.length === 0, promise, wrong);
}

export function demandTrueNotices(world: World, { left, notices }: Outcome): void {
  if (left.length > 0) world.remark(`left ${left.map(({ path, reason }) => `${path} (${reason})`).join(", ")}`);
  const claims = notices.some((notice) => notice.includes("back as they were"));
  world.demand(!claims || left.length === 0, 'a notice says "back as they were" only if nothing is left', notices);
}

async function rewind(
  world: World,
  method: "undo" | "redo",
  options: Options,
  spansOf: (result: Undone) => (Span | undefined)[],
): Promise<Undone | undefined> {
  const before = world.now;
  const result = await world.step("cellhost", `${method} ${JSON.stringify(options)}`, () =>
    world.host.call<Undone>(method, options).catch(unless("cannot_undo")),
  );
  world.remark(result ? `cells ${result.cellIds}` : "refused");
  if (result) demandTrueNotices(world, result);
  if (!result || options.dryRun) demandState(world, before, `an ${method} that is refused or dry changes nothing`);
  else {
    const spans = spansOf(result);
    const [first] = spans;
    if (first && areUnbroken(spans, before)) {
      // Cells write into other files, which can have grown past the limit, but only ever replace or remove this one.
      const isPastLimit = result.left.some(({ path, reason }) => path !== LARGE && reason.includes("maxFileMb"));
      const excused = first.epoch !== world.epoch || world.held || isPastLimit;
      // Cells pass files and signals through this left-out folder, and an undo says so.
      const isAll = result.left.every(({ path }) => path.split("/")[0] === ".cache");
      world.demand(excused || isAll, "nothing is left if nobody else acted", result.notices);
      if (isAll) demandState(world, first.before, `with nothing left, the ${method} is exact`);
      if (isAll) world.count(`exact ${method}`);
    } else world.epoch++;
    if (result.left.length > 0) world.epoch++;
  }
  return result && { ...result, span: { before, after: world.now, alone: true, epoch: world.epoch } };
}

/** Whether these spans, and nothing else, led to `end`. */
function areUnbroken(spans: (Span | undefined)[], end: Snapshot): boolean {
  return spans.every((span, at) => {
    const next = at + 1 < spans.length ? spans[at + 1]?.before : end;
    return span?.alone && next && differences(span.after.state, next.state).length === 0;
  });
}
