/**
 * A joined column that is read again, while its table stays as it was, is written out beside the rows of the root. The
 * join then costs what a flat table's scan does, and skips blocks as that would.
 */
import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import { log, onceAborted, rowsIn } from '#common';
import type { ScalarType } from '#kernel';
import { Declined } from '#planner';
import type { Lease, Series } from '../columns/cache.ts';
import { inputOf, type LoadedInput, type LoadedLookup } from '../columns/loader.ts';
import { bytesOf } from '../columns/storage.ts';
import { Workspace } from '../columns/workspace.ts';
import { inSlice, type LoadedLeaf } from './arrays.ts';
import type { Reached, RootRows } from './matching.ts';

/** A query waits while this many rows are written. More are written behind it. */
const awaitedRowsMax = 200_000;
/** Of the cache, for one column. Beyond it, the copy would push out the columns that it is made from. */
const budgetShareMax = 1 / 16;

/** The copy of one joined column. */
class Copy {
  readonly #leaf: LoadedLookup;
  readonly #series: Series;
  readonly #root: RootRows;

  static of({ leaf, id }: Reached, type: ScalarType, root: RootRows): Copy | undefined {
    const { slices, lease } = root;
    if (!id || leaf.kind === 'input' || slices.length === 0) return undefined;
    const { values, nulls } = leaf.piece;
    const isConstant = values.min === values.max && !nulls;
    if (isConstant || rowsIn(slices) * bytesOf(values.storage) > budgetShareMax * lease.cache.bytesMax)
      return undefined;
    return new Copy(leaf, lease.series(`gathered ${id}`, type, leaf.dictionary), root);
  }

  private constructor(leaf: LoadedLookup, series: Series, root: RootRows) {
    this.#leaf = leaf;
    this.#series = series;
    this.#root = root;
  }

  get key(): string {
    return this.#series.key;
  }

  get missingRows(): number {
    const { slices, lease } = this.#root;
    return rowsIn(slices.filter(({ key }) => !lease.find(this.#series, key)));
  }

  get input(): LoadedInput {
    return inputOf(this.#series, this.#root.slices, this.#root.lease);
  }

  async write(): Promise<void> {
    const { slices, lease, pause } = this.#root;
    for (const [at, { key, rows }] of slices.entries()) {
      if (rows > awaitedRowsMax && !lease.find(this.#series, key)) await pause();
      if (lease.find(this.#series, key)) continue;
      Workspace.use(lease.cache, (space) => lease.add(this.#series, key, inSlice(space, this.#leaf, at)));
    }
  }
}

export class Gathering {
  readonly #states = new LRUCache<string, 'read' | 'writing' | 'refused'>({ max: 10_000, ttl: 600_000 });
  readonly #inTurn = pLimit(1);

  /** The leaf in its fastest form that is at hand. `signal` must abort once the query is over. */
  async best(reached: Reached, type: ScalarType, root: RootRows, signal: AbortSignal): Promise<LoadedLeaf> {
    const copy = Copy.of(reached, type, root);
    if (!copy) return reached.leaf;
    const { missingRows, key } = copy;
    const state = this.#states.get(key);
    if (missingRows > 0 && state === 'read' && missingRows <= awaitedRowsMax) await this.#write(copy);
    else if (missingRows > 0 && state === 'read') this.#writeAfter(copy, root.lease.retain(), signal);
    else if (!state) this.#states.set(key, 'read');
    return missingRows === 0 || copy.missingRows === 0 ? copy.input : reached.leaf;
  }

  /** For a query that is expected again. */
  async prepare(reached: Reached, type: ScalarType, root: RootRows): Promise<void> {
    const copy = Copy.of(reached, type, root);
    if (copy && this.#states.get(copy.key) !== 'refused') await this.#write(copy);
  }

  #writeAfter(copy: Copy, lease: Lease, signal: AbortSignal): void {
    this.#states.set(copy.key, 'writing');
    onceAborted(signal, () => this.#inTurn(() => this.#write(copy)).finally(() => lease.release()));
  }

  async #write(copy: Copy): Promise<void> {
    try {
      await copy.write();
      this.#states.set(copy.key, 'read');
    } catch (error) {
      this.#states.set(copy.key, 'refused');
      if (!(error instanceof Declined)) log.warn(error);
    }
  }
}
