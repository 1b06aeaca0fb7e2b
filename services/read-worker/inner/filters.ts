/** The kernel pushes a query's conditions into its subqueries, where an index may then spare it most of a table. */
import type { Vocabulary } from '#kernel';
import { conjunctsOf, type Expr, printExpr, type Query, type Select } from '#sql';
import { nodesOf, ownNodesOf } from './surroundings.ts';

/** Whether an expression has an aggregate, itself or through an alias of one of these SELECTs. */
function needsGroups(expr: Expr, selects: readonly Select[], vocabulary: Vocabulary): boolean {
  const aliases = selects.flatMap(ownNodesOf).filter((node) => node.kind === 'alias');
  const reached = new Set([expr]);
  for (const root of reached) {
    for (const node of nodesOf(root)) {
      if (node.kind === 'call' && vocabulary.findFunction(node.name)?.aggregate) return true;
      if (node.kind !== 'identifier') continue;
      for (const alias of aliases) if (alias.name === node.path.at(-1)) reached.add(alias.expr);
    }
  }
  return false;
}

/** Tools ask for a query's columns with LIMIT 0, and for some of a column's values with a LIMIT around DISTINCT. */
function mayStopEarly(inner: Query, { limit, orderBy, groupBy }: Select): boolean {
  if (limit && printExpr(limit) === '0') return true;
  const flows = inner.kind === 'select' && inner.distinct === true && !inner.orderBy?.length;
  return flows && limit !== undefined && !orderBy?.length && !groupBy;
}

/** A guess, on which only speed depends. */
export function maySkipRowsOf(inner: Query, outer: Select, vocabulary: Vocabulary): boolean {
  if (mayStopEarly(inner, outer)) return true;
  const conditions = [outer.where, outer.having, outer.qualify].flatMap(conjunctsOf);
  const selects = inner.kind === 'select' ? [outer, inner] : [outer];
  return conditions.some((condition) => !needsGroups(condition, selects, vocabulary));
}
