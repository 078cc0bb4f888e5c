// What has changed in the workspace's modules since their import. The rest is left to the next import.

import { isDeepStrictEqual } from "node:util";
import { readVariable } from "../compile/accessors.ts";
import { hasNativeCode, inWorkspace, loaded, withImporters } from "../modules.ts";
import { changedIn } from "../state/baseline.ts";
import { KIND } from "../state/contents.ts";
import { type Home, keyOf, moduleOf, type WorkspaceModule, workspaceModules } from "../workspace-modules.ts";
import type { Encoder } from "./encoder.ts";
import type { EnvironmentChanges } from "./environment.ts";
import { type LeftOut, reasonOf, type SavedModule } from "./format.ts";

/** A file that took longer to import is taken for a script. */
const MAX_PLUGIN_MS = 2000;

/** Adds the modules' state to what the variables have put in the encoder. */
export function saveModules(
  encoder: Encoder,
  present: EnvironmentChanges,
): { modules: SavedModule[]; skipped: LeftOut[] } {
  const skipped: LeftOut[] = [];
  const states = new Map<WorkspaceModule, Pick<SavedModule, "state" | "unsaved" | "role">>();
  // One that has been loaded again since counts only once a value refers to it.
  const modules = new Set(workspaceModules.values());
  const addReferred = () => {
    for (const module of encoder.modules.keys()) modules.add(module);
  };
  addReferred();
  const add = (module: WorkspaceModule) => {
    const [state, unsaved]: [SavedModule["state"], string[]] = [[], []];
    const role = module.hasExports || encoder.modules.has(module) ? undefined : "script";
    const changed = changedIn(module);
    const changedNames = new Set([...changed].map(({ variable }) => variable));
    // A variable is saved whole, and so comes back right even if the import then makes it otherwise.
    const whole = new Map<string, Home[]>();
    for (const [name, accessor] of module.variables) {
      if (changedNames.has(name) || encoder.hasContentsOf(readVariable(accessor))) whole.set(name, []);
    }
    for (const home of whole.size > 0 ? module.made.values() : []) {
      if (home.contents && (home.contents[KIND] !== "function" || changed.has(home)))
        whole.get(home.variable)?.push(home);
    }
    for (const [name, parts] of whole) {
      try {
        const values = parts.filter((home) => changed.has(home) || home.contents?.[KIND] !== "variable");
        state.push([name, changedNames.has(name), encoder.addContents(values)]);
      } catch (error) {
        unsaved.push(name);
        if (!role) skipped.push({ name: `${name} in ${inWorkspace(module.path)}`, reason: reasonOf(error) });
      }
    }
    states.set(module, { state, unsaved, role });
    addReferred();
  };
  // Those without exports come last, when it is known whether anything refers to them.
  for (const module of modules) if (module.hasExports) add(module);
  for (const module of modules) if (!states.has(module)) add(module);

  const isNeeded = (module: WorkspaceModule) => encoder.modules.has(module) && !states.get(module)?.role;
  const others = [...states].filter(([module]) => !isNeeded(module) && module.loadMs < MAX_PLUGIN_MS);
  const changed = [...states].filter(
    ([module, { state }]) => isNeeded(module) && state.some(([, isChanged]) => isChanged),
  );
  if (others.length > 0 && changed.length > 0 && !hasNativeCode()) {
    const importers = withImporters(changed.map(([{ path }]) => path));
    for (const [{ path }, saved] of others) if (importers.has(path)) saved.role = "plugin";
  }
  // Those that cells asked for come first, since the order matters in a cycle of imports.
  const order = [...new Set([...[...loaded.keys()].map(moduleOf), ...[...modules].reverse()])];
  const saved = order.flatMap((module): SavedModule[] => {
    const state = module && states.get(module);
    if (!state) return [];
    const { how, path, digest, digests, codeDigests, unreadable } = module;
    const isCurrent = workspaceModules.get(keyOf(module)) === module;
    const file = { how, path: inWorkspace(path), digest: isCurrent ? digest : "", id: encoder.modules.get(module) };
    const env = isDeepStrictEqual(module.env, present) ? undefined : module.env;
    return [
      { ...file, env, digests: [...digests], codeDigests: [...codeDigests], unreadable: [...unreadable], ...state },
    ];
  });
  return { modules: saved, skipped };
}
