/**
 * Node accepts one connection in each turn of its event loop. If a turn also served every request that was ready, a
 * thousand busy connections would keep new ones waiting for minutes. So requests start in order, a few in each turn.
 */

/** Many enough to share the cost of a turn, and few enough that one lasts about a millisecond or two. */
const startsPerTurnMax = 10;

export class Turns {
  /** About one for each connection. */
  readonly #waiting: (() => unknown)[] = [];
  #isAccepting = false;

  /** More connections may be waiting behind this one, so the turn is cut short. */
  noteConnection(): void {
    this.#isAccepting = true;
  }

  add(start: () => unknown): void {
    if (this.#waiting.push(start) === 1) setImmediate(this.#run);
  }

  readonly #run = () => {
    const due = this.#waiting.splice(0, this.#isAccepting ? 1 : startsPerTurnMax);
    this.#isAccepting = false;
    if (this.#waiting.length > 0) setImmediate(this.#run);
    for (const start of due) start();
  };
}
