import { present, QueryError } from '#common';
import type { Kernel, NativeColumn } from '#kernel';
import { Mounts, type Schemas, type TableScan } from '#parts';
import {
  checkOrderIsOpen,
  checkRowOrderIsOpen,
  Declined,
  Describer,
  decline,
  type Fragment,
  findSetting,
  isOn,
  meaningfulSetting,
  orReason,
  type ReadOptions,
  together,
} from '#planner';
import {
  type Expr,
  identifier,
  mapChildren,
  mapSelect,
  nullLiteral,
  printExpr,
  type Select,
  type Setting,
  update,
} from '#sql';
import { ColumnCache, Lease } from './columns/cache.ts';
import { loadGiven } from './columns/given.ts';
import { Heap, heapBytesMax, zeroBytes } from './columns/heap.ts';
import { Loader } from './columns/loader.ts';
import { checkSteady } from './columns/steady.ts';
import { Deputy } from './deputy/deputy.ts';
import { explainJoin } from './joins/explain.ts';
import { Joins, type Opened } from './joins/joins.ts';
import type { RunSubquery } from './joins/results.ts';
import { explainPlan } from './plan/explain.ts';
import type { Plan } from './plan/plan.ts';
import { Plans } from './plan/plans.ts';
import { type Answer, finish, type OutputOptions } from './result/finish.ts';
import { isLate, keepsFields, Located, lateForm } from './rows/late.ts';
import { isWhole, RowCounts } from './rows/row-counts.ts';
import { Executor } from './runtime/executor.ts';

export interface EngineOptions {
  readonly kernel: Kernel;
  /** With schemas alone, it can run only over columns that it is given. */
  readonly mounts: Mounts | Schemas;
  readonly threads: number;
  /** For columns and the tables of running scans together. */
  readonly memoryBytesMax: number;
  /** A query whose columns would take longer to load runs on the kernel. Without it, every query waits. */
  readonly loadWaitMsMax?: number;
}

export interface RunOptions extends ReadOptions, Pick<OutputOptions, 'valuesMax'> {
  readonly nowMs?: number;
  /** Without it, a query with joins or subqueries is declined. */
  readonly runSubquery?: RunSubquery;
  /** Whether the caller has a use for `Located`. */
  readonly canLocate?: () => boolean;
}

/** The rest of the memory is kept for the tables of running scans. */
const columnShare = 0.75;
const busyQueriesMin = 3;

interface Accepted {
  /** Without its settings. */
  readonly select: Select;
  readonly tables: readonly TableScan[];
  readonly settings: readonly Setting[];
  /** Set if it reads this table, and needs no join for it. */
  readonly table?: TableScan;
}

const readsOneTable = (select: Select) => {
  let isPlain = select.from?.source.kind === 'table' && !select.joins?.length;
  const visit = (expr: Expr): Expr => {
    isPlain &&= expr.kind !== 'subquery';
    return mapChildren(expr, visit);
  };
  const isCommon = select.with?.some(({ kind }) => kind === 'commonTable');
  mapSelect(select, { expr: visit });
  return isPlain && !isCommon;
};

/** Runs scans, joins, filters, groupings and top-N as generated WebAssembly. Throws `Declined` for anything else. */
export class CompiledEngine {
  readonly #options: EngineOptions;
  readonly #cache: ColumnCache;
  readonly #loader: Loader | undefined;
  readonly #executor: Executor;
  readonly #describer = new Describer();
  readonly #rowCounts = new RowCounts();
  readonly #plans: Plans;
  readonly #joins: Joins | undefined;
  readonly #deputy: Deputy | undefined;
  #running = 0;

  constructor(options: EngineOptions) {
    const { kernel, mounts, threads } = options;
    const bytes = Math.min(options.memoryBytesMax, heapBytesMax - zeroBytes);
    const heap = Heap.create(bytes);
    this.#options = options;
    this.#cache = new ColumnCache(heap, columnShare * bytes, options);
    this.#loader = mounts instanceof Mounts ? new Loader(kernel, mounts, threads) : undefined;
    this.#executor = new Executor(heap, threads);
    this.#deputy = threads > 1 ? new Deputy(heap) : undefined;
    this.#plans = new Plans(kernel, mounts, this.#describer);
    const [loader, plans, describer] = [this.#loader, this.#plans, this.#describer];
    this.#joins =
      loader && mounts instanceof Mounts ? new Joins({ kernel, mounts, describer, plans, loader }) : undefined;
  }

  /** `given` are blocks that stand in for the parts of the fragment's table. */
  async run(
    fragment: Fragment,
    { format, isPartial, valuesMax, nowMs = Date.now(), runSubquery, canLocate }: RunOptions,
    signal: AbortSignal,
    given?: readonly NativeColumn[][],
  ): Promise<Answer & { readonly plan: Plan }> {
    const startedMs = performance.now();
    const accepted = this.#accept(fragment);
    const { table, settings } = accepted;
    if (settings.length > 0) await this.#checkValues(settings);
    const limit = (name: string) => Number(findSetting(settings, name)) || Number.POSITIVE_INFINITY;
    const limits = { threadsMax: limit('max_threads'), bytesMax: limit('max_memory_usage') };
    const quotesWideIntegers = isOn(settings, 'output_format_json_quote_64bit_integers', false);
    const output = { format, isPartial, valuesMax, quotesWideIntegers, startedMs };
    const lease = new Lease(this.#cache);
    this.#running++;
    try {
      const running = { lease, signal, checkPlan: (plan: Plan) => this.#rowCounts.check(plan) };
      const opened = table
        ? await this.#open(accepted, table, { nowMs, canLocate }, running, given)
        : await this.#joinsFor(runSubquery && !given).open(
            { ...accepted, nowMs },
            { ...running, runSubquery: present(runSubquery) },
          );
      const { bound, loaded, written, statistics: earlier } = opened;
      const { plan } = bound;
      // With other queries waiting for this thread, the deputy's time is cheaper than its own.
      const isBusy = this.#running >= busyQueriesMin && table && !given && !isLate(plan) && !isWhole(plan);
      const delegated = isBusy && (await this.#deputy?.run(bound, loaded, limits.bytesMax, output));
      if (delegated) return { plan, kind: 'written', body: delegated.body, statistics: delegated.statistics };
      return await this.#rowCounts.run(written ?? plan, plan, (tried, checkRows) =>
        this.#executor.scan({ ...bound, plan: tried }, { loaded, lease }, limits, signal, (relation, statistics) => {
          checkRows(relation.records.length, statistics);
          if (isLate(plan)) throw new Located(relation, present(table), statistics);
          return { plan, ...finish(bound, relation, earlier ? together(earlier, statistics) : statistics, output) };
        }),
      );
    } finally {
      this.#running--;
      lease.release();
    }
  }

