/** What a cube's definition means over the tables of one snapshot. */
import { hash } from 'node:crypto';
import type { Snapshot, Table } from '#catalog';
import { present, QueryError } from '#common';
import type { Vocabulary } from '#kernel';
import {
  type BoundQuery,
  bindQuery,
  callsIn,
  columnParts,
  columnsOf,
  Declined,
  decline,
  distinct,
  isOn,
  isPure,
  meaningfulSettingOf,
  renumbered,
  type Star,
  type StarTable,
  starOf,
  tablesIn,
  visitDeep,
} from '#planner';
import {
  asOperators,
  type Call,
  type CubeDefinition,
  childrenOf,
  type Expr,
  fromByteString,
  printExpr,
  type Select,
} from '#sql';

export interface Dimension {
  /** Its alias, or its text as written. */
  readonly name: string;
  readonly expr: Expr;
}

/** Expressions name columns by their table's place in `tables`. */
export interface CubeModel {
  /** The fact table, then those that a build joins to it. One that only has derived dimensions is not among them. */
  readonly tables: readonly StarTable[];
  readonly filter: readonly Expr[];
  /** Those that cuboids store, the keys of derived ones included. */
  readonly dimensions: readonly Dimension[];
  readonly aggregates: readonly Call[];
  /** Whether its left joins give NULL for a missing row. */
  readonly usesNulls: boolean;
  /** The places among `dimensions` that a dimension of a rule stands for: its own, or those of its keys. */
  placesOf(written: Expr): number[];
}

export interface JoinKey {
  /** Over the tables before the joined one. */
  readonly outer: Expr;
  readonly own: Expr;
}

/** The two sides of a condition, if it equates something of the table at `place` with something of earlier ones. */
export function joinKeyOf(condition: Expr, place: number): JoinKey | undefined {
  const [a, b] = condition.kind === 'call' && condition.name === 'equals' ? condition.args : [];
  if (!a || !b) return undefined;
  const fits = ({ outer, own }: JoinKey) => {
    const [before, here] = [[...tablesIn(outer)], [...tablesIn(own)]];
    return before.length > 0 && before.every((it) => it < place) && here.length === 1 && here[0] === place;
  };
  return [
    { outer: a, own: b },
    { outer: b, own: a },
  ].find(fits);
}

export const joinKeysOf = ({ on }: StarTable, place: number) => on.flatMap((it) => joinKeyOf(it, place) ?? []);

