/** All the choices of a campaign, from its seed. */
export class Dice {
  #state: number;

  constructor(seed: number) {
    this.#state = Math.imul(seed, 0x9e3779b1);
  }

  below(limit: number): number {
    this.#state = (Math.imul(this.#state, 1664525) + 1013904223) >>> 0;
    return Math.floor((this.#state / 2 ** 32) * limit);
  }

  toss(): boolean {
    return this.below(2) === 0;
  }

  pick<T>(items: readonly T[]): T {
    return items[this.below(items.length)] as T;
  }

  /** Deals every item once before it deals any again, so that a short campaign misses none. */
  deck<T>(items: readonly T[]): () => T {
    let rest: T[] = [];
    return () => {
      if (rest.length === 0) rest = [...items];
      return rest.splice(this.below(rest.length), 1)[0] as T;
    };
  }
}
