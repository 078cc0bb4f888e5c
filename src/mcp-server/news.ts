import type { RunEvent } from "../core/events.ts";
import type { Session } from "../session/public.ts";
import type { Cells } from "./cells.ts";
import { titleOf } from "./session-address.ts";

/** What the user has undone or restored. The model's next reply has it, whichever session that is from. */
export class News {
  readonly #cells: Cells;
  /** The runs that may have some. Each session keeps its own until it is taken, so a restart loses none. */
  readonly #changed = new Set<string>();

  constructor(cells: Cells) {
    this.#cells = cells;
  }

  hear(event: RunEvent): void {
    if ((event.type === "session.undone" || event.type === "session.restored") && event.by === "user")
      this.#changed.add(event.runId);
  }

  /** `also` may have news from before this server had it open. */
  async take(...also: Session[]): Promise<string[]> {
    const open = this.#changed.size + also.length > 0 ? await this.#cells.all() : [];
    const changed = open.map(({ session }) => session).filter(({ runId }) => this.#changed.delete(runId));
    const take = async (session: Session) => {
      const notices = await session.takeNotices();
      const address = open.length > 1 && open.find((each) => each.session === session)?.address;
      return notices.map((it) => (address && it.startsWith("The user ") ? `In ${titleOf(address)}: ${it}` : it));
    };
    const notices = await Promise.allSettled([...new Set([...changed, ...also])].map(take));
    return notices.flatMap((each) => (each.status === "fulfilled" ? each.value : []));
  }
}
