import { randomUUID } from 'node:crypto';
import { readdirSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import type { NewPart, TableSchema } from '#catalog';
import { present, settleAll } from '#common';
import { columnsWritten, engineOf, type LocalTable, type Mounts, packPart, storedColumns } from '#parts';
import { fromByteString } from '#sql';
import type { ObjectStore } from '#vfs';
import { measureExpiry } from './expiry.ts';
import { measureOtherRanges, measureRanges } from './ranges.ts';

const parallelUploads = 4;
const parallelMeasures = 2;
const pollMs = 20;
/** Not the folder of a part that is still being written. */
const partFolder = /^(?!tmp_|delete_).*_\d+_\d+_\d+$/;

export interface Outlets {
  readonly store: ObjectStore;
  /** Given if queries are served from the same disk cache, which then keeps the files of new parts. */
  readonly readers?: Pick<Mounts, 'adopt'>;
}

export interface UploadTarget extends Outlets {
  readonly keyPrefix: string;
  readonly schema: TableSchema;
  readonly appliesTtl?: boolean;
  /** The names of the parts that are not to be uploaded. Each part that is uploaded joins them. */
  readonly earlierParts: Set<string>;
  readonly signal: AbortSignal;
}

type Measuring = ReturnType<typeof measureRanges>;

interface Listed extends Pick<NewPart, 'id' | 'rows' | 'partitionId' | 'partition' | 'statistics' | 'isFolded'> {
  readonly name: string;
  readonly directory: string;
}

/** Uploads the parts of a staging table. */
export class Upload {
  readonly #staging: LocalTable;
  readonly #target: UploadTarget;
  readonly #limit = pLimit(parallelUploads);
  readonly #measures = pLimit(parallelMeasures);
  /** From before each upload starts. */
  readonly #keys: string[] = [];
  /** In whole seconds, by which the kernel judges expiry. */
  readonly #startedMs = 1000 * Math.floor(Date.now() / 1000);
  /** The parts of each listing, in order. */
  readonly #lots: Promise<NewPart[]>[] = [];

  constructor(staging: LocalTable, target: UploadTarget) {
    this.#staging = staging;
    this.#target = target;
  }

  /** Uploads parts as `filling` makes them, so that storage and cores work at once. It must only add parts. */
  async alongside(filling: Promise<unknown>): Promise<void> {
    const filled = new AbortController();
    const follow = async () => {
      while (await sleep(pollMs, true, { signal: filled.signal }).catch(() => false))
        if (this.#hasNewFolder()) await this.#startNew({ isFilling: () => !filled.signal.aborted });
    };
    await settleAll([filling.finally(() => filled.abort()), follow()]);
  }

  /** Uploads what is left, and returns all the parts. If they are all small, they are measured while they are listed. */
  async finish(isSmall: boolean): Promise<NewPart[]> {
    const { schema, earlierParts, signal } = this.#target;
    const early = isSmall ? measureOtherRanges(this.#staging, schema, [...earlierParts], signal) : undefined;
    await settleAll<unknown>([this.#startNew({ early }), Promise.resolve(early)]);
    const lots = await settleAll(this.#lots);
    this.#staging.process.requireAlive();
    return lots.flat();
  }

  async abandon(): Promise<void> {
    await Promise.allSettled(this.#lots);
    if (this.#keys.length > 0) await this.#target.store.delete(this.#keys).catch(() => undefined);
  }

  /** Far cheaper than asking the kernel. */
  #hasNewFolder(): boolean {
    const isNew = (name: string) => partFolder.test(name) && !this.#target.earlierParts.has(name);
    return readdirSync(this.#staging.directoryOf('.')).some(isNew);
  }

  async #startNew({ early, isFilling }: { early?: Measuring; isFilling?: () => boolean }): Promise<void> {
    const listed = await this.#listNew();
    const large = listed.flatMap(({ name, statistics }) => (statistics?.type === 'Wide' ? name : []));
    const lot = this.#upload(listed, early).then(async (parts) => {
      // A long insert then needs little of the local disk, and its files go before they are flushed.
      if (large.length > 0 && isFilling?.()) await this.#staging.dropParts(large);
      return parts;
    });
    // Its failure is seen at the finish.
    lot.catch(() => undefined);
    this.#lots.push(lot);
  }

  async #listNew(): Promise<Listed[]> {
    const staging = this.#staging;
    const { keyPrefix, schema, earlierParts } = this.#target;
    const listed = await staging.process.rows(
      `SELECT name, path, partition_id, partition, part_type, rows, level, marks, data_compressed_bytes, data_uncompressed_bytes
       FROM system.parts WHERE database = '${staging.database}' AND active AND rows > 0 ORDER BY min_block_number`,
    );
    const folds = engineOf(schema)?.folds;
    return listed.flatMap(([name = '', path = '', partitionId = '', partition = '', type, ...numbers]) => {
      if (earlierParts.has(name)) return [];
      const id = randomUUID();
      earlierParts.add(name);
      this.#keys.push(keyPrefix + id);
      const [rows = 0, level = 0, marks = 0, compressedBytes = 0, uncompressedBytes = 0] = numbers.map(Number);
      const sizes = { marks, compressedBytes, uncompressedBytes };
      const statistics = { type: type === 'Wide' ? type : 'Compact', ...sizes, createdMs: Date.now() } as const;
      const isFolded = (folds && level > 0) || undefined;
      return { name, directory: fromByteString(path), rows, id, partitionId, partition, statistics, isFolded };
    });
  }

  async #upload(parts: readonly Listed[], early: Measuring | undefined): Promise<NewPart[]> {
    const staging = this.#staging;
    const { store, keyPrefix, schema, appliesTtl, signal } = this.#target;
    const packing = settleAll(
      parts.map(({ id, directory }) =>
        this.#limit(async () => {
          const columns = columnsWritten(directory, schema.columns);
          const absent = storedColumns(schema).flatMap((column) =>
            columns.some((it) => it.id === column.id) ? [] : column.id,
          );
          return {
            ...(await packPart(store, keyPrefix + id, directory, columns, signal)),
            ...(absent.length > 0 && { absent }),
          };
        }),
      ),
    );
    const names = parts.map(({ name }) => name);
    const measuring = early ?? this.#measures(measureRanges, staging, schema, parts, signal);
    const timing = measureExpiry(staging, schema, { names, sinceMs: appliesTtl ? this.#startedMs : 0 }, signal);
    await settleAll<unknown>([packing, measuring, timing]);
    const [objects, ranges, expiries] = await Promise.all([packing, measuring, timing]);
    for (const [index, { id, rows, directory }] of parts.entries())
      await this.#target.readers?.adopt({ ...present(objects[index]), id, rows }, directory, signal);
    return parts.map(({ name, directory: _, ...part }, index) => {
      const object = present(objects[index]);
      // An absent column shows a default, which can change.
      const kept = Object.entries(ranges.get(name) ?? {}).filter(
        ([term]) => !object.absent?.some((id) => term === `c${id}`),
      );
      const measured = { ranges: Object.fromEntries(kept), expiresMs: expiries.get(name) };
      return { ...part, ...object, ...measured, lastId: schema.lastId };
    });
  }
}
