/** Working out what is due blocks the event loop, so all cubes together get a small share of its time. */

const share = 0.05;
/** So much planning can be done at a stretch. */
const burstMs = 25;

export class PlanningPace {
  #paidOffMs = 0;

  allows(nowMs: number): boolean {
    return nowMs >= this.#paidOffMs - burstMs / share;
  }

  spend(startedMs: number, endedMs: number): void {
    this.#paidOffMs = Math.max(this.#paidOffMs, startedMs) + (endedMs - startedMs) / share;
  }
}
