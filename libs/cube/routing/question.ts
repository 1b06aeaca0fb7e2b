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
  isComparison,
  isPureCall,
  named,
  type ResultColumn,
  type Star,
  substitution,
  type TypeOf,
} from '#planner';
import { type Call, call, childrenOf, type Expr, type GroupBy, mapSelect, printExpr, type Select } from '#sql';
import { starJoin, starTable } from '../cuboid.ts';
import { type Measure, measureOf, withoutCondition } from '../measures.ts';
import { elementsOf } from '../model.ts';
import { isGrainFunction } from './grains.ts';
import type { Rows } from './joins.ts';
import { commonTablesFor, isRepeatable, subqueriesIn } from './subqueries.ts';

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
  /** Whether its subqueries can run again in a branch over raw rows. */
  readonly canRepeat: boolean;
  /** The common tables that those read. */
  readonly with: Select['with'];
  /** Whether some of its rows leave keys out, as those of ROLLUP and of totals do. */
  readonly hasSubtotals: boolean;
  /** The whole SELECT, given rows and what stands for each key and then each aggregate over them. */
  over(rows: Rows, standIns: readonly Expr[]): Select;
}

export interface Analyzer {
  readonly bound: BoundQuery;
  readonly vocabulary: Vocabulary;
  /** Under the statement's settings. Declines if the kernel refuses. */
  describe(select: Select, otherTables?: readonly Table[]): Promise<ResultColumn[]>;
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

const isVarying = (expr: Expr) => columnsOf(expr).size > 0;

function groupingOf({ groupBy, withTotals }: Select, { clauses }: Star): GroupBy | undefined {
  const resolved = (keys: readonly Expr[]) => keys.map(clauses.key).flatMap(elementsOf);
  if (!groupBy) return undefined;
  if (groupBy.kind === 'sets') return { ...groupBy, sets: groupBy.sets.map(resolved) };
  if (groupBy.keys === 'ALL') {
    if (groupBy.kind !== 'keys') decline('it rolls up ALL');
    return groupedBy(clauses.plainColumns.filter(isVarying).flatMap(elementsOf));
  }
  const keys = resolved(groupBy.keys);
  const ignoresConstants = groupBy.kind === 'keys' && !withTotals && keys.some(isVarying);
  // A selected one is still checked to be a constant, which `rand()` is not.
  const selected = new Set(clauses.columns.map(printExpr));
  const matters = (key: Expr) => isVarying(key) || !selected.has(printExpr(key));
  return { ...groupBy, keys: ignoresConstants ? keys.filter(matters) : keys };
}

/**
 * The kernel drops a key that follows from the others, and groups by the argument of a one-to-one function. Totals and
 * grouping sets then show that function of a default, where they would show the key's own default.
 */
function checkKeysStay(keys: readonly Expr[]): void {
  const texts = new Set(keys.map(printExpr));
  const follows = (expr: Expr): boolean =>
    texts.has(printExpr(expr)) || (expr.kind !== 'identifier' && childrenOf(expr).every(follows));
  const losesValues = (name: string) =>
    isGrainFunction(name) || isComparison(name) || /^(if|multiIf|intDiv|multiply)$/.test(name);
  if (keys.some((key) => key.kind === 'call' && (!losesValues(key.name) || key.args.every(follows))))
    decline('it has totals or grouping sets over a key that the kernel may group otherwise');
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
function finishOf(select: Select, star: Star, groupBy: GroupBy | undefined, vocabulary: Vocabulary): Select {
  const { columns, having, orderBy, key } = star.clauses;
  const { distinct, withTotals, withTies, limitBy, limit, offset, settings } = select;
  if (select.windows || select.qualify || select.interpolate || limitBy?.by === 'ALL')
    decline('it has WINDOW, QUALIFY, INTERPOLATE or LIMIT BY ALL');
  const counts = [limit, offset, limitBy?.count, limitBy?.offset];
  if (counts.some((it) => it && it.kind !== 'literal' && (columnsOf(it).size > 0 || subqueriesIn(it).length > 0)))
    decline('its LIMIT or OFFSET is not a plain number');
  const by = limitBy?.by.map(key) ?? [];
  if (by.some((it) => columnsOf(it).size === 0)) decline('it has LIMIT BY a constant');
  if (by.flatMap(callsIn).some((it) => !isPureCall(it, vocabulary))) decline('it has LIMIT BY more than its keys');
  return {
    kind: 'select',
    ...{ distinct, columns, groupBy, withTotals, having, limit, offset, withTies, settings },
    orderBy: orderBy.length > 0 ? orderBy : undefined,
    limitBy: limitBy && { ...limitBy, by },
  };
}

export async function questionOf(select: Select, star: Star, given: Analyzer): Promise<Question> {
  const { bound, vocabulary } = given;
  const { tables, conditions, clauses } = star;
  const grouping = groupingOf(select, star);
  const isGrouped = grouping !== undefined || clauses.aggregates.length > 0;
  const results = [...clauses.columns, ...clauses.orderBy.map(({ expr }) => expr)];
  if (
    !isGrouped &&
    (!select.distinct || clauses.having || results.flatMap(callsIn).some(({ over }) => over !== undefined))
  )
    decline('it does not aggregate');
  const keys = distinct(isGrouped ? keysOf(grouping) : clauses.columns.filter(isVarying));
  if (!keys.every(isVarying) || keys.length + clauses.aggregates.length === 0) decline('it groups by a constant');
  if (grouping?.kind === 'sets' || select.withTotals) checkKeysStay(keys);
  const hasSubtotals = (grouping?.kind ?? 'keys') !== 'keys' || select.withTotals === true;
  const ons = tables.flatMap(({ on }) => on);
  const havings = clauses.having ? [clauses.having] : [];
  checkCalls([...conditions, ...ons, ...keys, ...results, ...havings], vocabulary);
  // The server's tables are empty, so a subquery's value would decide types differently here.
  if ([...ons, ...keys, ...results, ...clauses.aggregates].flatMap(subqueriesIn).length > 0)
    decline('it has a subquery outside WHERE and HAVING');
  const subqueries = [...conditions, ...havings].flatMap(subqueriesIn);
  const kept = [...subqueries, ...tables.flatMap(({ subquery }) => subquery ?? [])];
  const commonTables = commonTablesFor(kept, star.commonTables);
  const shared = { with: commonTables.length > 0 ? commonTables : undefined };
  const analyzer: Analyzer = { ...given, describe: (it) => given.describe({ ...it, ...shared }) };
  const finish = { ...finishOf(select, star, grouping, vocabulary), ...shared };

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
    given.describe(select),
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
    const { columns, ...rest } = mapSelect(finish, { expr: rewrite });
    return { ...rest, ...source, columns: columns.map((column, index) => named(column, present(header[index]).name)) };
  };
  const hasSubqueries = kept.length > 0;
  const canRepeat = kept.every((it) => isRepeatable(it, bound, vocabulary));
  return { select, star, keys, asked, header, types, hasSubqueries, canRepeat, ...shared, hasSubtotals, over };
}
