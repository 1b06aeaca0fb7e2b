import { isDeepStrictEqual } from 'node:util';
import type { Database, Snapshot, Table } from './model.ts';

/** A snapshot from a checkpoint, in which whatever `earlier` has too keeps its identity, as by way of the log. */
export function reuseSnapshot(snapshot: Snapshot, earlier: Snapshot): Snapshot {
  if (snapshot.version === earlier.version) return earlier;
  const databases = new Map(
    [...snapshot.databases].map(([name, database]) => [name, reuseDatabase(database, earlier.databases.get(name))]),
  );
  const { warehouses } = isDeepStrictEqual(snapshot.warehouses, earlier.warehouses) ? earlier : snapshot;
  return { ...snapshot, databases, warehouses };
}

function reuseDatabase(database: Database, earlier: Database | undefined): Database {
  if (earlier?.id !== database.id) return database;
  const tables = [...database.tables.values()].map((table) => reuseTable(table, earlier.tables.get(table.name)));
  const before = [...earlier.tables.values()];
  const isSame = tables.length === before.length && tables.every((table, index) => table === before[index]);
  return isSame ? earlier : { ...database, tables: new Map(tables.map((table) => [table.name, table])) };
}

function reuseTable(table: Table, earlier: Table | undefined): Table {
  if (earlier?.id !== table.id || earlier.schemaVersion !== table.schemaVersion) return table;
  if (earlier.dataVersion === table.dataVersion) return earlier;
  const known = new Map(earlier.parts.map((part) => [part.id, part]));
  const parts = table.parts.map((part) => {
    const same = known.get(part.id);
    return same?.version === part.version ? same : part;
  });
  return { ...table, schema: earlier.schema, parts };
}
