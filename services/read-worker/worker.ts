/** The read worker: runs a fragment on the compiled engine, or on the kernel when the engine declines. */
import { writeFile } from 'node:fs/promises';
import { invariant } from '#common';
import { type Answer, type CompiledEngine, explainPlan } from '#engine';
import { type Kernel, outputClause, streamQuery, withoutInternalNames } from '#kernel';
import { type Mounts, mountReading, type TableScan } from '#parts';
import {
  Declined,
  type ExplainRequest,
  type Fragment,
  orReason,
  type QueryResult,
  type ReadOptions,
  type ReadStatistics,
  type ReadWorker,
} from '#planner';
import { integerLiteral, printQuery, printSettings, printTableSource, stringLiteral, toByteString } from '#sql';

type Output = AsyncGenerator<Uint8Array, ReadStatistics>;

export class LocalReadWorker implements ReadWorker {
  readonly #kernel: Kernel;
  readonly #mounts: Mounts;
  readonly #engine: CompiledEngine;

  constructor(kernel: Kernel, mounts: Mounts, engine: CompiledEngine) {
    this.#kernel = kernel;
    this.#mounts = mounts;
    this.#engine = engine;
  }

  async select(fragment: Fragment, options: ReadOptions, signal: AbortSignal): Promise<QueryResult> {
    const { format } = options;
    const answer = options.useCompiledEngine ? await orReason(this.#engine.run(fragment, options, signal)) : undefined;
    if (!answer || answer instanceof Declined) {
      return { route: 'kernel', body: this.#onKernel(printQuery(fragment.query), fragment, format, signal) };
    }
    if (answer.kind === 'written') return { route: 'compiled', body: answer.body, statistics: answer.statistics };
    return { route: 'compiled', body: this.#finish(answer, fragment, format, signal) };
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
        ? await orReason(this.#engine.plan(fragment).then(explainPlan))
        : new Declined('use_compiled_engine is off');
      if (!(steps instanceof Declined)) return ['Route: compiled', ...steps.map((step) => `  ${step}`)];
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
      const args = [toByteString(file.path), 'Native', answer.structure].map(stringLiteral);
      const sql = printQuery(answer.query({ kind: 'tableFunction', name: 'file', args }));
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
