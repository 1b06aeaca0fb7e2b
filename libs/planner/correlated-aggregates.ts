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
  printQuery,
  type Query,
  type Select,
  type Setting,
  stringLiteral,
} from '#sql';
import type { BoundQuery } from './bind.ts';
import { named } from './conform.ts';
import { mapDeep, visitDeep } from './deep.ts';
import { unlessDeclinedNow } from './flatten.ts';
import { callsIn } from './outline.ts';
import { columnsOf } from './resolve.ts';
import { isOn } from './settings.ts';
import { columnParts, type Star, starOf } from './star.ts';

type Bound = Pick<BoundQuery, 'query' | 'reads'>;

const ignoresRepeats = /^(min|max|avg|any|argM|uniq|groupUniq|groupBit(And|Or)|first_value|last_value)|Distinct/;

const isOverRows = (expr: Expr) =>
  columnsOf(expr).size > 0 || callsIn(expr).some(({ name }) => /^(count|arrayJoin)$/i.test(name));

/** The names in the whole query that may stand for a column. Each has its type, if that is sure. */
function columnTypes({ query, reads }: Bound, settings: readonly Setting[]): Map<string, string | undefined> {
  const types = new Map<string, string | undefined>([['number', undefined]]);
  for (const { name, type } of reads.flatMap(({ table }) => table.schema.columns))
    types.set(name, types.has(name) && types.get(name) !== type ? undefined : type);
  const constants: string[] = [];
  let [hasOuterJoin, usesNulls] = [false, isOn(settings, 'join_use_nulls', false)];
  visitDeep(query, {
    expr: (expr) => expr.kind === 'alias' && isOverRows(expr.expr) && types.set(expr.name, undefined),
    select(select) {
      for (const item of select.with ?? []) if (item.kind === 'alias') constants.push(item.name);
      usesNulls ||= isOn(select.settings ?? [], 'join_use_nulls', false);
      hasOuterJoin ||= select.joins?.some((join) => join.kind === 'join' && /LEFT|RIGHT|FULL/.test(join.type)) === true;
    },
  });
  for (const name of constants) types.delete(name);
  return hasOuterJoin && usesNulls ? new Map([...types.keys()].map((name) => [name, undefined])) : types;
}

function meetsRepeats(select: Select, { resolver, tables }: Star, types: ReturnType<typeof columnTypes>): boolean {
  const own = (expr: Expr) => unlessDeclinedNow(() => resolver.resolve(expr));
  // The start of a path may be a column, and the rest a part of it.
  const isOwn = (expr: Expr) =>
    expr.kind === 'identifier' && expr.path.some((_, at, path) => own(identifier(...path.slice(0, at + 1))));
  const [aliases, outer] = [new Set<string>(), new Map<string, string | undefined>()];
  const visit = (expr: Expr, names: ReadonlySet<string>): Expr => {
    if (expr.kind === 'alias') aliases.add(expr.name);
    const name = expr.kind === 'identifier' && names.has(expr.path.join('.')) ? (expr.path.at(-1) ?? '') : undefined;
    if (name !== undefined && types.has(name) && !isOwn(expr)) outer.set(printExpr(expr), types.get(name));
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

function overDistinctRows({ name, parameters = [], args: written }: Call, row: readonly Expr[]): Expr {
  // A separator cannot come as an array.
  const [columns, more] = /^group_?concat$/i.test(name) ? [written.slice(0, 1), written.slice(1)] : [written, []];
  const args = columns.filter(({ kind }) => kind !== 'matcher');
  if (args.length === 0) return call('uniqExact', ...row);
  const rows = call('groupUniqArray', call('tuple', ...row, ...args));
  const inOrder = /^sum/i.test(name) ? rows : call('arraySort', rows);
  const values = args.map((_, at) => call('tupleElement', inOrder, integerLiteral(row.length + at + 1)));
  const given = [...more, ...parameters.slice(more.length)];
  return call('arrayReduce', stringLiteral(given.length > 0 ? `${name}(${given.map(printExpr)})` : name), ...values);
}

/** Reaches the subqueries that read stored tables alone, since only their rows have a place to be told apart by. */
export function withRowsCountedOnce(bound: Bound, vocabulary: Vocabulary, settings: readonly Setting[]): Query {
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
    // It repeats a row, and rightly.
    if (mended === select || printQuery(select).includes('arrayJoin(')) return select;
    const asBefore = (column: Expr, at: number) => {
      const written = select.columns[at] as Expr;
      return column === written || column.kind === 'alias'
        ? column
        : named(column, printExpr(written).replaceAll('`', ''));
    };
    const joins = select.joins?.map((join) => (join.kind === 'join' ? { ...join, on: undefined } : join));
    const bare: Select = { kind: 'select', columns: [integerLiteral(1)], from: select.from, joins };
    const star = unlessDeclinedNow(() => starOf(bare, bound, vocabulary, { takesStrictness: true }));
    types ??= columnTypes(bound, settings);
    return star && meetsRepeats(select, star, types) ? { ...mended, columns: mended.columns.map(asBefore) } : select;
  };
  return mapDeep(bound.query, {
    expr(expr) {
      const query = expr.kind === 'subquery' ? mapDeep(expr.query, { select: mend }) : undefined;
      return expr.kind === 'subquery' && query && query !== expr.query ? { ...expr, query } : expr;
    },
  });
}
