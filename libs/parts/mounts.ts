/** Makes parts readable by the kernel: from the object store into the disk cache, and from there into a local table. */
import type { Part } from '#catalog';
import { memoize, present, QueryError } from '#common';
import type { Kernel, KernelProcess } from '#kernel';
import type { Query, Setting } from '#sql';
import type { ObjectStore } from '#vfs';
import { computedFile, withComputedFile } from './computed-mount.ts';
import { ComputedResults } from './computed-results.ts';
import { isDiskFull, suggestsDamage } from './damage.ts';
import { downloadBlocks } from './download.ts';
import { fitCached } from './fitting.ts';
import { type Mount, mountScans } from './mounting.ts';
import { partNeeds } from './needs.ts';
import { PartCache, type WrittenPart } from './part-cache.ts';
import { QueryUses } from './query-uses.ts';
import { RecentColumns } from './recent-columns.ts';
import { slicedRows } from './restriction.ts';
import type { TableScan } from './schema.ts';
import { Shelves } from './shelves.ts';

export interface MountOptions {
  readonly kernel: Kernel;
  readonly store: ObjectStore;
  /** On the same file system as the kernel's folder, since files are shared by hard link. */
  readonly cacheDirectory: string;
  readonly cacheBytesMax: number;
  /** How long an unused local table is kept. Ten minutes unless set. */
  readonly idleMsMax?: number;
}

export class Mounts {
  readonly computed: ComputedResults = new ComputedResults(this);
  readonly #options: MountOptions;
  readonly #cache: PartCache;
  readonly #shelves: WeakMap<KernelProcess, Shelves>;
  readonly #recent = new RecentColumns();

  static async open(options: MountOptions): Promise<Mounts> {
    const shelves = new WeakMap<KernelProcess, Shelves>();
    const cache = await PartCache.open({
      store: options.store,
      directory: options.cacheDirectory,
      bytesMax: options.cacheBytesMax,
      detach: async (partId) => shelves.get(await options.kernel.process())?.dropPart(partId),
    });
    return new Mounts(options, cache, shelves);
  }

  private constructor(options: MountOptions, cache: PartCache, shelves: WeakMap<KernelProcess, Shelves>) {
    this.#options = options;
    this.#cache = cache;
    this.#shelves = shelves;
  }

  /** Gives the kernel the tables' schemas, which is enough to describe queries over them. */
  async define(...scans: readonly TableScan[]): Promise<KernelProcess> {
    const process = await this.#options.kernel.process();
    await Promise.all(scans.map((scan) => this.#shelvesOf(process).define(scan)));
    return process;
  }

  /** Whether the disk cache has the heads of all these parts. */
  hasCached(parts: readonly Part[]): boolean {
    return parts.every(({ id }) => this.#cache.disk.has(id));
  }

  /** Keeps the files of a part that the kernel has just written, if it can. Readers fetch what it does not keep. */
  adopt(part: WrittenPart, directory: string, signal: AbortSignal): Promise<void> {
    return this.#cache.adopt(part, directory, signal).catch(() => undefined);
  }

  /** Fetches what queries have lately used of this table, for parts that are about to be read. */
  async preload(scan: TableScan, signal: AbortSignal): Promise<void> {
    const columns = this.#recent.of(scan);
    if (columns.size === 0) return;
    const rows = slicedRows(scan);
    // A part at a time, so that queries never wait long for room in the cache.
    for (const part of scan.parts) {
      await this.#recovering(async () => {
        const indexes = (await this.#cache.indexesOf([part], signal)).map((index) => fitCached(index, part, scan));
        const lease = await this.#cache.acquire(partNeeds({ ...scan, parts: [part] }, indexes, columns), signal);
        const wants = present(lease.parts[0]).bundleWants(rows.get(part.id));
        await downloadBlocks(this.#options.store, wants, signal).finally(lease.release);
      });
    }
  }

  /**
   * `query` is the bound query that will read them, and only its columns are fetched. Given `settings`, all that the
   * statement will run with, only the ranges that its conditions leave are: a setting can change what those mean.
   */
  async mount(
    scans: readonly TableScan[],
    query: Query,
    signal?: AbortSignal,
    settings?: readonly Setting[],
  ): Promise<Mount> {
    const uses = new QueryUses(query);
    // These come first: to compute them while holding parts could wait for room that only we can give back.
    const files = await Promise.all(
      scans.flatMap((scan) => (scan.computed ? computedFile(this.computed, scan, uses, signal) : [])),
    );
    let mount = await this.#mountParts(scans, uses, signal, settings);
    for (const file of files) mount = await withComputedFile(mount, file);
    return mount;
  }

  #mountParts(
    scans: readonly TableScan[],
    uses: QueryUses,
    signal?: AbortSignal,
    settings?: readonly Setting[],
  ): Promise<Mount> {
    const { kernel, store } = this.#options;
    const shared = { store, cache: this.#cache, recent: this.#recent, vocabulary: kernel.vocabulary, settings, signal };
    return this.#recovering(async () => {
      const process = await kernel.process();
      try {
        return await mountScans(scans, {
          ...shared,
          process,
          shelves: this.#shelvesOf(process),
          uses,
        });
      } catch (error) {
        // A crash takes the tables' folders away, which shows as all kinds of errors.
        process.requireAlive();
        throw error;
      }
    });
  }

  /** Tries again after damage to the cache, and after making room on a disk that holds less than the cache's limit. */
  async #recovering<T>(work: () => Promise<T>): Promise<T> {
    const { disk } = this.#cache;
    for (let attempt = 1; ; attempt++) {
      try {
        return await work();
      } catch (error) {
        if (attempt === 1 && suggestsDamage(error)) continue;
        if (!isDiskFull(error)) throw error;
        await disk.shrinkTo(attempt === 1 ? disk.bytesUsed / 2 : 0);
        if (attempt < 3) continue;
        const message = `The disk that holds the cache is full, even with every unused file removed`;
        throw new QueryError('NOT_ENOUGH_SPACE', message, { cause: error });
      }
    }
  }

  #shelvesOf(process: KernelProcess): Shelves {
    return memoize(this.#shelves, process, () => new Shelves(process, this.#options.idleMsMax ?? 600_000));
  }
}
