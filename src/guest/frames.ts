// What the host sends to a guest. docs/protocol.md describes each frame. What comes back is not trusted, so it has no types.
import type { Language } from "../core/cell.ts";
import type { Encoding, Json } from "../core/json.ts";
import type { GlobalTools, Returned } from "../core/tool.ts";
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
  /** The steps of a `hold`, which a guest may do too. It then answers with `held`. */
  hold?: number[];
}

export type Query =
  { t: "get"; name: string; encoding?: "tagged" } | { t: "variables" } | { t: "complete"; code: string };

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
      tagged?: string[];
      toolNames?: string[][];
      saving?: boolean;
      recorded?: RecordedValues;
    }
  | ({ t: "set"; step: number; name: string; encoding?: Encoding } & Carried)
  | Query
  | { t: "toolbox" }
  | Save
  | { t: "renew"; step: number }
  | { t: "hold"; steps: number[] }
  | { t: "rewind"; step: number; from: number }
  | { t: "restore"; step: number; root: Root };

export interface Reply {
  t: "reply";
  id: number;
  outcome: Pick<Returned, "kind" | "value" | "encoding"> | { kind: "failed"; code: string; message: string };
}

export type MainFrame = ({ t: "hello"; nonce: string } & Hello) | (Request & { id: number }) | Reply;

export interface WatchdogFrame {
  t: "interrupt" | "nudge";
  id: number;
}

export type StandbyRequest = ((Save | Query) & { timeoutMs: number }) | { t: "promote"; token: string };

export type SideFrame = WatchdogFrame | (StandbyRequest & { id: number; to: number; step: number });
