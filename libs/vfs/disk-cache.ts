/**
 * Directories on local disk, under a hard limit. Nothing is synced, so callers check what they find in them.
 * Space is granted in two steps:
 *
 * 1. Admission pins a whole set, first come first served, once all pinned entries together fit the limit. No one
 *    holds half a set while waiting for the rest, so there is no deadlock, and a large set is never overtaken.
 * 2. Each missing entry then evicts unpinned ones until its bytes are free. By step 1 there are always enough.
 */
import pLimit from 'p-limit';
import { invariant, present, QueryError, unlessAborted } from '#common';
import { CacheFolder } from './cache-folder.ts';

/** A fill mostly waits for a distant store. */
const fillsAtOnceMax = 64;

export interface DiskCacheOptions {
  /** For one process at a time: see `lockFolder`. */
  readonly directory: string;
  readonly bytesMax: number;
  /** Drops the caller's links to an entry's files. If it fails, the entry stays. It must not wait for an `acquire`. */
  readonly beforeEvict?: (key: string, directory: string) => Promise<void>;
}

export interface CacheRequest {
  /** Always names the same content. */
  readonly key: string;
  /** At least the sum of the sizes of the files that `fill` creates. Their holes may be written to later. */
  readonly bytes: number;
  fill(directory: string): Promise<void>;
}

export interface CacheLease {
  /** In the order of the requests. */
  readonly directories: string[];
  release(): void;
}

interface Entry {
  readonly key: string;
  readonly bytes: number;
  readonly directory: string;
  pins: number;
  /** Whether its bytes count as used: from before its fill until its files are gone. */
  holdsSpace: boolean;
  isWhole: boolean;
  loading?: Promise<void>;
}

interface Waiter {
  readonly requests: readonly CacheRequest[];
  settle(outcome: Entry[] | QueryError): void;
}

export class DiskCache {
  readonly #options: DiskCacheOptions;
  readonly #folder: CacheFolder;
  readonly #entries = new Map<string, Entry>();
  /** Entries that hold space and have no pins, least recently used first. */
  readonly #evictable = new Set<Entry>();
  readonly #waiters = new Set<Waiter>();
  readonly #fills = pLimit(fillsAtOnceMax);
  /** Every eviction runs in here, so an entry is never refilled while it is being evicted. */
  readonly #reservations = pLimit(1);
  #bytesUsed = 0;
  #bytesPinned = 0;

  private constructor(options: DiskCacheOptions, folder: CacheFolder) {
    this.#options = options;
    this.#folder = folder;
  }

  static async open(options: DiskCacheOptions): Promise<DiskCache> {
    invariant(options.bytesMax >= 0, `The disk cache cannot have a limit of ${options.bytesMax} bytes`);
    const cache = new DiskCache(options, await CacheFolder.open(options.directory));
    for (const { key, bytes } of await cache.#folder.recover()) {
      cache.#evictable.add(Object.assign(cache.#entryFor(key, bytes), { holdsSpace: true, isWhole: true }));
      cache.#bytesUsed += bytes;
    }
    // The limit may have been lowered.
    await cache.shrinkTo(options.bytesMax);
    return cache;
  }

  /** Includes the space reserved for fills under way. Never above the limit. */
  get bytesUsed(): number {
    return this.#bytesUsed;
  }

  has(key: string): boolean {
    return this.#entries.get(key)?.isWhole === true;
  }

  /** Whether an `acquire` of that many bytes, made in the same tick, would be admitted without waiting. */
  admits(bytes: number): boolean {
    return this.#waiters.size === 0 && this.#bytesPinned + bytes <= this.#options.bytesMax;
  }

  /** Evicts those of the entries that are not pinned. */
  discard(keys: readonly string[]): Promise<void> {
    return this.#reservations(async () => {
      for (const entry of keys.map((key) => this.#entries.get(key))) {
        if (entry && this.#evictable.has(entry)) await this.#evict(entry);
      }
    });
  }

