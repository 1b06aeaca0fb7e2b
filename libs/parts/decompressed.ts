/**
 * When the kernel keeps the blocks that it has decompressed. That makes later reads up to three times as fast, but the
 * first one slower. So it begins when the same columns are read again, and only if what is read would fit.
 */
import { LRUCache } from 'lru-cache';
import { memoize, rowsIn } from '#common';
import type { KernelProcess } from '#kernel';
import { integerLiteral, quoteString, type Setting } from '#sql';
import type { LocalTable } from './local-table.ts';
import type { TableScan } from './schema.ts';

export interface ColumnsRead {
  readonly scan: TableScan;
  readonly local: LocalTable;
  readonly columns: ReadonlySet<string>;
}

/** Fewer rows take less time to decompress than a statement takes to plan. */
const rowsMin = 50_000;
/** Of the kernel's room for blocks, what one table may take in one statement. */
const shareMax = 0.75;

const readsByProcess = new WeakMap<KernelProcess, LRUCache<string, { rowBytes?: Promise<number> }>>();

/** A compact part does not know the sizes of its columns, but is small. */
async function bytesPerRow({ local, columns }: ColumnsRead): Promise<number> {
  const [row] = await local.process.rows(
    `SELECT sum(data_uncompressed_bytes), (SELECT count() FROM ${local.name}) FROM system.columns
     WHERE database = '${local.database}' AND has([${[...columns].map(quoteString)}], name)`,
  );
  return Math.max(1, Number(row?.[0]) / Math.max(1, Number(row?.[1])));
}

/** Counts as a read. The table with the most rows decides for all. */
export async function decompressedSettings(reads: readonly ColumnsRead[]): Promise<Setting[]> {
  const rowsOf = (read: ColumnsRead) => rowsIn(read.scan.parts);
  const [largest] = reads.toSorted((a, b) => rowsOf(b) - rowsOf(a));
  if (!largest || rowsOf(largest) < rowsMin) return [];
  const { process, database } = largest.local;
  const known = memoize(readsByProcess, process, () => new LRUCache({ max: 10_000, ttl: 3_600_000 }));
  const key = `${database} ${[...largest.columns].sort()}`;
  const earlier = known.get(key);
  if (!earlier) {
    known.set(key, {});
    return [];
  }
  earlier.rowBytes ??= bytesPerRow(largest).catch(() => Number.POSITIVE_INFINITY);
  const bytesMax = Math.floor(shareMax * process.blockCacheBytes);
  // The kernel compares these with the granules that the statement's conditions leave.
  return Object.entries({
    use_uncompressed_cache: 1,
    merge_tree_max_rows_to_use_cache: Math.floor(bytesMax / (await earlier.rowBytes)),
    merge_tree_max_bytes_to_use_cache: bytesMax,
  }).map(([name, value]) => ({ name, value: integerLiteral(value) }));
}
