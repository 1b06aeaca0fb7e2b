import { LRUCache } from 'lru-cache';
import { memoize } from '#common';
import type { TableScan } from './schema.ts';

const tablesMax = 10_000;
const recentMsMax = 3_600_000;

/** The columns that statements on this worker have read in the last hour. */
export class RecentColumns {
  /** By table and column, when it was last read. */
  readonly #readMs = new LRUCache<string, Map<string, number>>({ max: tablesMax });

  note({ id }: TableScan, columns: Iterable<string>): void {
    const readMs = memoize(this.#readMs, id, () => new Map());
    const nowMs = performance.now();
    for (const name of columns) readMs.set(name, nowMs);
  }

  of({ id }: TableScan): Set<string> {
    const sinceMs = performance.now() - recentMsMax;
    return new Set([...(this.#readMs.get(id) ?? [])].flatMap(([name, readMs]) => (readMs > sinceMs ? name : [])));
  }
}
