/** What a SELECT asks of its rows, in the terms by which it is matched with cubes. */
import type { Table } from '#catalog';
import { batched, present } from '#common';
import type { Vocabulary } from '#kernel';
import {
  type BoundQuery,
  callsIn,
  columnsOf,
  decline,
  distinct,
  isClockCall,
  isPureCall,
  named,
  type ResultColumn,
  type Star,
  substitution,
  type TypeOf,
} from '#planner';
import {
  type Call,
  call,
  childrenOf,
  type Expr,
  type GroupBy,
  mapSelect,
  printExpr,
  type Query,
  type Select,
} from '#sql';
import { starJoin, starTable } from '../cuboid.ts';
import { type Measure, measureOf, withoutCondition } from '../measures.ts';
import type { Rows } from './joins.ts';

export interface Asked {
  readonly aggregate: Call;
  readonly measure: Measure;
  /** For an -If form, that of the aggregate without its condition. */
  readonly plainMeasure?: Measure;
  readonly argumentType?: string;
}

export interface Question {
  readonly select: Select;
  readonly star: Star;
  readonly keys: readonly Expr[];
  readonly asked: readonly Asked[];
  readonly header: readonly ResultColumn[];
  /** Of the keys, and then of the aggregates. */
  readonly types: readonly string[];
  readonly hasSubqueries: boolean;
  /** The whole SELECT, given rows and what stands for each key and then each aggregate over them. */
  over(rows: Rows, standIns: readonly Expr[]): Select;
}

export interface Analyzer {
  readonly bound: BoundQuery;
  readonly vocabulary: Vocabulary;
  /** Under the statement's settings. Declines if the kernel refuses. */
  describe(select: Select, otherTables?: readonly Table[]): Promise<ResultColumn[]>;
}

export function subqueriesIn(expr: Expr): Query[] {
  return expr.kind === 'subquery' ? [expr.query] : childrenOf(expr).flatMap(subqueriesIn);
}

export const groupedBy = (keys: readonly Expr[]): GroupBy | undefined =>
  keys.length > 0 ? { kind: 'keys', keys } : undefined;

export async function typesOver(
  rows: Rows,
  keys: readonly Expr[],
  others: readonly Expr[],
  { describe }: Analyzer,
): Promise<string[]> {
  const columns = [...keys, ...others].map((expr, index) => named(expr, `_type${index}`));
  return (await describe({ kind: 'select', columns, ...rows, groupBy: groupedBy(keys) })).map(({ type }) => type);
}

function groupingOf({ groupBy }: Select, { clauses }: Star): GroupBy | undefined {
  if (groupBy?.kind === 'sets') return { ...groupBy, sets: groupBy.sets.map((set) => set.map(clauses.key)) };
  if (groupBy?.keys !== 'ALL') return groupBy && { ...groupBy, keys: groupBy.keys.map(clauses.key) };
  if (groupBy.kind !== 'keys') decline('it rolls up ALL');
  const keys = clauses.plainColumns.filter((column) => columnsOf(column).size > 0);
  return groupedBy(keys);
}

function keysOf(grouping: GroupBy | undefined): readonly Expr[] {
  return grouping?.kind === 'sets' ? grouping.sets.flat() : ((grouping?.keys ?? []) as readonly Expr[]);
}

/** These skip NULL, so a value that is NULL unless a condition holds is the -If form. */
function withConditionOutside(aggregate: Call): Call {
  const [only, other] = aggregate.args;
  const isChoice = only?.kind === 'call' && /^(if|multiIf)$/.test(only.name) && only.args.length === 3;
  const [when, value, otherwise] =
    isChoice && !other && /^(count|countDistinct|uniqExact)$/.test(aggregate.name) ? only.args : [];
  return when && value && otherwise?.kind === 'literal' && otherwise.type === 'null'
    ? call(`${aggregate.name}If`, value, when)
    : aggregate;
}

function checkCalls(exprs: readonly Expr[], vocabulary: Vocabulary): void {
  const isSteady = (it: Call) =>
    it.over !== undefined ||
    it.name === 'grouping' ||
    vocabulary.findFunction(it.name)?.aggregate ||
    isPureCall(it, vocabulary) ||
    isClockCall(it);
  const unsteady = exprs.flatMap(callsIn).find((it) => !isSteady(it) || it.name === 'arrayJoin');
  if (unsteady) decline(`${unsteady.name} is not a function of its row alone`);
}

