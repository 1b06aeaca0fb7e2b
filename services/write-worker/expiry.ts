/** Works out when a merge would next find something expired in a part. */
import type { TableSchema } from '#catalog';
import { definitionOf, expiriesOf, type LocalTable } from '#parts';
import { isOn } from '#planner';
import { printExpr, quoteString } from '#sql';

/** By the name of the part. What had expired by `sinceMs` has been dealt with, though its rows may remain. */
export async function measureExpiry(
  table: LocalTable,
  schema: TableSchema,
  { names, sinceMs }: { readonly names: readonly string[]; readonly sinceMs: number },
  signal: AbortSignal,
): Promise<Map<string, number>> {
  const expiries = expiriesOf(schema);
  if (expiries.length === 0 || names.length === 0) return new Map();
  const pick = isOn(definitionOf(schema).settings, 'ttl_only_drop_parts', false) ? 'max' : 'min';
  const times = expiries.map(({ expr, where }) => {
    const timeMs = `toUnixTimestamp64Milli(toDateTime64(${printExpr(expr)}, 3))`;
    return `${pick}OrNullIf(${timeMs}, ${timeMs} > ${sinceMs} AND ${where ? printExpr(where) : 1})`;
  });
  const rows = await table.process.rows(
    `SELECT _part, arrayReduce('min', [${times.join(', ')}]) AS _expiry FROM ${table.name}
     WHERE _part IN (${names.map(quoteString).join()}) GROUP BY _part HAVING _expiry IS NOT NULL`,
    { signal },
  );
  return new Map(rows.map(([name = '', timeMs]) => [name, Number(timeMs)]));
}
