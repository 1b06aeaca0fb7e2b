/**
 * ClickHouse runs a correlated subquery as a join with the rows outside it. If several of those have the same values,
 * it meets each of its own rows that many times, and so gives a multiple of a sum or a count. It avoids the join only
 * where each column from outside equals one of its own, of the same type. Elsewhere we aggregate each row once.
 */
import type { Vocabulary } from '#kernel';
import {
  type Call,
  call,
  childrenOf,
  conjunctsOf,
  type Expr,
  identifier,
  integerLiteral,
  mapChildren,
  mapSelect,
  printExpr,
  type Query,
  type Select,
  stringLiteral,
} from '#sql';
import type { BoundQuery } from './bind.ts';
import { mapDeep, visitDeep } from './deep.ts';
import { unlessDeclinedNow } from './flatten.ts';
import { columnsOf } from './resolve.ts';
import { columnParts, type Star, starOf } from './star.ts';

const ignoresRepeats = /^(min|max|avg|any|argM|uniq|groupUniq|groupBit(And|Or)|first_value|last_value)|Distinct/;

/** The names in the whole query that may stand for a column. Each has its type, if that is sure. */
function columnTypes({ query, reads }: BoundQuery): Map<string, string | undefined> {
  const types = new Map<string, string | undefined>([['number', undefined]]);
  for (const { name, type } of reads.flatMap(({ table }) => table.schema.columns))
    types.set(name, types.has(name) && types.get(name) !== type ? undefined : type);
  const constants: string[] = [];
  let mayAddNulls = false;
  visitDeep(query, {
    expr: (expr) => expr.kind === 'alias' && types.set(expr.name, undefined),
    select(select) {
      for (const item of select.with ?? []) if (item.kind === 'alias') constants.push(item.name);
      mayAddNulls ||= select.joins?.some((join) => join.kind === 'join' && /LEFT|RIGHT|FULL/.test(join.type)) === true;
    },
  });
  for (const name of constants) types.delete(name);
  return mayAddNulls ? new Map([...types.keys()].map((name) => [name, undefined])) : types;
}

function meetsRepeats(select: Select, { resolver, tables }: Star, types: ReturnType<typeof columnTypes>): boolean {
  const own = (expr: Expr) => unlessDeclinedNow(() => resolver.resolve(expr));
  const [aliases, outer] = [new Set<string>(), new Map<string, string | undefined>()];
  const visit = (expr: Expr, names: ReadonlySet<string>): Expr => {
    if (expr.kind === 'alias') aliases.add(expr.name);
    const name = expr.kind === 'identifier' && names.has(expr.path.join('.')) ? (expr.path.at(-1) ?? '') : undefined;
    if (name !== undefined && types.has(name) && !own(expr)) outer.set(printExpr(expr), types.get(name));
    for (const child of childrenOf(expr)) visit(child, names);
    return expr;
  };
  mapSelect(select, { expr: (expr) => visit(expr, columnsOf(expr)) });
  for (const name of aliases) outer.delete(printExpr(identifier(name)));
  for (const condition of conjunctsOf(select.where)) {
    const sides = condition.kind === 'call' && condition.name === 'equals' ? condition.args : [];
    for (const [at, side] of sides.entries()) {
      const { place = -1, name } = columnParts(own(side) ?? side) ?? {};
      const type = tables[place]?.table.schema.columns.find((column) => column.name === name)?.type;
      const other = printExpr(sides[1 - at] as Expr);
      if (type !== undefined && outer.get(other) === type) outer.delete(other);
    }
  }
  return outer.size > 0;
}

function overDistinctRows({ name, parameters, args: written }: Call, row: readonly Expr[]): Expr {
  const args = written.filter(({ kind }) => kind !== 'matcher');
  if (args.length === 0) return call('uniqExact', ...row);
  const rows = call('groupUniqArray', call('tuple', ...args, ...row));
  const values = args.map((_, at) => call('tupleElement', rows, integerLiteral(at + 1)));
  return call('arrayReduce', stringLiteral(parameters ? `${name}(${parameters.map(printExpr)})` : name), ...values);
}

/** Reaches the subqueries that read stored tables alone, since only their rows have a place to be told apart by. */
export function withRowsCountedOnce(bound: BoundQuery, vocabulary: Vocabulary): Query {
  let types: ReturnType<typeof columnTypes> | undefined;
  const countsRepeats = (expr: Expr): expr is Call => {
    const info = expr.kind === 'call' && expr.over === undefined ? vocabulary.findFunction(expr.name) : undefined;
    return info?.aggregate === true && !ignoresRepeats.test(info.name);
  };
  const mend = (select: Select): Select => {
    const tables = [
      select.from,
      ...(select.joins ?? []).map((join) => (join.kind === 'join' ? join.table : undefined)),
    ];
    const row = tables.flatMap((table) => {
      const qualifier = table?.source.kind === 'table' && table.source.database && (table.alias ?? table.source.name);
      return qualifier ? ['_part', '_part_offset'].map((name) => identifier(qualifier, name)) : [];
    });
    const replace = (expr: Expr): Expr =>
      countsRepeats(expr) ? overDistinctRows(expr, row) : mapChildren(expr, replace);
    const mended = row.length === 2 * tables.length ? mapSelect(select, { expr: replace }) : select;
    if (mended === select) return select;
    const joins = select.joins?.map((join) => (join.kind === 'join' ? { ...join, on: undefined } : join));
    const bare: Select = { kind: 'select', columns: [integerLiteral(1)], from: select.from, joins };
    const star = unlessDeclinedNow(() => starOf(bare, bound, vocabulary, { takesStrictness: true }));
    types ??= columnTypes(bound);
    return star && meetsRepeats(select, star, types) ? mended : select;
  };
  return mapDeep(bound.query, {
    expr(expr) {
      const query = expr.kind === 'subquery' ? mapDeep(expr.query, { select: mend }) : undefined;
      return expr.kind === 'subquery' && query && query !== expr.query ? { ...expr, query } : expr;
    },
  });
}
