/** The statements by which the kernel supplies a column's values, or a function's values over a domain. */
import { writeFile } from 'node:fs/promises';
import { present } from '#common';
import { decodeNative, encodeNative, type KernelProcess, type NativeColumn, quotePath, type Scalar } from '#kernel';
import { localName, type Mount, type TableScan } from '#parts';
import { quoteIdentifier, quoteString } from '#sql';
import type { InputTerm, LookupTerm } from '../plan/plan.ts';
import type { Slice } from './slices.ts';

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
  mount: Mount,
  table: TableScan,
  term: InputTerm,
  batch: readonly Slice[],
  signal: AbortSignal,
): Promise<{ slices: Slice[]; blocks: NativeColumn[] }> {
  const slices = batch.toSorted((a, b) => (mount.nameOf(a.part) < mount.nameOf(b.part) ? -1 : 1));
  const names = slices.map((slice) => quoteString(mount.nameOf(slice.part)));
  const { start, rows, part } = present(slices[0]);
  const range = rows < part.rows ? `AND _part_offset >= ${start} AND _part_offset < ${start + rows}` : '';
  const order = slices.length > 1 ? 'ORDER BY _part, _part_offset' : '';
  const query = `SELECT ${selected(term)} FROM ${localName(table)} WHERE _part IN (${names.join(', ')}) ${range} ${order}`;
  return { slices, blocks: await fetchColumn(mount.process, query, signal) };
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
