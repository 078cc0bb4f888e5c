import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import type { Status } from "../src/studio/wire.ts";
import { type Query, useAddress } from "./address.ts";
import { useApi } from "./api.ts";
import { folderName } from "./format.ts";
import { Problem } from "./parts/states.tsx";
import { RunView } from "./run/run.tsx";
import { GatesView } from "./views/gates.tsx";
import { LaunchesView } from "./views/launches.tsx";
import { RunsView } from "./views/runs.tsx";
import { ToolsView } from "./views/tools.tsx";

const VIEWS = { runs: "Runs", gates: "Gates", launches: "Launches", tools: "Tools" };
type View = keyof typeof VIEWS;
const ORDER = Object.keys(VIEWS) as View[];

export function App() {
  const { path, query } = useAddress();
  const [, name, id] = path.split("/");
  const view = ORDER.find((each) => each === name) ?? "runs";
  const { data: status, error } = useApi<Status>("/status", 1000);
  const waiting = error ? 0 : (status?.waiting ?? 0);
  const counts: Partial<Record<View, number>> = {
    gates: status && status.gates.length + status.held.length,
    launches: status?.launches.filter(({ exit }) => !exit).length,
  };

  const main = useRef<HTMLElement>(null);
  useEffect(() => {
    document.title = `${waiting > 0 ? `(${waiting}) Waiting for you · ` : ""}${VIEWS[view]} · cellhost`;
  }, [waiting, view]);
  useLayoutEffect(() => {
    scrollTo(0, 0);
    main.current?.focus({ preventScroll: true });
  }, [path]);
  useEffect(() => addEventListener("keydown", onShortcut), []);

  return (
    <>
      <header class="top">
        <a class="brand" href="#/runs">
          <img src="/icon.svg" alt="" width="20" height="20" />
          <span>cellhost</span>
        </a>
        <nav aria-label="Views">
          {ORDER.map((each, index) => (
            <a key={each} href={`#/${each}`} aria-current={each === view && "page"} title={`Press ${index + 1}`}>
              {VIEWS[each]}
              {counts[each] ? <span class={`count ${each === "gates" ? "waiting" : ""}`}>{counts[each]}</span> : null}
            </a>
          ))}
        </nav>
        <span class="workspace" title={status?.workspace}>
          {status && folderName(status.workspace)}
        </span>
      </header>
      <main ref={main} tabIndex={-1} class={error ? "offline" : undefined}>
        {error && (
          <p class="problem connection" role="alert">
            {error}
          </p>
        )}
        {status && <Content view={view} id={id} status={status} query={query} />}
      </main>
    </>
  );
}

function Content({ view, id, status, query }: { view: View; id?: string; status: Status; query: Query }) {
  if (view === "gates") return <GatesView status={status} />;
  if (view === "launches") return <LaunchesView launches={status.launches} awaited={id} />;
  if (view === "tools") return <ToolsView search={query.search} />;
  if (!id) return <RunsView query={query} />;
  if (!/^\w+$/.test(id)) return <Problem text="This is not a run's id." />;
  return <RunView key={id} id={id} status={status} query={query} />;
}

/** Keys only move about. None answers a gate. */
function onShortcut(event: KeyboardEvent): void {
  const target = event.target as HTMLElement;
  if (event.key === "Escape") target.blur();
  if (event.ctrlKey || event.metaKey || event.altKey || target.matches("input, textarea, select")) return;
  const view = ORDER[Number(event.key) - 1];
  if (view) location.hash = `#/${view}`;
  if (event.key === "/") {
    event.preventDefault();
    document.querySelector<HTMLElement>("[type=search]")?.focus();
  }
  if (event.key === "j" || event.key === "k") {
    const stops = [...document.querySelectorAll<HTMLElement>("[data-stop]")];
    stops[stops.findIndex((stop) => stop.contains(target)) + (event.key === "j" ? 1 : -1)]?.focus();
  }
}
