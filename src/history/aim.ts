// What an undo's or a redo's options mean in a session's tree of steps.
import { CellhostError } from "../core/errors.ts";
import { count } from "../core/text.ts";
import type { UndoOptions } from "../core/undo.ts";
import { allSteps, headOf, isCell, lineTo, pointOf, type Route, routeOf, variablesOf } from "./branches.ts";
import { list } from "./notices.ts";
import type { State, Step } from "./steps.ts";

/** Where an undo goes, and by which steps. */
export interface Target extends Route {
  id: number;
  /** The number under which the kernel holds the variables of that point. */
  state: number;
  /** For a notice, as in "before cell 3". */
  when: string;
}

/** `present` is the state that the variables are in. Throws if there is no such point, or nothing to do. */
export function targetOf(state: State, present: number, options: UndoOptions): Target {
  const { cells, to, only, paths } = options;
  if (cells !== undefined && to !== undefined) throw invalid('An undo takes "cells" or "to", and not both.');
  if (paths && only === "variables") throw invalid('"paths" names files, so it cannot go with only: "variables".');
  const head = headOf(state);
  if (!head) throw cannot("There is nothing to undo: history holds no cell of this session.");
  const from = only === "variables" ? variablesOf(state, head.id) : head.id;
  if (to === undefined) return counted(lineTo(state, from), cells ?? 1);

  const point = typeof to === "string" ? markOf(state, to) : (pointOf(state, to) ?? unknown(state, to));
  const isLive = typeof to === "number" && to === head.id;
  const target = { ...routeOf(state, from, point.id), id: point.id, state: isLive ? present : point.to };
  const hasFiles = only === "variables" || point.id === head.id;
  const hasVariables = only === "files" || paths !== undefined || target.state === present;
  const name = typeof to === "string" ? `the mark ${list([JSON.stringify(to)])}` : `cell ${to}`;
  if (hasFiles && hasVariables)
    throw cannot(
      isLive ? `Cell ${to} is the latest, so there is nothing after it to undo.` : `The session is at ${name} already.`,
    );
  const isPlain = typeof to === "number" && target.forward.length === 0 && target.back[0] && isCell(target.back[0]);
  const when = typeof to === "string" ? `at ${name}` : to === 0 ? "at the start" : `after ${name}`;
  return { ...target, when: isPlain ? before(target.back) : when };
}

function counted(line: Step[], cells: number): Target {
  const recent = line.slice(line.findLastIndex(({ old }) => old) + 1).filter(isCell);
  const held = recent.length;
  if (held === 0) throw cannot("There is nothing to undo: history holds no cell of this session.");
  if (cells > held)
    throw cannot(`History holds only ${count(held, "cell")} of this session, and not ${cells}. Ask for fewer.`);
  const back = line.slice(line.indexOf(recent.at(-cells) as Step));
  const { parent, from } = back[0] as Step;
  return { back, forward: [], id: parent, state: from, when: before(back) };
}

function before(steps: Step[]): string {
  return steps.filter(isCell).length === 1 && !steps[0]?.before ? "before it" : "before them";
}

function markOf({ marks }: State, name: string) {
  const mark = marks.find((each) => each.name === name.normalize());
  if (mark) return mark;
  const known = marks.length > 0 ? `It has ${list(marks.map((each) => JSON.stringify(each.name)))}.` : "It has none.";
  const isKey = /^[cko][\da-f]{8,}$/.test(name);
  const hint = /^\d+$/.test(name) ? " Give a cell's id as a number." : isKey ? " That entry is one for restore." : "";
  throw cannot(`The session has no mark ${list([JSON.stringify(name)])}. ${known}${hint}`);
}

function unknown(state: State, id: number): never {
  const oldest = allSteps(state).reduce((least, step) => (step.old ? least : Math.min(least, step.id)), Infinity);
  if (state.log.some((each) => each.id === id)) throw cannot(`Entry ${id} is an undo or a redo. Give a cell's id.`);
  const why =
    id < oldest && oldest < Infinity ? `is older than history, which begins at cell ${oldest}` : "is not in history";
  throw cannot(`Cell ${id} ${why}.`);
}

function invalid(message: string): CellhostError {
  return new CellhostError("invalid_argument", message);
}

export function cannot(message: string): CellhostError {
  return new CellhostError("cannot_undo", message);
}
