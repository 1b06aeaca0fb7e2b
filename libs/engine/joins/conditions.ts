import { present } from '#common';
import { allOf, anyOf, conjunctsOf, type Expr, printExpr } from '#sql';

export const isColumnEquality = (expr: Expr) =>
  expr.kind === 'call' && expr.name === 'equals' && expr.args.every(({ kind }) => kind === 'identifier');

/** An equality that each branch of an OR holds is a condition of its own. */
export function withCommonEqualities(condition: Expr): Expr[] {
  if (condition.kind !== 'call' || condition.name !== 'or') return [condition];
  const branches = condition.args.map(conjunctsOf);
  const isIn = (exprs: readonly Expr[], expr: Expr) => exprs.some((it) => printExpr(it) === printExpr(expr));
  const common = present(branches[0]).filter((it) => isColumnEquality(it) && branches.every((all) => isIn(all, it)));
  if (common.length === 0) return [condition];
  const rests = branches.map((branch) => allOf(branch.filter((it) => !isIn(common, it))));
  return rests.includes(undefined) ? common : [...common, present(anyOf(rests.map(present)))];
}
