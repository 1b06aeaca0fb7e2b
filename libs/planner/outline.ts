/** A SELECT's clauses with aliases and positions resolved, as the compiled engine and two-stage plans both start. */
import type { Vocabulary } from '#kernel';
import { allOf, type Call, childrenOf, type Expr, mapChildren, type OrderItem, printExpr, type Select } from '#sql';
import { withoutAlias } from './check-call.ts';
import { columnsOf, decline, type Resolver } from './resolve.ts';

export interface Outline {
  readonly columns: readonly Expr[];
  /** PREWHERE and WHERE together. */
  readonly filter?: Expr;
  /** Present for GROUP BY, aggregates or DISTINCT. */
  readonly groups?: { readonly keys: readonly Expr[]; readonly aggregates: readonly Call[] };
  readonly having?: Expr;
  readonly orderBy: readonly OrderItem[];
  readonly offset: number;
  readonly limit?: number;
}

export function checkClauses(select: Select): void {
  const { from, groupBy } = select;
  if (from?.final || from?.sample) decline('it has FINAL or SAMPLE');
  if ((groupBy && groupBy.kind !== 'keys') || select.withTotals) decline('it has grouping sets or totals');
  if (select.windows || select.qualify) decline('it has a window function');
  if (select.limitBy || select.withTies) decline('it has LIMIT BY or WITH TIES');
  if (select.orderBy?.some((item) => item.collate !== undefined || item.fill)) decline('it has COLLATE or WITH FILL');
}

function rowCount(expr: Expr | undefined): number | undefined {
  if (!expr) return undefined;
  const count = expr.kind === 'literal' && expr.type === 'integer' ? Number(expr.value) : -1;
  return count >= 0 && count < 2 ** 52 ? count : decline('its LIMIT or OFFSET is not a plain number');
}

/** Not those of subqueries. */
export function callsIn(expr: Expr): Call[] {
  const inner = childrenOf(expr).flatMap(callsIn);
  return expr.kind === 'call' ? [expr, ...inner] : inner;
}

export function distinct<T extends Expr>(exprs: readonly T[]): T[] {
  return [...new Map(exprs.map((expr) => [printExpr(expr), expr])).values()];
}

export interface Clauses extends Pick<Outline, 'columns' | 'filter' | 'having' | 'orderBy'> {
  /** Resolves a key of GROUP BY or LIMIT BY, which can be a position. */
  key(expr: Expr): Expr;
  readonly aggregates: readonly Call[];
  /** The columns with no aggregate in them. */
  readonly plainColumns: readonly Expr[];
}

export function clausesOf(select: Select, resolver: Resolver, vocabulary: Vocabulary): Clauses {
  const columns = resolver.resolveColumns(select.columns);
  const key = (expr: Expr) => {
    const bare = withoutAlias(expr);
    // The kernel takes `true` and `1 AS one` for positions too.
    if (bare.kind === 'literal' && (bare !== expr || bare.type === 'bool')) decline('a position is not a plain number');
    if (expr.kind !== 'literal' || expr.type !== 'integer') return resolver.resolve(expr);
    return columns[Number(expr.value) - 1] ?? decline('a position is out of range');
  };
  const conditions = [select.prewhere, select.where].flatMap((expr) => (expr ? resolver.resolve(expr) : []));
  const filter = allOf(conditions);
  const having = select.having && resolver.resolve(select.having);
  const orderBy = (select.orderBy ?? []).flatMap((item) => {
    const isAll = !item.quoted && item.expr.kind === 'identifier' && item.expr.path.join('.').toUpperCase() === 'ALL';
    // A literal orders nothing, and printed again it would be taken for a position.
    const keys = (isAll ? columns : [key(item.expr)]).filter(({ kind }) => kind !== 'literal');
    if (item.fill && keys.length === 0) decline('it fills a constant');
    return keys.map((expr) => ({ ...item, expr }));
  });
  const isAggregate = ({ name, over }: Call) => over === undefined && vocabulary.findFunction(name)?.aggregate === true;
  const calls = [...columns, ...(having ? [having] : []), ...orderBy.map((item) => item.expr)].flatMap(callsIn);
  if (calls.some(({ name }) => name === 'arrayJoin')) decline('it uses arrayJoin');
  const plainColumns = columns.filter((column) => !callsIn(column).some(isAggregate));
  return { columns, filter, having, orderBy, key, aggregates: distinct(calls.filter(isAggregate)), plainColumns };
}

