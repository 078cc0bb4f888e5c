import type { Cell } from "./cell.ts";

const GRAVITY: Cell["state"][] = ["kept", "rolledBack", "restored", "lost"];

/** What the next result has to say of the session. Of two events before one result, the graver names the state. */
export class PendingNotices {
  #state: Cell["state"] = "kept";
  readonly #notices = new Set<string>();

  add(state: Cell["state"], notices: string[]): void {
    if (GRAVITY.indexOf(state) > GRAVITY.indexOf(this.#state)) this.#state = state;
    for (const notice of notices) this.#notices.add(notice);
  }

  peek(): Pick<Cell, "state" | "notices"> {
    return { state: this.#state, notices: [...this.#notices] };
  }

  take(): Pick<Cell, "state" | "notices"> {
    const pending = this.peek();
    this.#state = "kept";
    this.#notices.clear();
    return pending;
  }
}
