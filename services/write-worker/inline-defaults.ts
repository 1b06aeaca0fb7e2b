/**
 * The kernel's reader of files fills a row's gaps knowing only the columns that the insert lists. So in the staging
 * table, their defaults must not mention any other.
 */
import type { TableSchema } from '#catalog';
import { definitionOf } from '#parts';
import { call, type Expr, mapChildren, printTableDefinition, stringLiteral } from '#sql';

export function inlineDefaults(schema: TableSchema, listed: readonly string[]): TableSchema {
  const definition = definitionOf(schema);
  const isListed = new Set(listed);

  function inline(expr: Expr, parameters: readonly string[]): Expr {
    if (expr.kind !== 'identifier') {
      const inScope = expr.kind === 'lambda' ? [...parameters, ...expr.parameters] : parameters;
      return mapChildren(expr, (child) => inline(child, inScope));
    }
    const name = expr.path.join('.');
    const column = definition.columns.find((candidate) => candidate.name === name);
    if (!column?.type || isListed.has(name) || parameters.includes(name)) return expr;
    const type = stringLiteral(column.type);
    return column.default?.expr
      ? call('CAST', inline(column.default.expr, []), type)
      : call('defaultValueOfTypeName', type);
  }

  const columns = definition.columns.map((column) => {
    if (!isListed.has(column.name) || !column.default?.expr) return column;
    const expr = inline(column.default.expr, []);
    // The reader knows no MATERIALIZED column. The server has checked that this one may be given.
    const kind = column.default.kind === 'MATERIALIZED' ? 'DEFAULT' : column.default.kind;
    return expr === column.default.expr && kind === column.default.kind
      ? column
      : { ...column, default: { kind, expr } };
  });
  const isChanged = columns.some((column, index) => column !== definition.columns[index]);
  return isChanged ? { ...schema, definition: printTableDefinition({ ...definition, columns }) } : schema;
}
