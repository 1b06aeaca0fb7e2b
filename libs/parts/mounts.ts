/** Makes parts readable by the kernel: from the object store into the disk cache, and from there into a local table. */
import pLimit, { type LimitFunction } from 'p-limit';
import type { Part } from '#catalog';
import { memoize, memoizeAsync, present, settleAll } from '#common';
import type { Kernel, KernelProcess } from '#kernel';
import { call, type Literal, type Query, quoteString, type Setting, stringLiteral } from '#sql';
import { DiskCache, type ObjectStore } from '#vfs';
import { unpackPart } from './format.ts';
import { LocalTable, linkFiles } from './local-table.ts';
import { localDatabase, type TableScan } from './schema.ts';

export interface MountOptions {
  readonly kernel: Kernel;
  readonly store: ObjectStore;
  /** On the same file system as the kernel's folder, since files are shared by hard link. */
  readonly cacheDirectory: string;
  readonly cacheBytesMax: number;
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

interface MountedTable {
  readonly local: LocalTable;
  readonly partNames: Map<string, Promise<string>>;
  /** One at a time, so that rows read with no ORDER BY tend to come in the order of their inserts. */
  readonly inTurn: LimitFunction;
}

export class Mounts {
  readonly #options: MountOptions;
  readonly #cache: DiskCache;
  readonly #tables: WeakMap<KernelProcess, Map<string, Promise<MountedTable>>>;

  static async open(options: MountOptions): Promise<Mounts> {
    const tables = new WeakMap<KernelProcess, Map<string, Promise<MountedTable>>>();
    const cache = await DiskCache.open({
      directory: options.cacheDirectory,
      bytesMax: options.cacheBytesMax,
      beforeEvict: async (partId) => detach(tables.get(await options.kernel.process())?.values() ?? [], partId),
    });
    return new Mounts(options, cache, tables);
  }

  private constructor(
    options: MountOptions,
    cache: DiskCache,
    tables: WeakMap<KernelProcess, Map<string, Promise<MountedTable>>>,
  ) {
    this.#options = options;
    this.#cache = cache;
    this.#tables = tables;
  }

  /** Gives the kernel the table's schema, which is enough to describe queries over it. */
  async define(scan: TableScan): Promise<KernelProcess> {
    const process = await this.#options.kernel.process();
    await this.#table(process, scan);
    return process;
  }

  /** Fetches what queries have lately used of this table, for parts that are about to be read. */
  async preload(_scan: TableScan, _signal: AbortSignal): Promise<void> {}

  /** `query` is the bound query that will read them. */
  async mount(scans: readonly TableScan[], _query: Query, signal?: AbortSignal): Promise<Mount> {
    const { kernel, store } = this.#options;
    const parts = scans.flatMap((scan) => scan.parts);
    const { directories, release } = await this.#cache.acquire(
      parts.map((part) => ({
        key: part.id,
        bytes: part.objectBytes,
        fill: (directory) => unpackPart(store, part, directory),
      })),
      signal,
    );
    try {
      const process = await kernel.process();
      const cached = new Map(parts.map((part, index) => [part.id, present(directories[index])]));
      const names = new Map<string, string>();
      const filters: Literal[] = [];
      for (const scan of scans) {
        const table = await this.#table(process, scan);
        const attached = await settleAll(
          scan.parts.map((part) => this.#attach(table, part, present(cached.get(part.id)))),
        );
        for (const [index, part] of scan.parts.entries()) names.set(part.id, present(attached[index]));
        const filter = attached.length > 0 ? `_part IN (${attached.map(quoteString).join(', ')})` : "_part = ''";
        filters.push(stringLiteral(`${table.local.database}.${scan.name}`), stringLiteral(filter));
      }
      const restriction = { name: 'additional_table_filters', value: call('map', ...filters) };
      const settings = scans.length > 0 ? [restriction] : [];
      return { process, settings, localize: (sql) => sql, nameOf: (part) => present(names.get(part.id)), release };
    } catch (error) {
      release();
      throw error;
    }
  }

  #table(process: KernelProcess, scan: TableScan): Promise<MountedTable> {
    const tables = memoize(this.#tables, process, () => new Map<string, Promise<MountedTable>>());
    const database = localDatabase(scan);
    return memoizeAsync(tables, database, async () => ({
      local: await LocalTable.create(process, database, scan),
      partNames: new Map(),
      inTurn: pLimit(1),
    }));
  }

  #attach({ local, partNames, inTurn }: MountedTable, part: Part, cached: string): Promise<string> {
    return memoizeAsync(partNames, part.id, () =>
      inTurn(() => local.attach(part, (directory) => linkFiles(cached, directory))),
    );
  }
}

async function detach(tables: Iterable<Promise<MountedTable>>, partId: string): Promise<void> {
  for (const result of await Promise.allSettled(tables)) {
    if (result.status === 'rejected') continue;
    const { local, partNames } = result.value;
    const name = await partNames.get(partId);
    partNames.delete(partId);
    if (name !== undefined) await local.dropPart(name);
  }
}
