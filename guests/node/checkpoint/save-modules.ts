// What has changed in the workspace's modules since their import. The rest is left to the next import.

import { readVariable } from "../compile/accessors.ts";
import { inWorkspace, loaded } from "../modules.ts";
import { changedIn } from "../state/baseline.ts";
import { KIND } from "../state/contents.ts";
import { type Home, keyOf, moduleOf, type WorkspaceModule, workspaceModules } from "../workspace-modules.ts";
import type { Encoder } from "./encoder.ts";
import { type LeftOut, reasonOf, type SavedModule } from "./format.ts";

/** Adds the modules' state to what the variables have put in the encoder. */
export function saveModules(encoder: Encoder): { modules: SavedModule[]; skipped: LeftOut[] } {
  const skipped: LeftOut[] = [];
  const states = new Map<WorkspaceModule, SavedModule["state"]>();
  // One that has been loaded again since counts only once a value refers to it.
  const modules = new Set(workspaceModules.values());
  const addReferred = () => {
    for (const module of encoder.modules.keys()) modules.add(module);
  };
  addReferred();
  for (const module of modules) {
    const state: SavedModule["state"] = [];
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
        skipped.push({ name: `${name} in ${inWorkspace(module.path)}`, reason: reasonOf(error) });
      }
    }
    states.set(module, state);
    addReferred();
  }
  // Those that cells asked for come first, since the order matters in a cycle of imports.
  const order = [...new Set([...[...loaded.keys()].map(moduleOf), ...[...modules].reverse()])];
  const saved = order.flatMap((module): SavedModule[] => {
    const state = module && states.get(module);
    if (!state) return [];
    const { how, path, digest, digests, unreadable } = module;
    const isCurrent = workspaceModules.get(keyOf(module)) === module;
    const file = { how, path: inWorkspace(path), digest: isCurrent ? digest : "", id: encoder.modules.get(module) };
    return [{ ...file, digests: [...digests], unreadable: [...unreadable], state }];
  });
  return { modules: saved, skipped };
}
