/** The statements by which the kernel supplies a column's values, or a function's values over a domain. */
import { writeFile } from 'node:fs/promises';
import { present } from '#common';
import {
  decodeNative,
  encodeNative,
  fullTypeName,
  type KernelProcess,
  type NativeColumn,
  type OutputColumn,
  quotePath,
} from '#kernel';
import { localDatabase, type Mounts, type Slice, type TableScan, tableScan } from '#parts';
import { parseExpression, printQuery, quoteIdentifier, quoteString, type Select } from '#sql';
import type { InputTerm, LookupTerm } from '../plan/plan.ts';

/** One thread keeps the rows in order. Large blocks mean few dictionaries to translate. */
const settings = [
  'max_threads = 1',
  `max_block_size = ${1 << 18}`,
  `preferred_block_size_bytes = ${16 << 20}`,
  `max_result_bytes = ${256 << 20}`,
].join(', ');

const selected = ({ sql, type }: InputTerm | LookupTerm) =>
  type.family === 'string' ? `toLowCardinality(${sql})` : sql;

/** For each term, its column of each block. */
export type Fetched = readonly (readonly NativeColumn[])[];

const byColumn = (blocks: readonly (readonly NativeColumn[])[], places: readonly number[]): Fetched =>
  places.map((place) => blocks.map((block) => present(block[place])));

async function fetchColumns(
  process: KernelProcess,
  query: string,
  width: number,
  signal: AbortSignal,
): Promise<Fetched> {
  const { bytes } = await process.run(`${query} FORMAT Native SETTINGS ${settings}`, { signal });
  return byColumn(decodeNative(bytes), [...Array(width).keys()]);
}

/** The columns hold the rows of `slices`, in the order in which they are returned. */
export async function fetchSlices(
  mounts: Mounts,
  table: TableScan,
  terms: readonly InputTerm[],
  batch: readonly Slice[],
  signal: AbortSignal,
): Promise<{ slices: Slice[]; columns: Fetched }> {
  const { start, rows, part, index } = present(batch[0]);
  const scan: TableScan = {
    ...tableScan(
      table,
      batch.map((slice) => slice.part),
    ),
    isShare: table.isShare,
    slices: rows < part.rows ? { [part.id]: [index] } : undefined,
  };
  const source = { kind: 'table', database: localDatabase(table), name: table.name } as const;
  const query: Select = {
    kind: 'select',
    columns: terms.map(selected).map((sql) => parseExpression(sql)),
    from: { source },
  };
  const mount = await mounts.mount([scan], query, signal);
  try {
    const slices = batch.toSorted((a, b) => (mount.nameOf(a.part) < mount.nameOf(b.part) ? -1 : 1));
    // A hint selects parts without testing every row. If it were ever ignored, the count of rows would show it.
    const parts = `indexHint(_part IN (${slices.map((slice) => quoteString(mount.nameOf(slice.part))).join(', ')}))`;
    const range = rows < part.rows ? `AND _part_offset >= ${start} AND _part_offset < ${start + rows}` : '';
    const order = slices.length > 1 ? 'ORDER BY _part, _part_offset' : '';
    const sql = `${mount.localize(printQuery(query))} WHERE ${parts} ${range} ${order}`;
    return { slices, columns: await fetchColumns(mount.process, sql, terms.length, signal) };
  } finally {
    mount.release();
  }
}

/** The terms' values over rows that we hold. Each block is given with its number of rows. */
export function fetchOver(
  process: KernelProcess,
  terms: readonly (InputTerm | LookupTerm)[],
  blocks: readonly (readonly [columns: readonly OutputColumn[], rows: number])[],
  signal: AbortSignal,
): Promise<Fetched> {
  const structure = present(blocks[0])[0]
    .map(({ name, type }) => `${quoteIdentifier(name)} ${fullTypeName({ ...type, lowCardinality: false })}`)
    .join(', ');
  return process.withScratchFile(async (path) => {
    await writeFile(path, Buffer.concat(blocks.map(([columns, rows]) => encodeNative(columns, rows))));
    const source = `file(${quotePath(path)}, Native, ${quoteString(structure)})`;
    return fetchColumns(process, `SELECT ${terms.map(selected).join(', ')} FROM ${source}`, terms.length, signal);
  });
}
