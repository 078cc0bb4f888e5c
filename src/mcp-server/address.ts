export const TOKEN_VARIABLE = "CELLHOST_MCP_TOKEN";

export function httpUrl(port: number): string {
  return `http://127.0.0.1:${port}/mcp`;
}
