import { present, QueryError } from '#common';
import type { Kernel, NativeColumn } from '#kernel';
import { Mounts, type Schemas } from '#parts';
import {
  countsLimitedRows,
  Describer,
  decline,
  type Fragment,
  findSetting,
  fragmentFor,
  isOn,
  type ReadOptions,
  together,
  unlessDeclined,
} from '#planner';
import { nullLiteral, type Select, type Setting } from '#sql';
import { type Accepted, accept } from './accept.ts';
import { ColumnCache } from './columns/cache.ts';
import { Heap, heapBytesMax, zeroBytes } from './columns/heap.ts';
import { Lease } from './columns/lease.ts';
import { Loader } from './columns/loader.ts';
import { checkSteady } from './columns/steady.ts';
import { Deputy } from './deputy/deputy.ts';
import { explainJoin } from './joins/explain.ts';
import { Joins } from './joins/joins.ts';
import { Newcomers } from './newcomers.ts';
import type { Opened, Opening } from './opening.ts';
import { explainPlan } from './plan/explain.ts';
import type { Plan } from './plan/plan.ts';
import { Plans } from './plan/plans.ts';
import { type Answer, finish, type OutputOptions } from './result/finish.ts';
import { isLate, Located } from './rows/late.ts';
import { isWhole, RowCounts } from './rows/row-counts.ts';
import { Executor } from './runtime/executor.ts';
import { SingleTables } from './single-tables.ts';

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

export type RunOptions = ReadOptions &
  Pick<OutputOptions, 'valuesMax'> &
  Partial<Pick<Opening, 'nowMs' | 'runSubquery' | 'canLocate' | 'isStep'>>;

/** The rest of the memory is kept for the tables of running scans. */
const columnShare = 0.75;
const busyQueriesMin = 3;

const runsNoSubquery = () => decline('nothing can run its subquery');

/** Runs scans, joins, filters, groupings and top-N as generated WebAssembly. Throws `Declined` for anything else. */
export class CompiledEngine {
  readonly #options: EngineOptions;
  readonly #cache: ColumnCache;
  readonly #executor: Executor;
  readonly #describer = new Describer();
  readonly #rowCounts = new RowCounts();
  readonly #plans: Plans;
  readonly #singleTables: SingleTables;
  readonly #joins: Joins | undefined;
  readonly #newcomers: Newcomers;
  readonly #deputy: Deputy | undefined;
  #running = 0;

