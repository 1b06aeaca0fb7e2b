/** Runs a query as a first stage on each worker, and a second on this server. */
import { LRUCache } from 'lru-cache';
import { present, QueryError, rowsIn } from '#common';
import { type TableScan, tableScan } from '#parts';
import {
  type BoundQuery,
  checkSharesKeepOrder,
  decline,
  type Fragment,
  type QueryResult,
  type ReadOptions,
  type Split,
  splitQuery,
  tableToShare,
  targetOf,
  unguardedOf,
  wholeNumber,
} from '#planner';
import { printQuery, printSettings } from '#sql';
import type { Context } from '../context.ts';
import { place } from './placement.ts';
import { type PartialResult, receive, runSecondStage } from './second-stage.ts';
import type { Warehouse } from './warehouse.ts';
import type { Worker } from './workers.ts';

/** Below this, the second stage costs more than sharing the work saves. */
export const rowsToSplitMin = 500_000;

/** By the text of the query, which names its tables' ids and schema versions. */
const splits = new LRUCache<string, Split>({ maxSize: 32 << 20, sizeCalculation: (_, key) => 4096 + 32 * key.length });

/**
 * Sending and merging a byte of partial results costs about as much as the compiled engine's scan of ten rows. So a
 * query whose groups turned out that many is faster whole, if its rows are few enough to fit one worker's memory.
 */
const lopsided = {
  queries: new LRUCache<string, true>({ max: 10_000, ttl: 600_000 }),
  rowsPerByte: 10,
  bytesMin: 4 << 20,
  rowsMax: 200e6,
};

export interface Share {
  readonly worker: Worker<'read'>;
  readonly fragment: Fragment;
}

export interface TwoStagePlan {
  readonly key: string;
  readonly split: Split;
  readonly shares: readonly Share[];
}

/** A query that is cut in two. */
interface Staged extends Pick<TwoStagePlan, 'key' | 'split'> {
  /** Of the table that is shared out. */
  readonly scan: TableScan;
}

const emptyShare = (scan: TableScan): TableScan => ({
  ...tableScan(scan, []),
  isShare: true,
  isComplete: scan.isComplete,
});

/** Throws `Declined` if the query should run whole. */
export async function splitOf(bound: BoundQuery, whole: Fragment, context: Context): Promise<Staged> {
  const { schemas, describer, kernel, settings } = context;
  const { id } = tableToShare(bound);
  const scan = present(whole.tables.find((table) => table.id === id));
  if (scan.computed) decline('its table has computed rows');
  const rows = rowsIn(scan.parts);
  if (rows === 0 || rows < (wholeNumber(settings, 'min_rows_to_split') ?? rowsToSplitMin)) decline('it reads few rows');
  checkSharesKeepOrder(targetOf(bound.query), [...whole.settings, ...bound.settings], scan);

  const key = `${printQuery(bound.query)} ${printSettings(whole.settings)}`;
  if (rows <= lopsided.rowsMax && lopsided.queries.has(key)) decline('its first stage leaves too many groups');
  let split = splits.get(key);
  if (!split) {
    const process = await schemas.define(emptyShare(scan), ...whole.tables);
    split = await splitQuery(bound, {
      process,
      describer,
      vocabulary: kernel.vocabulary,
      settings: whole.settings,
      nowMs: Date.now(),
    });
    if (split.isReusable) splits.set(key, split);
  }
  return { key, split, scan };
}

/** The share is the first table of each fragment. */
export function sharesOf({ split, scan }: Staged, whole: Fragment, workers: readonly Worker<'read'>[]): Share[] {
  const others = whole.tables.filter((table) => table !== scan || split.readsWhole);
  return place(
    scan.parts,
    workers.map(({ name }) => name),
  ).flatMap((share, index) => {
    const fragment = { ...whole, query: split.partial, tables: [{ ...emptyShare(scan), ...share }, ...others] };
    return share.parts.length > 0 ? { worker: present(workers[index]), fragment } : [];
  });
}

/** Throws `Declined` if the query should run whole. */
export async function planTwoStages(
  bound: BoundQuery,
  whole: Fragment,
  { workers }: Warehouse<'read'>,
  context: Context,
): Promise<TwoStagePlan> {
  if (workers.length < 2) decline('the warehouse has one worker');
  const staged = await splitOf(bound, whole, context);
  return { ...staged, shares: sharesOf(staged, whole, workers) };
}

/**
 * A share reaches the second stage only once it is whole, so one that fails can be run again elsewhere. Throws
 * `Declined` if the first stage fails on a value that the query as written may never compute.
 */
export function runFirstStage(
  split: Split,
  shares: readonly Share[],
  warehouse: Warehouse<'read'>,
  options: ReadOptions,
  context: Context,
): Promise<PartialResult[]> {
  const { signal } = context;
  const partialOptions = {
    ...options,
    format: split.format,
    isPartial: true,
    unguarded: unguardedOf(split.partial),
  } as const;
  return Promise.all(
    shares.map(({ worker, fragment }) =>
      warehouse.onWorker({ key: worker.name, preferred: worker, signal }, async (api) =>
        receive(await api.select(fragment, partialOptions, signal), context),
      ),
    ),
  ).catch((error) => {
    if (split.mayComputeMore && error instanceof QueryError && error.isCallersFault) decline(error.message);
    throw error;
  });
}

export async function runTwoStages(
  { key, split, shares }: TwoStagePlan,
  warehouse: Warehouse<'read'>,
  options: ReadOptions,
  context: Context,
): Promise<QueryResult> {
  const partials = await runFirstStage(split, shares, warehouse, options, context);
  const compiled = partials.filter(({ route }) => route === 'compiled');
  const bytes = compiled.reduce((sum, partial) => sum + partial.bytes, 0);
  const rowsSaved = compiled.reduce((sum, { statistics }) => sum + statistics.rowsRead, 0) * (1 - 1 / shares.length);
  if (bytes > lopsided.bytesMin && bytes * lopsided.rowsPerByte > rowsSaved) lopsided.queries.set(key, true);
  return runSecondStage(split, partials, options, context);
}
