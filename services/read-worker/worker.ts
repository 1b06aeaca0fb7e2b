/** The read worker: runs a fragment on the compiled engine, or on the kernel when the engine declines. */
import { writeFile } from 'node:fs/promises';
import { invariant } from '#common';
import { type Answer, type CompiledEngine, Located, type RunOptions, TooManyValues } from '#engine';
import { type Kernel, outputClause, streamQuery, withoutInternalNames } from '#kernel';
import { type Mount, type Mounts, mountReading, type TableScan } from '#parts';
import {
  Declined,
  type ExplainRequest,
  type Fragment,
  fileSource,
  guardedQuery,
  nothingRead,
  orReason,
  type QueryResult,
  type ReadOptions,
  type ReadStatistics,
  type ReadWorker,
  readsOf,
  together,
  unguardedOf,
  unlessDeclined,
} from '#planner';
import { integerLiteral, printQuery, printSettings, printTableSource, toByteString } from '#sql';
import { hasInnerQueries, InnerQueries, type Served } from './inner/inner-queries.ts';
import { remainderOf } from './inner/remainder.ts';
import { atOneTime } from './inner/surroundings.ts';
import { canBePlaced, overPlaces } from './located.ts';
import { isRefusal, subqueryRunner } from './subqueries.ts';

type Output = AsyncGenerator<Uint8Array, ReadStatistics>;

/** If the kernel refuses a rewritten query before any output, the query as written decides, and words the error. */
async function* unlessRefused(rewritten: Output, written: () => Output): Output {
  let hasOutput = false;
  try {
    for (;;) {
      const next = await rewritten.next();
      if (next.done) return next.value;
      hasOutput = true;
      yield next.value;
    }
  } catch (error) {
    if (hasOutput || !isRefusal(error)) throw error;
  } finally {
    await rewritten.return(nothingRead);
  }
  return yield* written();
}

export class LocalReadWorker implements ReadWorker {
  readonly #kernel: Kernel;
  readonly #mounts: Mounts;
  readonly #engine: CompiledEngine;
  readonly #inner: InnerQueries;

  constructor(kernel: Kernel, mounts: Mounts, engine: CompiledEngine) {
    this.#kernel = kernel;
    this.#mounts = mounts;
    this.#engine = engine;
    this.#inner = new InnerQueries(engine, mounts, kernel.vocabulary);
  }

  select(fragment: Fragment, options: ReadOptions, signal: AbortSignal): Promise<QueryResult> {
    return this.#select(fragment, options, signal);
  }

  preload(table: TableScan, signal: AbortSignal): Promise<void> {
    return this.#mounts.preload(table, signal);
  }

