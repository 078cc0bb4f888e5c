import type { JsonObject } from "../core/json.ts";
import type { ServerHealth, Tool } from "../core/tool.ts";
import type { HostTool } from "../core/tool-options.ts";

export type { ServerHealth };

/** A tool as its source gives it. The catalogue adds its place, and words its errors in a cell's language. */
export interface ToolSpec extends Omit<Tool, "path" | "callable" | "check"> {
  /** The raw name, without the namespace. */
  name: string;
  /** cellhost added it to a server's namespace, so it is not among the server's own tools. */
  added?: true;
  /** Lists what is wrong with the arguments. Default: checks them against `inputSchema`. */
  validate?: Validate;
  accepts?: HostTool["accepts"];
}

export type Validate = (value: JsonObject) => string[] | Promise<string[]>;

/** A namespace whose tools arrive late and may change, such as an MCP server. No method rejects. */
export interface ToolSource {
  readonly name: string;
  /** Stays the same array until the tools change. */
  readonly tools: readonly ToolSpec[];
  /** Set by the catalogue. The source calls it when its tools have changed, and when a start has ended. */
  onChange?: () => void;
  health(): ServerHealth;
  /** Waits for any start or listing that is under way. */
  ready(): Promise<void>;
  /** Lists the tools again, connecting first if need be. */
  refresh(): Promise<void>;
  close(): Promise<void>;
}
