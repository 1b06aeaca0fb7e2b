/** Keeps the first-stage results of aggregates that come back after an insert, so that only new parts are computed. */
import { LRUCache } from 'lru-cache';
import type { Part } from '#catalog';
import { log, present, rowsIn } from '#common';
import {
  Declined,
  decline,
  nothingRead,
  orReason,
  type QueryResult,
  type Route,
  type Split,
  tableToShare,
  wholeNumber,
} from '#planner';
import type { Query } from '#sql';
import { enterWarehouse, runPlanned, usesEngine } from '../compute/run.ts';
import { type PartialResult, routeOf, runSecondStage } from '../compute/second-stage.ts';
import { rowsToSplitMin, runFirstStage, type Share, sharesOf, splitOf } from '../compute/two-stage.ts';
import type { Context } from '../context.ts';
import { type Planned, plan, tableRead } from '../statements/plan.ts';
import type { Dependencies } from './dependencies.ts';
import { type Fold, foldOf, runFold } from './fold.ts';
import { bytesIn, combined, inBatches, type Summary, stillValid, summariesWanted } from './summaries.ts';

interface Entry {
  /** Stands for the rows of the other tables. */
  readonly stamp: string;
  readonly summaries: readonly Summary[];
  readonly prunedIds: ReadonlySet<string>;
}

/** A query that has been answered before, over other rows. */
export interface Repeat {
  /** Stands for all but the rows that it reads. */
  readonly key: string;
  readonly dependencies: Dependencies;
  /** Of its last answer. */
  readonly route: Route;
}

/** How many rows an engine scans in the time of a second stage, and in that of merging a byte of partial results. */
const costs = {
  compiled: { rowsPerStage: 4_000_000, rowsPerByte: 10 },
  kernel: { rowsPerStage: rowsToSplitMin, rowsPerByte: 1 },
};

const limits = {
  queryBytesMin: 256 << 10,
  queryBytesMax: 8 << 20,
  /** A summary with more is folded beside the query, unless another is being folded. */
  chunksWanted: 4,
  /** With more, the query waits for that. */
  chunksMax: 16,
  partIdBytes: 64,
  entryOverheadBytes: 4096,
};

function sizeOf({ summaries, prunedIds }: Entry, key: string): number {
  const ids = summaries.reduce((sum, { sources }) => sum + sources.length, prunedIds.size);
  return limits.entryOverheadBytes + key.length + limits.partIdBytes * ids + bytesIn(summaries);
}

const byPartition = (a: Part, b: Part) => Number(a.partitionId > b.partitionId) - Number(a.partitionId < b.partitionId);

/** Each worker keeps the parts that it has for the whole table, since those are in its caches. */
function sharesOver(parts: readonly Part[], shares: readonly Share[]): Share[] {
  const wanted = new Set(parts);
  return shares.flatMap(({ worker, fragment }) => {
    const [first, ...others] = fragment.tables;
    const { isComplete, ...share } = present(first);
    const own = share.parts.filter((part) => wanted.has(part));
    return own.length > 0 ? { worker, fragment: { ...fragment, tables: [{ ...share, parts: own }, ...others] } } : [];
  });
}

