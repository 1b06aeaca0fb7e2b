/** The write worker: has the kernel sort and encode rows into parts in a staging table, then uploads them. */
import type { NewPart } from '#catalog';
import { type Bytes, untilAborted } from '#common';
import type { Kernel, KernelProcess } from '#kernel';
import { LocalTable, type Mounts, scratchDatabase, type TableScan, unpackPart } from '#parts';
import { allowedFormat, type DataInsert, type Fragment, type Merge, type WriteWorker } from '#planner';
import { printQuery, printSettings } from '#sql';
import type { ObjectStore } from '#vfs';
import { inlineDefaults } from './inline-defaults.ts';
import { blockLimits, columnList, loadData } from './load-data.ts';
import { uploadParts } from './upload.ts';

export interface WriteWorkerOptions {
  readonly kernel: Kernel;
  readonly mounts: Mounts;
  readonly store: ObjectStore;
  readonly tenant: string;
}

export class LocalWriteWorker implements WriteWorker {
  readonly #options: WriteWorkerOptions;

  constructor(options: WriteWorkerOptions) {
    this.#options = options;
  }

  async insertData(insert: DataInsert, formatName: string, data: Bytes, signal: AbortSignal): Promise<NewPart[]> {
    const { kernel } = this.#options;
    const { vocabulary } = kernel;
    const format = allowedFormat(vocabulary, formatName, 'input');
    const table = { ...insert.table, schema: inlineDefaults(insert.table.schema, insert.columns) };
    return this.#stage(await kernel.process(), table, signal, (staging) =>
      loadData({ staging, insert, format, vocabulary, signal }, untilAborted(data, signal)),
    );
  }

  async insertSelect(insert: DataInsert, source: Fragment, signal: AbortSignal): Promise<NewPart[]> {
    const mount = await this.#options.mounts.mount(source.tables, source.query, signal);
    const { process, release } = mount;
    const settings = printSettings([...blockLimits, ...insert.settings, ...mount.settings]);
    const fill = ({ name }: LocalTable) => {
      const sql = `INSERT INTO ${name} (${columnList(insert.columns)}) SETTINGS ${settings} ${mount.localize(printQuery(source.query))}`;
      return process.run(sql, { signal, database: source.database });
    };
    return this.#stage(process, insert.table, signal, fill).finally(release);
  }

  async merge({ table, deduplicateBy }: Merge, signal: AbortSignal): Promise<NewPart[]> {
    const { kernel, store } = this.#options;
    return this.#stage(await kernel.process(), table, signal, async (staging) => {
      // One at a time, because the kernel merges in the order of attachment.
      for (const part of table.parts) {
        signal.throwIfAborted();
        await staging.attach(part, (directory) => unpackPart(store, part, directory));
      }
      const deduplicate = deduplicateBy ? `DEDUPLICATE BY ${columnList(deduplicateBy)}` : '';
      await staging.process.run(
        `OPTIMIZE TABLE ${staging.name} FINAL ${deduplicate} SETTINGS optimize_throw_if_noop = 1`,
        { signal },
      );
    });
  }

  async #stage(
    process: KernelProcess,
    table: TableScan,
    signal: AbortSignal,
    fill: (staging: LocalTable) => Promise<unknown>,
  ): Promise<NewPart[]> {
    const staging = await LocalTable.create(process, scratchDatabase('staging'), table);
    try {
      await fill(staging);
      return await uploadParts(staging, table.schema, this.#options, signal);
    } catch (error) {
      // A crash takes the table's folder away, which shows as all kinds of errors.
      process.requireAlive();
      throw error;
    } finally {
      // If this fails the kernel has ended, and taken the table with it.
      staging.drop().catch(() => undefined);
    }
  }
}
