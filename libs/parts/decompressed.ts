/**
 * When the kernel keeps the blocks that it has decompressed. That makes later reads up to three times as fast, but the
 * first one slower. So it begins when a query comes again, with any constants, and only if what it reads would fit.
 */

import { hash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { memoize, rowsIn } from '#common';
import { settingsFrom } from '#kernel';
import { printQuery, type Query, type Setting } from '#sql';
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

interface Reads {
  readonly shapes: LRUCache<string, true>;
  /** By column, its bytes in one row. */
  widths?: Promise<ReadonlyMap<string, number>>;
}

const readsByTable = new WeakMap<LocalTable, Reads>();

const shapeCharsMax = 10_000;
const shapeOf = (query: Query) =>
  hash(
    'sha1',
    printQuery(query)
      .slice(0, shapeCharsMax)
      .replace(/'[^']*'|\b\d+/g, ''),
  );

/** A compact part does not know the sizes of its columns, but is small. */
async function widthsIn({ process, database, name }: LocalTable): Promise<ReadonlyMap<string, number>> {
  const rows = await process.rows(
    `SELECT name, data_uncompressed_bytes / (SELECT 1 + count() FROM ${name}) FROM system.columns WHERE database = '${database}'`,
  );
  return new Map(rows.map(([column = '', bytes]) => [column, Number(bytes)]));
}

/** Counts as a read. The table with the most rows decides for all. */
export async function decompressedSettings(query: Query, reads: readonly ColumnsRead[]): Promise<Setting[]> {
  const rowsOf = (read: ColumnsRead) => rowsIn(read.scan.parts);
  const [largest] = reads.toSorted((a, b) => rowsOf(b) - rowsOf(a));
  if (!largest || rowsOf(largest) < rowsMin) return [];
  const { local, columns } = largest;
  const earlier = memoize(readsByTable, local, (): Reads => ({ shapes: new LRUCache({ max: 1000 }) }));
  const key = shapeOf(query);
  if (!earlier.shapes.get(key)) {
    earlier.shapes.set(key, true);
    return [];
  }
  earlier.widths ??= widthsIn(local);
  const widths = await earlier.widths.catch(() => undefined);
  if (!widths) return [];
  const rowBytes = [...columns].reduce((sum, name) => sum + (widths.get(name) ?? 0), 1);
  const bytesMax = Math.floor(shareMax * local.process.blockCacheBytes);
  // The kernel compares these with the granules that the statement's conditions leave.
  return settingsFrom({
    use_uncompressed_cache: 1,
    merge_tree_max_rows_to_use_cache: Math.floor(bytesMax / rowBytes),
    merge_tree_max_bytes_to_use_cache: bytesMax,
  });
}
