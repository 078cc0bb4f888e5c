import { setEnvironment } from "../checkpoint/environment.ts";
import { cellsOnlyIn, history, type PastCell } from "../history.ts";
import { rewindLoaders } from "../modules.ts";
import { setBindings } from "../namespace.ts";
import { setRandomState } from "../random.ts";
import { OBJECT, putBack } from "../state/contents.ts";
import { holdersOf } from "../state/holders.ts";
import { sentences } from "../state/naming.ts";
import { polyfills, setPatches } from "../state/patches.ts";
import { acting, describeStarted, stopStartedBy } from "../state/started.ts";
import { expectFolder } from "../working-folder.ts";
import { rewindOpenFiles } from "./open-files.ts";
import { reachOf } from "./reach.ts";
import { notesIn, snapshots } from "./snapshots.ts";

/** The cells whose timers and the like an undo has stopped. */
const silenced = new WeakSet<PastCell>();

/** Goes back to the snapshot of a step, in the same objects. Gives notices of what did not go back. */
export async function rewind(step: number): Promise<string[]> {
  const snapshot = snapshots.get(step);
  if (!snapshot) throw new Error(`There is no snapshot of step ${step}.`);
  const [back, forth] = [cellsOnlyIn(history.last, snapshot.lastCell), cellsOnlyIn(snapshot.lastCell, history.last)];
  const passed = new Set([...back, ...forth]);
  const going = new Set(acting());
  const ended = snapshot.started.filter((each) => !going.has(each) && !forth.has(each.owner as PastCell));
  // First, since the handlers of what is closed may change variables.
  const { stopped, owners } = await stopStartedBy(back);
  for (const cell of owners) silenced.add(cell);

  history.last = snapshot.lastCell;
  setPatches(snapshot.patches);
  setBindings(snapshot.bindings);
  rewindLoaders(snapshot.loaders);
  const stuck = new Set<object>();
  for (const noted of notesIn(snapshot)) if (!putBack(noted)) stuck.add(noted[OBJECT] as object);
  setEnvironment(snapshot.env);
  expectFolder(snapshot.cwd);
  setRandomState(snapshot.random);

  const { hidden, packages } = reachOf(passed);
  const staying = polyfills.unsure.filter(({ cell }) => cell && back.has(cell));
  const notices = sentences([
    ["These could not be put back, because they have been frozen, sealed or given away", holdersOf(stuck)],
    ["These have inner state that cannot be put back, and may have changed", holdersOf(hidden)],
    ["These packages keep what calls have set inside them", [...packages]],
    ["These changes to built-ins stay, since a package may need them", staying.map(({ label }) => `\`${label}\``)],
    ["What the undone cells had started was stopped", stopped],
    [
      "These were under way then and have ended, so what they did since is lost",
      describeStarted(ended, snapshot.requests),
    ],
  ]);
  if ([...forth].some((cell) => silenced.has(cell))) {
    notices.push("The timers, servers and the like that the undo stopped have not been started again.");
  }
  return [...notices, ...rewindOpenFiles(snapshot.files, passed)];
}
