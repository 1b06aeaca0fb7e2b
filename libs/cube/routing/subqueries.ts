/** The subqueries that a rewritten SELECT keeps as they are. */
import type { Vocabulary } from '#kernel';
import { localDatabase } from '#parts';
import { type BoundQuery, decline, isPureCall, visitDeep } from '#planner';
import { type CommonTable, childrenOf, type Expr, type Query } from '#sql';

export function subqueriesIn(expr: Expr): Query[] {
  return expr.kind === 'subquery' ? [expr.query] : childrenOf(expr).flatMap(subqueriesIn);
}

/** Those that the subqueries read, themselves or through each other. */
export function commonTablesFor(subqueries: readonly Query[], visible: readonly CommonTable[]): CommonTable[] {
  const needed = new Set<CommonTable>();
  const visit = (query: Query) =>
    visitDeep(query, {
      table({ source }) {
        const [found, other] = visible.filter(
          ({ name }) => source.kind === 'table' && !source.database && source.name === name,
        );
        if (other) decline(`two common tables are named ${other.name}`);
        if (!found || needed.has(found)) return;
        needed.add(found);
        visit(found.query);
      },
    });
  subqueries.forEach(visit);
  return visible.filter((it) => needed.has(it));
}

const clausesOfLookup = ['kind', 'distinct', 'columns', 'from', 'where'];

/** Whether it only picks rows of a stored table, and so gives the same each time that it runs. */
export function isRepeatable(query: Query, { reads }: BoundQuery, vocabulary: Vocabulary): boolean {
  let isPlain = query.kind === 'select';
  visitDeep(query, {
    select(select) {
      isPlain &&= Object.entries(select).every(
        ([clause, value]) => value === undefined || clausesOfLookup.includes(clause),
      );
    },
    table({ source }) {
      isPlain &&= source.kind === 'table' && reads.some(({ table }) => localDatabase(table) === source.database);
    },
    expr(expr) {
      isPlain &&= expr.kind !== 'matcher' && (expr.kind !== 'call' || isPureCall(expr, vocabulary));
    },
  });
  return isPlain;
}
