import { present, QueryError } from '#common';
import type { Kernel, NativeColumn } from '#kernel';
import { Mounts, type Schemas, type TableScan } from '#parts';
import {
  checkOrderIsOpen,
  columnsOf,
  Describer,
  decline,
  type Fragment,
  findSetting,
  isOn,
  meaningfulSetting,
  type ReadOptions,
  varyingColumns,
} from '#planner';
import { nullLiteral, parseExpression, type Select, type Setting, update } from '#sql';
import { ColumnCache, Lease } from './columns/cache.ts';
import { loadGiven } from './columns/given.ts';
import { Heap, heapBytesMax, zeroBytes } from './columns/heap.ts';
import { Loader } from './columns/loader.ts';
import { Deputy } from './deputy/deputy.ts';
import type { Plan } from './plan/plan.ts';
import { Plans } from './plan/plans.ts';
import { type Answer, finish, type OutputOptions } from './result/finish.ts';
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

export type RunOptions = ReadOptions & Pick<OutputOptions, 'valuesMax'> & { readonly nowMs?: number };

/** The rest of the memory is kept for the tables of running scans. */
const columnShare = 0.75;
const busyQueriesMin = 3;

interface Accepted {
  /** Without its settings. */
  readonly select: Select;
  readonly table: TableScan;
  readonly settings: readonly Setting[];
}

/** Runs scans, filters, groupings and top-N as generated WebAssembly. Throws `Declined` for anything else. */
export class CompiledEngine {
  readonly #options: EngineOptions;
  readonly #cache: ColumnCache;
  readonly #loader: Loader | undefined;
  readonly #executor: Executor;
  readonly #describer = new Describer();
  readonly #plans: Plans;
  readonly #deputy: Deputy | undefined;
  #running = 0;

  constructor(options: EngineOptions) {
    const { kernel, mounts, threads } = options;
    const bytes = Math.min(options.memoryBytesMax, heapBytesMax - zeroBytes);
    const heap = Heap.create(bytes);
    this.#options = options;
    this.#cache = new ColumnCache(heap, columnShare * bytes, options.loadWaitMsMax);
    this.#loader = mounts instanceof Mounts ? new Loader(kernel, mounts, threads) : undefined;
    this.#executor = new Executor(heap, threads);
    this.#deputy = threads > 1 ? new Deputy(heap) : undefined;
    this.#plans = new Plans(kernel, mounts, this.#describer);
  }

  /** `given` are blocks that stand in for the parts of the fragment's table. */
  async run(
    fragment: Fragment,
    { format, isPartial, valuesMax, nowMs = Date.now() }: RunOptions,
    signal: AbortSignal,
    given?: readonly NativeColumn[][],
  ): Promise<Answer & { readonly plan: Plan }> {
    const startedMs = performance.now();
    const { select, table, settings } = this.#accept(fragment);
    const bound = await this.#plans.find(select, table, nowMs);
    if (settings.length > 0) await this.#checkValues(settings);
    const { plan } = bound;
    this.#checkSteady(plan, table);
    const limit = (name: string) => Number(findSetting(settings, name)) || Number.POSITIVE_INFINITY;
    const limits = { threadsMax: limit('max_threads'), bytesMax: limit('max_memory_usage') };
    const quotesWideIntegers = isOn(settings, 'output_format_json_quote_64bit_integers', false);
    const lease = new Lease(this.#cache);
    this.#running++;
    try {
      const { leaves } = plan;
      const loaded = given
        ? loadGiven(given, table.schema, leaves, lease)
        : await present(this.#loader).load(table, leaves, lease, signal);
      const output = { format, isPartial, valuesMax, quotesWideIntegers, startedMs };
      // With other queries waiting for this thread, the deputy's time is cheaper than its own.
      const isBusy = this.#running >= busyQueriesMin && !given;
      const delegated = isBusy && (await this.#deputy?.run(bound, loaded, limits.bytesMax, output));
      if (delegated) return { plan, kind: 'written', body: delegated.body, statistics: delegated.statistics };
      return await this.#executor.scan(bound, { loaded, lease }, limits, signal, (relation, statistics) => ({
        plan,
        ...finish(bound, relation, statistics, output),
      }));
    } finally {
      this.#running--;
      lease.release();
    }
  }

  async plan(fragment: Fragment): Promise<Plan> {
    const { select, table, settings } = this.#accept(fragment);
    const plan = await this.#plans.written(select, table);
    this.#checkSteady(plan, table);
    if (settings.length > 0) await this.#checkValues(settings);
    return plan;
  }

  async close(): Promise<void> {
    await Promise.all([this.#executor.close(), this.#deputy?.close()]);
  }

  #accept({ query, tables, lookups, settings: outer }: Fragment): Accepted {
    const [table] = tables;
    if (query.kind !== 'select' || !table || tables.length > 1) decline('it does not read one stored table');
    const select = update(query, { settings: undefined });
    const settings = query.settings ? [...outer, ...query.settings] : outer;
    const meaningful = meaningfulSetting(settings, { query, tables }, this.#options.kernel.vocabulary);
    if (meaningful) decline(`it sets ${meaningful}`);

    if (lookups?.length) decline('it uses a dictionary or a Join table');
    // The rows of a share, or of partial results, are not the table's own.
    if (table.parts.length > 0 && !table.isShare) checkOrderIsOpen(select, settings, table);
    return { select, table, settings };
  }

  #checkSteady({ leaves }: Plan, table: TableScan): void {
    for (const name of varyingColumns(table, this.#options.kernel.vocabulary)) {
      if (leaves.some(({ sql }) => columnsOf(parseExpression(sql)).has(name)))
        decline(`some rows show the default of ${name}, which can differ at each read`);
    }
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
