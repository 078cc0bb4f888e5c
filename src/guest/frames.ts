// What the host sends to a guest. docs/protocol.md describes each frame. What comes back is not trusted, so it has no types.
import type { Language } from "../core/cell.ts";
import type { Json } from "../core/json.ts";
import type { GlobalTools } from "../core/tool.ts";
import type { RecordedValues } from "../core/values.ts";

export interface Hello {
  language: Language;
  seed: number;
  spool: string;
  /** The file in which the supervisor notes how processes ended. */
  exits: string;
  standby: boolean;
  memoryMb: number;
  preload: string[];
  functions: Record<string, string[]>;
  toolbox: string[];
  packages: string;
}

export interface Save {
  t: "save";
  known: string[];
}

export type Query = { t: "get"; name: string } | { t: "variables" } | { t: "complete"; code: string };

/** A large value goes by a file in the spool, which holds JSON, or with `text` the string itself. */
export type Carried = { value?: Json; file?: string; text?: true };

/** `Root` is the guest's own part of a checkpoint. */
export type Request<Root = Json> =
  | {
      t: "run";
      step: number;
      code: string;
      language?: Language;
      globals?: GlobalTools;
      toolNames?: string[][];
      saving?: boolean;
      recorded?: RecordedValues;
    }
  | ({ t: "set"; step: number; name: string; encoding?: "base64" } & Carried)
  | Query
  | { t: "toolbox" }
  | Save
  | { t: "restore"; step: number; root: Root };

export interface Reply {
  t: "reply";
  id: number;
  outcome: { kind: "returned"; value: Json; encoding?: "json" } | { kind: "failed"; code: string; message: string };
}

export type MainFrame = ({ t: "hello"; nonce: string } & Hello) | (Request & { id: number }) | Reply;

export interface WatchdogFrame {
  t: "interrupt" | "nudge";
  id: number;
}

export type StandbyRequest = ((Save | Query) & { timeoutMs: number }) | { t: "promote"; token: string };

export type SideFrame = WatchdogFrame | (StandbyRequest & { id: number; to: number; step: number });
