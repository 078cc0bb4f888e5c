import type { Status } from "../../src/studio/wire.ts";
import { GateList } from "../parts/gate-list.tsx";
import { Empty } from "../parts/states.tsx";

export function GatesView({ status: { gates, held, waiting } }: { status: Status }) {
  const isEmpty = gates.length + held.length === 0;
  return (
    <div class="column">
      <h1>Gates</h1>
      <GateList gates={gates} held={held} />
      {isEmpty && waiting === 0 && (
        <Empty title="Nothing is waiting for you">
          A call that needs approval stops here until you allow or deny it. <a href="#/tools">Tools</a> shows which ones
          ask.
        </Empty>
      )}
      {isEmpty && waiting > 0 && (
        <Empty title="Nothing can be answered here">
          A run is asking in its own program, such as a terminal or an editor. <a href="#/runs">Runs</a> shows which.
        </Empty>
      )}
    </div>
  );
}
