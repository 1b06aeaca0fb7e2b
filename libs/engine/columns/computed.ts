/** A table's computed rows, as further slices of its scan. */
import type { Column } from '#catalog';
import { present, QueryError } from '#common';
import { type Kernel, type NativeColumn, scalarAt, scalarType } from '#kernel';
import { type Mounts, scalarColumns, sliceRowsMax, type TableScan } from '#parts';
import { columnsOf, decline } from '#planner';
import { identifier, parseExpression, printExpr } from '#sql';
import type { InputTerm, LookupTerm } from '../plan/plan.ts';
import { fetchOver } from './fetch.ts';

export interface ComputedSlice {
  readonly key: string;
  readonly rows: number;
  readonly blocks: readonly (readonly NativeColumn[])[];
  /** What each column of a block holds. The first are the table's own, which are `columns`. */
  readonly exprs: readonly string[];
  readonly columns: readonly Column[];
}

/** The results have every column that we can decode, so all queries share them, and any term over the other columns. */
export async function computedSlices(
  mounts: Mounts,
  table: TableScan,
  terms: readonly (InputTerm | LookupTerm)[],
  signal: AbortSignal,
): Promise<ComputedSlice[]> {
  const columns = scalarColumns(table);
  const names = columns.map(({ name }) => name);
  const own = names.map((name) => printExpr(identifier(name)));
  const isBeyond = ({ kind, sql }: InputTerm | LookupTerm) =>
    kind === 'input' &&
    !own.includes(sql) &&
    [...columnsOf(parseExpression(sql))].some((name) => !names.includes(name));
  const exprs = [...own, ...terms.filter(isBeyond).map(({ sql }) => sql)];
  const results = await mounts.computed.of(table, exprs.length > 0 ? exprs : ['1'], signal).catch((error) => {
    if (error instanceof QueryError && !signal.aborted) decline(error.message);
    throw error;
  });
  if (results.some(({ rows }) => rows > sliceRowsMax)) decline('a part has too many computed rows');
  return results.flatMap((result) => (result.rows > 0 ? { ...result, exprs, columns } : []));
}

/** The term's values for the rows of `slices`, in order. */
export async function fetchComputed(
  kernel: Kernel,
  term: InputTerm,
  slices: readonly ComputedSlice[],
  signal: AbortSignal,
): Promise<readonly NativeColumn[]> {
  const { exprs, columns } = present(slices[0]);
  const blocks = slices.flatMap((slice) => slice.blocks);
  const place = exprs.indexOf(term.sql);
  if (place >= 0) return blocks.map((block) => present(block[place]));
  const used = columnsOf(parseExpression(term.sql));
  const argumentsIn = (block: readonly NativeColumn[]) =>
    columns.flatMap(({ name, type }, at) => {
      const valueAt = (row: number) => scalarAt(present(block[at]), row);
      // A block's own type lacks the time zone.
      return at === 0 || used.has(name) ? { name, type: present(scalarType(type)), valueAt } : [];
    });
  const given = blocks.map((block) => [argumentsIn(block), present(block[0]).values.length] as const);
  return fetchOver(await kernel.process(), term, given, signal);
}
