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
const settings = (bytesMax: number) =>
  `max_threads = 1, max_block_size = ${1 << 17}, preferred_block_size_bytes = ${4 << 20}, max_result_bytes = ${bytesMax}`;

/** Reads the Native file at a path, which is removed afterwards. */
type ReadFile = (path: string) => Promise<void>;

/** As the engine holds it. Only strings without NULL are worth taking with the keys of their blocks. */
function selected({ sql, type }: InputTerm | LookupTerm): string {
  const lowCardinality = type.lowCardinality && type.family === 'string' && !type.nullable;
  if (lowCardinality === type.lowCardinality && !type.width) return sql;
  const value = type.name === 'UUID' ? `reverse(reinterpretAsFixedString(${sql}))` : sql;
  return `CAST(${value}, ${quoteString(fullTypeName({ ...type, name: type.width ? 'String' : type.name, lowCardinality }))})`;
}

/** A file spares the result its way through the kernel's host and our event loop. */
function fetchFile(process: KernelProcess, query: string, signal: AbortSignal, read: ReadFile): Promise<void> {
  return process.withScratchFile(async (path) => {
    await process.run(`${query} INTO OUTFILE ${quotePath(path)} FORMAT Native SETTINGS ${settings(2 ** 31)}`, {
      signal,
    });
    await read(path).catch((error) => {
      process.requireAlive();
      throw error;
    });
  });
}

/** `read` is given the slices in the order in which the file has their rows. */
export async function fetchSlices(
  mounts: Mounts,
  table: TableScan,
  terms: readonly InputTerm[],
  batch: readonly Slice[],
  signal: AbortSignal,
  read: (path: string, slices: readonly Slice[]) => Promise<void>,
): Promise<void> {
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
    await fetchFile(mount.process, sql, signal, (path) => read(path, slices));
  } finally {
    mount.release();
  }
}

function overBlocks<T>(
  process: KernelProcess,
  columns: readonly Pick<OutputColumn, 'name' | 'type'>[],
  blocks: readonly Uint8Array[],
  run: (source: string) => Promise<T>,
): Promise<T> {
  const structure = columns
    .map(({ name, type }) => `${quoteIdentifier(name)} ${fullTypeName({ ...type, lowCardinality: false })}`)
    .join(', ');
  return process.withScratchFile(async (path) => {
    await writeFile(path, blocks);
    return run(`file(${quotePath(path)}, Native, ${quoteString(structure)})`);
  });
}

/** A lookup's values over Native blocks of its column. */
export function fetchOverFile(
  process: KernelProcess,
  term: LookupTerm,
  blocks: readonly Uint8Array[],
  signal: AbortSignal,
  read: ReadFile,
): Promise<void> {
  return overBlocks(process, [{ name: term.columnName, type: term.column.type }], blocks, (source) =>
    fetchFile(process, `SELECT ${selected(term)} FROM ${source}`, signal, read),
  );
}

/** The term's values over rows that we hold. Each block is given with its number of rows. */
export function fetchOver(
  process: KernelProcess,
  { sql }: InputTerm,
  blocks: readonly (readonly [columns: readonly OutputColumn[], rows: number])[],
  signal: AbortSignal,
): Promise<NativeColumn[]> {
  const encoded = blocks.map(([columns, rows]) => encodeNative(columns, rows));
  return overBlocks(process, present(blocks[0])[0], encoded, async (source) => {
    const query = `SELECT ${sql} FROM ${source} FORMAT Native SETTINGS ${settings(256 << 20)}`;
    return decodeNative((await process.run(query, { signal })).bytes).flat();
  });
}