  /** The plan that `run` would start with, and its steps in words. */
  async explain(fragment: Fragment): Promise<{ readonly plan: Plan; readonly steps: string[] }> {
    const accepted = this.#accept(fragment);
    const { select, table, settings } = accepted;
    if (settings.length > 0) await this.#checkValues(settings);
    if (!table) {
      const { way, plan } = await this.#joinsFor(true).written({ ...accepted, nowMs: Date.now() });
      return { plan, steps: [...explainJoin(way), ...explainPlan(plan)] };
    }
    const plan = await this.#plans.written(select, table);
    checkSteady(plan.leaves, table, this.#options.kernel.vocabulary);
    return { plan, steps: explainPlan(plan) };
  }

  async close(): Promise<void> {
    await Promise.all([this.#executor.close(), this.#deputy?.close(), this.#cache.routines.close()]);
  }

  #accept({ query, tables, lookups, settings: outer }: Fragment): Accepted {
    if (query.kind !== 'select' || tables.length === 0) decline('it is no SELECT from a stored table');
    const select = update(query, { settings: undefined });
    const settings = query.settings ? [...outer, ...query.settings] : outer;
    const meaningful = meaningfulSetting(settings, { query, tables }, this.#options.kernel.vocabulary);
    if (meaningful) decline(`it sets ${meaningful}`);

    if (lookups?.length) decline('it uses a dictionary or a Join table');
    const table = tables.length === 1 && readsOneTable(select) ? tables[0] : undefined;
    // The rows of a share, or of partial results, are not the table's own.
    if (table && table.parts.length > 0 && !table.isShare) checkOrderIsOpen(select, settings, table);
    return { select, tables, table, settings };
  }

  #joinsFor(canRunSubqueries: boolean | undefined): Joins {
    return (canRunSubqueries && this.#joins) || decline('it has a join or a subquery');
  }

  async #open(
    { select, settings }: Accepted,
    table: TableScan,
    { nowMs, canLocate }: { readonly nowMs: number; readonly canLocate?: () => boolean },
    { lease, signal }: { readonly lease: Lease; readonly signal: AbortSignal },
    given: readonly NativeColumn[][] | undefined,
  ): Promise<Opened> {
    const bound = await this.#plans.find(select, table, nowMs);
    const { plan } = bound;
    const { scan } = plan;
    checkSteady(plan.leaves, table, this.#options.kernel.vocabulary);
    if (scan.kind === 'topRows' && (scan.isWhole || scan.order.length === 0)) {
      // Given rows may be in an order that the query means to keep.
      if (given) decline('it only filters the rows of another step');
      checkRowOrderIsOpen(settings, table.parts);
    }
    if (given) {
      const held = table.schema.columns.map(({ name }) => printExpr(identifier(name)));
      return { bound, loaded: loadGiven(given, held, plan.leaves, lease) };
    }

    this.#rowCounts.check(plan);
    const load = async (form: Plan): Promise<Opened> => ({
      bound: form === plan ? bound : { ...bound, plan: form },
      loaded: await present(this.#loader).load(table, form.leaves, lease, signal),
      written: plan,
    });
    const late = lateForm(plan);
    if (!isLate(late)) return load(plan);
    const keeps = late !== plan && keepsFields(plan, table, this.#rowCounts.areFew(plan), this.#cache.bytesMax);
    const whole = keeps ? await orReason(load(plan)) : new Declined('the kernel reads the columns that it selects');
    if (!(whole instanceof Declined)) return whole;
    if (table.computed || !canLocate?.()) throw whole;
    return load(late);
  }

  /** A setting that means nothing to us can still have a value that the kernel refuses. */
  async #checkValues(settings: readonly Setting[]): Promise<void> {
    const trial: Select = { kind: 'select', columns: [nullLiteral], settings };
    await this.#describer.header(await this.#options.kernel.process(), trial).catch((error) => {
      if (error instanceof QueryError) decline(error.message);
      throw error;
    });
  }
}
