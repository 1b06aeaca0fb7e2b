/** The write worker: has the kernel sort and encode rows into parts in a staging table, then uploads them. */
import { Readable } from 'node:stream';
import pLimit from 'p-limit';
import type { NewPart } from '#catalog';
import { type Bytes, present, QueryError, settleAll, untilAborted } from '#common';
import { type Kernel, type KernelProcess, outputClause } from '#kernel';
import { LocalTable, type Mounts, scratchDatabase } from '#parts';
import {
  allowedFormat,
  type DataInsert,
  type Destination,
  type Fragment,
  type GroupResult,
  type MergeRequest,
  type SmallInsert,
  type WriteWorker,
} from '#planner';
import { printQuery, printSettings } from '#sql';
import type { ObjectStore } from '#vfs';
import { inlineDefaults } from './inline-defaults.ts';
import { blockLimits, columnList, loadData } from './load-data.ts';
import { mergeAll, mergeParts } from './merge.ts';
import { Upload } from './upload.ts';

export interface WriteWorkerOptions {
  readonly kernel: Kernel;
  readonly mounts: Mounts;
  readonly store: ObjectStore;
}

const parallelLoads = 4;
/** An insert can set these for itself, so passing one says nothing of its neighbours. */
const ownLimits = ['MEMORY_LIMIT_EXCEEDED', 'TIMEOUT_EXCEEDED'];

function filling(to: Destination, columns: readonly string[]): Destination {
  return { ...to, table: { ...to.table, schema: inlineDefaults(to.table.schema, columns) } };
}

export class LocalWriteWorker implements WriteWorker {
  readonly #options: WriteWorkerOptions;

  constructor(options: WriteWorkerOptions) {
    this.#options = options;
  }

  async insertData(
    to: Destination,
    insert: DataInsert,
    format: string,
    data: Bytes,
    signal: AbortSignal,
  ): Promise<NewPart[]> {
    return this.#stage(await this.#options.kernel.process(), filling(to, insert.columns), signal, (staging, upload) =>
      upload.alongside(this.#load(staging, insert, format, untilAborted(data, signal), signal)),
    );
  }

  async insertGroup(to: Destination, inserts: readonly SmallInsert[], signal: AbortSignal): Promise<GroupResult> {
    const outcomes: GroupResult['outcomes'] = inserts.map(() => 0);
    const limit = pLimit(parallelLoads);
    const accepted = () => [...inserts.entries()].filter(([index]) => typeof outcomes[index] === 'number');
    const loadEach = async (staging: LocalTable, [index, insert]: [number, SmallInsert]) => {
      outcomes[index] = await this.#load(staging, insert, insert.format, Readable.from([insert.data]), signal).catch(
        (error) => {
          const isOwnFault =
            error instanceof QueryError && (error.isCallersFault || ownLimits.includes(error.codeName));
          if (!isOwnFault) throw error;
          return error;
        },
      );
    };
    const fill = async (staging: LocalTable) => {
      // A refused insert may have left rows behind, so the others start again without it.
      for (let round = accepted(); round.length > 0; round = accepted()) {
        await settleAll(round.map((entry) => limit(loadEach, staging, entry)));
        if (accepted().length === round.length) break;
        await staging.process.run(`TRUNCATE TABLE ${staging.name}`);
      }
      if (outcomes.filter((rows) => typeof rows === 'number' && rows > 0).length > 1) await mergeAll(staging, signal);
    };
    const destination = filling(to, present(inserts[0]).columns);
    return { parts: await this.#stage(await this.#options.kernel.process(), destination, signal, fill), outcomes };
  }

  async insertSelect(to: Destination, insert: DataInsert, source: Fragment, signal: AbortSignal): Promise<NewPart[]> {
    const mount = await this.#options.mounts.mount(source.tables, source.query, signal, source.settings);
    const { process, release } = mount;
    const settings = printSettings([...blockLimits, ...insert.settings, ...mount.settings]);
    const fill = ({ name }: LocalTable, upload: Upload) => {
      const sql = `INSERT INTO ${name} (${columnList(insert.columns)}) SETTINGS ${settings} ${mount.localize(printQuery(source.query))}`;
      return upload.alongside(process.run(sql, { signal, database: source.database }));
    };
    return this.#stage(process, to, signal, fill).finally(release);
  }

  async merge(to: Destination, request: MergeRequest, signal: AbortSignal): Promise<NewPart[]> {
    const { kernel, store } = this.#options;
    const purpose = { isStored: true, appliesTtl: request.appliesTtl };
    return this.#stage(await kernel.process(), { ...to, purpose }, signal, (staging) =>
      mergeParts(staging, store, to.table, request, signal),
    );
  }

  async countMatches(
    { tables, query, settings, database }: Fragment,
    signal: AbortSignal,
  ): Promise<Record<string, number>> {
    const mount = await this.#options.mounts.mount(tables, query, signal, settings);
    const sql = `${mount.localize(printQuery(query))} ${outputClause('TSV', [...settings, ...mount.settings])}`;
    const rows = await mount.process.rows(sql, { signal, database }).finally(mount.release);
    const counts = new Map(rows.map(([name, count]) => [name, Number(count)]));
    return Object.fromEntries(present(tables[0]).parts.map((part) => [part.id, counts.get(mount.nameOf(part)) ?? 0]));
  }

  async #load(
    staging: LocalTable,
    insert: DataInsert,
    formatName: string,
    data: Bytes,
    signal: AbortSignal,
  ): Promise<number> {
    const { vocabulary } = this.#options.kernel;
    return loadData(
      { staging, insert, format: allowedFormat(vocabulary, formatName, 'input'), vocabulary, signal },
      data,
    );
  }

  async #stage(
    process: KernelProcess,
    { table, keyPrefix, purpose }: Destination,
    signal: AbortSignal,
    fill: (staging: LocalTable, upload: Upload) => Promise<unknown>,
  ): Promise<NewPart[]> {
    const staging = await LocalTable.create(process, scratchDatabase('staging'), table, purpose);
    const upload = new Upload(staging, {
      store: this.#options.store,
      keyPrefix,
      schema: table.schema,
      appliesTtl: purpose?.appliesTtl,
      signal,
    });
    try {
      await fill(staging, upload);
      return await upload.finish();
    } catch (error) {
      await upload.abandon();
      // A crash takes the table's folder away, which shows as all kinds of errors.
      process.requireAlive();
      throw error;
    } finally {
      // If this fails the kernel has ended, and taken the table with it.
      staging.drop().catch(() => undefined);
    }
  }
}
