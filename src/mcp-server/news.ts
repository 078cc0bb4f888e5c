import type { RunEvent } from "../core/events.ts";
import { secondHand } from "../core/undo.ts";

const MAX_NOTICES = 30;

/** What the user has undone or restored. The model's next reply has it, whichever session that is from. */
export class News {
  #untold: string[] = [];
  /** By run: what its next cell's result would say again. */
  readonly #known = new Map<string, string[]>();

  get any(): boolean {
    return this.#untold.length > 0;
  }

  hear(event: RunEvent): void {
    if ((event.type !== "session.undone" && event.type !== "session.restored") || event.by !== "user") return;
    const notices = secondHand(event.notices, "user").slice(0, event.type === "session.restored" ? 1 : undefined);
    this.#untold = [...this.#untold, ...notices].slice(-MAX_NOTICES);
    this.#known.set(event.runId, [...(this.#known.get(event.runId) ?? []), ...notices].slice(-10 * MAX_NOTICES));
  }

  take(): string[] {
    return this.#untold.splice(0);
  }

  /** The notices for a cell of this run, with the news first. */
  merge(runId: string, notices: string[]): string[] {
    const known = this.#known.get(runId) ?? [];
    this.#known.delete(runId);
    return [...this.take(), ...notices.filter((notice) => !known.includes(notice))];
  }
}
