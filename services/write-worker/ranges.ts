/** Measures the ranges by which a server later prunes parts. */
import type { TableSchema, ValueRange } from '#catalog';
import { present } from '#common';
import { decodeNative, type Scalar, scalarAt } from '#kernel';
import { type LocalTable, type RangeTerm, rangeTerms } from '#parts';
import { quoteString } from '#sql';

/** A longer bound would bloat the catalog. */
const boundLengthMax = 64;
/** From this size on a part gets a statement of its own, since aggregating without keys is several times faster. */
const largePartRows = 100_000;

/** For a few rows, threads and a better plan cost more than they save. */
const briefly = 'max_threads = 1, query_plan_enable_optimizations = 0';

function measuresOf({ sql, type }: RangeTerm): string[] {
  const nans = type.family === 'float' ? `countIf(isNaN(${sql}))` : '0';
  return [`min(${sql})`, `max(${sql})`, `count(${sql})`, nans];
}

function rangeOf([min, max, values, nans]: readonly Scalar[], rows: number): ValueRange | undefined {
  const bounds = [String(min), String(max)] as const;
  if (bounds.some((bound) => bound.length > boundLengthMax)) return undefined;
  const hasValues = Number(values) > Number(nans);
  if (hasValues && (Number.isNaN(min) || Number.isNaN(max))) return undefined;
  return {
    ...(hasValues && { bounds }),
    ...(Number(values) < rows && { hasNull: true }),
    ...(Number(nans) > 0 && { hasNaN: true }),
  };
}

type Measured = Map<string, Record<string, ValueRange>>;

/** `name` gives a row's part, and `clauses` choose the parts. */
async function measure(
  table: LocalTable,
  schema: TableSchema,
  name: string,
  clauses: string,
  isSmall: boolean,
  signal: AbortSignal,
): Promise<Measured> {
  const terms = rangeTerms(schema);
  const measured: Measured = new Map();
  if (terms.length === 0) return measured;
  const { bytes } = await table.process.run(
    `SELECT ${name}, count(), ${terms.flatMap(measuresOf).join(', ')} FROM ${table.name} ${clauses}
     FORMAT Native SETTINGS optimize_use_implicit_projections = 0${isSmall ? `, ${briefly}` : ''}`,
    { signal },
  );
  for (const block of decodeNative(bytes)) {
    for (let row = 0; row < present(block[0]).values.length; row++) {
      const [part, rows, ...values] = block.map((column) => scalarAt(column, row));
      const ranges = terms.flatMap((term, index) => {
        const range = rangeOf(values.slice(4 * index, 4 * index + 4), Number(rows));
        return range ? [[term.id, range] as const] : [];
      });
      measured.set(String(part), Object.fromEntries(ranges));
    }
  }
  return measured;
}

/** By the name of the part. */
export async function measureRanges(
  table: LocalTable,
  schema: TableSchema,
  parts: readonly { readonly name: string; readonly rows: number }[],
  signal: AbortSignal,
): Promise<Measured> {
  const measured: Measured = new Map();
  const small = parts.filter((part) => part.rows < largePartRows);
  const groups = [...parts.filter((part) => part.rows >= largePartRows).map((part) => [part]), small];
  for (const group of groups.filter(({ length }) => length > 0)) {
    const names = group.map(({ name }) => quoteString(name)).join(', ');
    const [name, grouping] = group.length > 1 ? ['_part', 'GROUP BY _part'] : [names, ''];
    for (const entry of await measure(table, schema, name, `WHERE _part IN (${names}) ${grouping}`, false, signal))
      measured.set(...entry);
  }
  return measured;
}

/** The same for all parts but these, so it need not wait for their list. */
export function measureOtherRanges(
  table: LocalTable,
  schema: TableSchema,
  names: readonly string[],
  signal: AbortSignal,
): Promise<Measured> {
  const filter = names.length > 0 ? `WHERE _part NOT IN (${names.map(quoteString).join(', ')})` : '';
  return measure(table, schema, '_part', `${filter} GROUP BY _part`, true, signal);
}
