// The cells that led to the present state. An undo compares two such lines to learn what it takes back.

export interface PastCell {
  before?: PastCell;
  /** The names that its code uses or declares. */
  names: string[];
  /** The modules that were asked for while it ran. */
  modules: Set<unknown>;
}

/** There is none before an interpreter's first cell. */
export const history: { last?: PastCell } = {};

export function addCell(): PastCell {
  history.last = { before: history.last, names: [], modules: new Set() };
  return history.last;
}

/** The cells that lead to `last` and not to `other`. */
export function cellsOnlyIn(last: PastCell | undefined, other: PastCell | undefined): Set<PastCell> {
  const cells = new Set<PastCell>();
  for (let cell = last; cell; cell = cell.before) cells.add(cell);
  for (let cell = other; cell; cell = cell.before) cells.delete(cell);
  return cells;
}
