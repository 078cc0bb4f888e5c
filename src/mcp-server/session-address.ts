import type { Language } from "../core/cell.ts";

/** The session that a request asks for. Without a name it is the default one of the language. */
export interface Address {
  language?: Language;
  name?: string;
  /** The client that asks. */
  client: string;
}

export function titleOf({ language = "python", name }: Address): string {
  return name === undefined ? `the default ${language} session` : `the session "${name}"`;
}
