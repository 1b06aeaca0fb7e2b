/** After a start, gives the kernel the tables that the disk cache has, so that the first query finds them attached. */
import type { Snapshot } from '#catalog';
import { streamQuery } from '#kernel';
import { call, printQuery, type Select } from '#sql';
import type { Mounts } from './mounts.ts';
import { localDatabase, type TableScan, tableScan } from './schema.ts';

const partsMax = 64;

/** The tables that changed last come first. A failure is left for a query to meet. */
export async function attachCached(mounts: Mounts, { databases }: Snapshot, signal: AbortSignal): Promise<void> {
  const tables = [...databases.values()]
    .flatMap((database) => [...database.tables.values()])
    .filter(({ parts, isDetached }) => !isDetached && parts.length > 0 && parts.length <= partsMax)
    .sort((a, b) => b.dataVersion - a.dataVersion);
  for (const table of tables) {
    if (signal.aborted) return;
    if (!mounts.hasCached(table.parts)) continue;
    const scan = { ...tableScan(table, table.parts), dataVersion: table.dataVersion, isComplete: true as const };
    await count(mounts, scan, signal).catch(() => undefined);
  }
}

async function count(mounts: Mounts, scan: TableScan, signal: AbortSignal): Promise<void> {
  const source = { kind: 'table', database: localDatabase(scan), name: scan.name } as const;
  const query: Select = { kind: 'select', columns: [call('count')], from: { source } };
  const { process, localize, settings, release } = await mounts.mount([scan], query, signal);
  try {
    for await (const _ of streamQuery(
      process,
      { sql: localize(printQuery(query)), format: 'Null', settings },
      { signal },
    ));
  } finally {
    release();
  }
}
