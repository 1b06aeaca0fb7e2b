/** Makes parts readable by the kernel: from the object store into the disk cache, and from there into a local table. */
import type { Part } from '#catalog';
import { memoize, present } from '#common';
import type { Kernel, KernelProcess } from '#kernel';
import type { Query, Setting } from '#sql';
import { DiskCache, type ObjectStore } from '#vfs';
import { unpackPart } from './format.ts';
import { linkFiles } from './local-table.ts';
import { nanGuards } from './nan.ts';
import { QueryUses } from './query-uses.ts';
import { type HeldScan, needsExactTable, restriction, slicedRows } from './restriction.ts';
import { localDatabase, type TableScan } from './schema.ts';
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

/** Parts held in place for one statement. */
export interface Mount {
  readonly process: KernelProcess;
  /** What the statement must run with, after its own settings, to see these parts and no others. */
  readonly settings: readonly Setting[];
  /** Points printed SQL at the local tables that hold the parts. */
  localize(sql: string): string;
  /** The kernel's name for a part: its `_part`. */
  nameOf(part: Part): string;
  release(): void;
}

export class Mounts {
  readonly #options: MountOptions;
  readonly #cache: DiskCache;
  readonly #shelves: WeakMap<KernelProcess, Shelves>;

  static async open(options: MountOptions): Promise<Mounts> {
    const shelves = new WeakMap<KernelProcess, Shelves>();
    const cache = await DiskCache.open({
      directory: options.cacheDirectory,
      bytesMax: options.cacheBytesMax,
      beforeEvict: async (partId) => shelves.get(await options.kernel.process())?.dropPart(partId),
    });
    return new Mounts(options, cache, shelves);
  }

  private constructor(options: MountOptions, cache: DiskCache, shelves: WeakMap<KernelProcess, Shelves>) {
    this.#options = options;
    this.#cache = cache;
    this.#shelves = shelves;
  }

  /** Gives the kernel the table's schema, which is enough to describe queries over it. */
  async define(scan: TableScan): Promise<KernelProcess> {
    const process = await this.#options.kernel.process();
    await this.#shelvesOf(process).define(scan);
    return process;
  }

  /** Fetches what queries have lately used of this table, for parts that are about to be read. */
  async preload(_scan: TableScan, _signal: AbortSignal): Promise<void> {}

  /** `query` is the bound query that will read them. */
  async mount(scans: readonly TableScan[], query: Query, signal?: AbortSignal): Promise<Mount> {
    const { kernel, store } = this.#options;
    const parts = scans.flatMap((scan) => scan.parts);
    const lease = await this.#cache.acquire(
      parts.map((part) => ({
        key: part.id,
        bytes: part.objectBytes,
        fill: (directory) => unpackPart(store, part, directory),
      })),
      signal,
    );
    const held: HeldScan[] = [];
    const release = () => {
      for (const { hold } of held) hold.release();
      lease.release();
    };
    try {
      const process = await kernel.process();
      const cached = new Map(parts.map((part, index) => [part.id, present(lease.directories[index])]));
      const uses = new QueryUses(query);
      const guards: Setting[] = [];
      for (const scan of scans) {
        const rows = slicedRows(scan);
        const hold = await this.#shelvesOf(process).hold({
          scan,
          attachments: scan.parts.map((part) => ({ part, fill: (to) => linkFiles(present(cached.get(part.id)), to) })),
          needsExact: needsExactTable(scan, rows),
          tolerates: () => true,
        });
        held.push({ scan, hold, rows });
        guards.push(...(await nanGuards(scan, uses.columnsOf(scan), hold.local)));
      }
      const names = new Map(held.flatMap(({ scan, hold }) => scan.parts.map(({ id }, at) => [id, hold.names[at]])));
      return {
        process,
        settings: [...guards, ...restriction(held)],
        localize: (sql) => held.reduce(redirect, sql),
        nameOf: (part) => present(names.get(part.id)),
        release,
      };
    } catch (error) {
      release();
      throw error;
    }
  }

  #shelvesOf(process: KernelProcess): Shelves {
    return memoize(this.#shelves, process, () => new Shelves(process, this.#options.idleMsMax ?? 600_000));
  }
}

function redirect(sql: string, { scan, hold }: HeldScan): string {
  const [from, to] = [localDatabase(scan), hold.local.database];
  return from === to ? sql : sql.replace(new RegExp(`\\b${from}(?=\`?\\.)`, 'g'), to);
}
