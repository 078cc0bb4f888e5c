import { CellhostError } from "../../core/errors.ts";
import { httpUrl, TOKEN_VARIABLE } from "../../mcp-server/address.ts";

// biome-ignore lint/suspicious/noTemplateCurlyInString: it is the editor's to fill in.
export const WORKSPACE_PLACEHOLDER = "${workspaceFolder}";

/** Where each client keeps its servers. */
export const CLIENT_FILES = {
  "claude-code": ".mcp.json in your project",
  "claude-desktop": "claude_desktop_config.json (Settings, Developer, Edit Config)",
  codex: "~/.codex/config.toml",
  cursor: ".cursor/mcp.json in your project or your home folder",
  vscode: ".vscode/mcp.json in your project",
};
export type Client = keyof typeof CLIENT_FILES;

/** They are the user's to make, so they are printed as comments. */
const CODEX_CHOICES = [
  '# default_tools_approval_mode = "approve"  # Runs cells unasked. Without it, "codex exec" refuses every cell.',
  "# required = true  # Waits for cellhost. Without it, Codex may start without these tools.",
];

/** The text that makes a client start this program. Codex passes on only the `variables` that its entry names. */
export function stdioConfig(client: Client, command: string, given: string[], variables: string[]): string {
  // Cursor does not promise to start a server in the project.
  const placeholder = client === "cursor" && !given.includes("--workspace");
  const args = placeholder ? [...given, "--workspace", WORKSPACE_PLACEHOLDER] : given;
  if (client === "codex") return render(client, { command, args, env_vars: variables });
  return render(client, { ...(client !== "claude-desktop" && { type: "stdio" }), command, args });
}

/** The text that points a client at a running server. It names the token's variable, and so holds no secret. */
export function httpConfig(client: Client, port: number): string {
  if (client === "claude-desktop") {
    throw new CellhostError("invalid_argument", "Claude Desktop's file takes only stdio servers. Leave out --http.");
  }
  if (port === 0) throw new CellhostError("invalid_argument", "A client needs a fixed port. Give another --port.");
  const url = httpUrl(port);
  if (client === "codex") return render(client, { url, bearer_token_env_var: TOKEN_VARIABLE });
  const headers = { Authorization: `Bearer \${${client === "claude-code" ? "" : "env:"}${TOKEN_VARIABLE}}` };
  return render(client, { ...(client !== "cursor" && { type: "http" }), url, headers });
}

function render(client: Client, entry: object): string {
  if (client !== "codex") {
    return JSON.stringify({ [client === "vscode" ? "servers" : "mcpServers"]: { cellhost: entry } }, null, 2);
  }
  // JSON's strings, and its arrays of them, are TOML's too.
  const lines = Object.entries(entry).map(([key, value]) => `${key} = ${JSON.stringify(value)}`);
  return ["[mcp_servers.cellhost]", ...lines, ...CODEX_CHOICES].join("\n");
}