  /**
   * Fills what is missing, and keeps all the entries in place until `release`. Ask for everything at once: a caller
   * that asks again while it holds a lease can wait for itself.
   */
  async acquire(requests: readonly CacheRequest[], signal?: AbortSignal): Promise<CacheLease> {
    signal?.throwIfAborted();
    const distinct = [...new Map(requests.map((request) => [request.key, request])).values()];
    const bytes = distinct.reduce((sum, request) => sum + this.#bytesOf(request), 0);
    if (bytes > this.#options.bytesMax) throw this.#tooLarge(bytes);
    const entries = await this.#admission(distinct, signal);

    let isReleased = false;
    const release = () => {
      if (isReleased) return;
      isReleased = true;
      this.#unpin(entries);
    };
    const loads = entries.flatMap((entry, index) =>
      entry.isWhole ? [] : [this.#load(entry, present(distinct[index]), () => isReleased)],
    );
    try {
      if (loads.length > 0) await unlessAborted(Promise.all(loads), signal);
    } catch (error) {
      release();
      throw error;
    }
    return { directories: requests.map(({ key }) => present(this.#entries.get(key)).directory), release };
  }

  /** Evicts unpinned entries until no more than `bytes` are used, or none is left. */
  shrinkTo(bytes: number): Promise<void> {
    return this.#reservations(async () => {
      for (const entry of [...this.#evictable]) {
        if (this.#bytesUsed > bytes && this.#evictable.has(entry)) await this.#evict(entry);
      }
    });
  }

  #tooLarge(bytes: number): QueryError {
    const { bytesMax } = this.#options;
    return new QueryError(
      'NOT_ENOUGH_SPACE',
      `The data needs ${bytes} bytes of the disk cache at once, and the cache is limited to ${bytesMax} bytes`,
    );
  }

  #bytesOf({ key, bytes }: CacheRequest): number {
    invariant(Number.isSafeInteger(bytes) && bytes >= 0, 'A cache entry needs a size in whole bytes');
    return this.#entries.get(key)?.bytes ?? bytes;
  }

  #admission(requests: readonly CacheRequest[], signal?: AbortSignal): Promise<Entry[]> {
    return new Promise((resolve, reject) => {
      const leave = () => {
        this.#waiters.delete(waiter);
        reject(signal?.reason);
        this.#admitWaiters();
      };
      const waiter: Waiter = {
        requests,
        settle(outcome) {
          signal?.removeEventListener('abort', leave);
          if (Array.isArray(outcome)) resolve(outcome);
          else reject(outcome);
        },
      };
      signal?.addEventListener('abort', leave, { once: true });
      this.#waiters.add(waiter);
      this.#admitWaiters();
    });
  }

  #admitWaiters(): void {
    for (const waiter of this.#waiters) {
      let bytes = this.#bytesPinned;
      for (const request of waiter.requests) if (!this.#entries.get(request.key)?.pins) bytes += this.#bytesOf(request);
      const fits = bytes <= this.#options.bytesMax;
      if (!fits && this.#bytesPinned > 0) return;
      this.#waiters.delete(waiter);
      // A set can outgrow the limit while it waits, if callers disagree on an entry's size.
      if (!fits) waiter.settle(this.#tooLarge(bytes));
      else waiter.settle(waiter.requests.map((request) => this.#pin(this.#entryFor(request.key, request.bytes))));
    }
  }

  #entryFor(key: string, bytes: number): Entry {
    let entry = this.#entries.get(key);
    if (!entry) {
      entry = { key, bytes, directory: this.#folder.directoryOf(key), pins: 0, holdsSpace: false, isWhole: false };
      this.#entries.set(key, entry);
    }
    return entry;
  }

  #pin(entry: Entry): Entry {
    if (entry.pins++ === 0) this.#bytesPinned += entry.bytes;
    this.#evictable.delete(entry);
    return entry;
  }

  #unpin(entries: readonly Entry[]): void {
    for (const entry of entries) {
      if (--entry.pins === 0) this.#bytesPinned -= entry.bytes;
      this.#shelve(entry);
    }
    this.#admitWaiters();
  }

  /** Puts an entry that has no pins last in line for eviction, or forgets it if it has no files. */
  #shelve(entry: Entry): void {
    if (entry.pins > 0) return;
    this.#evictable.delete(entry);
    if (entry.holdsSpace) this.#evictable.add(entry);
    else this.#entries.delete(entry.key);
  }

  async #load(entry: Entry, request: CacheRequest, isAbandoned: () => boolean): Promise<void> {
    while (!entry.isWhole && !isAbandoned()) {
      if (entry.loading) {
        // Another caller's fill can fail for reasons of its own, such as a cancelled query. Then ours gets a turn.
        await entry.loading.catch(() => {});
        continue;
      }
      // A fill has a pin of its own, since it outlives a caller that gives up.
      this.#pin(entry);
      entry.loading = this.#fills(() => (isAbandoned() ? undefined : this.#fill(entry, request))).finally(() => {
        entry.loading = undefined;
        this.#unpin([entry]);
      });
      await entry.loading;
    }
  }

  async #fill(entry: Entry, request: CacheRequest): Promise<void> {
    await this.#reservations(() => this.#reserve(entry));
    if (entry.isWhole) return;
    try {
      await this.#folder.fill(entry.key, entry.bytes, (directory) => request.fill(directory));
      entry.isWhole = true;
    } catch (error) {
      // Files that cannot be removed keep their space, and are evicted later.
      await this.#free(entry).catch(() => {});
      throw error;
    }
  }

  async #reserve(entry: Entry): Promise<void> {
    // The eviction that we waited for has failed, and left the entry as it was.
    if (entry.isWhole) return;
    if (entry.holdsSpace) await this.#free(entry);
    while (this.#bytesUsed + entry.bytes > this.#options.bytesMax) {
      await this.#evict(present(this.#evictable.values().next().value));
    }
    entry.holdsSpace = true;
    this.#bytesUsed += entry.bytes;
  }

  async #evict(entry: Entry): Promise<void> {
    const { isWhole } = entry;
    entry.isWhole = false;
    try {
      try {
        await this.#options.beforeEvict?.(entry.key, entry.directory);
      } catch (error) {
        entry.isWhole = isWhole;
        throw error;
      }
      await this.#free(entry);
    } finally {
      this.#shelve(entry);
    }
  }

  async #free(entry: Entry): Promise<void> {
    await this.#folder.remove(entry.key);
    entry.holdsSpace = false;
    this.#bytesUsed -= entry.bytes;
  }
}
