/** ROLLUP, CUBE, GROUPING SETS and totals, as a query over a plain grouping by all their keys, which the engine may take. */
import { present, rowsIn } from '#common';
import type { Vocabulary } from '#kernel';
import { localDatabase } from '#parts';
import { clausesOf, decline, type Fragment, intoPlainAggregates, outlineOf, Resolver, stagesOf } from '#planner';
import { type Expr, type GroupBy, printExpr, type Query, type Select } from '#sql';
import { joined, type RewriteContext, rowsMin, type TwoSteps } from './two-steps.ts';

export const hasGroupingSets = (query: Query): query is Select =>
  query.kind === 'select' &&
  query.groupBy !== undefined &&
  (query.groupBy.kind !== 'keys' || query.withTotals === true);

function listsOf(groupBy: GroupBy): readonly (readonly Expr[])[] {
  if (groupBy.kind === 'sets') return groupBy.sets;
  return groupBy.keys === 'ALL' ? decline('it has grouping sets or totals') : [groupBy.keys];
}

const coarseningFunction = /^to(StartOf\w+|Date|Monday|Year|Quarter|Month|YYYYMM(DD)?|DayOf\w+|Hour|Minute)$/;

/**
 * The kernel drops an injective function from a key, and a key that follows from others. Where such a key is rolled up,
 * it then shows the function of a default, and not a default.
 */
function isKeptAsKey(key: Expr, keys: readonly Expr[]): boolean {
  if (key.kind !== 'call') return true;
  const [column] = key.args;
  if (column?.kind !== 'identifier' || !coarseningFunction.test(key.name)) return false;
  return !keys.some((other) => printExpr(other) === printExpr(column));
}

/** `grouping` is syntax, so the kernel does not list it among its functions. */
const withGrouping = (vocabulary: Vocabulary): Vocabulary => ({
  ...vocabulary,
  findFunction: (name) =>
    /^grouping$/i.test(name)
      ? { name: 'grouping', aggregate: false, deterministic: false, higherOrder: false }
      : vocabulary.findFunction(name),
});

function inTwoSteps(select: Select, resolver: Resolver, vocabulary: Vocabulary): TwoSteps {
  const written = present(select.groupBy);
  const lists = listsOf(written);
  const plain: Select = { ...select, groupBy: { kind: 'keys', keys: lists.flat() }, withTotals: undefined };
  const outline = outlineOf(plain, resolver, vocabulary);
  const { keys, aggregates } = present(outline.groups);
  if (keys.length === 0 || aggregates.length === 0) decline('it has grouping sets or totals');
  if (!keys.every((key) => isKeptAsKey(key, keys))) decline('it rolls up an expression');
  const { partial, final } = stagesOf(outline, intoPlainAggregates);
  const fields = listsOf(present(final.groupBy)).flat();
  const fieldOf = new Map(keys.map((key, at) => [printExpr(key), present(fields[at])]));
  const { key } = clausesOf(plain, resolver, vocabulary);
  const sets = lists.map((list) => list.map((expr) => present(fieldOf.get(printExpr(key(expr))))));
  const groupBy: GroupBy = written.kind === 'sets' ? { kind: 'sets', sets } : { kind: written.kind, keys: sets.flat() };
  const { from, withTotals, settings } = select;
  return { inner: { ...partial, from }, outer: { ...final, groupBy, withTotals, settings } };
}

/** The same query, in the form of one over a subquery. */
export async function overPlainGroups(fragment: Fragment, select: Select, context: RewriteContext): Promise<Fragment> {
  const { vocabulary } = context;
  const source = select.from?.source;
  const [table, other] = fragment.tables;
  if (!table || other || select.joins?.length || source?.kind !== 'table' || source.database !== localDatabase(table)) {
    decline('it does not read one stored table');
  }
  if (rowsIn(table.parts) < rowsMin) decline('it has grouping sets or totals');
  const steps = inTwoSteps(select, new Resolver(select, table.schema, withGrouping(vocabulary)), vocabulary);
  return { ...fragment, query: await joined(select, steps, fragment, context) };
}
