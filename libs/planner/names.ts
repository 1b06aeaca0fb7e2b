/** Finds things in a snapshot by name, with ClickHouse's errors. */
import type { Database, Snapshot, Table } from '#catalog';
import { QueryError } from '#common';
import { fromByteString, type TableName } from '#sql';

/** What names are resolved against. */
export interface Namespace {
  readonly snapshot: Snapshot;
  /** The current database. */
  readonly database: string;
  /** Holds the session's temporary tables, which hide others of their names. */
  readonly temporaryDatabase?: string;
}

export function requireDatabase(snapshot: Snapshot, name: string): Database {
  const database = snapshot.databases.get(name);
  if (!database) throw new QueryError('UNKNOWN_DATABASE', `Database ${fromByteString(name)} does not exist`);
  return database;
}

export const isTemporaryDatabase = (name: string) => name.startsWith('_temporary_');

/** A cube takes a name among the tables, and is none of them. */
export const isCube = ({ schema }: Pick<Table, 'schema'>) => schema.kind === 'cube';

export function findCube({ snapshot, database }: Namespace, name: TableName): Table | undefined {
  const table = snapshot.databases.get(name.database ?? database)?.tables.get(name.name);
  return table && isCube(table) ? table : undefined;
}

export function requireCube(namespace: Namespace, name: TableName): Table {
  const cube = findCube(namespace, name);
  if (cube) return cube;
  const shown = displayName(namespace, name);
  if (findTable(namespace, name)) throw new QueryError('INCORRECT_QUERY', `${shown} is not a cube`);
  requireDatabase(namespace.snapshot, name.database ?? namespace.database);
  throw new QueryError('UNKNOWN_TABLE', `Cube ${shown} does not exist`);
}

export function refuseCube(namespace: Namespace, name: TableName): void {
  if (!findCube(namespace, name)) return;
  throw new QueryError(
    'INCORRECT_QUERY',
    `${displayName(namespace, name)} is a cube, not a table. Queries of its tables use it by themselves, and ` +
      'ALTER, RENAME, DROP and SHOW CREATE take the word CUBE',
  );
}

export function findTable({ snapshot, database, temporaryDatabase }: Namespace, name: TableName): Table | undefined {
  const tableIn = (holder: string | undefined) => snapshot.databases.get(holder ?? '')?.tables.get(name.name);
  const named = name.database ?? database;
  if (isTemporaryDatabase(named) && named !== temporaryDatabase) return undefined;
  const table = (name.database === undefined && tableIn(temporaryDatabase)) || tableIn(named);
  return !table || table.isDetached || isCube(table) ? undefined : table;
}

/** The table, under whatever name it has now. */
export function findTableById(
  snapshot: Snapshot,
  { id, database, name }: Pick<Table, 'id' | 'database' | 'name'>,
): Table | undefined {
  const namesake = snapshot.databases.get(database)?.tables.get(name);
  return namesake?.id === id ? namesake : allTables(snapshot).find((table) => table.id === id);
}

/** Cubes too. */
export const allTables = ({ databases }: Snapshot) =>
  [...databases.values()].flatMap(({ tables }) => [...tables.values()]);

export function requireTable(namespace: Namespace, name: TableName): Table {
  const table = findTable(namespace, name);
  if (table) return table;
  refuseCube(namespace, name);
  requireDatabase(namespace.snapshot, name.database ?? namespace.database);
  throw new QueryError('UNKNOWN_TABLE', `Table ${displayName(namespace, name)} does not exist`);
}

export function displayName(namespace: Namespace, name: TableName): string {
  return fromByteString(`${name.database ?? namespace.database}.${name.name}`);
}
