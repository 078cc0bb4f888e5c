import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { RunRow } from "../../src/studio/wire.ts";
import { go } from "../address.ts";
import { duration, number } from "../format.ts";
import { Search, withWords } from "../parts/search.tsx";
import { isLive } from "../parts/states.tsx";
import { CallDetail } from "./call-detail.tsx";
import { type Call, callText, type Fate, hasFailed, isAtGate } from "./notebook.ts";

const ROW_PX = 24;
const ROWS_IN_VIEW = 10;
const SPARE_ROWS = 10;
const GATES = { open: "at a gate", resumed: "resumed", abandoned: "withdrawn" };

interface Props {
  calls: Call[];
  run: RunRow;
  from: number;
  to: number;
  cellId: number;
  /** The chosen call. */
  callId?: string;
  /** The run's search, which the filter starts from. */
  find?: string;
  fate?: Fate;
}

/** A cell's calls against its time. Only the rows in view exist. */
export function Timeline({ calls, run, from, to, cellId, callId, find, fate }: Props) {
  const [filter, setFilter] = useState(() => filterFor(calls, find));
  const [topRow, setTopRow] = useState(0);
  const list = useRef<HTMLDivElement>(null);
  const id = useId();
  const rows = withWords(calls, filter, callText);
  const chosen = callId ? calls.find(({ start }) => start.callId === callId) : undefined;
  const chosenRow = chosen ? rows.indexOf(chosen) : -1;
  const first = Math.max(0, Math.min(topRow, rows.length - ROWS_IN_VIEW) - SPARE_ROWS);
  const choose = (call: Call | undefined, how?: "replace") =>
    go(call ? { find, cell: `${cellId}`, call: call.start.callId } : { find }, how);
  // A link can lead to a call that the filter hides.
  useLayoutEffect(() => {
    if (chosen && chosenRow < 0) setFilter("");
  }, [chosen]);
  useLayoutEffect(() => {
    if (chosenRow < 0 || !list.current) return;
    const lowest = Math.max(list.current.scrollTop, (chosenRow + 1 - ROWS_IN_VIEW) * ROW_PX);
    list.current.scrollTop = Math.min(chosenRow * ROW_PX, lowest);
  }, [chosenRow]);

  function onKeyDown(event: KeyboardEvent): void {
    const moves = {
      ArrowDown: 1,
      ArrowUp: -1,
      PageDown: ROWS_IN_VIEW,
      PageUp: -ROWS_IN_VIEW,
      Home: -Infinity,
      End: Infinity,
    };
    if (event.key === "Escape" && chosen) choose(undefined);
    if (!(event.key in moves)) return;
    event.preventDefault();
    const row = Math.max(0, Math.min(rows.length - 1, chosenRow + moves[event.key as keyof typeof moves]));
    choose(rows[row], "replace");
  }

  return (
    <div class="timeline">
      {(calls.length > ROWS_IN_VIEW || filter) && (
        <div class="toolbar">
          <span class="muted">{tally(calls, rows)}</span>
          <Search label="Filter calls" hint="Filter by tool, value or outcome" value={filter} onChange={setFilter} />
        </div>
      )}
      <div
        ref={list}
        role="listbox"
        aria-label="Calls"
        aria-activedescendant={chosenRow < 0 ? undefined : `${id}-${chosenRow}`}
        tabIndex={0}
        style={{ maxHeight: `${ROWS_IN_VIEW * ROW_PX}px` }}
        onScroll={(event) => setTopRow(Math.floor(event.currentTarget.scrollTop / ROW_PX))}
        onKeyDown={onKeyDown}
      >
        <div style={{ height: `${rows.length * ROW_PX}px`, paddingTop: `${first * ROW_PX}px` }}>
          {rows.slice(first, first + ROWS_IN_VIEW + 2 * SPARE_ROWS).map((call, index) => (
            // biome-ignore lint/a11y/useKeyWithClickEvents lint/a11y/useFocusableInteractive: the list takes the keys.
            <div
              key={call.start.ref}
              id={`${id}-${first + index}`}
              role="option"
              aria-selected={call === chosen}
              style={{ height: `${ROW_PX}px` }}
              onClick={() => choose(call === chosen ? undefined : call)}
            >
              <Row call={call} live={isLive(run)} fate={fate} from={from} to={to} />
            </div>
          ))}
        </div>
      </div>
      {chosen && <CallDetail call={chosen} runId={run.id} />}
    </div>
  );
}

function Row({ call, live, fate, from, to }: { call: Call; live: boolean } & Pick<Props, "fate" | "from" | "to">) {
  const { start, gate } = call;
  const end = isAtGate(call) ? undefined : call.end;
  const share = (ms: number) => `${(100 * ms) / Math.max(1, to - from)}%`;
  const span = (begin: number, finish = to) => ({ left: share(begin - from), width: share(finish - begin) });
  const how = end?.cancelled ? "cancelled" : (end?.outcome ?? "");
  const pending = isAtGate(call) ? GATES[fate ?? "open"] : live ? (call.retry ? "retrying" : "running") : "no outcome";
  return (
    <>
      <code class="name">{start.tool}</code>
      <code class="about">
        {start.preview}
        {end && ` → ${end.preview}`}
      </code>
      <span class="track">
        <i class={hasFailed(call) ? "bad" : undefined} style={span(start.at, end?.at)} />
        {gate && <i class="waiting" style={span(gate.from, gate.to)} />}
      </span>
      <span class={hasFailed(call) ? "took error" : "took"}>
        {end ? (end.outcome === "returned" ? duration(end.durationMs) : how.replaceAll("_", " ")) : pending}
      </span>
    </>
  );
}

/** The words of a search that some call has, if they pick out some of the calls. The others matched the cell itself. */
function filterFor(calls: Call[], search = ""): string {
  const words = search.split(/\s+/).filter((word) => word && withWords(calls, word, callText).length > 0);
  const found = withWords(calls, words.join(" "), callText).length;
  return found > 0 && found < calls.length ? words.join(" ") : "";
}

function tally(calls: Call[], shown: Call[]): string {
  const failures = calls.filter(hasFailed).length;
  const some = shown === calls ? "" : `${number(shown.length)} of `;
  return `${some}${number(calls.length)} calls${failures > 0 ? `, ${number(failures)} failed` : ""}`;
}
