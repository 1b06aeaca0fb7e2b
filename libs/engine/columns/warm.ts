/** What earlier queries loaded for a scan. The next one takes it whole, whatever the number of parts. */
import type { TableScan } from '#parts';
import { Lease } from './lease.ts';

export class WarmLoads<Loaded> {
  readonly #byScan = new WeakMap<TableScan, Map<string, { readonly loaded: Loaded; readonly lease: Lease }>>();

  /** The result is valid while `lease` is held, and is the same object for as long as the cache keeps it. */
  async get(table: TableScan, key: string, lease: Lease, load: (lease: Lease) => Promise<Loaded>): Promise<Loaded> {
    const { cache } = lease;
    const warm = this.#byScan.get(table);
    // Most scans serve one query, so nothing is kept for one until it comes again.
    if (!warm) {
      this.#byScan.set(table, new Map());
      return load(lease);
    }
    const known = warm.get(key);
    if (known) {
      cache.touch(known.lease);
      lease.share(known.lease);
      return known.loaded;
    }
    const own = new Lease(cache);
    lease.share(own);
    own.release();
    const loaded = await load(own);
    if (warm.has(key)) return loaded;
    warm.set(key, { loaded, lease: own });
    cache.keep(own, () => warm.delete(key));
    return loaded;
  }
}