/** The SELECT with no FROM or WHERE, and with every name resolved. */
function finishOf(select: Select, star: Star, groupBy: GroupBy | undefined): Select {
  const { columns, having, orderBy, key } = star.clauses;
  const { distinct, withTotals, withTies, limitBy, limit, offset, settings } = select;
  if (select.windows || select.qualify || select.interpolate || limitBy?.by === 'ALL')
    decline('it has WINDOW, QUALIFY, INTERPOLATE or LIMIT BY ALL');
  const counts = [limit, offset, limitBy?.count, limitBy?.offset];
  if (counts.some((it) => it && it.kind !== 'literal' && (columnsOf(it).size > 0 || subqueriesIn(it).length > 0)))
    decline('its LIMIT or OFFSET is not a plain number');
  const by = limitBy?.by.map(key) ?? [];
  if (by.some((it) => columnsOf(it).size === 0)) decline('it has LIMIT BY a constant');
  return {
    kind: 'select',
    ...{ distinct, columns, groupBy, withTotals, having, limit, offset, withTies, settings },
    orderBy: orderBy.length > 0 ? orderBy : undefined,
    limitBy: limitBy && { ...limitBy, by },
  };
}

export async function questionOf(select: Select, star: Star, analyzer: Analyzer): Promise<Question> {
  const { tables, conditions, clauses } = star;
  const grouping = groupingOf(select, star);
  const isGrouped = grouping !== undefined || clauses.aggregates.length > 0;
  const results = [...clauses.columns, ...clauses.orderBy.map(({ expr }) => expr)];
  if (
    !isGrouped &&
    (!select.distinct || clauses.having || results.flatMap(callsIn).some(({ over }) => over !== undefined))
  )
    decline('it does not aggregate');
  const keys = distinct(isGrouped ? keysOf(grouping) : clauses.columns.filter((it) => columnsOf(it).size > 0));
  if (keys.some((key) => columnsOf(key).size === 0) || keys.length + clauses.aggregates.length === 0)
    decline('it groups by a constant');
  const ons = tables.flatMap(({ on }) => on);
  const havings = clauses.having ? [clauses.having] : [];
  checkCalls([...conditions, ...ons, ...keys, ...results, ...havings], analyzer.vocabulary);
  // The server's tables are empty, so a subquery's value would decide types differently here.
  if ([...ons, ...keys, ...results, ...clauses.aggregates].flatMap(subqueriesIn).length > 0)
    decline('it has a subquery outside WHERE and HAVING');
  const subqueries = [...conditions, ...havings].flatMap(subqueriesIn);
  const finish = finishOf(select, star, grouping);

  // Types do not depend on which rows are kept.
  const rows = { from: starTable(present(tables[0]), 0), joins: tables.map(starJoin).slice(1) };
  const typeOf: TypeOf = batched((exprs: Expr[]) => typesOver(rows, [], exprs, analyzer));
  const ask = async (written: Call): Promise<Asked> => {
    const aggregate = withConditionOutside(written);
    const [first] = aggregate.args;
    const { plain, when } = withoutCondition(aggregate);
    const [measure, plainMeasure, argumentType] = await Promise.all([
      measureOf(aggregate, typeOf),
      when && measureOf(plain, typeOf),
      first && typeOf(first),
    ]);
    return { aggregate, measure, plainMeasure, argumentType };
  };
  const [header, types, asked] = await Promise.all([
    analyzer.describe(select),
    typesOver(rows, keys, clauses.aggregates, analyzer),
    Promise.all(clauses.aggregates.map(ask)),
    // One that names a column of the outer query cannot be described alone.
    ...subqueries.map((query) =>
      analyzer.describe({ kind: 'select', columns: [call('count')], from: { source: { kind: 'subquery', query } } }),
    ),
  ]);
  if (header.length !== clauses.columns.length || header.some(({ name }) => /^_[tp]\d/.test(name)))
    decline('its columns cannot be named again');

  const over = (source: Rows, standIns: readonly Expr[]): Select => {
    const originals = [...keys, ...clauses.aggregates];
    const rewrite = substitution(
      originals.map((original, index) => [original, present(standIns[index])]),
      true,
    );
    if (
      new Set(standIns.slice(0, keys.length).map(printExpr)).size < keys.length &&
      (grouping?.kind ?? 'keys') !== 'keys'
    )
      decline('two of its keys would become one');
    const { columns, ...rest } = mapSelect(finish, { expr: rewrite });
    return { ...rest, ...source, columns: columns.map((column, index) => named(column, present(header[index]).name)) };
  };
  return { select, star, keys, asked, header, types, hasSubqueries: subqueries.length > 0, over };
}
