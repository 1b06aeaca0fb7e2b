/** The filter by which a statement sees only its own rows of a local table. */
import type { Part } from '#catalog';
import { present, QueryError } from '#common';
import { call, quoteString, type Setting, stringLiteral } from '#sql';
import { type Range, union } from './ranges.ts';
import type { TableScan } from './schema.ts';
import type { Hold } from './shelf.ts';
import { slicesOf } from './slices.ts';

/** By part id. A part that is not here is read whole. */
export type RowRanges = ReadonlyMap<string, readonly Range[]>;

export function slicedRows({ parts, slices }: TableScan): RowRanges {
  const rows = new Map<string, Range[]>();
  for (const part of slices ? parts : []) {
    const indexes = slices?.[part.id];
    const chosen = slicesOf(part).filter(({ index }) => indexes?.includes(index) ?? true);
    if (chosen.length === slicesOf(part).length) continue;
    rows.set(part.id, union(chosen.map(({ start, rows }) => ({ start, end: start + rows }))));
  }
  return rows;
}

const hasColumn = ({ schema }: TableScan, pattern: RegExp) => schema.columns.some(({ name }) => pattern.test(name));

/** A column of the user's with one of these names hides the kernel's own. */
export const canNumberRows = (scan: TableScan) => !hasColumn(scan, /^_part_(starting_)?offset$/);

/**
 * The kernel applies a condition on `_part_offset` to the granules of every part alike. So rows of several parts are
 * chosen by their number in the whole table, which holds only while that has no other part.
 */
export function needsExactTable(scan: TableScan, choosesRows: boolean): boolean {
  if (choosesRows && !canNumberRows(scan)) {
    throw new QueryError('NOT_IMPLEMENTED', 'A table with a column named _part_offset cannot be read in slices');
  }
  return (choosesRows && scan.parts.length > 1) || hasColumn(scan, /^_part$/);
}

function within(number: string, ranges: readonly Range[]): string {
  const tests = ranges.map(({ start, end }) => `${number} >= ${start} AND ${number} < ${end}`);
  return `(${tests.join(' OR ') || `${number} < 0`})`;
}

function rowCondition(parts: readonly Part[], names: readonly string[], rows: RowRanges): string {
  if (parts.length === 1) return within('_part_offset', present(rows.get(present(parts[0]).id)));
  // The kernel orders parts by partition, and then by the block number in their names.
  const ordered = parts
    .map((part, index) => ({ part, block: Number(present(names[index]).split('_').at(-2)) }))
    .sort(({ part: a, block: x }, { part: b, block: y }) =>
      a.partitionId === b.partitionId ? x - y : a.partitionId < b.partitionId ? -1 : 1,
    );
  const ranges: Range[] = [];
  let first = 0;
  for (const { part } of ordered) {
    for (const { start, end } of rows.get(part.id) ?? [{ start: 0, end: part.rows }]) {
      ranges.push({ start: first + start, end: first + end });
    }
    first += part.rows;
  }
  return within('_part_starting_offset + _part_offset', union(ranges));
}

function conditionOf(scan: TableScan, { company, names }: Hold, rows: RowRanges): string {
  const conditions = rows.size > 0 ? [rowCondition(scan.parts, names, rows)] : [];
  if (company !== 'none') {
    const parts = names.length > 0 ? `_part IN (${names.map(quoteString).join(', ')})` : "_part = ''";
    // Pruned parts have no row that the statement keeps, so skipping them need not be checked row by row.
    conditions.push(company === 'pruned' ? `indexHint(${parts})` : parts);
  }
  return conditions.join(' AND ');
}

export interface HeldScan {
  readonly scan: TableScan;
  readonly hold: Hold;
  readonly rows: RowRanges;
}

export function restriction(held: readonly HeldScan[]): Setting[] {
  const filters = held.flatMap(({ scan, hold, rows }) => {
    const condition = conditionOf(scan, hold, rows);
    return condition ? [`${hold.local.database}.${scan.name}`, condition].map(stringLiteral) : [];
  });
  return filters.length > 0 ? [{ name: 'additional_table_filters', value: call('map', ...filters) }] : [];
}
