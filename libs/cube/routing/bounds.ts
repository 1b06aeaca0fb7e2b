import { columnParts, columnsOf, mirrored } from '#planner';
import type { Expr } from '#sql';
import type { Inequality, TimeBound } from './buckets.ts';
import { subqueriesIn } from './subqueries.ts';

/** For an inequality between a column and a constant, in either order. */
export function boundIn(condition: Expr): { column: Expr; bound: TimeBound } | undefined {
  if (condition.kind !== 'call' || !/^(less|greater)(OrEquals)?$/.test(condition.name)) return undefined;
  const name = condition.name as Inequality;
  const [a, b] = condition.args;
  if (!a || !b) return undefined;
  const [column, constant, comparison] = columnParts(a) ? [a, b, name] : [b, a, mirrored[name] as Inequality];
  if (!columnParts(column) || columnsOf(constant).size > 0 || subqueriesIn(constant).length > 0) return undefined;
  return { column, bound: { comparison, constant } };
}
