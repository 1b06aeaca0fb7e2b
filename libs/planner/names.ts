/** Finds things in a snapshot by name, with ClickHouse's errors. */
import type { Database, Snapshot, Table } from '#catalog';
import { QueryError } from '#common';
import { fromByteString, type TableFunction, type TableName } from '#sql';

/** What names are resolved against. */
export interface Namespace {
  readonly snapshot: Snapshot;
  /** The current database. */
  readonly database: string;
  /** System tables whose rows come from outside the snapshot, by name. */
  readonly liveTables?: ReadonlyMap<string, TableFunction>;
}

export function requireDatabase(snapshot: Snapshot, name: string): Database {
  const database = snapshot.databases.get(name);
  if (!database) throw new QueryError('UNKNOWN_DATABASE', `Database ${fromByteString(name)} does not exist`);
  return database;
}

export function findTable({ snapshot, database }: Namespace, name: TableName): Table | undefined {
  return snapshot.databases.get(name.database ?? database)?.tables.get(name.name);
}

export function requireTable(namespace: Namespace, name: TableName): Table {
  const database = requireDatabase(namespace.snapshot, name.database ?? namespace.database);
  const table = database.tables.get(name.name);
  if (!table) throw new QueryError('UNKNOWN_TABLE', `Table ${displayName(namespace, name)} does not exist`);
  return table;
}

export function displayName(namespace: Namespace, name: TableName): string {
  return fromByteString(`${name.database ?? namespace.database}.${name.name}`);
}
