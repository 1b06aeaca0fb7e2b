/** Gathers what the query log says of one statement. */
import type { Part, Table } from '#catalog';
import { Cancellation, type QueryError } from '#common';
import { findSetting, isOn, nothingRead, type QueryResult, type ReadStatistics } from '#planner';
import { update } from '#sql';
import type { Outcome } from './context.ts';
import { infoOf, type Running, type StatementInfo } from './processes.ts';
import type { Counts, LoggedStatement } from './query-log.ts';

/** Of text that did not parse, the part that cannot be an INSERT's data. */
export function withoutData(text: string): string {
  const insert = text.search(/\binsert\s+into\b/i);
  return insert < 0 ? text : text.slice(0, Math.max(text.search(/\b(values|format)\b/i), insert));
}

export class StatementRecord {
  readonly running: Running;
  /** Those that it reads or inserts into. */
  readonly tables: (readonly [database: string, name: string])[] = [];
  route = '';
  #counts: Counts | undefined;
  #selectedRows = 0;
  #cuboids: string[] | undefined;

  constructor(info: Omit<StatementInfo, 'settings'>) {
    this.running = { settings: [], startedMs: performance.now(), controller: new Cancellation(), ...info };
  }

  noteRead({ database, name }: Table, parts: readonly Part[]): void {
    if (!this.tables.some((path) => path[0] === database && path[1] === name)) this.tables.push([database, name]);
    for (const { rows } of parts) this.#selectedRows += rows;
  }

  noteCuboid(id: string): void {
    this.#cuboids = [...(this.#cuboids ?? []), id];
  }

  /** The same outcome, counted as it is read. */
  watch<Watched extends Outcome>(outcome: Watched): Watched {
    if (outcome.kind === 'done') {
      this.#counts = { writtenRows: outcome.written?.rows, writtenBytes: outcome.written?.bytes };
      return outcome;
    }
    this.route = outcome.result.route;
    return update<Outcome>(outcome, { result: this.#counted(outcome.result) }) as Watched;
  }

  /** Undefined if the settings ask not to log it. */
  finish(error: QueryError | undefined): LoggedStatement | undefined {
    const { settings, startedMs } = this.running;
    const durationMs = performance.now() - startedMs;
    if (!isOn(settings, 'log_queries', true)) return undefined;
    if (durationMs < Number(findSetting(settings, 'log_queries_min_query_duration_ms'))) return undefined;
    return {
      startMs: Date.now() - durationMs,
      durationMs,
      hasStarted: this.#counts !== undefined || !error?.isCallersFault,
      error: error?.toJSON(),
      counts: this.#counts,
      selectedRows: this.#selectedRows,
      cuboids: this.#cuboids,
      tables: this.tables,
      comment: findSetting(settings, 'log_comment') ?? '',
      route: this.route,
      ...infoOf(isOn(settings, 'log_query_settings', true) ? this.running : { ...this.running, settings: [] }),
    };
  }

  #counted(result: QueryResult): QueryResult {
    const counts: Counts & { resultBytes: number } = { resultBytes: 0 };
    this.#counts = counts;
    const note = (statistics: ReadStatistics) => {
      // The kernel counts what it returns, and not what it reads.
      if (result.route !== 'kernel')
        Object.assign(counts, { readRows: statistics.rowsRead, readBytes: statistics.bytesRead });
      return statistics;
    };
    if ('statistics' in result) {
      note(result.statistics);
      counts.resultBytes = result.body.length;
      return result;
    }
    const { body } = result;
    async function* counted() {
      try {
        for (;;) {
          const step = await body.next();
          if (step.done) return note(step.value);
          counts.resultBytes += step.value.length;
          yield step.value;
        }
      } finally {
        await body.return(nothingRead);
      }
    }
    return { ...result, body: counted() };
  }
}
