/** The statement that gives a table's computed rows for some of the parts that they come from. */
import { childrenOf, type Expr, identifier, printQuery, quoteIdentifier, type Select, type TableExpr } from '#sql';
import { QueryUses } from './query-uses.ts';
import type { ComputedRows, TableScan } from './schema.ts';

const hasWindow = (expr: Expr): boolean =>
  (expr.kind === 'call' && expr.over !== undefined) || childrenOf(expr).some(hasWindow);

/** The query with `_part` as a last key and column, if that gives each part the rows that it would get alone. */
export function groupedByPart({ query, tables: [first] }: ComputedRows): Select | undefined {
  const { kind, columns, from, joins = [], where, groupBy, having, settings, ...others } = query;
  if (!first || groupBy?.kind !== 'keys' || groupBy.keys === 'ALL' || columns.some(hasWindow)) return undefined;
  const uses = new QueryUses(query);
  const [only, another] = uses.occurrencesOf(first);
  const isPlain = (table: TableExpr) => table === from && !table.final && !table.sample;
  if (
    !(only && isPlain(only.table)) ||
    another ||
    Object.values(others).some((clause) => clause !== undefined) ||
    !joins.every(
      (join) => join.kind === 'join' && ['INNER', 'LEFT', 'CROSS'].includes(join.type) && !join.strictness,
    ) ||
    uses.aliases.has('_part') ||
    first.schema.columns.some(({ name }) => name === '_part')
  ) {
    return undefined;
  }
  const part = identifier(only.table.alias ?? first.name, '_part');
  return { ...query, columns: [...columns, part], groupBy: { kind: 'keys', keys: [...groupBy.keys, part] } };
}

/** Selects expressions over the table's columns. With `isByPart`, rows are sorted by a last column, their part's name. */
export function computingSql(
  { schema }: TableScan,
  query: Select,
  exprs: readonly string[],
  isByPart: boolean,
): string {
  const part = isByPart ? ['__part'] : [];
  const names = [...schema.columns.map(({ name }) => quoteIdentifier(name)), ...part];
  const rows = `(${printQuery(query)}) AS __computed (${names.join(', ')})`;
  return `SELECT ${[...exprs, ...part].join(', ')} FROM ${rows}${isByPart ? ' ORDER BY __part' : ''}`;
}
