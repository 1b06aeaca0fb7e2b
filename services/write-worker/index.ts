/** The write worker: has the kernel sort and encode rows into parts in a staging table, then uploads them. */
import { randomUUID } from 'node:crypto';
import type { NewPart } from '#catalog';
import type { Bytes } from '#common';
import { internalPrefix, type Kernel, type KernelProcess, streamInput } from '#kernel';
import { LocalTable, type Mounts, type TableScan, unpackPart } from '#parts';
import { allowedFormat, type DataInsert, type Fragment, type Merge, type WriteWorker } from '#planner';
import { integerLiteral, printQuery, printSettings, quoteIdentifier, type Setting } from '#sql';
import type { ObjectStore } from '#vfs';
import { checkHeader } from './check-header.ts';
import { checkValues } from './check-values.ts';
import { uploadParts } from './upload.ts';

export interface WriteWorkerOptions {
  readonly kernel: Kernel;
  readonly mounts: Mounts;
  readonly store: ObjectStore;
  readonly tenant: string;
}

const setting = (name: string, value: number): Setting => ({ name, value: integerLiteral(value) });

/** The kernel holds a few copies of a block while it sorts, so this bounds an insert's memory. */
const blockLimits = [
  setting('min_insert_block_size_bytes', 96 << 20),
  setting('max_insert_block_size_bytes', 96 << 20),
];
const expressionsInValues = [
  setting('input_format_values_interpret_expressions', 1),
  setting('input_format_values_deduce_templates_of_expressions', 1),
];

const columnList = (columns: readonly string[]) => columns.map(quoteIdentifier).join(', ');

export class LocalWriteWorker implements WriteWorker {
  readonly #options: WriteWorkerOptions;

  constructor(options: WriteWorkerOptions) {
    this.#options = options;
  }

  async insertData(insert: DataInsert, formatName: string, given: Bytes, signal: AbortSignal): Promise<NewPart[]> {
    const { kernel } = this.#options;
    const format = allowedFormat(kernel.vocabulary, formatName, 'input');
    const isValues = format.name === 'Values';
    const data = isValues
      ? checkValues(given, insert.columns, kernel.vocabulary)
      : await checkHeader(given, format.name, insert);
    const settings = printSettings([...blockLimits, ...insert.settings, ...(isValues ? expressionsInValues : [])]);
    return this.#stage(await kernel.process(), insert.table, signal, ({ process, name }) => {
      const statement = (path: string) =>
        `INSERT INTO ${name} (${columnList(insert.columns)}) FROM INFILE ${path} SETTINGS ${settings} FORMAT ${format.name}`;
      return streamInput(process, statement, data, {
        signal,
        database: insert.database,
        seekable: format.randomAccess,
      });
    });
  }

  async insertSelect(insert: DataInsert, source: Fragment, signal: AbortSignal): Promise<NewPart[]> {
    const { process, restriction, release } = await this.#options.mounts.mount(source.tables, signal);
    const settings = printSettings([...blockLimits, ...insert.settings, restriction]);
    const fill = ({ name }: LocalTable) => {
      const sql = `INSERT INTO ${name} (${columnList(insert.columns)}) SETTINGS ${settings} ${printQuery(source.query)}`;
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
    const staging = await LocalTable.create(
      process,
      `${internalPrefix}staging_${randomUUID().replaceAll('-', '')}`,
      table,
    );
    try {
      await fill(staging);
      return await uploadParts(staging, table.schema, this.#options, signal);
    } finally {
      // If this fails the kernel has ended, and taken the table with it.
      staging.drop().catch(() => undefined);
    }
  }
}
