/**
 * One level of traversal. Every function gives back the same object if nothing in it changed.
 *
 * Settings and codecs are not visited: the printer writes only constants there.
 */
import { invariant } from '#common';
import type {
  ArrayJoin,
  Expr,
  FrameBound,
  GroupBy,
  Identifier,
  Join,
  Matcher,
  OrderItem,
  Query,
  Select,
  TableExpr,
  Transformer,
  WindowSpec,
} from './ast.ts';

export type Mapper<T> = (value: T) => T;

export function mapList<T>(items: readonly T[], fn: Mapper<T>): readonly T[] {
  let copy: T[] | undefined;
  for (let index = 0; index < items.length; index++) {
    const item = items[index] as T;
    const mapped = fn(item);
    if (mapped === item) continue;
    copy ??= [...items];
    copy[index] = mapped;
  }
  return copy ?? items;
}

/** Absent properties stay absent, since they map to `undefined`, which is no change. */
export function update<T extends object>(node: T, changes: Partial<T>): T {
  let result = node;
  for (const key in changes) if (changes[key] !== node[key]) result = { ...result, [key]: changes[key] };
  return result;
}

/** The direct sub-expressions. A subquery has none. Of `REPLACE (x AS a)` it is `x`, since `a` declares no alias. */
export function childrenOf(expr: Expr): readonly Expr[] {
  if (expr.kind === 'call' && !expr.parameters && !expr.over) return expr.args;
  const children: Expr[] = [];
  mapChildren(expr, (child) => {
    children.push(child);
    return child;
  });
  return children;
}

export function mapChildren(expr: Expr, fn: Mapper<Expr>): Expr {
  switch (expr.kind) {
    case 'literal':
    case 'identifier':
    case 'parameter':
    case 'subquery':
      return expr;
    case 'call':
      if (!expr.parameters && !expr.over) {
        const args = mapList(expr.args, fn);
        return args === expr.args ? expr : { ...expr, args };
      }
      return update(expr, {
        parameters: expr.parameters && mapList(expr.parameters, fn),
        args: mapList(expr.args, fn),
        over: typeof expr.over === 'object' ? mapWindow(expr.over, fn) : expr.over,
      });
    case 'lambda':
      return update(expr, { body: fn(expr.body) });
    case 'alias':
      return update(expr, { expr: fn(expr.expr) });
    case 'matcher':
      return mapMatcher(expr, fn);
  }
}

function mapMatcher(matcher: Matcher, fn: Mapper<Expr>): Matcher {
  const mapColumn = (column: Identifier) => {
    const mapped = fn(column);
    invariant(mapped.kind === 'identifier', 'COLUMNS takes only names');
    return mapped;
  };
  return update(matcher, {
    columns: typeof matcher.columns === 'object' ? mapList(matcher.columns, mapColumn) : matcher.columns,
    transformers: mapList(matcher.transformers, (transformer) => mapTransformer(transformer, fn)),
  });
}

function mapTransformer(transformer: Transformer, fn: Mapper<Expr>): Transformer {
  switch (transformer.kind) {
    case 'except':
      return transformer;
    case 'replace':
      return update(transformer, {
        items: mapList(transformer.items, (item) => update(item, { expr: fn(item.expr) })),
      });
    case 'apply': {
      const mapped = fn(transformer.fn);
      invariant(
        mapped.kind === 'lambda' || (mapped.kind === 'call' && mapped.args.length === 0),
        'APPLY takes a function',
      );
      return update(transformer, { fn: mapped });
    }
  }
}

function mapWindow(spec: WindowSpec, fn: Mapper<Expr>): WindowSpec {
  const { frame } = spec;
  const mapBound = (bound: FrameBound) =>
    bound.kind !== 'current' && bound.offset ? update(bound, { offset: fn(bound.offset) }) : bound;
  return update(spec, {
    partitionBy: mapList(spec.partitionBy, fn),
    orderBy: mapList(spec.orderBy, (item) => mapOrderItem(item, fn)),
    frame: frame && update(frame, { start: mapBound(frame.start), end: mapBound(frame.end) }),
  });
}

