/** A SELECT over stored tables and their inner and left joins, with each name resolved to one table's column. */
import type { Table } from '#catalog';
import { present } from '#common';
import type { Vocabulary } from '#kernel';
import { localDatabase, type TableScan } from '#parts';
import {
  type CommonTable,
  call,
  childrenOf,
  conjunctsOf,
  type Expr,
  identifier,
  type Join,
  mapChildren,
  type Query,
  type Select,
  type TableExpr,
} from '#sql';
import type { BoundQuery } from './bind.ts';
import { isClockCall } from './clock.ts';
import { castTo, named, readableColumns } from './conform.ts';
import { castParts } from './constants.ts';
import { type Clauses, callsIn, clausesOf } from './outline.ts';
import { type ColumnScope, decline, isPureCall, Resolver, storedNames } from './resolve.ts';

export interface StarTable {
  readonly table: Table;
  /** Set for a joined subquery, whose `table` is then no stored one. */
  readonly subquery?: Query;
  readonly isFinal: boolean;
  readonly isLeft: boolean;
  /** Of a left join that never repeats a row of its left side. */
  readonly strictness?: 'ANY' | 'SEMI' | 'ANTI';
  /** The conditions of its join. */
  readonly on: readonly Expr[];
}

export interface Star {
  /** In the order of FROM. */
  readonly tables: readonly StarTable[];
  /** Those of WHERE and of the inner joins, which mean the same wherever they stand. Only a left join keeps its own. */
  readonly conditions: readonly Expr[];
  readonly clauses: Clauses;
  readonly resolver: Resolver;
  /** That one, and those of the subqueries in FROM that are part of the star. */
  readonly resolvers: readonly Resolver[];
  /** The names of the columns that `*` gives. */
  readonly asteriskNames: readonly string[];
  /** All that its subqueries may name, outer ones first. */
  readonly commonTables: readonly CommonTable[];
}

export interface StarOptions {
  /** `join_use_nulls`. */
  readonly usesNulls?: boolean;
  /** Whether a subquery may be joined. Nothing is known of it but the names of its columns. */
  readonly joinsSubqueries?: boolean;
  /** Whether a left join may be ANY, SEMI or ANTI. */
  readonly takesStrictness?: boolean;
  /** Those of the SELECTs around it that it can see, with later ones winning. */
  readonly commonTables?: readonly CommonTable[];
}

type Reads = Pick<BoundQuery, 'reads'>;

export const tableAlias = (place: number) => `_t${place}`;

/** A column of the table at that place, as a star's expressions name it. */
export const columnOf = (place: number, name: string): Expr => identifier(tableAlias(place), name);

export function columnParts(expr: Expr): { place: number; name: string } | undefined {
  const [alias = '', name] = expr.kind === 'identifier' ? expr.path : [];
  return name !== undefined && /^_t\d+$/.test(alias) ? { place: Number(alias.slice(2)), name } : undefined;
}

/** The places of the tables that an expression reads. */
export function tablesIn(expr: Expr, found = new Set<number>()): Set<number> {
  const column = columnParts(expr);
  if (column) found.add(column.place);
  for (const child of childrenOf(expr)) tablesIn(child, found);
  return found;
}

export function renumbered(expr: Expr, placeOf: (place: number) => number): Expr {
  const column = columnParts(expr);
  if (!column) return mapChildren(expr, (it) => renumbered(it, placeOf));
  const place = placeOf(column.place);
  return place === column.place ? expr : columnOf(place, column.name);
}

/** One thing in FROM, and the columns that it gives. */
interface Source {
  readonly qualifiers: readonly string[];
  /** One that declines still hides the columns of later tables. */
  readonly columns: ReadonlyMap<string, () => Expr>;
  readonly inAsterisk: readonly Expr[];
}

function scopeOf(sources: readonly Source[], usedKeys: ReadonlySet<string>): ColumnScope {
  const has = (name: string) => sources.some(({ columns }) => columns.has(name));
  return {
    has,
    all: () => sources.flatMap(({ inAsterisk }) => inAsterisk),
    column(path) {
      const name = path.join('.');
      if (path.length > 1 && has(present(path[0]))) decline(`${name} is part of a column`);
      const found = sources.flatMap(({ qualifiers, columns }) => {
        const own = qualifiers.includes(path.slice(0, -1).join('.')) ? present(path.at(-1)) : name;
        return columns.get(own) ?? [];
      });
      // With one join, and for a key of USING, the kernel takes the left table's.
      if (found.length > 1 && sources.length > 2 && !usedKeys.has(name)) decline(`${name} is ambiguous`);
      return found[0]?.() ?? decline(`${name} is not a stored column`);
    },
  };
}