export class Partials {
  readonly #entries: LRUCache<string, Entry>;
  /** Queries whose groups turned out too many, or whose first stage failed. */
  readonly #unfit = new LRUCache<string, true>({
    maxSize: 4 << 20,
    sizeCalculation: (_, key) => 256 + key.length,
    ttl: 600_000,
  });
  #folds = 0;

  constructor(bytesMax: number) {
    this.#entries = new LRUCache({ maxSize: bytesMax, sizeCalculation: sizeOf });
  }

  get bytes(): number {
    return this.#entries.calculatedSize;
  }

  clear(): void {
    this.#entries.clear();
    this.#unfit.clear();
  }

  async refresh(repeat: Repeat, query: Query, context: Context): Promise<QueryResult> {
    const planned = await plan(query, { ...context, onRead: undefined });
    const { bound, fragment } = planned;
    const read = new Map(fragment.tables.map(({ id, parts }) => [id, parts]));
    try {
      const result = await orReason(this.#run(repeat, planned, context, read));
      return result instanceof Declined ? await runPlanned(planned, context) : result;
    } finally {
      for (const [id, parts] of read) context.onRead?.(tableRead(bound, id), parts);
    }
  }

  /** Narrows `read` to the parts that it did read. */
  async #run(
    { key, dependencies, route }: Repeat,
    { bound, fragment }: Planned,
    context: Context,
    read: Map<string, readonly Part[]>,
  ): Promise<QueryResult> {
    if (this.#unfit.has(key) || bound.lookups.length > 0) decline('it is not worth two stages');
    const cost = route === 'kernel' ? costs.kernel : costs.compiled;
    const warehouse = await enterWarehouse(context);
    const { workers } = warehouse;
    if (workers.length === 0) decline('the warehouse has no worker');
    // Several workers have a second stage anyway.
    const rowsToSplit =
      wholeNumber(context.settings, 'min_rows_to_split') ?? (workers.length > 1 ? rowsToSplitMin : cost.rowsPerStage);
    if (rowsIn(fragment.tables.flatMap(({ parts }) => parts)) < rowsToSplit) decline('it reads few rows');
    const staged = await splitOf(bound, fragment, context);
    const { split, scan } = staged;
    if (split.readsWhole) decline('new rows may change what old ones add');
    const fold = foldOf(split);
    const table = tableToShare(bound);
    const stamp = dependencies.stampOf(bound.reads.flatMap((it) => (it.table === table ? [] : it.table)));
    const earlier = this.#entries.get(key);
    const { valid, uncovered } =
      earlier?.stamp === stamp
        ? stillValid(scan.parts, earlier.summaries, earlier.prunedIds)
        : { valid: [], uncovered: scan.parts };

    const shares = sharesOf(staged, fragment, workers);
    const options = { format: context.format, useCompiledEngine: usesEngine(context) };
    const rows = rowsIn(scan.parts);
    const rowsMin = Math.max(rows / summariesWanted, rowsToSplit);
    const bytesMax = Math.min(limits.queryBytesMax, Math.max(limits.queryBytesMin, rows / cost.rowsPerByte));
    const batches = inBatches(uncovered.toSorted(byPartition), rowsMin);
    const compute = (parts: readonly Part[]) =>
      runFirstStage(split, sharesOver(parts, shares), warehouse, options, context).catch((error) => {
        if (error instanceof Declined) this.#giveUp(key);
        throw error;
      });
    // The first batch tells how many groups there are, before the rest is spent on them.
    const first = await Promise.all(batches.slice(0, 1).map(compute));
    if (batches.length > 1 && first.flat().some(({ bytes }) => bytes * batches.length > bytesMax)) {
      this.#giveUp(key);
      decline('its first stage leaves too many groups');
    }
    const computed = [...first, ...(await Promise.all(batches.slice(1).map(compute)))];

    const fresh = computed.map((results, index): Summary => {
      const parts = present(batches[index]);
      const chunks = results.flatMap(({ data }) => (typeof data === 'string' ? [] : new Uint8Array(data)));
      return { sources: parts.map(({ id }) => id), rows: rowsIn(parts), route: routeOf(results), chunks };
    });
    const kept = valid.flatMap((summary) =>
      summary.chunks.map(
        (data): PartialResult => ({ route: summary.route, data, bytes: data.length, statistics: nothingRead }),
      ),
    );
    const results = [...kept, ...computed.flat()];
    if (results.length === 0) decline('all of its rows were pruned before');
    const summaries = inBatches([...valid, ...fresh], rowsMin).map(combined);
    // Chunks repeat their groups until they are folded.
    const foldedBytes = summaries.reduce((sum, { chunks }) => sum + Math.max(0, ...chunks.map((it) => it.length)), 0);
    const isHeld = results.every(({ data }) => typeof data !== 'string');
    if (!isHeld || foldedBytes > bytesMax || bytesIn(summaries) > limits.queryBytesMax) this.#giveUp(key);
    else {
      const scanned = new Set(scan.parts);
      const prunedIds = new Set(table.parts.flatMap((part) => (scanned.has(part) ? [] : part.id)));
      this.#entries.set(key, { stamp, summaries, prunedIds });
      const isBehind = summaries.some(({ chunks }) => chunks.length > limits.chunksMax);
      if (isBehind) await this.#fold(key, summaries, fold, split, context);
      else if (this.#folds === 0) void this.#fold(key, summaries, fold, split, context);
    }
    read.set(table.id, uncovered);
    return runSecondStage(split, results, options, context);
  }

  async #fold(
    key: string,
    summaries: readonly Summary[],
    fold: Fold,
    split: Split,
    { kernel }: Context,
  ): Promise<void> {
    const due = summaries.filter(({ chunks }) => chunks.length > limits.chunksWanted);
    this.#folds++;
    try {
      for (const summary of due) summary.chunks = [await runFold(await kernel.process(), fold, split, summary.chunks)];
    } catch (error) {
      log.info({ error: (error as Error).message }, 'could not fold partial results');
      this.#giveUp(key);
    } finally {
      this.#folds--;
    }
  }

  #giveUp(key: string): void {
    this.#entries.delete(key);
    this.#unfit.set(key, true);
  }
}
