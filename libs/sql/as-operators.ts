/** Marks the calls that are to be printed as operators: `a + 1`, and not `plus(a, 1)`. */
import type { Expr, Query, TableExpr } from './ast.ts';
import { hasOperator } from './printer/operators.ts';
import { mapChildren, mapSelect } from './walk.ts';

export function asOperators(expr: Expr): Expr {
  if (expr.kind === 'subquery') return { ...expr, query: queryAsOperators(expr.query) };
  // In `position(a IN b)`, the keyword is no operator.
  const isPosition = expr.kind === 'call' && expr.name.toLowerCase() === 'position';
  const node = mapChildren(expr, (child) =>
    isPosition && child.kind === 'call' && /in$/i.test(child.name) ? child : asOperators(child),
  );
  return node.kind === 'call' && hasOperator(node) ? { ...node, operator: true } : node;
}

function tableAsOperators(table: TableExpr): TableExpr {
  const { source } = table;
  if (source.kind === 'table') return table;
  if (source.kind === 'subquery') return { ...table, source: { ...source, query: queryAsOperators(source.query) } };
  return { ...table, source: { ...source, args: source.args.map(asOperators) } };
}

export function queryAsOperators(query: Query): Query {
  if (query.kind === 'select') {
    return mapSelect(query, { expr: asOperators, table: tableAsOperators, query: queryAsOperators });
  }
  const rest = query.rest.map((branch) => ({ ...branch, query: queryAsOperators(branch.query) }));
  return { ...query, first: queryAsOperators(query.first), rest };
}
