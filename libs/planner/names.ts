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

export function findTable({ snapshot, database, temporaryDatabase }: Namespace, name: TableName): Table | undefined {
  const tableIn = (holder: string | undefined) => snapshot.databases.get(holder ?? '')?.tables.get(name.name);
  const named = name.database ?? database;
  if (isTemporaryDatabase(named) && named !== temporaryDatabase) return undefined;
  const table = (name.database === undefined && tableIn(temporaryDatabase)) || tableIn(named);
  return table?.isDetached ? undefined : table;
}

/** The table, under whatever name it has now. */
export function findTableById(
  snapshot: Snapshot,
  { id, database, name }: Pick<Table, 'id' | 'database' | 'name'>,
): Table | undefined {
  const namesake = snapshot.databases.get(database)?.tables.get(name);
  return namesake?.id === id ? namesake : allTables(snapshot).find((table) => table.id === id);
}

export const allTables = ({ databases }: Snapshot) =>
  [...databases.values()].flatMap(({ tables }) => [...tables.values()]);

export function requireTable(namespace: Namespace, name: TableName): Table {
  const table = findTable(namespace, name);
  if (table) return table;
  requireDatabase(namespace.snapshot, name.database ?? namespace.database);
  throw new QueryError('UNKNOWN_TABLE', `Table ${displayName(namespace, name)} does not exist`);
}

export function displayName(namespace: Namespace, name: TableName): string {
  return fromByteString(`${name.database ?? namespace.database}.${name.name}`);
}
