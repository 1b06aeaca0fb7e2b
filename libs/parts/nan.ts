/**
 * The kernel's smallest and largest values leave NaN out, so its pruning drops such rows from `x != 1` and
 * `NOT (x < 1)`. Each kind of pruning is turned off for the statements in which it could meet one.
 */
import { LRUCache } from 'lru-cache';
import { memoizeAsync } from '#common';
import { type Expr, integerLiteral, printExpr, type Setting } from '#sql';
import type { LocalTable } from './local-table.ts';
import { columnsNamed, definitionOf, keyElements, localDatabase, namesIn, type TableScan } from './schema.ts';

/** These answer `count`, `min` and `max` from the keys' bounds. */
const shortcuts = ['optimize_use_implicit_projections', 'use_partition_minmax_for_primary_key_pruning'];

const floatness = new LRUCache<string, Promise<boolean>>({ max: 10_000 });

/** `a / b` can be NaN though no column is, and only the kernel knows its type. */
function isFloat(expr: Expr, scan: TableScan, local: LocalTable): Promise<boolean> {
  const sql = printExpr(expr);
  return memoizeAsync(floatness, `${localDatabase(scan)} ${sql}`, async () => {
    const rows = await local.process.rows(`DESCRIBE (SELECT ${sql} FROM ${local.name})`);
    return rows.some(([, type]) => type?.includes('Float'));
  });
}

/** `columns` are those that the statement may use. */
export async function nanGuards(scan: TableScan, columns: ReadonlySet<string>, local: LocalTable): Promise<Setting[]> {
  const { schema, parts } = scan;
  if (parts.length === 0) return [];
  const suspects = new Set<string>();
  for (const { id, name, type } of schema.columns) {
    if (!columns.has(name) || !/Float|JSON|Dynamic/.test(type)) continue;
    if (parts.some(({ ranges }) => !ranges[`c${id}`] || ranges[`c${id}`]?.hasNaN)) suspects.add(name);
  }

  async function mayMeetNaN(exprs: readonly Expr[]): Promise<boolean> {
    for (const expr of exprs) {
      const inputs = [...columnsNamed(schema, namesIn(expr))];
      if (inputs.some((name) => suspects.has(name))) return true;
      const isComputed = expr.kind !== 'identifier' && inputs.some((name) => columns.has(name));
      if (isComputed && (await isFloat(expr, scan, local))) return true;
    }
    return false;
  }

  const { orderBy, primaryKey, partitionBy, indexes, projections } = definitionOf(schema);
  const minmax = indexes.filter(({ type }) => /^minmax/i.test(type)).flatMap(({ expr }) => keyElements(expr));
  return [
    ...(suspects.size > 0
      ? ['use_statistics_for_part_pruning', ...(projections ? ['optimize_use_projections'] : [])]
      : []),
    ...((await mayMeetNaN(keyElements(primaryKey ?? orderBy))) ? ['use_primary_key', ...shortcuts] : []),
    ...((await mayMeetNaN(keyElements(partitionBy))) ? ['use_partition_pruning', ...shortcuts] : []),
    ...((await mayMeetNaN(minmax)) ? ['use_skip_indexes', 'use_skip_indexes_for_top_k'] : []),
  ].map((name) => ({ name, value: integerLiteral(0) }));
}
