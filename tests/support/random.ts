/** A seeded generator (xorshift32), so that a failing schedule can be run again. */
export class Random {
  #state;

  constructor(seed) {
    this.#state = Math.imul(seed + 1, 0x9e3779b1) | 1;
  }

  /** A whole number from 0 up to, but not including, `bound`. */
  below(bound) {
    this.#state ^= this.#state << 13;
    this.#state ^= this.#state >>> 17;
    this.#state ^= this.#state << 5;
    return Math.floor((this.#state >>> 0) / 2 ** 32 * bound);
  }

  chance(probability) {
    return this.below(1e6) < probability * 1e6;
  }

  pick(items) {
    return items[this.below(items.length)];
  }
}
