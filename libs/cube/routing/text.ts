import { memoize } from '#common';
import { type Expr, printExpr } from '#sql';

const texts = new WeakMap<Expr, string>();

/** Each part of a query is looked up by its text in every cuboid, and printed once. */
export const textOf = (expr: Expr) => memoize(texts, expr, () => printExpr(expr));
