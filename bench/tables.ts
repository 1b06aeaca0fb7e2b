/** Generated tables in each system: sorted by their keys, and every one merged into one part. */
import { createReadStream } from 'node:fs';
import { availableParallelism } from 'node:os';
import type { Table } from './generate.ts';
import type { Cubehouse } from './systems.ts';

const createStatement = ({ name, columns, key }: Table) =>
  `CREATE TABLE ${name} (${columns}) ENGINE = MergeTree ORDER BY ${key}`;

export async function loadCubehouse(cubehouse: Cubehouse, tables: readonly Table[]): Promise<void> {
  for (const table of tables) {
    await cubehouse.send(createStatement(table));
    for (const file of table.files)
      await cubehouse.send(
        `INSERT INTO ${table.name} FORMAT Parquet`,
        createReadStream(file, { highWaterMark: 1 << 20 }),
      );
    await cubehouse.send(`OPTIMIZE TABLE ${table.name} FINAL`);
  }
}

/** Merges that start during the load would only be merged again. */
export const clickhouseLoad = (table: Table) => [
  `${createStatement(table)} SETTINGS old_parts_lifetime = 0`,
  `SYSTEM STOP MERGES ${table.name}`,
  ...table.files.map(
    (file) =>
      `INSERT INTO ${table.name} SELECT * FROM file('${file}') SETTINGS max_insert_threads = ${availableParallelism()}`,
  ),
  `SYSTEM START MERGES ${table.name}`,
  `OPTIMIZE TABLE ${table.name} FINAL SETTINGS optimize_skip_merged_partitions = 1`,
];

/** Wider types are signed, since DuckDB refuses a difference of unsigned numbers that is below zero. */
const duckdbTypes: Readonly<Record<string, string>> = {
  'LowCardinality(String)': 'VARCHAR',
  String: 'VARCHAR',
  UInt8: 'UTINYINT',
  UInt16: 'SMALLINT',
  UInt32: 'INTEGER',
  UInt64: 'BIGINT',
};

export const duckdbLoad = ({ name, columns, key, files }: Table) => [
  `CREATE TABLE ${name} (${columns.replace(/LowCardinality\(String\)|\w+/g, (word) => duckdbTypes[word] ?? word)})`,
  `INSERT INTO ${name} FROM read_parquet([${files.map((file) => `'${file}'`)}]) ORDER BY ${key.replace(/[()]/g, '')}`,
  'CHECKPOINT',
];

/** Statements that copy the tables of the file `duckdb` into memory, uncompressed, with an ENUM for each LowCardinality. */
export const duckdbInMemory = (tables: readonly Table[]) => [
  `ATTACH ':memory:' AS hot; USE hot`,
  ...tables.flatMap(({ name, columns }) => {
    const words = columns.match(/\w+(?= LowCardinality)/g) ?? [];
    const replaced = words.length > 0 ? `REPLACE (${words.map((word) => `${word}::${word} AS ${word}`)})` : '';
    return [
      ...words.map((word) => `CREATE TYPE ${word} AS ENUM (SELECT DISTINCT ${word} FROM duckdb.${name} ORDER BY 1)`),
      `CREATE TABLE ${name} AS SELECT * ${replaced} FROM duckdb.${name}`,
    ];
  }),
];
