/**
 * A joined column that is read again, while its table stays as it was, is written out beside the rows of the root. The
 * join then costs what a flat table's scan does, and skips blocks as that would.
 */
import { LRUCache } from 'lru-cache';
import { rowsIn } from '#common';
import type { ScalarType } from '#kernel';
import { OverBudget } from '../columns/cache.ts';
import { inputOf } from '../columns/loader.ts';
import { bytesOf } from '../columns/storage.ts';
import { Workspace } from '../columns/workspace.ts';
import { inSlice, type LoadedLeaf } from './arrays.ts';
import type { Reached, RootRows } from './matching.ts';

const longStepRowsMin = 200_000;
/** Of the cache, for one column. Beyond it, the copy would push out the columns that it is made from. */
const budgetShareMax = 1 / 16;

export class Gathering {
  readonly #states = new LRUCache<string, 'read' | 'refused'>({ max: 10_000, ttl: 600_000 });

  /**
   * The leaf in its fastest form. Writing a column out costs less than the kernel takes to join it, so a query waits
   * for that, if the column has been read before or `isExpectedAgain`.
   */
  async best({ leaf, id }: Reached, type: ScalarType, root: RootRows, isExpectedAgain: boolean): Promise<LoadedLeaf> {
    const { slices, lease, pause } = root;
    if (!id || leaf.kind === 'input' || slices.length === 0) return leaf;
    const { values, nulls } = leaf.piece;
    const isConstant = values.min === values.max && !nulls;
    if (isConstant || rowsIn(slices) * bytesOf(values.storage) > budgetShareMax * lease.cache.bytesMax) return leaf;

    const series = lease.series(`gathered ${id}`, type, leaf.dictionary);
    if (slices.every(({ key }) => lease.find(series, key))) return inputOf(series, slices, lease);
    const state = this.#states.get(id);
    if (!state) this.#states.set(id, 'read');
    if (state === 'refused' || !(state || isExpectedAgain)) return leaf;
    try {
      for (const [at, { key, rows }] of slices.entries()) {
        if (rows > longStepRowsMin && !lease.find(series, key)) await pause();
        if (!lease.find(series, key))
          Workspace.use(lease.cache, (space) => lease.add(series, key, inSlice(space, leaf, at)));
      }
      return inputOf(series, slices, lease);
    } catch (error) {
      if (!(error instanceof OverBudget)) throw error;
      this.#states.set(id, 'refused');
      lease.cache.discard(series);
      return leaf;
    }
  }
}