  async describe(fragment: Fragment, format: string, signal: AbortSignal): Promise<QueryResult> {
    const { query } = fragment;
    invariant(query.kind === 'select' && query.from, 'There is nothing to describe');
    const sql = `DESCRIBE TABLE ${printTableSource(query.from.source)}`;
    return { route: 'kernel', body: this.#onKernel(sql, fragment, format, signal) };
  }

  async explain(
    fragment: Fragment,
    { mode, options, useCompiledEngine, unguarded }: ExplainRequest,
    signal: AbortSignal,
  ): Promise<string[]> {
    const lines: string[] = [];
    if (mode === 'PLAN') {
      const steps = useCompiledEngine
        ? await orReason(this.#steps(fragment, unguarded))
        : new Declined('use_compiled_engine is off');
      if (!(steps instanceof Declined))
        return ['Route: compiled', ...steps.map((step) => `  ${withoutInternalNames(step)}`)];
      lines.push(`Route: kernel, because ${withoutInternalNames(toByteString(steps.message))}`);
    }
    const mount = await mountReading(this.#mounts, fragment, signal);
    const query = mount.localize(printQuery(fragment.query));
    const sql = `EXPLAIN ${mode} ${printSettings(options)} ${query} ${outputClause('TSV', [...fragment.settings, ...mount.settings])}`;
    const rows = await mount.process.rows(sql, { signal, database: fragment.database }).finally(mount.release);
    return [...lines, ...rows.map(([line = '']) => withoutInternalNames(line))];
  }

  /** `options` has a time and a limit only for a subquery. */
  async #select(fragment: Fragment, options: RunOptions, signal: AbortSignal): Promise<QueryResult> {
    const { query } = fragment;
    const { format, unguarded = query, nowMs = Date.now() } = options;
    const general = () =>
      this.#onKernel(printQuery(options.nowMs ? atOneTime(query, nowMs) : query), fragment, format, signal);
    if (!options.useCompiledEngine) return { route: 'kernel', body: general() };
    const runSubquery = subqueryRunner(fragment, (inner, valuesMax) => {
      const guarded = guardedQuery(
        { query: inner.query, reads: readsOf(inner.tables) },
        this.#kernel.vocabulary,
        inner.settings,
      );
      const wanted = { format: 'Native', useCompiledEngine: true, isPartial: true, valuesMax, nowMs } as const;
      return this.#select({ ...inner, query: guarded }, { ...wanted, unguarded: unguardedOf(guarded) }, signal);
    });
    const own = { ...options, nowMs, runSubquery };
    const canLocate = () => !options.nowMs && canBePlaced(query);
    const whole = await orReason(this.#engine.run({ ...fragment, query: unguarded }, { ...own, canLocate }, signal));
    if (!(whole instanceof Declined)) return this.#answered(whole, fragment, format, signal);
    if (whole instanceof TooManyValues) throw whole;
    if (whole instanceof Located && query.kind === 'select') {
      const sql = (mount: Mount) => printQuery(overPlaces(atOneTime(query, nowMs), whole.places, mount));
      return { route: 'compiled', body: this.#onKernel(sql, fragment, format, signal) };
    }

    const served = hasInnerQueries(query) && (await unlessDeclined(this.#inner.run(fragment, own, signal)));
    if (!served) return { route: 'kernel', body: general() };
    const answer = served.results.get(served.query);
    if (answer) return this.#answered({ ...answer, statistics: served.statistics }, fragment, format, signal);
    return { route: 'compiled', body: unlessRefused(this.#remainder(served, fragment, format, signal), general) };
  }

  async #steps(fragment: Fragment, query = fragment.query): Promise<string[]> {
    const whole = await orReason(this.#engine.explain({ ...fragment, query }));
    if (!(whole instanceof Declined)) return whole.steps;
    if (hasInnerQueries(fragment.query)) return this.#inner.explain(fragment);
    throw whole;
  }

  async *#onKernel(
    sql: string | ((mount: Mount) => string),
    fragment: Fragment,
    format: string,
    signal: AbortSignal,
  ): Output {
    const mount = await mountReading(this.#mounts, fragment, signal);
    const { settings, database } = fragment;
    try {
      const statement = {
        sql: mount.localize(typeof sql === 'string' ? sql : sql(mount)),
        format,
        settings: [...(await mount.tuning()), ...settings, ...mount.settings],
      };
      return yield* streamQuery(mount.process, statement, { database, signal });
    } finally {
      mount.release();
    }
  }

  #answered(answer: Answer, fragment: Fragment, format: string, signal: AbortSignal): QueryResult {
    if (answer.kind === 'written') return { route: 'compiled', body: answer.body, statistics: answer.statistics };
    return { route: 'compiled', body: this.#finish(answer, fragment, format, signal) };
  }

  async *#remainder(served: Served, whole: Fragment, format: string, signal: AbortSignal): Output {
    const { fragment, release } = await remainderOf(whole, served, await this.#kernel.process());
    try {
      const own = yield* this.#onKernel(printQuery(fragment.query), fragment, format, signal);
      return fragment.tables.length > 0 ? together(served.statistics, own) : served.statistics;
    } finally {
      release();
    }
  }

  async *#finish(
    answer: Answer & { kind: 'unfinished' },
    { query, database, ...fragment }: Fragment,
    format: string,
    signal: AbortSignal,
  ): Output {
    const process = await this.#kernel.process();
    const file = process.scratchFile();
    try {
      await writeFile(file.path, answer.data);
      const sql = printQuery(answer.query(fileSource(file.path, answer.structure)));
      const own = (query.kind === 'select' && query.settings) || [];
      // Rows that arrive sorted must stay so.
      const inOrder = answer.isOrdered ? [{ name: 'max_threads', value: integerLiteral(1) }] : [];
      yield* streamQuery(
        process,
        { sql, format, settings: [...fragment.settings, ...own, ...inOrder] },
        { database, signal },
      );
      return answer.statistics;
    } finally {
      file.remove();
    }
  }
}
