/** System tables that show the cluster as it is now, which no snapshot holds. */
import { inlineTable } from '#planner';
import type { TableFunction } from '#sql';
import type { Context } from './context.ts';

type Rows = readonly (readonly (string | number)[])[];

interface LiveTable {
  readonly structure: string;
  rows(context: Context): Rows | Promise<Rows>;
}

const liveTables = new Map(
  Object.entries<LiveTable>({
    processes: {
      structure: 'query_id String, user String, query String, current_database String, elapsed Float64',
      rows: async ({ processes, signal }) =>
        (await processes.list(signal)).map(({ queryId, sql, database, elapsedSeconds }) => [
          queryId,
          'default',
          sql,
          database,
          elapsedSeconds,
        ]),
    },
    warehouses: {
      structure:
        'name String, role String, suspended UInt8, workers UInt32, running UInt32, queued UInt32, settings String',
      rows: ({ catalog, warehouses }) =>
        [...catalog.latest().warehouses.values()].map(({ name, role, suspended, settings }) => {
          const { running, waiting } = warehouses.load(name);
          const listed = Object.entries(settings).map(([setting, value]) => `${setting} = ${value}`);
          return [
            name,
            role,
            Number(suspended),
            warehouses.get(role, name).workers.length,
            running,
            waiting,
            listed.join(', '),
          ];
        }),
    },
    members: {
      structure: 'role String, warehouse String, address String',
      // The rest of the URL lets its holder call the member.
      rows: ({ catalog }) =>
        catalog.members().map(({ role, warehouse = '', url }) => [role, warehouse, new URL(url).host]),
    },
    dropped_tables: {
      structure: 'database String, table String, table_dropped_time DateTime, dropped_version UInt64',
      rows: ({ catalog }) =>
        catalog
          .droppedTables()
          .map(({ table, droppedMs, droppedVersion }) => [
            table.database,
            table.name,
            Math.floor(droppedMs / 1000),
            droppedVersion,
          ]),
    },
  }),
);

export async function readLiveTables(
  names: ReadonlySet<string>,
  context: Context,
): Promise<Map<string, TableFunction>> {
  const read = new Map<string, TableFunction>();
  for (const name of names) {
    const table = liveTables.get(name);
    if (table) read.set(name, inlineTable(table.structure, await table.rows(context)));
  }
  return read;
}