  constructor(options: EngineOptions) {
    const { kernel, mounts, threads } = options;
    const bytes = Math.min(options.memoryBytesMax, heapBytesMax - zeroBytes);
    const heap = Heap.create(bytes);
    this.#options = options;
    this.#cache = new ColumnCache(heap, columnShare * bytes, options);
    const loader = mounts instanceof Mounts ? new Loader(kernel, mounts, threads) : undefined;
    this.#executor = new Executor(heap, threads);
    this.#deputy = threads > 1 ? new Deputy(heap) : undefined;
    this.#plans = new Plans(kernel, mounts, this.#describer);
    const shared = { plans: this.#plans, rowCounts: this.#rowCounts, describer: this.#describer };
    this.#singleTables = new SingleTables({ ...shared, loader, vocabulary: kernel.vocabulary });
    this.#joins = loader && mounts instanceof Mounts ? new Joins({ ...shared, kernel, mounts, loader }) : undefined;
    this.#newcomers = new Newcomers(
      this.#cache.backlog,
      (table, sql) => loader?.holds(table, sql, this.#cache) === true,
    );
  }

  /** `given` are blocks that stand in for the parts of the fragment's table. */
  async run(
    fragment: Fragment,
    options: RunOptions,
    signal: AbortSignal,
    given?: readonly NativeColumn[][],
  ): Promise<Answer & { readonly plan: Plan }> {
    const startedMs = performance.now();
    const {
      format,
      isPartial,
      valuesMax,
      nowMs = Date.now(),
      runSubquery = runsNoSubquery,
      canLocate,
      isStep,
    } = options;
    const accepted = accept(fragment, this.#options.kernel.vocabulary);
    const { table, settings } = accepted;
    const limit = (name: string) => Number(findSetting(settings, name)) || Number.POSITIVE_INFINITY;
    const limits = { threadsMax: limit('max_threads'), bytesMax: limit('max_memory_usage') };
    const quotesWideIntegers = isOn(settings, 'output_format_json_quote_64bit_integers', false);
    const output = { format, isPartial, valuesMax, quotesWideIntegers, startedMs };
    const lease = new Lease(this.#cache);
    const opening: Opening = {
      lease,
      signal,
      nowMs,
      runSubquery,
      canLocate,
      isStep,
      countsLimitedRows: countsLimitedRows(format),
      rehearse: (query) => this.#rehearse(fragmentFor(query, fragment)),
      meet: (shape) =>
        this.#newcomers.meet(shape, accepted, signal, () => this.#rehearse(fragment, { canLocate, isStep })),
    };
    this.#running++;
    try {
      const { bound, loaded, written, statistics: earlier } = await this.#open(accepted, opening, given);
      if (settings.length > 0) await this.#checkValues(settings);
      const { plan } = bound;
      // With other queries waiting for this thread, the deputy's time is cheaper than its own.
      const isBusy = this.#running >= busyQueriesMin && table && !given && !isLate(plan) && !isWhole(plan);
      const delegated = isBusy && (await this.#deputy?.run(bound, loaded, limits.bytesMax, output));
      if (delegated) return { plan, kind: 'written', body: delegated.body, statistics: delegated.statistics };
      return await this.#rowCounts.run(written, plan, (tried, checkRows) =>
        this.#executor.scan({ ...bound, plan: tried }, { loaded, lease }, limits, signal, (relation, statistics) => {
          checkRows(relation.records.length, statistics);
          if (isLate(plan)) throw new Located(relation, present(table));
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
    const { vocabulary } = this.#options.kernel;
    const accepted = accept(fragment, vocabulary);
    const { select, table, settings } = accepted;
    if (settings.length > 0) await this.#checkValues(settings);
    if (!table) {
      const { join, plan } = await present(this.#joins).written(accepted);
      return { plan, steps: [...explainJoin(join), ...explainPlan(plan)] };
    }
    const plan = await this.#plans.written(select, table);
    checkSteady(plan.leaves, table, vocabulary);
    return { plan, steps: explainPlan(plan) };
  }

  async close(): Promise<void> {
    await Promise.all([this.#executor.close(), this.#deputy?.close(), this.#cache.routines.close()]);
  }

  #open(accepted: Accepted, opening: Opening, given?: readonly NativeColumn[][]): Promise<Opened> {
    const { table } = accepted;
    if (!table)
      return this.#joins && !given ? this.#joins.open(accepted, opening) : decline('it has a join or a subquery');
    const tables = this.#singleTables;
    return given ? tables.openGiven(accepted, table, opening, given) : tables.open(accepted, table, opening);
  }

  /** Plans a query and has its columns loaded, for the next one like it. */
  async #rehearse(fragment: Fragment, uses?: Pick<Opening, 'canLocate' | 'isStep'>): Promise<void> {
    const [lease, over] = [new Lease(this.#cache), new AbortController()];
    const rehearse: Opening['rehearse'] = (query) => this.#rehearse(fragmentFor(query, fragment));
    const runSubquery: Opening['runSubquery'] = (query) => rehearse(query).then(runsNoSubquery);
    const opening = { lease, signal: over.signal, nowMs: Date.now(), runSubquery, rehearse, ...uses };
    const open = async () => {
      const { bound, loaded } = await this.#open(accept(fragment, this.#options.kernel.vocabulary), opening);
      await this.#executor.prepare(bound, { loaded, lease }, over.signal);
    };
    await unlessDeclined(open()).finally(() => {
      lease.release();
      over.abort();
    });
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
