import { readFileSync } from "node:fs";
import type { RuntimeOptions } from "../../core/options.ts";
import { KEY_VARIABLES } from "../../models/providers.ts";
import { indexSettings } from "../../sandbox/index-settings.ts";
import { INHERITED_VARIABLES } from "../../tools/sources/inherited.ts";

/** Where cellhost finds its config, its state and Python. */
const OWN = ["XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "VIRTUAL_ENV", "PYENV_VERSION"];

/**
 * The names of the variables that the server needs, for a client that passes on no others: those that the config and
 * its models use, and of those that cellhost and its tools use, the ones that this shell has.
 */
export function neededVariables({ configPath, model, subModel }: RuntimeOptions & { configPath?: string }): string[] {
  const config = configPath ? readFileSync(configPath, "utf8") : "";
  const inConfig = [...config.matchAll(/(?:\$\{(?:env:)?|\{env:)(\w+)(?=\}|:-)/g)].map(([, name]) => String(name));
  const inputs = Object.keys(process.env).filter((name) => name.startsWith("CELLHOST_INPUT_"));
  const installers = (["pip", "uv", "npm"] as const).flatMap((name) => Object.keys(indexSettings(name, []).env));
  const isSet = (name: string) => process.env[name] !== undefined;
  const names = [
    ...inConfig.filter((name) => isSet(name) || name === name.toUpperCase()), // The rest are an editor's placeholders.
    ...(model || subModel ? KEY_VARIABLES : []),
    ...[...OWN, ...INHERITED_VARIABLES, ...inputs, ...installers].filter(isSet),
  ];
  return [...new Set(names)].sort();
}