type Origin = Pick<StarTable, 'table' | 'subquery'>;

const columnsAt = (place: number, names: Iterable<string>) =>
  new Map([...names].map((name) => [name, () => columnOf(place, name)]));

/** The ALIAS columns of a table, as expressions over its stored ones. */
function aliasColumns({ schema }: Table, stored: Source, vocabulary: Vocabulary): [string, () => Expr][] {
  const aliases = readableColumns(schema).flatMap(({ name, type, default: origin }) =>
    origin?.kind === 'ALIAS' && origin.expr ? { name, expr: castTo(origin.expr, type) } : [],
  );
  const select: Select = { kind: 'select', columns: aliases.map(({ name, expr }) => named(expr, name)) };
  const resolve = (name: string) =>
    new Resolver(select, scopeOf([stored], new Set()), vocabulary).resolve(identifier(name));
  return aliases.map(({ name }) => [name, () => resolve(name)]);
}

function storedSource(
  from: TableExpr,
  place: number,
  isLeft: boolean,
  { reads }: Reads,
  vocabulary: Vocabulary,
): [Origin, Source] {
  const { source, alias } = from;
  const read = source.kind === 'table' && reads.find(({ table }) => localDatabase(table) === source.database);
  if (!read || from.columnAliases) decline('it reads something other than a stored table');
  if (from.sample) decline('it has SAMPLE');
  const { table } = read;
  const names = storedNames(table.schema);
  const stored = {
    qualifiers: [...(alias === undefined ? [] : [alias]), source.name, `${source.database}.${source.name}`],
    columns: columnsAt(place, names.keys()),
    inAsterisk: [...names].flatMap(([name, isIncluded]) => (isIncluded ? columnOf(place, name) : [])),
  };
  // For a missing row, a left join gives the default of the type and not what the expression would.
  const aliases = aliasColumns(table, stored, vocabulary).map(
    ([name, expr]) => [name, isLeft ? () => decline(`${name} is an ALIAS column of a left join`) : expr] as const,
  );
  return [{ table }, { ...stored, columns: new Map([...stored.columns, ...aliases]) }];
}

const noTable: Table = {
  id: '',
  database: '',
  name: 'a subquery',
  schema: { columns: [], definition: '' },
  schemaVersion: 0,
  dataVersion: 0,
  parts: [],
};

function subquerySource(
  { alias, columnAliases, final, sample }: TableExpr,
  subquery: Query,
  place: number,
): [Origin, Source] {
  if (subquery.kind !== 'select' || columnAliases || final || sample) decline('it reads more than a plain subquery');
  const names = subquery.columns.flatMap((column) => {
    if (column.kind === 'alias') return column.name;
    if (column.kind === 'identifier' && column.path.length === 1) return column.path;
    const isComputed = column.kind === 'call' && column.name !== 'untuple';
    return isComputed ? [] : decline('it joins a subquery that does not name its columns');
  });
  const columns = columnsAt(place, names);
  return [
    { table: noTable, subquery },
    { qualifiers: alias === undefined ? [] : [alias], columns, inAsterisk: [] },
  ];
}

/** A name from WITH becomes its subquery, which sees the common tables before it. */
function writtenOut(from: TableExpr, commonTables: readonly CommonTable[]): [TableExpr, readonly CommonTable[]] {
  const { source } = from;
  const at = commonTables.findLastIndex(
    ({ name }) => source.kind === 'table' && !source.database && source.name === name,
  );
  const found = commonTables[at];
  if (!found) return [from, commonTables];
  if (found.columns || found.materialized) decline('it reads more than a plain common table');
  return [
    { ...from, source: { kind: 'subquery', query: found.query }, alias: from.alias ?? found.name },
    commonTables.slice(0, at),
  ];
}

