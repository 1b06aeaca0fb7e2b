/** The read worker: runs a fragment on the compiled engine, or on the kernel when the engine declines. */
import { writeFile } from 'node:fs/promises';
import { invariant, QueryError } from '#common';
import { type Answer, type CompiledEngine, explainPlan } from '#engine';
import { type Kernel, outputClause, streamQuery, withoutInternalNames } from '#kernel';
import { type Mounts, mountReading, type TableScan } from '#parts';
import {
  Declined,
  type ExplainRequest,
  type Fragment,
  fileSource,
  orReason,
  type QueryResult,
  type ReadOptions,
  type ReadStatistics,
  type ReadWorker,
  unlessDeclined,
} from '#planner';
import { integerLiteral, printQuery, printSettings, printTableSource, toByteString } from '#sql';
import { hasInnerQueries, InnerQueries, type Served } from './inner/inner-queries.ts';
import { remainderOf } from './inner/remainder.ts';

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
    const isRefusal =
      error instanceof QueryError && error.isCallersFault && !/TIMEOUT|LIMIT|CANCEL/.test(error.codeName);
    if (hasOutput || !isRefusal) throw error;
  } finally {
    await rewritten.return({ rowsRead: 0, bytesRead: 0 });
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

  async select(fragment: Fragment, options: ReadOptions, signal: AbortSignal): Promise<QueryResult> {
    const { format } = options;
    const general = () => this.#onKernel(printQuery(fragment.query), fragment, format, signal);
    if (!options.useCompiledEngine) return { route: 'kernel', body: general() };
    if (!hasInnerQueries(fragment.query)) {
      const answer = await unlessDeclined(this.#engine.run(fragment, options, signal));
      return answer ? this.#answered(answer, fragment, format, signal) : { route: 'kernel', body: general() };
    }
    const served = await unlessDeclined(this.#inner.run(fragment, options, signal));
    if (!served) return { route: 'kernel', body: general() };
    const answer = served.results.get(served.query);
    if (answer) return this.#answered({ ...answer, statistics: served.statistics }, fragment, format, signal);
    return { route: 'compiled', body: unlessRefused(this.#remainder(served, fragment, format, signal), general) };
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
    { mode, options, useCompiledEngine }: ExplainRequest,
    signal: AbortSignal,
  ): Promise<string[]> {
    const lines: string[] = [];
    if (mode === 'PLAN') {
      const steps = useCompiledEngine
        ? await orReason(
            hasInnerQueries(fragment.query)
              ? this.#inner.explain(fragment)
              : this.#engine.plan(fragment).then(explainPlan),
          )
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

  async *#onKernel(sql: string, fragment: Fragment, format: string, signal: AbortSignal): Output {
    const mount = await mountReading(this.#mounts, fragment, signal);
    const { settings, database } = fragment;
    try {
      const statement = { sql: mount.localize(sql), format, settings: [...settings, ...mount.settings] };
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
      const { rowsRead, bytesRead } = served.statistics;
      return fragment.tables.length > 0
        ? { rowsRead: rowsRead + own.rowsRead, bytesRead: bytesRead + own.bytesRead }
        : served.statistics;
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