function mapOrderItem(item: OrderItem, fn: Mapper<Expr>): OrderItem {
  const { fill } = item;
  return update(item, {
    expr: fn(item.expr),
    fill:
      fill &&
      update(fill, {
        from: fill.from && fn(fill.from),
        to: fill.to && fn(fill.to),
        step: fill.step && fn(fill.step),
        staleness: fill.staleness && fn(fill.staleness),
      }),
  });
}

export interface SelectMappers {
  /** Each top-level expression of each clause. A table function's arguments are left to `table`. */
  readonly expr?: Mapper<Expr>;
  /** Each table of FROM and its joins. */
  readonly table?: Mapper<TableExpr>;
  /** Each common table's query. */
  readonly query?: Mapper<Query>;
}

const unchanged = <T>(value: T) => value;

/** Visits the clauses in the order they are written. */
export function mapSelect(select: Select, mappers: SelectMappers): Select {
  const { expr = unchanged, table = unchanged, query = unchanged } = mappers;
  const { windows, orderBy, interpolate, limitBy } = select;
  return update(select, {
    with:
      select.with &&
      mapList(select.with, (item) =>
        item.kind === 'commonTable' ? update(item, { query: query(item.query) }) : expr(item),
      ),
    columns: mapList(select.columns, expr),
    from: select.from && table(select.from),
    joins: select.joins && mapList(select.joins, (join) => mapJoin(join, expr, table)),
    prewhere: select.prewhere && expr(select.prewhere),
    where: select.where && expr(select.where),
    groupBy: select.groupBy && mapGroupBy(select.groupBy, expr),
    having: select.having && expr(select.having),
    windows: windows && mapList(windows, (window) => update(window, { spec: mapWindow(window.spec, expr) })),
    qualify: select.qualify && expr(select.qualify),
    orderBy: orderBy && mapList(orderBy, (item) => mapOrderItem(item, expr)),
    interpolate: interpolate && mapList(interpolate, (item) => update(item, { expr: item.expr && expr(item.expr) })),
    limitBy:
      limitBy &&
      update(limitBy, {
        count: expr(limitBy.count),
        offset: limitBy.offset && expr(limitBy.offset),
        by: limitBy.by === 'ALL' ? 'ALL' : mapList(limitBy.by, expr),
      }),
    limit: select.limit && expr(select.limit),
    offset: select.offset && expr(select.offset),
  });
}

function mapJoin(join: Join | ArrayJoin, expr: Mapper<Expr>, table: Mapper<TableExpr>): Join | ArrayJoin {
  if (join.kind === 'arrayJoin') return update(join, { items: mapList(join.items, expr) });
  return update(join, {
    table: table(join.table),
    on: join.on && expr(join.on),
    using: join.using && mapList(join.using, expr),
  });
}

function mapGroupBy(groupBy: GroupBy, fn: Mapper<Expr>): GroupBy {
  if (groupBy.kind === 'sets') return update(groupBy, { sets: mapList(groupBy.sets, (set) => mapList(set, fn)) });
  return groupBy.keys === 'ALL' ? groupBy : update(groupBy, { keys: mapList(groupBy.keys, fn) });
}

/** Maps every top-level expression of a definition, the engine's arguments included. */

export function conjunctsOf(expr: Expr | undefined): Expr[] {
  if (!expr) return [];
  if (expr.kind !== 'call' || expr.name !== 'and') return [expr];
  const conjuncts: Expr[] = [];
  for (const argument of expr.args) for (const conjunct of conjunctsOf(argument)) conjuncts.push(conjunct);
  return conjuncts;
}

/** The top-level expressions of its clauses, in the order they are written. */
export function expressionsOf(select: Select): Expr[] {
  const found: Expr[] = [];
  mapSelect(select, {
    expr(expr) {
      found.push(expr);
      return expr;
    },
  });
  return found;
}

export const hasSubquery = (expr: Expr): boolean => expr.kind === 'subquery' || childrenOf(expr).some(hasSubquery);
