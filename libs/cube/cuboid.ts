/** A cuboid as a table, and the queries that make its rows. */
import type { CubeField, CubeLayout, CuboidLayout, Table, TableSchema } from '#catalog';
import { present } from '#common';
import { localDatabase } from '#parts';
import { named, type StarTable, tableAlias, tablesIn } from '#planner';
import {
  allOf,
  type Call,
  call,
  type Expr,
  identifier,
  integerLiteral,
  type Join,
  parseExpression,
  type Select,
  type Setting,
  stringLiteral,
  type TableExpr,
} from '#sql';
import { rolledUp, rowCount } from './measures.ts';
import { type CubeModel, digest, stampOf } from './model.ts';

/** One column of a cuboid. */
export interface Field extends CubeField {
  readonly name: string;
  /** What it holds, over the cube's tables. */
  readonly expr: Expr;
}

export interface Cuboid {
  /** Stands for all that decides its columns, so a change of the cube that leaves them alone keeps its pieces. */
  readonly id: string;
  /** As users see it. */
  readonly name: string;
  readonly layout: CuboidLayout;
  /** In the order by which its rows are sorted. */
  readonly dimensions: readonly Field[];
  readonly measures: readonly Field[];
  /** With no parts. */
  readonly table: Table;
}

/** States are slow to read, so fewer of them make a granule. */
const granuleRows = { ofNumbers: 1024, ofStates: 128 };

export const holdsStates = ({ type }: CubeField) => type.startsWith('AggregateFunction');

function schemaOf(dimensions: readonly Field[], measures: readonly Field[]): TableSchema {
  const columns = [...dimensions, ...measures].map(({ name, type }, index) => ({ id: index + 1, name, type }));
  const list = columns.map(({ name, type }) => `${name} ${type}`).join(', ');
  const key = `tuple(${dimensions.map(({ name }) => name).join(', ')})`;
  const granule = measures.some(holdsStates) ? granuleRows.ofStates : granuleRows.ofNumbers;
  const tableSettings = `allow_nullable_key = 1, index_granularity = ${granule}`;
  return { columns, definition: `(${list}) ENGINE = MergeTree ORDER BY ${key} SETTINGS ${tableSettings}` };
}

const fieldsOf = (prefix: string, fields: readonly CubeField[]) =>
  fields.map((field, index): Field => ({ ...field, name: `${prefix}${index}`, expr: parseExpression(field.sql) }));

export function cuboidsOf(
  cube: Pick<Table, 'id' | 'database'>,
  model: CubeModel,
  { cuboids, ...fields }: CubeLayout,
): Cuboid[] {
  const measures = fieldsOf('_m', fields.measures);
  return cuboids.map((layout) => {
    const dimensions = fieldsOf(
      '_d',
      layout.dimensions.map((place) => present(fields.dimensions[place])),
    );
    const schema = schemaOf(dimensions, measures);
    const id = digest(
      cube.id,
      schema.definition,
      stampOf(
        model,
        [...dimensions, ...measures].map(({ expr }) => expr),
      ),
    );
    const name = `(${layout.dimensions.map((place) => present(model.dimensions[place]).name).join(', ')})`;
    const table = { id, database: cube.database, name: 'cuboid', schema, schemaVersion: 0, dataVersion: 0, parts: [] };
    return { id, name, layout, dimensions, measures, table };
  });
}

export function localTable(table: Table, alias?: string): TableExpr {
  return { source: { kind: 'table', database: localDatabase(table), name: table.name }, alias };
}

export function starTable({ table, subquery, isFinal }: StarTable, place: number): TableExpr {
  if (subquery) return { source: { kind: 'subquery', query: subquery }, alias: tableAlias(place) };
  return { ...localTable(table, tableAlias(place)), ...(isFinal && { final: true }) };
}

export function starJoin(table: StarTable, place: number): Join {
  const type = table.isLeft ? 'LEFT' : table.on.length > 0 ? 'INNER' : 'CROSS';
  return { kind: 'join', type, table: starTable(table, place), on: allOf(table.on) };
}

/** A cube's joined rows. A table that is left out leaves a hole, so that the others keep their places. */
export interface RawRows {
  readonly tables: readonly (StarTable | undefined)[];
  readonly filter: readonly Expr[];
  readonly usesNulls: boolean;
}

export function rawRows({ tables, filter, usesNulls }: RawRows): Pick<Select, 'from' | 'joins' | 'where' | 'settings'> {
  const joins = tables.flatMap((table, place) => (table && place > 0 ? starJoin(table, place) : []));
  const nulls: Setting = { name: 'join_use_nulls', value: integerLiteral(Number(usesNulls)) };
  return {
    from: starTable(present(tables[0]), 0),
    where: allOf(filter),
    ...(joins.length > 0 && { joins, settings: [nulls] }),
  };
}

function grouped(dimensions: readonly Field[], measures: readonly Field[], value: (field: Field) => Expr): Select {
  const keys = dimensions.map(value).filter((expr) => !isDefault(expr));
  return {
    kind: 'select',
    columns: [...dimensions, ...measures].map((field) => named(value(field), field.name)),
    // With no keys, no rows would still make a group.
    ...(keys.length > 0
      ? { groupBy: { kind: 'keys', keys } }
      : { having: call('greater', rowCount, integerLiteral(0)) }),
  };
}

const defaultFunction = 'defaultValueOfTypeName';
const isDefault = (expr: Expr) => expr.kind === 'call' && expr.name === defaultFunction;

/** The cuboid's rows for these raw ones. A column that reads a table which is left out holds its type's default. */
export function fromRawRows({ dimensions, measures }: Pick<Cuboid, 'dimensions' | 'measures'>, rows: RawRows): Select {
  const value = ({ expr, type }: Field) =>
    [...tablesIn(expr)].every((place) => rows.tables[place]) ? expr : call(defaultFunction, stringLiteral(type));
  return { ...grouped(dimensions, measures, value), ...rawRows(rows) };
}

/** Whether `cuboid` can be made from the rows of `parent`. */
export const isWithin = (cuboid: Cuboid, parent: Cuboid) =>
  cuboid.layout.dimensions.every((place) => parent.layout.dimensions.includes(place));

/** The cuboid's rows for those of one that it is within, which can be itself. */
export function fromCuboid(cuboid: Cuboid, parent: Cuboid): Select {
  const alias = '_parent';
  const value = (field: Field) => {
    if (cuboid.measures.includes(field)) return rolledUp(field.expr as Call, { column: identifier(alias, field.name) });
    return identifier(alias, present(parent.dimensions.find(({ sql }) => sql === field.sql)).name);
  };
  return { ...grouped(cuboid.dimensions, cuboid.measures, value), from: localTable(parent.table, alias) };
}
