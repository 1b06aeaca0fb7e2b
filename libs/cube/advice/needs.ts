/** What a cube must have to answer one SELECT. */
import { present, rowsIn } from '#common';
import type { Vocabulary } from '#kernel';
import { callsIn, decline, distinct, isPure, renumbered, type Star, type StarTable, tablesIn } from '#planner';
import { type Call, call, childrenOf, type Expr, printExpr, type Select, stringLiteral } from '#sql';
import { keepsEveryValue } from '../choice/sizes.ts';
import { columnsIn, joinKeyOf } from '../model.ts';
import { subqueriesIn } from '../routing/subqueries.ts';
import { type Clocks, TimeUses } from './time-uses.ts';

/** Its expressions name columns by their table's place in `tables`. */
export interface Need {
  /** The fact table first. Queries that join the same tables in the same way have them in the same order. */
  readonly tables: readonly StarTable[];
  readonly usesNulls: boolean;
  readonly dimensions: readonly Expr[];
  readonly aggregates: readonly Call[];
}

/** Stands for a query parameter, whose value the log does not have. */
export const unknownValue = (type: string) => call('defaultValueOfTypeName', stringLiteral(type));
const hasUnknown = (expr: Expr) => callsIn(expr).some(({ name }) => name === unknownValue('').name);

const rowsOf = ({ table }: StarTable) => rowsIn(table.parts);

/** Starts from the largest table, and gives each inner join its keys. The other conditions filter. */
function fromFact(star: Star) {
  const byName = [...star.tables.entries()].sort(([, a], [, b]) => a.table.name.localeCompare(b.table.name));
  const [first, fact] = present(byName.filter(([, it]) => !it.isLeft).sort(([, a], [, b]) => rowsOf(b) - rowsOf(a))[0]);
  const [order, tables] = [[first], [fact]];
  const placed = (expr: Expr, places = order) =>
    renumbered(expr, (old) => (places.includes(old) ? places.indexOf(old) : star.tables.length));
  const keyOf = (condition: Expr, next: number) => joinKeyOf(placed(condition, [...order, next]), order.length);
  let filter = star.conditions;
  while (order.length < byName.length) {
    const isReady = ([next, { isLeft, on }]: [number, StarTable]) =>
      !order.includes(next) &&
      (isLeft ? on : filter).some((it) => keyOf(it, next)) &&
      on.every((it) => [...tablesIn(it)].every((other) => other === next || order.includes(other)));
    const [next, table] = byName.find(isReady) ?? decline('no equality joins one of its tables to the largest');
    const own = table.isLeft ? table.on : filter.filter((it) => keyOf(it, next));
    const on = own.map((condition) => {
      const key = keyOf(condition, next);
      return key ? call('equals', key.outer, key.own) : placed(condition, [...order, next]);
    });
    filter = filter.filter((it) => !own.includes(it));
    order.push(next);
    tables.push({ ...table, on: on.sort((a, b) => printExpr(a).localeCompare(printExpr(b))) });
  }
  return { tables, filter, placed: (expr: Expr) => placed(expr) };
}

function keysOf({ groupBy, distinct: isDistinct }: Select, { clauses }: Star): readonly Expr[] {
  if (!groupBy) return isDistinct && clauses.aggregates.length === 0 ? clauses.columns : [];
  const keys = groupBy.kind === 'sets' ? groupBy.sets.flat() : groupBy.keys;
  return keys === 'ALL' ? clauses.plainColumns : keys.map(clauses.key);
}

/** Keys stay as they are, and filters give their columns, since their constants vary. Times become buckets. */
export async function needOf(
  select: Select,
  star: Star,
  { vocabulary, usesNulls, clocks }: { vocabulary: Vocabulary; usesNulls: boolean; clocks: Clocks },
): Promise<Need> {
  const { tables, filter, placed } = fromFact(star);
  const isFixed = (expr: Expr) => isPure(expr, vocabulary) && !hasUnknown(expr) && subqueriesIn(expr).length === 0;
  const aggregates = star.clauses.aggregates.map(placed) as Call[];
  if (![...aggregates.flatMap(childrenOf), ...tables.flatMap(({ on }) => on)].every(isFixed))
    decline('an aggregate or a join differs from one run to the next');
  if (aggregates.some(({ name }) => keepsEveryValue(name))) decline('an aggregate is as large as its rows');

  const times = new TimeUses(tables);
  const ofKeys = keysOf(select, star)
    .map(placed)
    .flatMap((key) => {
      const beside = times.columnsBeside(key);
      return isFixed(key) && beside.length > 0 && beside.length === columnsIn(key).length ? key : beside;
    });
  const ofFilter = filter.map(placed).flatMap((it) => (times.noteBound(it) ? [] : times.columnsBeside(it)));
  const plain = [...ofKeys, ...ofFilter];
  const dimensions = distinct([...(await times.buckets(plain, clocks, hasUnknown)), ...plain]);
  const isCount = ({ name, args }: Call) => name === 'count' && args.length === 0;
  if (dimensions.length === 0 && tables.length === 1 && aggregates.every(isCount)) decline('it reads no column');
  return { tables, usesNulls, dimensions, aggregates };
}

/** The same for needs that one cube can serve. */
export const starKeyOf = ({ tables, usesNulls }: Need) =>
  JSON.stringify([
    usesNulls,
    tables.map(({ table, isLeft, isFinal, on }) => [table.id, isLeft, isFinal, on.map(printExpr)]),
  ]);