const strictnessOf = (join: Join | undefined) =>
  join?.type === 'LEFT' && join.strictness !== 'ALL' && join.strictness !== 'ASOF' ? join.strictness : undefined;

function joinsOf({ joins = [] }: Select, { takesStrictness }: StarOptions): Join[] {
  return joins.map((join) => {
    if (join.kind === 'arrayJoin') decline('it has ARRAY JOIN');
    const isPlain = ['INNER', 'LEFT', 'CROSS', 'COMMA'].includes(join.type) && (join.strictness ?? 'ALL') === 'ALL';
    const isTaken = isPlain || (takesStrictness && strictnessOf(join));
    return isTaken && !join.natural ? join : decline('it has a join that is neither a plain inner nor a left one');
  });
}

const typeOfColumn = (expr: Expr, tables: readonly Pick<StarTable, 'table'>[]) => {
  const { place = -1, name } = columnParts(expr) ?? {};
  return tables[place]?.table.schema.columns.find((column) => column.name === name)?.type;
};

const projectionClauses = ['kind', 'columns', 'from', 'joins', 'where', 'with'];

/** Whether it only joins, filters and computes columns. */
export function isProjection(query: Query): query is Select {
  return Object.entries(query).every(([clause, value]) => value === undefined || projectionClauses.includes(clause));
}

/** A subquery or a view that only joins, filters and computes columns is part of the star that reads it. */
function throughProjection(
  select: Select,
  inner: Select,
  bound: Reads,
  vocabulary: Vocabulary,
  options: StarOptions,
): Star {
  const { usesNulls = true } = options;
  if (select.from?.columnAliases || select.from?.final || select.from?.sample) decline('its subquery is qualified');
  if (!isProjection(inner)) decline('it reads a subquery that does more than join and filter');
  const {
    tables,
    conditions,
    clauses,
    resolver: own,
    resolvers,
    asteriskNames,
    commonTables,
  } = starOf(inner, bound, vocabulary, options);
  if (
    !clauses.columns
      .flatMap(callsIn)
      .every((it) => it.over === undefined && (isPureCall(it, vocabulary) || isClockCall(it)))
  )
    decline('a column of its subquery is not a function of its row alone');
  // A view casts each column to the type that it already has.
  const uncast = (expr: Expr) => {
    const { value = expr, type } = castParts(expr) ?? {};
    const isRetyped = usesNulls && tables[columnParts(value)?.place ?? -1]?.isLeft;
    const had = castParts(value)?.type ?? typeOfColumn(value, tables);
    return type !== undefined && !isRetyped && had === type ? value : expr;
  };
  const given = inner.columns.flatMap((column) =>
    own.resolveColumns([column]).map((expr, index) => {
      const written =
        column.kind === 'alias' ? column.name : column.kind === 'identifier' ? column.path.at(-1) : undefined;
      return [(column.kind === 'matcher' ? asteriskNames[index] : written) ?? '', uncast(expr)] as const;
    }),
  );
  // The kernel qualifies a name that two joined tables have, which leaves that name to neither or to the first.
  const counts = (name: string) => given.filter(([other]) => other === name).length;
  const source = {
    qualifiers: select.from?.alias === undefined ? [] : [select.from.alias],
    columns: new Map(given.flatMap(([name, expr]) => (counts(name) === 1 ? [[name, () => expr]] : []))),
    inAsterisk: given.map(([, expr]) => expr),
  };
  const resolver = new Resolver(select, scopeOf([source], new Set()), vocabulary, true);
  const outer = clausesOf(select, resolver, vocabulary);
  return {
    tables,
    conditions: [...conditions, ...conjunctsOf(outer.filter)],
    clauses: outer,
    resolver,
    resolvers: [resolver, ...resolvers],
    asteriskNames: given.map(([name]) => name),
    commonTables,
  };
}

export const readsOf = (scans: readonly TableScan[]) =>
  scans.map((scan) => ({ table: { database: '', ...scan, dataVersion: 0 } }));

/** As `starOf`, from what a worker knows of the tables. */
export function starOver(
  select: Select,
  scans: readonly TableScan[],
  vocabulary: Vocabulary,
  options?: StarOptions,
): Star {
  return starOf(select, { reads: readsOf(scans) }, vocabulary, options);
}

