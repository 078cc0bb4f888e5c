import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { entryAt, isChangeable, readSettings } from "../files/paths.ts";

/** How the user has told a package manager to reach its index. Only the installer is given these. */
export interface IndexSettings {
  env: Record<string, string>;
  /** The files that hold them, and the certificates and folders that they name. */
  read: string[];
  namesIndex: boolean;
  /** The hosts, with any port, of the URLs in them. */
  hosts: string[];
}

type Manager = "pip" | "uv" | "npm";

const SHARED = /^((https?|all|no)_proxy|SSL_CERT_(FILE|DIR)|XDG_CONFIG_HOME|NETRC)$/i;
const VARIABLES: Record<Manager, RegExp> = {
  pip: /^(PIP_(.*INDEX.*|FIND_LINKS|.*CERT|TRUSTED_HOST|PROXY|.*TIMEOUT|RETRIES|CONFIG_FILE)|(REQUESTS|CURL)_CA_BUNDLE)$/,
  uv: /^(UV_(.*INDEX.*|FIND_LINKS|NATIVE_TLS|SYSTEM_CERTS|INSECURE_HOST|HTTP_.*|EXCLUDE_NEWER|CONFIG_FILE)|SSL_CLIENT_CERT)$/,
  npm: /^(npm_config_(.*registry|.*proxy|ca|cafile|strict[-_]ssl|userconfig|globalconfig|fetch.*|before|.*_auth.*)|NODE_EXTRA_CA_CERTS)$/i,
};
const PATH_SETTING =
  /(?:cert\w*|ca_?(?:file|bundle)|keyfile|find.links|netrc)\s*[=:][\s"'[]*(?:file:\/\/)?(\/[^\s"']+)/gi;

export function indexSettings(manager: Manager, writable: string[]): IndexSettings {
  const usable = (path: string | undefined): path is string =>
    path !== undefined && entryAt(path) !== undefined && !isChangeable(path, writable);
  const files = settingsFiles(manager).filter(usable);
  const text = files.map(readSettings).join("\n");
  // An .npmrc usually leaves its token to a variable.
  const quoted = [...text.matchAll(/\$\{(\w+)\??\}/g)].map((match) => match[1]);
  const variables = Object.entries(process.env).flatMap(([name, value]) =>
    value && (SHARED.test(name) || VARIABLES[manager].test(name) || quoted.includes(name)) ? [[name, value]] : [],
  );
  const all = [text, ...variables.map((pair) => pair.join("="))].join("\n");
  const named = [...all.matchAll(PATH_SETTING)].map((match) => match[1]);
  return {
    env: Object.fromEntries(variables),
    read: [...files, ...[...named, join(homedir(), ".netrc")].filter(usable)],
    hosts: [...all.matchAll(/https?:\/\/(?:[^\s/@]*@)?([^\s/"']+)/g)].map((match) => String(match[1]).toLowerCase()),
    namesIndex: /^[^#;=\n]*index/im.test(all),
  };
}

function settingsFiles(manager: Manager): (string | undefined)[] {
  const { env } = process;
  const home = homedir();
  const config = env.XDG_CONFIG_HOME || join(home, ".config");
  if (manager === "uv") return ["/etc/uv/uv.toml", join(config, "uv/uv.toml"), env.UV_CONFIG_FILE];
  if (manager === "pip") {
    const folders = [
      "/etc",
      "/etc/xdg/pip",
      `${home}/.pip`,
      `${config}/pip`,
      `${home}/Library/Application Support/pip`,
    ];
    return [...folders.map((folder) => join(folder, "pip.conf")), env.PIP_CONFIG_FILE];
  }
  const chosen = Object.keys(env).filter((name) => /^npm_config_(user|global)config$/i.test(name));
  const global = join(dirname(dirname(process.execPath)), "etc/npmrc");
  return ["/etc/npmrc", global, join(home, ".npmrc"), ...chosen.map((name) => env[name])];
}
