import { LRUCache } from 'lru-cache';
import { memoize, memoizeAsync } from '#common';
import type { Kernel, KernelProcess } from '#kernel';
import { LocalTable } from './local-table.ts';
import { localDatabase, type TableScan } from './schema.ts';

const tablesMax = 2000;

/** Empty local tables, for a process that describes queries and reads no parts. Not for a kernel that has `Mounts`. */
export class Schemas {
  readonly #kernel: Kernel;
  readonly #tables = new WeakMap<KernelProcess, LRUCache<string, Promise<LocalTable>>>();

  constructor(kernel: Kernel) {
    this.#kernel = kernel;
  }

  async define(...scans: readonly TableScan[]): Promise<KernelProcess> {
    const process = await this.#kernel.process();
    const dispose = (table: Promise<LocalTable>) => void table.then((local) => local.drop()).catch(() => undefined);
    const tables = memoize(
      this.#tables,
      process,
      () => new LRUCache<string, Promise<LocalTable>>({ max: tablesMax, dispose }),
    );
    const create = (scan: TableScan) =>
      memoizeAsync(tables, localDatabase(scan), () => LocalTable.create(process, localDatabase(scan), scan));
    await Promise.all(scans.map(create));
    return process;
  }
}
