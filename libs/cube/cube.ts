/** The cubes of a snapshot, ready for use. */
import type { Database, Part, Piece, Snapshot, Table, TableSchema } from '#catalog';
import { groupBy, memoize, present, QueryError } from '#common';
import type { Vocabulary } from '#kernel';
import { cubeDefinitionOf, findTable, isCube, visitDeep } from '#planner';
import type { TableName } from '#sql';
import { type Cuboid, cuboidsOf } from './cuboid.ts';
import { type CubeModel, joinedStampOf, layoutStampOf, modelOf } from './model.ts';

export interface Cube {
  /** Its entry in the catalog. */
  readonly table: Table;
  /** Its tables are those of the snapshot. */
  readonly model: CubeModel;
  /** Undefined while its layout is for other columns than its tables now have. */
  readonly cuboids: readonly Cuboid[] | undefined;
  /** What a piece must say of the joined tables. */
  readonly joined: string;
}

const cubesByDatabase = new WeakMap<Database, readonly Table[]>();
const cubesBySnapshot = new WeakMap<Snapshot, readonly Table[]>();

export function cubesIn(snapshot: Snapshot): readonly Table[] {
  const cubesOf = (database: Database) =>
    memoize(cubesByDatabase, database, () => [...database.tables.values()].filter(isCube));
  return memoize(cubesBySnapshot, snapshot, () => [...snapshot.databases.values()].flatMap(cubesOf));
}

const namesBySchema = new WeakMap<TableSchema, readonly TableName[]>();

/** The tables that a cube's query names, of which the first is its fact table. Undefined for one that is gone. */
export function tablesNamedBy({ schema }: Table, snapshot: Snapshot): (Table | undefined)[] {
  const names = memoize(namesBySchema, schema, () => {
    const found: TableName[] = [];
    visitDeep(present(cubeDefinitionOf(schema)).query, {
      table: ({ source }) => source.kind === 'table' && found.push(source),
    });
    return found;
  });
  return names.map((name) => findTable({ snapshot, database: 'default' }, name));
}

interface Meaning {
  readonly schemas: readonly (TableSchema | undefined)[];
  readonly key: string;
  readonly found: Pick<Cube, 'model' | 'cuboids'> | QueryError;
}

const meanings = new WeakMap<TableSchema, Meaning>();

function meaningOf(table: Table, snapshot: Snapshot, vocabulary: Vocabulary): Meaning['found'] {
  const { layout, statement = '' } = table.schema;
  try {
    const model = modelOf(present(cubeDefinitionOf(table.schema)), snapshot, vocabulary);
    const named = tablesNamedBy(table, snapshot);
    if (!named.every((it) => it && it.schema.kind !== 'view') || !model.tables.every((it) => named.includes(it.table)))
      return new QueryError(
        'INCORRECT_QUERY',
        'A cube must name the tables that hold its rows, and not views or aliases',
      );
    return {
      model,
      cuboids: layout?.stamp === layoutStampOf(model, statement) ? cuboidsOf(table, model, layout) : undefined,
    };
  } catch (error) {
    if (error instanceof QueryError) return error;
    throw error;
  }
}

/** The error says why its query is no cube over the tables of this snapshot. */
export function openCube(table: Table, snapshot: Snapshot, vocabulary: Vocabulary): Cube | QueryError {
  const named = tablesNamedBy(table, snapshot);
  const schemas = named.map((it) => it?.schema);
  const key = named.map((it) => `${it?.id} ${it?.schemaVersion}`).join();
  let meaning = meanings.get(table.schema);
  if (meaning?.key !== key || meaning.schemas.some((schema, index) => schema !== schemas[index])) {
    meaning = { schemas, key, found: meaningOf(table, snapshot, vocabulary) };
    meanings.set(table.schema, meaning);
  }
  const { found } = meaning;
  if (found instanceof QueryError) return found;
  const tables = found.model.tables.map((it) => ({
    ...it,
    table: present(named.find((now) => now?.id === it.table.id)),
  }));
  return { table, model: { ...found.model, tables }, cuboids: found.cuboids, joined: joinedStampOf(tables) };
}

export const factOf = ({ model }: Cube) => present(model.tables[0]).table;

interface Contents {
  readonly pieces: ReadonlyMap<string, readonly Piece[]>;
  readonly parts: ReadonlyMap<string, Part>;
}

const contents = new WeakMap<Table, Contents>();

function contentsOf(table: Table): Contents {
  return memoize(contents, table, () => {
    const pieces = groupBy(table.pieces ?? [], ({ cuboid, joined }) => `${cuboid} ${joined}`);
    return { pieces, parts: new Map(table.parts.map((part) => [part.id, part])) };
  });
}

/** Those that were built over the joined tables as they are now. */
export function piecesOf({ table, joined }: Cube, { id }: Cuboid): readonly Piece[] {
  return contentsOf(table).pieces.get(`${id} ${joined}`) ?? [];
}

export function partsOf({ table }: Pick<Cube, 'table'>, pieces: readonly Piece[]): Part[] {
  const { parts } = contentsOf(table);
  return pieces.flatMap(({ partIds }) => partIds.map((id) => present(parts.get(id))));
}
