/** Runs a query as a first stage on each worker, and a second on this server's kernel. */
import { createWriteStream } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { basename, dirname } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { onceAborted, present, QueryError } from '#common';
import { streamQuery } from '#kernel';
import { type TableScan, tableScan } from '#parts';
import {
  type BoundQuery,
  decline,
  type Fragment,
  type QueryResult,
  type ReadOptions,
  type ReadStatistics,
  type Split,
  splitQuery,
  tableToShare,
  wholeNumber,
} from '#planner';
import { printQuery, stringLiteral, toByteString } from '#sql';
import type { Context } from '../context.ts';
import { place } from './placement.ts';
import { primed } from './primed.ts';
import type { Warehouse } from './warehouse.ts';
import type { Worker } from './workers.ts';

/** Below this, the second stage costs more than sharing the work saves. */
export const rowsToSplitMin = 500_000;

export interface TwoStagePlan {
  readonly split: Split;
  readonly shares: readonly { readonly worker: Worker<'read'>; readonly fragment: Fragment }[];
}

/** Throws `Declined` if the query should run whole. */
export async function planTwoStages(
  bound: BoundQuery,
  whole: Fragment,
  warehouse: Warehouse<'read'>,
  context: Context,
): Promise<TwoStagePlan> {
  const { workers } = warehouse;
  const { schemas, describer, kernel, settings } = context;
  if (workers.length < 2) decline('the warehouse has one worker');
  const { id } = tableToShare(bound);
  const scan = present(whole.tables.find((table) => table.id === id));
  const rows = scan.parts.reduce((sum, part) => sum + part.rows, 0);
  if (rows === 0 || rows < (wholeNumber(settings, 'min_rows_to_split') ?? rowsToSplitMin)) decline('it reads few rows');

  const shared: TableScan = { ...tableScan(scan, []), isShare: true, isComplete: scan.isComplete };
  const process = await schemas.define(shared, ...whole.tables);
  const split = await splitQuery(bound, {
    process,
    describer,
    vocabulary: kernel.vocabulary,
    settings: whole.settings,
    nowMs: Date.now(),
  });
  const others = whole.tables.filter((table) => table !== scan || split.readsWhole);
  const shares = place(
    scan.parts,
    workers.map(({ name }) => name),
  ).flatMap((share, index) => {
    const fragment = { ...whole, query: split.partial, tables: [{ ...shared, ...share }, ...others] };
    return share.parts.length > 0 ? { worker: present(workers[index]), fragment } : [];
  });
  return { split, shares };
}

async function save(result: QueryResult, path: string): Promise<ReadStatistics> {
  if ('statistics' in result) return writeFile(path, result.body).then(() => result.statistics);
  let statistics = { rowsRead: 0, bytesRead: 0 };
  await pipeline(async function* () {
    statistics = yield* result.body;
  }, createWriteStream(path));
  return statistics;
}

/**
 * A share reaches the second stage only once it is whole, so one that fails can be run again elsewhere. Throws
 * `Declined` if the first stage fails on a value that the query as written may never compute.
 */
export async function runTwoStages(
  { split, shares }: TwoStagePlan,
  warehouse: Warehouse<'read'>,
  options: ReadOptions,
  { kernel, kernelSettings: settings, database, signal }: Context,
): Promise<QueryResult> {
  const process = await kernel.process();
  const partialOptions = { ...options, format: split.format, isPartial: true } as const;
  const partials = await Promise.all(
    shares.map(async ({ worker, fragment }) => {
      const { path, remove } = process.scratchFile();
      const attempts = warehouse.onWorker({ key: path, preferred: worker, signal }, async (api) => {
        const result = await primed(await api.select(fragment, partialOptions, signal), signal);
        return { path, route: result.route, ...(await save(result, path)) };
      });
      return attempts.finally(() => onceAborted(signal, remove));
    }),
  ).catch((error) => {
    if (split.mayComputeMore && error instanceof QueryError && error.isCallersFault) decline(error.message);
    throw error;
  });

  const names = partials.map(({ path }) => basename(path));
  const files = `${dirname(present(partials[0]).path)}/${names.length > 1 ? `{${names}}` : names}`;
  const args = [toByteString(files), split.format, split.structure].map(stringLiteral);
  const sql = printQuery(split.final({ kind: 'tableFunction', name: 'file', args }));
  const total = (figure: keyof ReadStatistics) => partials.reduce((sum, partial) => sum + partial[figure], 0);
  async function* body() {
    yield* streamQuery(process, { sql, format: options.format, settings }, { database, signal });
    return { rowsRead: total('rowsRead'), bytesRead: total('bytesRead') };
  }
  return { route: partials.some(({ route }) => route === 'compiled') ? 'compiled' : 'kernel', body: body() };
}
