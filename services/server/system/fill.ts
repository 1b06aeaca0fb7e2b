/** Puts into a bound query the rows and columns of system tables that it can use. */
import { present, QueryError } from '#common';
import { awaitedSystemTable, listItems, mapDeep, visitDeep } from '#planner';
import {
  childrenOf,
  conjunctsOf,
  type Expr,
  fromByteString,
  mapSelect,
  type Query,
  type Select,
  type TableExpr,
} from '#sql';
import type { Context } from '../context.ts';
import { findSystemTable, systemRelations } from './registry.ts';
import type { Reading, TextTest } from './table.ts';

/** The names in a whole query, since a subquery can see those of the queries around it. */
interface Names {
  readonly mentioned: Set<string>;
  /** Those that an alias gives another meaning. */
  readonly redefined: Set<string>;
}

function namesOf(query: Query): Names {
  const names = { mentioned: new Set<string>(), redefined: new Set<string>() };
  visitDeep(query, {
    expr(expr) {
      if (expr.kind === 'identifier') for (const piece of expr.path) names.mentioned.add(piece.replace(/\..*/s, ''));
      if (expr.kind === 'alias') names.redefined.add(expr.name);
      const transformers = expr.kind === 'matcher' ? expr.transformers : [];
      for (const { name } of transformers.flatMap((it) => (it.kind === 'replace' ? it.items : [])))
        names.redefined.add(name);
    },
  });
  return names;
}

function hasMatcher(expr: Expr): boolean {
  const countsRows = expr.kind === 'call' && /^count$/i.test(expr.name) && expr.args[0]?.kind === 'matcher';
  return expr.kind === 'matcher' || (!countsRows && childrenOf(expr).some(hasMatcher));
}

function takesEveryColumn(select: Select, table: TableExpr): boolean {
  let found = table.columnAliases !== undefined || !!select.joins?.some((join) => join.kind === 'join' && join.natural);
  mapSelect(select, {
    expr(expr) {
      found ||= hasMatcher(expr);
      return expr;
    },
  });
  return found;
}

/** A text that LIKE or ILIKE matches holds every run of the pattern's plain letters and digits, in some case. */
function mayMatch(pattern: string): TextTest {
  const runs = pattern.toLowerCase().match(/[a-z\d]+/g) ?? [];
  return (text) => /[^ -~]/.test(text) || runs.every((run) => text.toLowerCase().includes(run));
}

/** By column, a test that passes every value that WHERE lets through. WHERE still runs, so to find none is safe. */
function keptValues(select: Select, table: TableExpr, { redefined }: Names, context: Context) {
  const kept = new Map<string, TextTest>();
  const { joins = [] } = select;
  // Which rows these joins give depends on rows that WHERE drops.
  if (table.columnAliases || joins.some((join) => join.kind !== 'join' || join.strictness || join.type === 'PASTE'))
    return kept;
  const columnOf = (expr: Expr | undefined) => {
    const [first = '', second, third] = expr?.kind === 'identifier' ? expr.path : [];
    if (redefined.has(first) || third !== undefined) return undefined;
    if (second === undefined) return joins.length === 0 ? first : undefined;
    return first === table.alias ? second : undefined;
  };
  const textOf = (expr: Expr) => {
    if (expr.kind === 'literal') return expr.type === 'string' ? expr.value : undefined;
    const isCurrent =
      expr.kind === 'call' && context.kernel.vocabulary.findFunction(expr.name)?.name === 'currentDatabase';
    return isCurrent ? context.database : undefined;
  };
  for (const condition of conjunctsOf(select.where)) {
    if (condition.kind !== 'call' || !/^(equals|in|i?like)$/.test(condition.name)) continue;
    const [left, right] = condition.args;
    const column = columnOf(left);
    const texts = new Set(right ? listItems(right).map(textOf) : []);
    if (!column || texts.has(undefined) || kept.has(column)) continue;
    const test = condition.name.endsWith('like') ? mayMatch([...texts].join('%')) : (text: string) => texts.has(text);
    // An outer join gives '' where it finds no row.
    if (joins.length === 0 || !test('')) kept.set(column, test);
  }
  return kept;
}

function read(select: Select, table: TableExpr, names: Names, context: Context): Promise<TableExpr['source']> {
  const { database, name } = present(awaitedSystemTable(table.source));
  const systemTable = findSystemTable(database, name);
  if (!systemTable)
    throw new QueryError('UNKNOWN_TABLE', `Table ${fromByteString(`${database}.${name}`)} does not exist`);
  const kept = keptValues(select, table, names, context);
  const takesAll = takesEveryColumn(select, table);
  const reading: Reading = {
    context,
    needs: (column, isAlias) => (takesAll && !isAlias) || names.mentioned.has(column.replace(/\..*/, '')),
    keeps: (column) => kept.get(column),
    systemRelations: () => systemRelations(context.kernel),
  };
  return systemTable.read(reading);
}

export async function withSystemTables(query: Query, context: Context): Promise<Query> {
  const mapAwaited = (map: (select: Select, table: TableExpr) => TableExpr) =>
    mapDeep(query, {
      select: (select) =>
        mapSelect(select, { table: (table) => (awaitedSystemTable(table.source) ? map(select, table) : table) }),
    });
  const places: [Select, TableExpr][] = [];
  mapAwaited((select, table) => {
    places.push([select, table]);
    return table;
  });
  const names = namesOf(query);
  const sources = await Promise.all(places.map(async ([select, table]) => read(select, table, names, context)));
  return mapAwaited((_, table) => ({ ...table, source: present(sources.shift()) }));
}