/** Beside other keys, a literal divides no group. */
export function withoutLiterals(keys: readonly Expr[]): readonly Expr[] {
  const others = keys.filter(({ kind }) => kind !== 'literal');
  return others.length > 0 || keys.length === 0 ? others : decline('it groups by a constant');
}

export function outlineOf(select: Select, resolver: Resolver, vocabulary: Vocabulary): Outline {
  checkClauses(select);
  const { key, aggregates, plainColumns, ...clauses } = clausesOf(select, resolver, vocabulary);
  const rows = { ...clauses, limit: rowCount(select.limit), offset: rowCount(select.offset) ?? 0 };
  const isGrouped = aggregates.length > 0 || select.groupBy !== undefined;
  if (isGrouped && select.distinct) decline('it has DISTINCT over groups');
  if (!isGrouped && rows.having) decline('it has HAVING without groups');
  if (!isGrouped && !select.distinct) return rows;

  const written = select.groupBy?.kind === 'keys' ? select.groupBy.keys : [];
  const keys = withoutLiterals(distinct(select.distinct || written === 'ALL' ? plainColumns : written.map(key)));
  if (keys.some((it) => columnsOf(it).size === 0)) decline('it groups by a constant');
  return { ...rows, groups: { keys, aggregates } };
}

/** Rewrites an expression to use what stands in for its parts. Declines if it still needs a column of the table. */
export function substitution(
  standIns: readonly (readonly [original: Expr, standIn: Expr])[],
  keepsSubqueries = false,
): (expr: Expr) => Expr {
  const byText = new Map(standIns.map(([original, standIn]) => [printExpr(original), standIn]));
  const known = new Set(standIns.flatMap(([, standIn]) => [...columnsOf(standIn)]));
  const replace = (expr: Expr): Expr => {
    const standIn = byText.get(printExpr(expr));
    if (!standIn && expr.kind === 'subquery' && !keepsSubqueries) decline('it has a subquery over its groups');
    return standIn ?? mapChildren(expr, replace);
  };
  return (expr) => {
    const replaced = replace(expr);
    const isCovered = [...columnsOf(replaced)].every((name) => known.has(name));
    return isCovered ? replaced : decline(`${printExpr(expr)} is not a function of its keys`);
  };
}

export type PlainAggregate = 'count' | 'sum' | 'avg' | 'min' | 'max' | 'uniqExact';

export interface AggregateCall {
  readonly expr: Call;
  readonly name: PlainAggregate;
  readonly argument?: Expr;
  /** The condition of an -If form. */
  readonly when?: Expr;
}

/** Takes apart a call of one of the aggregates that the compiled engine has. */
export function plainAggregate(expr: Call): AggregateCall {
  const [, stem, conditional] =
    /^(count|sum|avg|min|max|uniqExact|countDistinct)(If)?$/.exec(expr.name) ??
    decline(`it uses the aggregate ${expr.name}`);
  const args = conditional ? expr.args.slice(0, -1) : expr.args;
  const isComplete = args.length === 1 || (args.length === 0 && stem === 'count');
  if (!isComplete || expr.parameters || expr.nulls) decline(`it uses ${expr.name} with unusual arguments`);
  const name = stem === 'countDistinct' ? 'uniqExact' : (stem as PlainAggregate);
  return { expr, name, argument: args[0], when: conditional ? expr.args.at(-1) : undefined };
}