/** A FROM in which the star's expressions mean what they say. Its tables must be stored ones. */
export function tablesOfStar({ tables }: Star): Pick<Select, 'from' | 'joins'> {
  const [from, ...others] = tables.map(
    ({ table }, place): TableExpr => ({
      source: { kind: 'table', database: localDatabase(table), name: table.name },
      alias: tableAlias(place),
    }),
  );
  const joins = others.map((table, at): Join => {
    const { isLeft, on, strictness } = present(tables[at + 1]);
    return isLeft
      ? { kind: 'join', type: 'LEFT', strictness, table, on: on.reduce((all, next) => call('and', all, next)) }
      : { kind: 'join', type: 'CROSS', table };
  });
  return { from, joins: joins.length > 0 ? joins : undefined };
}

/** `select` is a part of `bound`. Subqueries in its expressions stay as they are. */
export function starOf(select: Select, bound: Reads, vocabulary: Vocabulary, options: StarOptions = {}): Star {
  if (select.recursive) decline('it is recursive');
  const joins = joinsOf(select, options);
  const visible = [...(options.commonTables ?? []), ...(select.with ?? []).filter((it) => it.kind === 'commonTable')];
  const [from, commonTables] = writtenOut(select.from ?? decline('it reads no table'), visible);
  if (from.source.kind === 'subquery' && from.source.query.kind === 'select' && joins.length === 0) {
    const star = throughProjection({ ...select, from }, from.source.query, bound, vocabulary, {
      ...options,
      commonTables,
    });
    return { ...star, commonTables: [...new Set([...visible, ...star.commonTables])] };
  }

  const written = [from, ...joins.map(({ table }) => writtenOut(table, visible)[0])];
  const stored = written.map((table, place) =>
    table.source.kind === 'subquery' && options.joinsSubqueries
      ? subquerySource(table, table.source.query, place)
      : storedSource(table, place, joins[place - 1]?.type === 'LEFT', bound, vocabulary),
  );
  const aliases = written.flatMap(({ alias }) => alias ?? []);
  // An alias hides a table of that name.
  const sources = stored.map(([, source], place) => ({
    ...source,
    qualifiers: source.qualifiers.filter((name) => name === written[place]?.alias || !aliases.includes(name)),
  }));
  const usedKeys = new Set<string>();
  const resolver = new Resolver(select, scopeOf(sources, usedKeys), vocabulary, true);
  const tables = stored.map(([origin], place) => ({
    ...origin,
    isFinal: written[place]?.final === true,
    isLeft: joins[place - 1]?.type === 'LEFT',
    strictness: strictnessOf(joins[place - 1]),
  }));
  const keyOf = (key: Expr, place: number) => {
    const name = key.kind === 'identifier' ? key.path.join('.') : '';
    const [left, ...others] = sources.slice(0, place).flatMap(({ columns }) => columns.get(name)?.() ?? []);
    const right = sources[place]?.columns.get(name)?.();
    const isPlain = left && right && !resolver.isAlias(name) && (others.length === 0 || usedKeys.has(name));
    const type = left && typeOfColumn(left, tables);
    if (!isPlain || type === undefined || type !== typeOfColumn(right, tables))
      decline('a key of USING is not a column of one type on both sides');
    usedKeys.add(name);
    return call('equals', left, right);
  };
  const ons = [undefined, ...joins].map((join, place) =>
    join?.on ? conjunctsOf(resolver.resolve(join.on)) : (join?.using ?? []).map((key) => keyOf(key, place)),
  );
  // PREWHERE comes before the join, so a left join would fill in the rows that it drops.
  if (select.prewhere && joins.length > 0) decline('it has PREWHERE and a join');
  const clauses = clausesOf(select, resolver, vocabulary);
  return {
    tables: tables.map((table, place) => ({ ...table, on: table.isLeft ? present(ons[place]) : [] })),
    conditions: [...ons.filter((_, place) => !tables[place]?.isLeft).flat(), ...conjunctsOf(clauses.filter)],
    clauses,
    resolver,
    resolvers: [resolver],
    commonTables: visible,
    asteriskNames: sources.flatMap(({ inAsterisk }) => inAsterisk.map((it) => present(columnParts(it)).name)),
  };
}
