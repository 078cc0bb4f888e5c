import { objectsIn, readManifest } from "../files/manifest.ts";
import { stillHolds } from "./lease.ts";
import { objectsOfSession, type SessionStore, UNNAMED_KEYS } from "./session-store.ts";

export const SWEEP_EVERY_MS = 3_600_000;
/** How long a caller that was cut off has to come back for a session without a name. */
const KEPT_MS = 24 * 3_600_000;
const TURN_KEY = "sweep";

/** Removes what dead callers and workers left behind. Of the workers that try in one period, only the first does. */
export async function sweep(store: SessionStore, now = Date.now()): Promise<void> {
  const turn = await store.read(TURN_KEY);
  if (now - turn.writtenAt < SWEEP_EVERY_MS || !(await store.write(TURN_KEY, {}, turn.revision))) return;

  for (const key of await store.keys(UNNAMED_KEYS)) {
    const { entry, revision, writtenAt } = await store.read(key);
    if (now - writtenAt < KEPT_MS) continue;
    if (!entry.holder || !(await stillHolds(store.bus, entry.holder, 1000))) await store.erase(key, revision);
  }

  // An object is named after its session's key, and one that the entry has let go of is never taken up again.
  const byKey = new Map<string, string[]>();
  for (const { name, mtime } of await store.checkpoints.list()) {
    const key = String(name.split("/")[0]);
    if (now - Date.parse(mtime) >= KEPT_MS) byKey.set(key, (byKey.get(key) ?? []).concat(name));
  }
  for (const [key, names] of byKey) {
    const { entry } = await store.read(key);
    const needed = new Set(entry.files ? objectsIn(await readManifest(store, key)) : objectsOfSession(entry));
    await store.checkpoints.remove(
      names.filter((name) => !needed.has(name) && !(entry.keys && name.startsWith(entry.keys))),
    );
  }
}
