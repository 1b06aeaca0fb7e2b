/** A SELECT with no LIMIT is ours only if few rows pass its filter. This remembers how many did. */
import { memoize } from '#common';
import { Declined, decline, type ReadStatistics } from '#planner';
import type { Opening } from '../opening.ts';
import type { Plan } from '../plan/plan.ts';

interface Experience {
  /** The plan with room for more rows, if its scan is long enough to be worth their handling. */
  roomy?: Plan;
  wasFew: boolean;
  /** Queries to leave to the kernel before the next try, and how many after another failure. */
  skips: number;
  nextSkips: number;
}

/** The scan found more rows than it had room for. */
export class TooManyRows extends Declined {
  constructor() {
    super('many rows pass its filter');
  }
}

/** The kernel scans this many rows in the time that we take to write one value. */
const rowsPerValue = 100;
const roomyRowsMax = 50_000;
const skipsMax = 64;

export const isWhole = ({ scan }: Plan) => scan.kind === 'topRows' && scan.isWhole;

export class RowCounts {
  readonly #known = new WeakMap<Plan, Experience>();

  /** Whether the plan is sure, or has been seen, to give few rows. */
  areFew(plan: Plan): boolean {
    return !isWhole(plan) || this.#of(plan).wasFew;
  }

  /** Declines if the plan gave too many rows of late. */
  check(plan: Plan, { isStep }: Pick<Opening, 'isStep'>): void {
    if (isStep && isWhole(plan)) decline('it only filters the rows that another SELECT reads');
    if (isWhole(plan) && this.#of(plan).skips-- > 0) decline('many rows passed its filter of late');
  }

  /**
   * Runs `scan` with enough room. `written` is the plan of the query, and `plan` a form of it. `scan` must call `check`
   * with what it found.
   */
  async run<T>(
    written: Plan,
    plan: Plan,
    scan: (plan: Plan, check: (rows: number, read: ReadStatistics) => void) => Promise<T>,
  ): Promise<T> {
    if (!isWhole(plan) || plan.scan.kind !== 'topRows') return scan(plan, () => undefined);
    const [own, known] = [plan.scan, this.#of(written)];
    const form = this.#of(plan);
    let worthRows = 0;
    const attempt = (tried: Plan) =>
      scan(tried, (rows, { rowsRead }) => {
        worthRows = Math.min(roomyRowsMax, Math.floor(rowsRead / rowsPerValue / plan.header.length));
        if (tried.scan.kind === 'topRows' && rows >= tried.scan.count) throw new TooManyRows();
        if (rows < own.count) form.roomy = undefined;
        Object.assign(known, { wasFew: true, nextSkips: 1 });
      });
    const room = () => (form.roomy?.scan.kind === 'topRows' ? form.roomy.scan.count : own.count);
    for (;;) {
      try {
        return await attempt(form.roomy ?? plan);
      } catch (error) {
        if (!(error instanceof TooManyRows)) throw error;
        if (worthRows >= 2 * room()) {
          form.roomy = { ...plan, scan: { ...own, count: worthRows } };
          continue;
        }
        Object.assign(known, {
          wasFew: false,
          skips: known.nextSkips,
          nextSkips: Math.min(4 * known.nextSkips, skipsMax),
        });
        throw error;
      }
    }
  }

  #of(plan: Plan): Experience {
    return memoize(this.#known, plan, () => ({ wasFew: false, skips: 0, nextSkips: 1 }));
  }
}
