/** The benchmark's tables in each system, every one merged into one part. */
import { createReadStream } from 'node:fs';
import { availableParallelism } from 'node:os';
import type { Session } from 'chdb';
import type { Cubehouse } from '../systems.ts';
import type { SsbFiles } from './generate.ts';
import { createStatement, flatRows, flatStatement, tableNames } from './schema.ts';

export async function loadCubehouse(cubehouse: Cubehouse, files: SsbFiles): Promise<void> {
  for (const table of tableNames) {
    await cubehouse.send(createStatement(table));
    await cubehouse.send(
      `INSERT INTO ${table} FORMAT Parquet`,
      createReadStream(files[table], { highWaterMark: 1 << 20 }),
    );
    await cubehouse.send(`OPTIMIZE TABLE ${table} FINAL`);
  }
}

/** Both forms, in a new database of that name, which becomes the session's own. */
export async function loadClickHouse(session: Session, database: string, files: SsbFiles): Promise<void> {
  const threads = `SETTINGS max_insert_threads = ${availableParallelism()}`;
  // Merges that start during the load would only be merged again.
  const filled = (table: string, create: string, insert: string) => [
    create,
    `SYSTEM STOP MERGES ${table}`,
    `INSERT INTO ${table} ${insert} ${threads}`,
    `SYSTEM START MERGES ${table}`,
    `OPTIMIZE TABLE ${table} FINAL SETTINGS optimize_skip_merged_partitions = 1`,
  ];
  const statements = [
    `CREATE DATABASE ${database}`,
    `USE ${database}`,
    ...tableNames.flatMap((table) => filled(table, createStatement(table), `SELECT * FROM file('${files[table]}')`)),
    ...filled('lineorder_flat', flatStatement, flatRows),
  ];
  for (const sql of statements) await session.queryAsync(sql);
}
