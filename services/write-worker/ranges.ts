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

/** By the name of the part. */
export async function measureRanges(
  table: LocalTable,
  schema: TableSchema,
  parts: readonly { readonly name: string; readonly rows: number }[],
  signal: AbortSignal,
): Promise<Map<string, Record<string, ValueRange>>> {
  const terms = rangeTerms(schema);
  const measured = new Map<string, Record<string, ValueRange>>();
  const small = parts.filter((part) => part.rows < largePartRows);
  const groups = [...parts.filter((part) => part.rows >= largePartRows).map((part) => [part]), small];

  for (const group of terms.length > 0 ? groups.filter(({ length }) => length > 0) : []) {
    const names = group.map(({ name }) => quoteString(name));
    const { bytes } = await table.process.run(
      `SELECT ${group.length > 1 ? '_part' : names[0]}, count(), ${terms.flatMap(measuresOf).join(', ')} FROM ${table.name}
       WHERE _part IN (${names.join(', ')}) ${group.length > 1 ? 'GROUP BY _part' : ''}
       FORMAT Native SETTINGS optimize_use_implicit_projections = 0`,
      { signal },
    );
    for (const block of decodeNative(bytes)) {
      for (let row = 0; row < present(block[0]).values.length; row++) {
        const [name, rows, ...values] = block.map((column) => scalarAt(column, row));
        const ranges = terms.flatMap((term, index) => {
          const range = rangeOf(values.slice(4 * index, 4 * index + 4), Number(rows));
          return range ? [[term.id, range] as const] : [];
        });
        measured.set(String(name), Object.fromEntries(ranges));
      }
    }
  }
  return measured;
}
