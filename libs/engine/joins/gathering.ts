/**
 * A joined column that is read again, while its table stays as it was, is written out beside the rows of the root. The
 * join then costs what a flat table's scan does, and skips blocks as that would.
 */
import { setImmediate } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import { log, onceAborted, rowsIn } from '#common';
import type { ScalarType } from '#kernel';
import type { Slice } from '#parts';
import { Declined } from '#planner';
import type { Lease, Series } from '../columns/cache.ts';
import { inputOf, type LoadedLookup } from '../columns/loader.ts';
import { bytesOf } from '../columns/storage.ts';
import { inSlice, type LoadedLeaf } from './arrays.ts';
import type { Reached } from './matching.ts';

/** A query waits while this many rows are written. More are written behind it. */
const awaitedRowsMax = 200_000;
/** Of the cache, for one column. Beyond it, the copy would push out the columns that it is made from. */
const budgetShareMax = 1 / 16;

export class Gathering {
  readonly #states = new LRUCache<string, 'read' | 'writing' | 'refused'>({ max: 10_000, ttl: 600_000 });
  readonly #inTurn = pLimit(1);

  /** The leaf in its fastest form that is at hand. `signal` must abort once the query is over. */
  best(
    { leaf, id }: Reached,
    type: ScalarType,
    slices: readonly Slice[],
    lease: Lease,
    signal: AbortSignal,
  ): LoadedLeaf {
    if (!id || leaf.kind === 'input' || slices.length === 0) return leaf;
    const { values, nulls } = leaf.piece;
    const isConstant = values.min === values.max && !nulls;
    if (isConstant || rowsIn(slices) * bytesOf(values.storage) > budgetShareMax * lease.cache.bytesMax) return leaf;

    const series = lease.series(`gathered ${id}`, type, leaf.dictionary);
    const missing = [...slices.keys()].filter((at) => !lease.find(series, (slices[at] as Slice).key));
    if (missing.length === 0) return inputOf(series, slices, lease);
    const state = this.#states.get(id);
    if (state !== 'read') {
      if (!state) this.#states.set(id, 'read');
      return leaf;
    }
    const write = (at: number) => this.#write(leaf, series, slices, at, lease);
    if (rowsIn(missing.map((at) => slices[at] as Slice)) <= awaitedRowsMax) {
      missing.forEach(write);
      return inputOf(series, slices, lease);
    }
    this.#states.set(id, 'writing');
    lease.retain();
    onceAborted(signal, () => this.#inTurn(() => this.#writeAll(id, missing, write)).finally(() => lease.release()));
    return leaf;
  }

  #write(leaf: LoadedLookup, series: Series, slices: readonly Slice[], at: number, lease: Lease): void {
    const { key } = slices[at] as Slice;
    if (!lease.find(series, key)) lease.add(series, key, inSlice(lease.cache.heap, leaf, at));
  }

  async #writeAll(id: string, places: readonly number[], write: (at: number) => void): Promise<void> {
    try {
      for (const at of places) {
        await setImmediate();
        write(at);
      }
      this.#states.set(id, 'read');
    } catch (error) {
      this.#states.set(id, 'refused');
      if (!(error instanceof Declined)) log.warn(error);
    }
  }
}