/** An expression as users write it, for names and reasons. */
export const shown = (expr: Expr) => printExpr(asOperators(expr)).replace(/`_t\d+`\.|`/g, '');

const clausesOfCube = ['kind', 'with', 'columns', 'from', 'joins', 'where', 'groupBy', 'settings'];

function checkQuery(bound: BoundQuery, vocabulary: Vocabulary): Select {
  const { query } = bound;
  if (query.kind !== 'select') decline('it is a set operation');
  const other = Object.entries(query).find(([clause, value]) => value !== undefined && !clausesOfCube.includes(clause));
  if (other || (query.groupBy?.kind ?? 'keys') !== 'keys')
    decline('it has more than FROM, JOIN, WHERE and a plain GROUP BY');
  visitDeep(query, { expr: ({ kind }) => kind === 'subquery' && decline('it has a subquery') });
  if (query.with?.some(({ kind }) => kind === 'commonTable')) decline('it has a subquery');
  if (bound.lookups.length > 0) decline('it uses a dictionary or a Join table. Join the table instead');
  const setting = meaningfulSettingOf(bound, { settings: [], vocabulary });
  return setting ? decline(`it sets ${setting}`) : query;
}

/** Gives each inner join its keys back. */
function withOwnKeys({ tables, conditions }: Star): Pick<CubeModel, 'tables' | 'filter'> {
  const joined = tables.map((table, place) =>
    table.isLeft ? table : { ...table, on: conditions.filter((condition) => joinKeyOf(condition, place)) },
  );
  const keyless = joined.find((table, place) => place > 0 && joinKeysOf(table, place).length === 0);
  if (keyless)
    decline(
      `no equality joins ${keyless.table.name} to the tables before it, of which the first must be the fact table`,
    );
  if (joined[0]?.isFinal) decline('its fact table has FINAL');
  return { tables: joined, filter: conditions.filter((it) => !joined.some(({ on }) => on.includes(it))) };
}

/** The kernel groups by a tuple's elements. */
export const elementsOf = (key: Expr) =>
  key.kind === 'call' && key.name === 'tuple' && key.args.length > 0 ? key.args : [key];

function dimensionsOf(select: Select, { clauses, resolver }: Star): Dimension[] {
  const written = select.groupBy?.kind === 'keys' ? select.groupBy.keys : [];
  const keys = distinct((written === 'ALL' ? clauses.plainColumns : written.map(clauses.key)).flatMap(elementsOf));
  const candidates = [...select.columns, ...(written === 'ALL' ? [] : written)].filter(
    ({ kind }) => !/matcher|literal/.test(kind),
  );
  return keys.map((expr) => {
    if (columnsOf(expr).size === 0) decline('it groups by a constant');
    const first = candidates.find((it) => printExpr(resolver.resolve(it)) === printExpr(expr)) ?? expr;
    return {
      expr,
      name: first.kind === 'alias' ? first.name : first.kind === 'identifier' ? first.path.join('.') : shown(first),
    };
  });
}

function model(definition: CubeDefinition, bound: BoundQuery, vocabulary: Vocabulary): CubeModel {
  const select = checkQuery(bound, vocabulary);
  const star = starOf(select, bound, vocabulary);
  const { tables, filter } = withOwnKeys(star);
  const { aggregates } = star.clauses;
  const declared = dimensionsOf(select, star);
  const ofRows = [
    ...declared.map(({ expr }) => expr),
    ...filter,
    ...tables.flatMap(({ on }) => on),
    ...aggregates.flatMap(({ args, parameters = [] }) => [...args, ...parameters]),
  ];
  const impure = ofRows.flatMap(callsIn).findLast((it) => it.over !== undefined || !isPure(it, vocabulary));
  if (impure) decline(`${impure.name} is not a function of its row alone`);

  const declaredAs = (written: Expr) => {
    const text = printExpr(star.resolver.resolve(written));
    return (
      declared.find(({ expr }) => printExpr(expr) === text) ??
      decline(`${printExpr(written)} is not one of its dimensions`)
    );
  };
  const derived = new Set(definition.derived.map(declaredAs));
  const stored = declared.filter((dimension) => !derived.has(dimension));
  // A table is joined in the build if something that is stored needs it, or a table that is.
  const needed = new Set([
    0,
    ...[...stored.map(({ expr }) => expr), ...filter, ...aggregates].flatMap((it) => [...tablesIn(it)]),
  ]);
  const lookedUp = new Set([...derived].flatMap(({ expr }) => [...tablesIn(expr)]));
  for (const [place, { on }] of [...tables.entries()].reverse()) {
    if (!lookedUp.has(place)) needed.add(place);
    for (const condition of on) tablesIn(condition, needed.has(place) ? needed : lookedUp);
  }
  const keysOf = (place: number): Expr[] =>
    present(tables[place])
      .on.flatMap(columnsIn)
      .flatMap((column) => {
        const owner = present(columnParts(column)).place;
        return owner === place ? [] : needed.has(owner) ? column : keysOf(owner);
      });
  const storedFor = (dimension: Dimension): Expr[] => {
    if (!derived.has(dimension)) return [dimension.expr];
    if (tablesIn(dimension.expr).has(0)) decline(`the derived dimension ${dimension.name} reads the fact table`);
    return [...tablesIn(dimension.expr)].flatMap(keysOf);
  };
  const exprs = distinct(declared.flatMap(storedFor));
  const texts = exprs.map(printExpr);
  const places = [...tables.keys()].filter((place) => needed.has(place));
  const moved = <T extends Expr>(expr: T) => renumbered(expr, (place) => places.indexOf(place)) as T;
  return {
    tables: places.map((place) => present(tables[place])).map((table) => ({ ...table, on: table.on.map(moved) })),
    filter: filter.map(moved),
    dimensions: exprs.map((expr, index) => ({
      expr: moved(expr),
      name: stored.find((it) => printExpr(it.expr) === texts[index])?.name ?? present(columnParts(expr)).name,
    })),
    aggregates: aggregates.map(moved),
    usesNulls: isOn(bound.settings, 'join_use_nulls', false),
    placesOf: (written) => asCubeError(() => storedFor(declaredAs(written)).map((it) => texts.indexOf(printExpr(it)))),
  };
}

export const columnsIn = (expr: Expr): Expr[] => (columnParts(expr) ? [expr] : childrenOf(expr).flatMap(columnsIn));

export function asCubeError<T>(work: () => T): T {
  try {
    return work();
  } catch (error) {
    if (!(error instanceof Declined)) throw error;
    throw new QueryError('INCORRECT_QUERY', `This cannot be a cube, because ${fromByteString(error.message)}`);
  }
}

/** Throws the reason if it cannot be a cube. Its table names must have their databases. */
export function modelOf(definition: CubeDefinition, snapshot: Snapshot, vocabulary: Vocabulary): CubeModel {
  const bound = bindQuery(definition.query, { snapshot, database: 'default' }, vocabulary);
  return asCubeError(() => model(definition, bound, vocabulary));
}

export const digest = (...values: unknown[]) => hash('md5', JSON.stringify(values));

function columnIdentity({ schema }: Table, name: string): unknown {
  const column = schema.columns.find((it) => it.name === name);
  // A part that lacks it computes it from its default, and so from other columns.
  return [column, column?.backfill === 'default' && schema.definition];
}

/** Stands for the values that these expressions have over any given parts of the cube's tables. */
export function stampOf({ tables, filter, usesNulls }: CubeModel, exprs: readonly Expr[]): string {
  const all = [...exprs, ...filter, ...tables.flatMap(({ on }) => on)];
  const columns = all.flatMap(columnsIn).map((it) => present(columnParts(it)));
  return digest(
    tables.map(({ table, isLeft, isFinal, on }) => [
      table.id,
      isLeft,
      isFinal && table.schema.definition,
      on.map(printExpr),
    ]),
    [filter, exprs].map((list) => list.map(printExpr)),
    columns.map(({ place, name }) => columnIdentity(present(tables[place]).table, name)),
    usesNulls,
  );
}

/** A layout holds for as long as this is the same. */
export function layoutStampOf(cube: CubeModel, statement: string): string {
  return digest(statement, stampOf(cube, [...cube.dimensions.map(({ expr }) => expr), ...cube.aggregates]));
}

/** Stands for the rows that the joined tables have now. A merge that keeps every row leaves it the same. */
export function joinedStampOf(tables: readonly Pick<StarTable, 'table'>[]): string {
  return digest(tables.slice(1).map(({ table }) => table.rowsVersion ?? table.dataVersion));
}
