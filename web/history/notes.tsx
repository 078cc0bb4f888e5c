// An undo, a redo or a restore at its place in a notebook.
import { Code } from "../parts/code.tsx";
import type { StepOf } from "../run/notebook.ts";
import { Changes, routeOf, Who } from "./changes.tsx";
import { useEntry } from "./follow.ts";
import { useMoves } from "./moves.tsx";

export function UndoNote({ step }: { step: StepOf<"undone"> }) {
  const { id, redo, part, by } = step;
  const { buttons, panel } = useMoves(useEntry(id));
  return (
    <section class="undo panel" tabIndex={-1} data-stop>
      <header>
        <h3>{routeOf(step, redo === true, true)}</h3>
        {part && <span class="tag">only {part}</span>}
        <Who by={by} />
        {buttons}
      </header>
      <Changes outcome={step} />
      {panel}
    </section>
  );
}

export function RestoreNote({ step }: { step: StepOf<"restored"> }) {
  return (
    <section class="undo panel" tabIndex={-1} data-stop>
      <header>
        <h3>
          Restored <Code text={step.path} />
        </h3>
        <Who by={step.by} />
      </header>
      <Changes outcome={step} />
    </section>
  );
}
