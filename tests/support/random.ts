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

  /** Fewer than `bound` of the pieces, joined. */
  text(pieces, bound) {
    return Array.from({ length: this.below(bound) }, () => this.pick(pieces)).join("");
  }
}

/** Runs `check(random, seed)` for each of `count` seeds in turn, and names the one that fails. */
export async function forEachSeed(count, check) {
  for (let seed = 0; seed < count; seed++) {
    try {
      await check(new Random(seed), seed);
    } catch (cause) {
      throw new Error(`Seed ${seed} fails`, { cause });
    }
  }
}
