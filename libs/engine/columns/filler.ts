/** Adds slices to series: the kernel writes their values to a file, which is read into the heap. */
import pLimit, { type LimitFunction } from 'p-limit';
import { present, rowsIn, settleAll } from '#common';
import type { Kernel } from '#kernel';
import type { Mounts, Slice, TableScan } from '#parts';
import type { InputTerm } from '../plan/plan.ts';
import { type Assembled, assemble, rowsOf } from './assemble.ts';
import { inBatches } from './batches.ts';
import type { Series } from './cache.ts';
import { type ComputedSlice, fetchComputed } from './computed.ts';
import { isPlainString, type Sizes } from './estimates.ts';
import { fetchSlices } from './fetch.ts';
import { ingest } from './ingest.ts';
import type { Lease } from './lease.ts';
import { Staging } from './staging.ts';
import { Workspace } from './workspace.ts';

export type AnySlice = Slice | ComputedSlice;

export interface Request {
  readonly table: TableScan;
  readonly slices: readonly AnySlice[];
  readonly lease: Lease;
  readonly signal: AbortSignal;
  /** Declines once it is clear that the rest has no room. */
  checkRoom(): void;
}

export const isStored = (slice: AnySlice) => 'part' in slice;
export const seriesKey = (table: TableScan, sql: string) => `${table.id} ${table.schemaVersion} ${sql}`;
export const seriesOf = ({ table, lease }: Pick<Request, 'table' | 'lease'>, { sql, type }: InputTerm) =>
  lease.series(seriesKey(table, sql), type);

/** A file is first held at the width of its types, beside the budget. One is read at a time for this much of that. */
const budgetBytesPerRead = 128 << 20;

export class Filler {
  readonly #kernel: Kernel;
  readonly #mounts: Mounts;
  readonly #sizes: Sizes;
  readonly #parallelism: number;
  readonly #fetching: LimitFunction;
  #reading: LimitFunction | undefined;

  constructor(kernel: Kernel, mounts: Mounts, sizes: Sizes, parallelism: number) {
    this.#kernel = kernel;
    this.#mounts = mounts;
    this.#sizes = sizes;
    this.#parallelism = parallelism;
    // Twice the cores, since some fetches wait for storage.
    this.#fetching = pLimit(2 * parallelism);
  }

  async fill(terms: readonly InputTerm[], request: Request): Promise<void> {
    const { table, slices, signal } = request;
    // A dictionary takes one file at a time, while the kernel writes the next.
    const isSerial = terms.some(({ type }) => isPlainString(type));
    const limit = (count: number) => pLimit(isSerial ? count : Number.POSITIVE_INFINITY);
    const [inTurn, ahead] = [limit(1), limit(1 + this.#parallelism)];
    const read = (path: string, batch: readonly Slice[]) => inTurn(() => this.#read(path, terms, batch, request));
    let failed = false;
    const fetchBatch = async (batch: readonly Slice[]) => {
      try {
        if (failed) return;
        request.checkRoom();
        await fetchSlices(this.#mounts, table, terms, batch, signal, read);
      } catch (error) {
        failed = true;
        throw error;
      }
    };
    const computed = slices.filter((slice) => 'blocks' in slice);
    await settleAll([
      ...inBatches(slices.filter(isStored)).map((batch) => ahead(() => this.#fetching(fetchBatch, batch))),
      ...(computed.length > 0 ? terms.map((term) => this.#addComputed(term, computed, request)) : []),
    ]);
  }

  #read(path: string, terms: readonly InputTerm[], slices: readonly Slice[], request: Request): Promise<void> {
    const { cache } = request.lease;
    const read = async (space: Workspace) => {
      request.signal.throwIfAborted();
      request.checkRoom();
      const series = terms.map((term) => seriesOf(request, term));
      const stagings = series.map((each) => new Staging(space, each, rowsIn(slices)));
      await ingest(path, cache, stagings, 0, rowsIn(slices));
      for (const [at, each] of series.entries()) this.#add(each, slices, present(stagings[at]).assembled(), request);
    };
    this.#reading ??= pLimit(Math.ceil(cache.bytesMax / budgetBytesPerRead));
    return this.#reading(() => Workspace.useAsync(cache, read));
  }

  async #addComputed(term: InputTerm, slices: readonly ComputedSlice[], request: Request): Promise<void> {
    const blocks = await fetchComputed(this.#kernel, term, slices, request.signal);
    const series = seriesOf(request, term);
    const join = () => assemble(blocks, term.type, rowsIn(slices), series.dictionary);
    this.#add(series, slices, series.dictionary ? await series.dictionary.inTurn(join) : join(), request);
  }

  #add(series: Series, slices: readonly AnySlice[], assembled: Assembled, { lease }: Request): void {
    let start = 0;
    for (const { key, rows } of slices) {
      if (!lease.find(series, key)) lease.add(series, key, rowsOf(assembled, start, rows));
      start += rows;
    }
    this.#sizes.learn(series);
  }
}
