/** Each change of a joined table voids all of a cube's pieces. This keeps one that changes often from wasting builds. */

const quietMs = { min: 1000, max: 1_800_000, factor: 4 };
/** Pieces have paid off once they were usable for this many times as long as their build took. */
const payoff = 3;

export class Churn {
  #joined?: string;
  #seenMs = 0;
  #changedMs = Number.NEGATIVE_INFINITY;
  #quietMs = quietMs.min;
  /** On the joined tables as they are. */
  #spentMs = 0;

  /** To be called often. `isBuilding` holds for the time since the last call. */
  see(joined: string, isBuilding: boolean, nowMs: number): void {
    if (isBuilding) this.#spentMs += nowMs - this.#seenMs;
    if (this.#joined !== undefined && joined !== this.#joined) {
      const hasPaid = nowMs - this.#changedMs - this.#quietMs >= (1 + payoff) * this.#spentMs;
      if (hasPaid) this.#quietMs = Math.max(quietMs.min, this.#quietMs / quietMs.factor);
      else if (this.#spentMs > 0) this.#quietMs = Math.min(quietMs.max, this.#quietMs * quietMs.factor);
      [this.#changedMs, this.#spentMs] = [nowMs, 0];
    }
    [this.#joined, this.#seenMs] = [joined, nowMs];
  }

  /** Whether the joined tables have been still for long enough to build on them. */
  isQuiet(nowMs: number): boolean {
    return nowMs >= this.#changedMs + this.#quietMs;
  }
}
