/** Recognises the queries that the engine takes, and splits each into a scan and a finish. Needs no kernel. */
import type { TableSchema } from '#catalog';
import type { Vocabulary } from '#kernel';
import { columnsOf, decline, Resolver } from '#planner';
import {
  type Call,
  childrenOf,
  type Expr,
  identifier,
  mapChildren,
  type OrderItem,
  printExpr,
  type Select,
} from '#sql';
import { type AggregateName, type Finish, fieldName } from './plan.ts';
import { conjunction } from './terms.ts';

export interface AggregateCall {
  readonly expr: Call;
  readonly name: AggregateName;
  readonly argument?: Expr;
  readonly when?: Expr;
}

/** Expressions in `scan` are over the table; those in `finish` are over the scan's fields. */
export interface Shape {
  readonly filter?: Expr;
  readonly scan:
    | { readonly kind: 'groups'; readonly keys: readonly Expr[]; readonly aggregates: readonly AggregateCall[] }
    | {
        readonly kind: 'topRows';
        readonly order: readonly OrderItem[];
        readonly count: number;
        readonly fields: readonly Expr[];
      };
  readonly finish: Pick<Finish, 'sql' | 'offset' | 'limit'>;
}

const topRowsMax = 50_000;
const aggregateName = /^(count|sum|avg|min|max|uniqExact|countDistinct)(If)?$/;

function checkClauses(select: Select): void {
  const { from, groupBy } = select;
  if (select.joins?.length) decline('it has a join');
  if (select.with?.some((item) => item.kind === 'commonTable')) decline('it has a common table expression');
  if (from?.final || from?.sample) decline('it has FINAL or SAMPLE');
  if ((groupBy && groupBy.kind !== 'keys') || select.withTotals) decline('it has grouping sets or totals');
  if (select.windows || select.qualify) decline('it has a window function');
  if (select.limitBy || select.withTies) decline('it has LIMIT BY or WITH TIES');
  if (select.orderBy?.some((item) => item.collate !== undefined || item.fill)) decline('it has COLLATE or WITH FILL');
}

function rowCount(expr: Expr | undefined): number | undefined {
  if (!expr) return undefined;
  const count = expr.kind === 'literal' && expr.type === 'integer' ? Number(expr.value) : -1;
  return count >= 0 && Number.isSafeInteger(count) ? count : decline('its LIMIT or OFFSET is not a plain number');
}

function callsIn(expr: Expr): Call[] {
  const inner = childrenOf(expr).flatMap(callsIn);
  return expr.kind === 'call' ? [expr, ...inner] : inner;
}

function aggregateCall(expr: Call): AggregateCall {
  const [, stem, conditional] = aggregateName.exec(expr.name) ?? decline(`it uses the aggregate ${expr.name}`);
  const args = conditional ? expr.args.slice(0, -1) : expr.args;
  const isComplete = args.length === 1 || (args.length === 0 && stem === 'count');
  if (!isComplete || expr.parameters || expr.nulls) decline(`it uses ${expr.name} with unusual arguments`);
  const name = stem === 'countDistinct' ? 'uniqExact' : (stem as AggregateName);
  return { expr, name, argument: args[0], when: conditional ? expr.args.at(-1) : undefined };
}

function distinct<T extends Expr>(exprs: readonly T[]): T[] {
  return [...new Map(exprs.map((expr) => [printExpr(expr), expr])).values()];
}

/** Rewrites an expression to read `fields` in place of the table. */
function overFields(fields: readonly Expr[]): (expr: Expr) => Expr {
  const names = new Map(fields.map((field, index) => [printExpr(field), fieldName(index)]));
  const known = new Set(names.values());
  const replace = (expr: Expr): Expr => {
    const name = names.get(printExpr(expr));
    return name ? identifier(name) : mapChildren(expr, replace);
  };
  return (expr) => {
    const replaced = replace(expr);
    if ([...columnsOf(replaced)].some((name) => !known.has(name)))
      decline(`${printExpr(expr)} is not a function of its keys`);
    return replaced;
  };
}

export function shapeOf(select: Select, schema: TableSchema, vocabulary: Vocabulary): Shape {
  checkClauses(select);
  if (schema.columns.some(({ name }) => name.startsWith('__'))) decline('a column has a reserved name');
  const resolver = new Resolver(select, schema, vocabulary);
  const columns = resolver.resolveColumns(select.columns);
  const resolveKey = (expr: Expr) => {
    if (expr.kind !== 'literal' || expr.type !== 'integer') return resolver.resolve(expr);
    return columns[Number(expr.value) - 1] ?? decline('a position is out of range');
  };
  const filter = conjunction([select.prewhere, select.where].map((expr) => expr && resolver.resolve(expr)));
  const having = select.having && resolver.resolve(select.having);
  const orderBy = (select.orderBy ?? []).flatMap((item) => {
    const isAll = item.expr.kind === 'identifier' && item.expr.path.join('.').toUpperCase() === 'ALL';
    return (isAll ? columns : [resolveKey(item.expr)]).map((expr) => ({ ...item, expr }));
  });
  const limit = rowCount(select.limit);
  const offset = rowCount(select.offset) ?? 0;

  const isAggregate = (call: Call) => vocabulary.findFunction(call.name)?.aggregate === true;
  const calls = [...columns, ...(having ? [having] : []), ...orderBy.map((item) => item.expr)].flatMap(callsIn);
  if (calls.some((call) => call.name === 'arrayJoin')) decline('it uses arrayJoin');
  const aggregates = distinct(calls.filter(isAggregate)).map(aggregateCall);
  const isGrouped = aggregates.length > 0 || select.groupBy !== undefined;
  if (isGrouped && select.distinct) decline('it has DISTINCT over groups');
  if (!isGrouped && having) decline('it has HAVING without groups');

  if (!isGrouped && !select.distinct) {
    if (limit === undefined || orderBy.length === 0)
      decline('it neither aggregates nor takes the first rows of an order');
    if (limit === 0 || limit + offset > topRowsMax) decline(`it takes no rows, or more than ${topRowsMax}`);
    const fields = distinct(columns.flatMap((column) => [...columnsOf(column)].map((name) => identifier(name))));
    if (fields.length === 0) decline('it selects no column');
    const sql = { columns: columns.map(overFields(fields)), orderBy: [] };
    return {
      filter,
      scan: { kind: 'topRows', order: orderBy, count: limit + offset, fields },
      finish: { sql, offset, limit },
    };
  }

  const written = select.groupBy?.kind === 'keys' ? select.groupBy.keys : [];
  const plainColumns = columns.filter((column) => !callsIn(column).some(isAggregate));
  const keys = distinct(select.distinct || written === 'ALL' ? plainColumns : written.map(resolveKey));
  if (keys.some((key) => columnsOf(key).size === 0)) decline('it groups by a constant');
  const rewrite = overFields([...keys, ...aggregates.map(({ expr }) => expr)]);
  const sql = {
    columns: columns.map(rewrite),
    having: having && rewrite(having),
    orderBy: orderBy.map((item) => ({ ...item, expr: rewrite(item.expr) })),
  };
  return { filter, scan: { kind: 'groups', keys, aggregates }, finish: { sql, offset, limit } };
}
