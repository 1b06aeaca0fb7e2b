/** Opens a SELECT over one table. */
import { present } from '#common';
import type { NativeColumn, Vocabulary } from '#kernel';
import type { TableScan } from '#parts';
import { checkRowOrderIsOpen, Declined, decline, orReason } from '#planner';
import { identifier, printExpr } from '#sql';
import type { Accepted } from './accept.ts';
import { loadGiven } from './columns/given.ts';
import type { Loader } from './columns/loader.ts';
import { checkSteady } from './columns/steady.ts';
import type { Opened, Opening } from './opening.ts';
import type { Plan } from './plan/plan.ts';
import type { Plans } from './plan/plans.ts';
import { isLate, keepsFields, lateForm } from './rows/late.ts';
import type { RowCounts } from './rows/row-counts.ts';

export interface SingleTablesOptions {
  readonly plans: Plans;
  /** Without it, only given rows can be read. */
  readonly loader?: Loader;
  readonly rowCounts: RowCounts;
  readonly vocabulary: Vocabulary;
}

const onlyFilters = ({ scan }: Plan) => scan.kind === 'topRows' && (scan.isWhole || scan.order.length === 0);

export class SingleTables {
  readonly #options: SingleTablesOptions;

  constructor(options: SingleTablesOptions) {
    this.#options = options;
  }

  async open({ select, settings }: Accepted, table: TableScan, opening: Opening): Promise<Opened> {
    const { plans, loader, rowCounts, vocabulary } = this.#options;
    const { lease, signal } = opening;
    const bound = await plans.find(select, table, opening.nowMs, opening.meet);
    const { plan } = bound;
    checkSteady(plan.leaves, table, vocabulary);
    if (onlyFilters(plan)) checkRowOrderIsOpen(settings, table.parts);
    rowCounts.check(plan, opening);
    const load = async (form: Plan): Promise<Opened> => ({
      bound: form === plan ? bound : { ...bound, plan: form },
      loaded: await present(loader).load(table, form.leaves, lease, signal),
      written: plan,
    });
    const late = lateForm(plan);
    if (!isLate(late)) return load(plan);
    const keeps = late !== plan && keepsFields(plan, table, rowCounts.areFew(plan), lease.cache.bytesMax);
    const whole = keeps ? await orReason(load(plan)) : new Declined('the kernel reads the columns that it selects');
    if (!(whole instanceof Declined)) return whole;
    if (table.computed || !opening.canLocate?.()) throw whole;
    return load(late);
  }

  /** The blocks stand in for the parts of the table. */
  async openGiven({ select }: Accepted, table: TableScan, opening: Opening, blocks: readonly NativeColumn[][]) {
    const bound = await this.#options.plans.find(select, table, opening.nowMs);
    const { plan } = bound;
    // They may be in an order that the query means to keep.
    if (onlyFilters(plan) || isLate(plan)) decline('it only filters the rows of another step');
    const held = table.schema.columns.map(({ name }) => printExpr(identifier(name)));
    return { bound, loaded: loadGiven(blocks, held, plan.leaves, opening.lease), written: plan };
  }
}
