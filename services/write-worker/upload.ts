import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import type { NewPart, TableSchema } from '#catalog';
import { present, settleAll } from '#common';
import { type LocalTable, packPart } from '#parts';
import { fromByteString } from '#sql';
import type { ObjectStore } from '#vfs';
import { measureRanges } from './ranges.ts';

const parallelUploads = 4;
const pollMs = 100;

export interface UploadTarget {
  readonly store: ObjectStore;
  readonly keyPrefix: string;
  readonly schema: TableSchema;
  readonly signal: AbortSignal;
}

/** Uploads the parts of a staging table. */
export class Upload {
  readonly #staging: LocalTable;
  readonly #target: UploadTarget;
  readonly #limit = pLimit(parallelUploads);
  /** By the name of the part, from before its upload starts. */
  readonly #keys = new Map<string, string>();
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

  /** Uploads what is left, and returns all the parts. */
  async finish(): Promise<NewPart[]> {
    await this.#uploadNew();
    this.#staging.process.requireAlive();
    return this.#uploaded;
  }

  async abandon(): Promise<void> {
    if (this.#keys.size > 0) await this.#target.store.delete([...this.#keys.values()]).catch(() => undefined);
  }

  async #uploadNew(): Promise<void> {
    const staging = this.#staging;
    const { store, keyPrefix, schema, signal } = this.#target;
    const listed = await staging.process.rows(
      `SELECT name, path, partition_id, partition, rows FROM system.parts
       WHERE database = '${staging.database}' AND active AND rows > 0 ORDER BY min_block_number`,
    );
    const parts = listed.flatMap(([name = '', path = '', partitionId = '', partition = '', rows]) => {
      if (this.#keys.has(name)) return [];
      const id = randomUUID();
      this.#keys.set(name, keyPrefix + id);
      return { name, directory: fromByteString(path), rows: Number(rows), id, partitionId, partition };
    });
    const packing = settleAll(
      parts.map(({ id, directory }) =>
        this.#limit(() => packPart(store, keyPrefix + id, directory, schema.columns, signal)),
      ),
    );
    const measuring = measureRanges(staging, schema, parts, signal);
    await settleAll<unknown>([packing, measuring]);
    const [objects, ranges] = await Promise.all([packing, measuring]);
    for (const [index, { id, partitionId, partition, rows, name }] of parts.entries()) {
      this.#uploaded.push({
        id,
        ...present(objects[index]),
        partitionId,
        partition,
        rows,
        ranges: ranges.get(name) ?? {},
      });
    }
  }
}
