import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import type { NewPart, TableSchema } from '#catalog';
import { present, settleAll } from '#common';
import { columnsWritten, engineOf, type LocalTable, packPart, storedColumns } from '#parts';
import { fromByteString } from '#sql';
import type { ObjectStore } from '#vfs';
import { measureExpiry } from './expiry.ts';
import { measureOtherRanges, measureRanges } from './ranges.ts';

const parallelUploads = 4;
const pollMs = 100;

export interface UploadTarget {
  readonly store: ObjectStore;
  readonly keyPrefix: string;
  readonly schema: TableSchema;
  readonly appliesTtl?: boolean;
  /** The names of the parts that are not to be uploaded. Each part that is uploaded joins them. */
  readonly earlierParts: Set<string>;
  readonly signal: AbortSignal;
}

/** Uploads the parts of a staging table. */
export class Upload {
  readonly #staging: LocalTable;
  readonly #target: UploadTarget;
  readonly #limit = pLimit(parallelUploads);
  /** From before each upload starts. */
  readonly #keys: string[] = [];
  /** In whole seconds, by which the kernel judges expiry. */
  readonly #startedMs = 1000 * Math.floor(Date.now() / 1000);
  readonly #uploaded: NewPart[] = [];

  constructor(staging: LocalTable, target: UploadTarget) {
    this.#staging = staging;
    this.#target = target;
  }

  /** Uploads parts as `filling` makes them, so that storage and cores work at once. It must only add parts. */
  async alongside(filling: Promise<unknown>): Promise<void> {
    const filled = new AbortController();
    const follow = async () => {
      while (await sleep(pollMs, true, { signal: filled.signal }).catch(() => false)) await this.#uploadNew();
    };
    await settleAll([filling.finally(() => filled.abort()), follow()]);
  }

  /** Uploads what is left, and returns all the parts. If they are all small, they are measured while they are listed. */
  async finish(isSmall: boolean): Promise<NewPart[]> {
    const { schema, earlierParts, signal } = this.#target;
    const early = isSmall ? measureOtherRanges(this.#staging, schema, [...earlierParts], signal) : undefined;
    await settleAll<unknown>([this.#uploadNew(early), Promise.resolve(early)]);
    this.#staging.process.requireAlive();
    return this.#uploaded;
  }

  async abandon(): Promise<void> {
    if (this.#keys.length > 0) await this.#target.store.delete(this.#keys).catch(() => undefined);
  }

  async #uploadNew(early?: ReturnType<typeof measureRanges>): Promise<void> {
    const staging = this.#staging;
    const { store, keyPrefix, schema, appliesTtl, earlierParts, signal } = this.#target;
    const listed = await staging.process.rows(
      `SELECT name, path, partition_id, partition, part_type, rows, level, marks, data_compressed_bytes, data_uncompressed_bytes
       FROM system.parts WHERE database = '${staging.database}' AND active AND rows > 0 ORDER BY min_block_number`,
    );
    const folds = engineOf(schema)?.folds;
    const parts = listed.flatMap(([name = '', path = '', partitionId = '', partition = '', type, ...numbers]) => {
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
    const measuring = early ?? measureRanges(staging, schema, parts, signal);
    const timing = measureExpiry(staging, schema, { names, sinceMs: appliesTtl ? this.#startedMs : 0 }, signal);
    await settleAll<unknown>([packing, measuring, timing]);
    const [objects, ranges, expiries] = await Promise.all([packing, measuring, timing]);
    for (const [index, { name, directory: _, ...part }] of parts.entries()) {
      const object = present(objects[index]);
      // An absent column shows a default, which can change.
      const kept = Object.entries(ranges.get(name) ?? {}).filter(
        ([term]) => !object.absent?.some((id) => term === `c${id}`),
      );
      const measured = { ranges: Object.fromEntries(kept), expiresMs: expiries.get(name) };
      this.#uploaded.push({ ...part, ...object, ...measured, lastId: schema.lastId });
    }
  }
}
