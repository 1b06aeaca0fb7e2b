/** The statements by which the kernel supplies a column's values, or a function's values over a domain. */
import { writeFile } from 'node:fs/promises';
import { present } from '#common';
import { decodeNative, encodeNative, type KernelProcess, type NativeColumn, quotePath, type Scalar } from '#kernel';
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

async function fetchColumn(process: KernelProcess, query: string, signal: AbortSignal): Promise<NativeColumn[]> {
  const { bytes } = await process.run(`${query} FORMAT Native SETTINGS ${settings}`, { signal });
  return decodeNative(bytes).map(([column]) => present(column));
}

/** The blocks hold the rows of `slices`, in the order in which they are returned. */
export async function fetchSlices(
  mounts: Mounts,
  table: TableScan,
  term: InputTerm,
  batch: readonly Slice[],
  signal: AbortSignal,
): Promise<{ slices: Slice[]; blocks: NativeColumn[] }> {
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
  const query: Select = { kind: 'select', columns: [parseExpression(selected(term))], from: { source } };
  const mount = await mounts.mount([scan], query, signal);
  try {
    const slices = batch.toSorted((a, b) => (mount.nameOf(a.part) < mount.nameOf(b.part) ? -1 : 1));
    // A hint selects parts without testing every row. If it were ever ignored, the count of rows would show it.
    const parts = `indexHint(_part IN (${slices.map((slice) => quoteString(mount.nameOf(slice.part))).join(', ')}))`;
    const range = rows < part.rows ? `AND _part_offset >= ${start} AND _part_offset < ${start + rows}` : '';
    const order = slices.length > 1 ? 'ORDER BY _part, _part_offset' : '';
    const sql = `${mount.localize(printQuery(query))} WHERE ${parts} ${range} ${order}`;
    return { slices, blocks: await fetchColumn(mount.process, sql, signal) };
  } finally {
    mount.release();
  }
}

export function fetchLookup(
  process: KernelProcess,
  term: LookupTerm,
  domain: { readonly size: number; valueAt(index: number): Scalar },
  signal: AbortSignal,
): Promise<NativeColumn[]> {
  const { type } = term.column;
  const structure = `${quoteIdentifier(term.columnName)} ${type.nullable ? `Nullable(${type.name})` : type.name}`;
  return process.withScratchFile(async (path) => {
    await writeFile(path, encodeNative([{ name: term.columnName, type, valueAt: domain.valueAt }], domain.size));
    const source = `file(${quotePath(path)}, Native, ${quoteString(structure)})`;
    return fetchColumn(process, `SELECT ${selected(term)} FROM ${source}`, signal);
  });
}
