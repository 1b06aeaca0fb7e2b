import { randomUUID } from 'node:crypto';
import pLimit from 'p-limit';
import type { NewPart, TableSchema } from '#catalog';
import { settleAll } from '#common';
import { type LocalTable, packPart } from '#parts';
import { fromByteString } from '#sql';
import type { ObjectStore } from '#vfs';
import { measureRanges } from './ranges.ts';

const parallelUploads = 4;

/** Uploads every part of a staging table, or none. */
export async function uploadParts(
  staging: LocalTable,
  schema: TableSchema,
  { store, keyPrefix }: { readonly store: ObjectStore; readonly keyPrefix: string },
  signal: AbortSignal,
): Promise<NewPart[]> {
  const listed = await staging.process.rows(
    `SELECT name, path, partition_id, partition, rows FROM system.parts
     WHERE database = '${staging.database}' AND active AND rows > 0 ORDER BY min_block_number`,
  );
  const parts = listed.map(([name = '', path = '', partitionId = '', partition = '', rows]) => {
    const id = randomUUID();
    return {
      name,
      directory: fromByteString(path),
      rows: Number(rows),
      id,
      partitionId,
      partition,
      key: keyPrefix + id,
    };
  });
  const limit = pLimit(parallelUploads);
  const uploads = settleAll(
    parts.map(({ key, directory }) => limit(() => packPart(store, key, directory, schema.columns, signal))),
  );
  try {
    const [objects, ranges] = await Promise.all([uploads, measureRanges(staging, schema, parts, signal)]);
    staging.process.requireAlive();
    return objects.flatMap((object, index) => {
      const part = parts[index];
      if (!part) return [];
      const { id, partitionId, partition, rows, name } = part;
      return { id, ...object, partitionId, partition, rows, ranges: ranges.get(name) ?? {} };
    });
  } catch (error) {
    await uploads.catch(() => undefined);
    await store.delete(parts.map(({ key }) => key)).catch(() => undefined);
    throw error;
  }
}
