/** Bulk loads and exports through HTTP, beside embedded ClickHouse and DuckDB, which use files. */
import { execFileSync } from 'node:child_process';
import { rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { DuckDBInstance } from '@duckdb/node-api';
import type { Session } from 'chdb';
import { present } from '#common';
import {
  type BulkFormat,
  type BulkSystem,
  bulkClickHouse,
  bulkCubehouse,
  bulkDuckDb,
  bulkFormats,
} from './bulk-systems.ts';
import { type BulkTable, bulkTables, rowsOf, structureOf } from './bulk-tables.ts';
import { httpDoor } from './door-clients.ts';
import { checkAnswer, figure, geometricMean, median, peakMegabytes, printTable, timed } from './measure.ts';
import { startCubehouse } from './systems.ts';

const sizes = [
  { name: 'small', share: 0.01, runs: 7 },
  { name: 'large', share: 1, runs: 3 },
];
const growths = [1, 10];
const grownFormats: Record<string, BulkFormat[]> = { narrow: ['CSV', 'Native'], wide: ['JSONEachRow', 'Parquet'] };

const digest = (source: string) => `SELECT count(), sum(cityHash64(*)) FROM ${source}`;
const plainDigest = (source: string) => `SELECT count(*), sum(id), sum(account) FROM ${source}`;

/** Generated rows, and what any copy of them must give. */
class Source {
  readonly table: BulkTable;
  readonly #session: Session;
  readonly #directory: string;
  readonly #rows: string;
  readonly #expected: { readonly whole: string; readonly plain: string };

  /** The rows are repeated `copies` times. */
  constructor(session: Session, directory: string, table: BulkTable, count: number, copies = 1) {
    this.table = table;
    this.#session = session;
    this.#directory = directory;
    session.query(`DROP TABLE IF EXISTS source; CREATE TABLE source ENGINE = Memory AS ${rowsOf(table, count)}`);
    this.#rows = `(${Array(copies).fill('SELECT * FROM source').join(' UNION ALL ')})`;
    this.#expected = { whole: this.#query(digest(this.#rows)), plain: this.#query(plainDigest(this.#rows)) };
  }

  write(format: BulkFormat): string {
    const path = join(this.#directory, 'input');
    this.#query(`SELECT * FROM ${this.#rows} INTO OUTFILE '${path}' TRUNCATE FORMAT ${format}`);
    return path;
  }

  async checkTable(system: BulkSystem, name: string): Promise<void> {
    const { whole, plain } = this.#expected;
    const [sql, expected] = system.name === 'DuckDB' ? [plainDigest(name), plain] : [digest(name), whole];
    checkAnswer(`${system.name}, after a load,`, await system.run(sql), expected);
  }

  checkFile(format: BulkFormat, path: string): void {
    const actual = this.#query(digest(`file('${path}', ${format}, '${structureOf(this.table)}')`));
    checkAnswer(`The export as ${format}`, actual, this.#expected.whole);
  }

  #query(sql: string): string {
    return this.#session.query(sql, 'TabSeparated');
  }
}

/** The systems take turns, so that all meet the same noise. `prepare` gives the work to time. */
async function mediansOf(
  systems: readonly BulkSystem[],
  format: BulkFormat,
  runs: number,
  prepare: (system: BulkSystem, index: number) => Promise<() => Promise<unknown>>,
): Promise<number[]> {
  const times = systems.map((): number[] => []);
  for (let run = 0; run < runs; run++) {
    for (const [index, system] of systems.entries())
      if (system.formats.includes(format)) times[index]?.push((await timed(await prepare(system, index))).ms);
  }
  return times.map(median);
}

async function timeLoads(
  systems: readonly BulkSystem[],
  source: Source,
  format: BulkFormat,
  path: string,
  runs: number,
) {
  for (const [index, system] of systems.entries()) {
    await system.run(`DROP TABLE IF EXISTS loaded${index}`);
    await system.create(`loaded${index}`, source.table);
  }
  const times = await mediansOf(systems, format, runs, async (system, index) => {
    await system.run(`TRUNCATE TABLE loaded${index}`);
    // Otherwise each would be timed while the disk takes what the one before it wrote.
    execFileSync('sync');
    return () => system.load(`loaded${index}`, source.table, format, path);
  });
  for (const [index, system] of systems.entries())
    if (system.formats.includes(format)) await source.checkTable(system, `loaded${index}`);
  return times;
}

async function timeExports(
  systems: readonly BulkSystem[],
  source: Source,
  format: BulkFormat,
  path: string,
  runs: number,
) {
  await present(systems[0]).export('exported', format, path, true);
  source.checkFile(format, path);
  return mediansOf(systems, format, runs, async (system) => {
    await rm(path, { force: true });
    return () => system.export('exported', format, path);
  });
}

/** The first system's time is compared with the second's. */
function printTimes(title: string, systems: readonly BulkSystem[], rows: ReadonlyMap<string, number[]>): void {
  if (rows.size === 0) return;
  const ratioOf = ([ours = 0, theirs = 0]: number[]) => ours / theirs;
  const cells = (times: number[]) => [...times.map((ms) => (ms ? figure(ms) : '')), `${ratioOf(times).toFixed(2)}x`];
  const mean = geometricMean([...rows.values()].map(ratioOf));
  printTable(
    [title, ...systems.map(({ name }) => name), 'time v ClickHouse'],
    [
      ...[...rows].map(([label, times]) => [label, ...cells(times)]),
      ['geometric mean', ...systems.map(() => ''), `${mean.toFixed(2)}x`],
    ],
  );
}

async function withCubehouse<T>(directory: string, work: (system: BulkSystem, pid: number) => Promise<T>): Promise<T> {
  const cubehouse = await startCubehouse(directory);
  const door = httpDoor(cubehouse.url);
  try {
    return await work(bulkCubehouse(cubehouse, door), cubehouse.pid);
  } finally {
    door.close();
    await cubehouse.close();
  }
}

export async function benchBulk(session: Session, scratch: string, only: RegExp): Promise<void> {
  session.query('SET database_atomic_wait_for_drop_and_detach_synchronously = 1');
  const instance = await DuckDBInstance.create(join(scratch, 'bulk.duckdb'), { autoinstall_known_extensions: 'false' });
  const [clickhouse, duckdb] = [bulkClickHouse(session, false), bulkDuckDb(await instance.connect())];
  await withCubehouse(join(scratch, 'bulk'), async (cubehouse) => {
    const loaders = [cubehouse, clickhouse, bulkClickHouse(session, true), duckdb];
    const exporters = [cubehouse, clickhouse, duckdb];
    const [loads, exports] = [new Map<string, number[]>(), new Map<string, number[]>()];
    for (const [table, { name, share, runs }] of bulkTables.flatMap((it) => sizes.map((size) => [it, size] as const))) {
      const label = (format: BulkFormat) => `${table.name} ${name} ${format}`;
      const chosen = (kind: string) => bulkFormats.filter((format) => only.test(`${kind} ${label(format)}`));
      if (chosen('load').length + chosen('export').length === 0) continue;
      const source = new Source(session, scratch, table, share * table.largeRows);
      for (const format of chosen('load')) {
        const path = source.write(format);
        const megabytes = figure((await stat(path)).size / 1e6);
        loads.set(`${label(format)}, ${megabytes} MB`, await timeLoads(loaders, source, format, path, runs));
      }
      if (chosen('export').length === 0) continue;
      const parquet = source.write('Parquet');
      for (const system of exporters) {
        await system.run('DROP TABLE IF EXISTS exported');
        await system.create('exported', table);
        await system.load('exported', table, 'Parquet', parquet);
      }
      for (const format of chosen('export'))
        exports.set(label(format), await timeExports(exporters, source, format, join(scratch, 'output'), runs));
    }
    console.log('Cubehouse syncs its loads, and its client shares the cores. The peers use files, and have no client.');
    printTimes('load, median ms', loaders, loads);
    printTimes('export, median ms', exporters, exports);
  }).finally(() => instance.closeSync());
}

/** Each file goes into a new server, and comes out of another. */
export async function benchBulkMemory(session: Session, scratch: string, only: RegExp): Promise<void> {
  const directory = join(scratch, 'bulk-memory');
  const rows: string[][] = [];
  for (const [table, copies] of bulkTables.flatMap((it) => growths.map((growth) => [it, growth] as const))) {
    const formats = present(grownFormats[table.name]).filter((format) => only.test(`${table.name} ${format}`));
    if (formats.length === 0) continue;
    const source = new Source(session, scratch, table, table.largeRows, copies);
    for (const format of formats) {
      const path = source.write(format);
      execFileSync('sync');
      const load = await withCubehouse(directory, async (system, pid) => {
        await system.create('loaded', table);
        const measured = await timed(() => peakMegabytes(pid, () => system.load('loaded', table, format, path)));
        await source.checkTable(system, 'loaded');
        return measured;
      });
      const out = await withCubehouse(directory, (system, pid) =>
        timed(() => peakMegabytes(pid, () => system.export('loaded', format, path))),
      );
      await rm(directory, { recursive: true });
      const figures = [(await stat(path)).size / 1e6, load.value, load.ms, out.value, out.ms];
      rows.push([`${table.name} ${format}, ${copies}x`, ...figures.map(figure)]);
    }
  }
  printTable(['server and kernel together', 'file, MB', 'load: peak MB', 'ms', 'export: peak MB', 'ms'], rows);
}
