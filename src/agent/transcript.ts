import { clipBytes } from "../core/text.ts";
import type { Message } from "../models/model.ts";

interface Turn {
  reply: string;
  feedback: string;
}

/** What the model has said and been told. It only grows at the end, so prompt caches hold, until it is compacted. */
export class Transcript {
  readonly #task: string;
  readonly #turns: Turn[] = [];
  #digests: string[] = [];
  #folded = 0;

  constructor(task: string) {
    this.#task = task;
  }

  add(reply: string, feedback: string): void {
    // Providers refuse an empty message.
    this.#turns.push({ reply: reply.trim() || "(no reply)", feedback });
  }

  messages(): Message[] {
    const earlier =
      `\n\nYour first ${this.#folded} turns were shortened to save room. Their variables still exist.\n` +
      this.#digests.join("\n");
    return [
      { role: "user", content: this.#task + (this.#folded > 0 ? earlier : "") },
      ...this.#turns.flatMap(({ reply, feedback }): Message[] => [
        { role: "assistant", content: reply },
        { role: "user", content: feedback },
      ]),
    ];
  }

  /** The characters that the turns take up, beyond the task. */
  get size(): number {
    const texts = [...this.#digests, ...this.#turns.flatMap(({ reply, feedback }) => [reply, feedback])];
    return texts.reduce((sum, text) => sum + text.length, 0);
  }

  /**
   * Folds the oldest turns into short digests until the rest fits. No model is asked for a summary: the work is in
   * the session's variables, and this costs nothing and comes out the same when the run is resumed.
   */
  compact(maxChars: number): void {
    while (this.size > maxChars && this.#turns.length > 1) {
      const { reply, feedback } = this.#turns.shift() as Turn;
      this.#digests.push(`Turn ${++this.#folded}: ${clipBytes(reply, 200)}\nResult: ${clipBytes(feedback, 200)}`);
      this.#digests = this.#digests.slice(-Math.max(1, Math.floor(maxChars / 1500)));
    }
    const [last] = this.#turns;
    if (!last || this.size <= maxChars) return;
    this.#turns[0] = { reply: clipBytes(last.reply, maxChars / 5), feedback: clipBytes(last.feedback, maxChars / 5) };
  }
}
