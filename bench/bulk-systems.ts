/** How each system loads a file into a sorted table, and exports that table. */
import { once } from 'node:events';
import { createWriteStream } from 'node:fs';
import { availableParallelism } from 'node:os';
import type { DuckDBConnection } from '@duckdb/node-api';
import type { Session } from 'chdb';
import { type BulkTable, duckStructureOf, structureOf } from './bulk-tables.ts';
import type { Door } from './door-clients.ts';
import type { Cubehouse } from './systems.ts';

export const bulkFormats = ['CSV', 'JSONEachRow', 'Parquet', 'Native'] as const;
export type BulkFormat = (typeof bulkFormats)[number];

export interface BulkSystem {
  readonly name: string;
  readonly formats: readonly BulkFormat[];
  /** Gives the result as tab-separated text. */
  run(sql: string): Promise<string>;
  create(name: string, table: BulkTable): Promise<unknown>;
  load(name: string, table: BulkTable, format: BulkFormat, path: string): Promise<unknown>;
  /** Unless the result is to be kept, it need not reach `path`. */
  export(name: string, format: BulkFormat, path: string, isKept?: boolean): Promise<unknown>;
}

const definition = (name: string, table: BulkTable) =>
  `CREATE TABLE ${name} (${structureOf(table)}) ENGINE = MergeTree ORDER BY (account, id)`;

export function bulkCubehouse(cubehouse: Cubehouse, door: Door): BulkSystem {
  return {
    name: 'Cubehouse',
    formats: bulkFormats,
    run: (sql) => cubehouse.send(sql),
    create: (name, table) => cubehouse.send(definition(name, table)),
    load: (name, _, format, path) => door.insert(name, { format }, path),
    async export(name, format, path, isKept) {
      const file = isKept ? createWriteStream(path) : undefined;
      await door.read(`SELECT * FROM ${name}`, { format }, (bytes) => file?.write(bytes));
      if (file) await once(file.end(), 'close');
    },
  };
}

/** Blocks of this size let it sort one while it reads the next. Its default makes one block of a whole wide file. */
const loadSettings = `max_insert_threads = ${availableParallelism()}, min_insert_block_size_bytes = ${96 << 20},
  input_format_parquet_max_block_size = ${1 << 20}`;

export function bulkClickHouse(session: Session, isSynced: boolean): BulkSystem {
  const run = async (sql: string) => (await session.queryAsync(sql, { format: 'TabSeparated' })).text();
  const syncing = `fsync_after_insert = ${Number(isSynced)}, fsync_part_directory = ${Number(isSynced)}`;
  return {
    name: isSynced ? 'ClickHouse, synced' : 'ClickHouse',
    formats: bulkFormats,
    run,
    create: (name, table) => run(`${definition(name, table)} SETTINGS ${syncing}; SYSTEM STOP MERGES ${name}`),
    load: (name, table, format, path) =>
      run(
        `INSERT INTO ${name} SELECT * FROM file('${path}', ${format}, '${structureOf(table)}') SETTINGS ${loadSettings}`,
      ),
    export: (name, format, path) => run(`SELECT * FROM ${name} INTO OUTFILE '${path}' FORMAT ${format}`),
  };
}

const duckOptions = { CSV: 'FORMAT csv, HEADER false', JSONEachRow: 'FORMAT json', Parquet: 'FORMAT parquet' };

/** It does not sort its table. */
export function bulkDuckDb(connection: DuckDBConnection): BulkSystem {
  const options = (format: BulkFormat) => duckOptions[format as keyof typeof duckOptions];
  return {
    name: 'DuckDB',
    formats: bulkFormats.filter((format) => format in duckOptions),
    run: async (sql) =>
      (await connection.runAndReadAll(sql))
        .getRows()
        .map((row) => `${row.join('\t')}\n`)
        .join(''),
    create: (name, table) => connection.run(`CREATE TABLE ${name} (${duckStructureOf(table)})`),
    load: (name, _, format, path) => connection.run(`COPY ${name} FROM '${path}' (${options(format)})`),
    export: (name, format, path) => connection.run(`COPY ${name} TO '${path}' (${options(format)})`),
  };
}
