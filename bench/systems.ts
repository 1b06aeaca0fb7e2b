/** The three systems behind one interface. Cubehouse is called through HTTP, and its peers within this process. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createReadStream } from 'node:fs';
import { Agent, request } from 'node:http';
import { availableParallelism } from 'node:os';
import { delimiter, join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { DuckDBInstance } from '@duckdb/node-api';
import type { Session } from 'chdb';
import { type BenchQuery, clickhouseTable } from './flights.ts';
import { timed } from './measure.ts';

export type FileFormat = 'CSV' | 'Parquet';

export interface System {
  readonly name: string;
  /** Creates `table` anew. */
  create(table: string): Promise<unknown>;
  load(table: string, path: string, format: FileFormat): Promise<unknown>;
  /** Puts the table `flights` in its best state for queries. */
  settle(): Promise<unknown>;
  /** The result as tab-separated text. */
  query(query: BenchQuery): Promise<string>;
  close(): Promise<unknown>;
}

export interface Cubehouse extends System {
  readonly pid: number;
  readonly url: string;
  readonly readyMs: number;
  /** The route of the last query. */
  route(): string;
  send(sql: string, body?: Readable, settings?: Readonly<Record<string, string>>): Promise<string>;
}

export async function startCubehouse(directory: string, command = ['serve'], variables = {}): Promise<Cubehouse> {
  const started = performance.now();
  const cli = fileURLToPath(new URL('../services/cli/main.js', import.meta.url));
  const child = spawn(process.execPath, [cli, ...command, '--data', directory, '--port', '0'], {
    // Merges would take the cores from whatever is timed next.
    env: {
      ...process.env,
      CUBEHOUSE_MERGES: '0',
      PATH: `${process.env.PATH}${delimiter}${resolve('.tools/bin')}`,
      ...variables,
    },
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  const [line] = await once(createInterface(child.stdout), 'line');
  const url = /http:\S+/.exec(line)?.[0] ?? '';
  const readyMs = performance.now() - started;
  const agent = new Agent({ keepAlive: true });
  let route = '';

  async function send(sql: string, body?: Readable, settings = {}): Promise<string> {
    const parameters = new URLSearchParams({ use_result_cache: '0', ...settings, ...(body && { query: sql }) });
    const outgoing = request(`${url}/?${parameters}`, { method: 'POST', agent });
    if (body instanceof Readable) body.pipe(outgoing);
    else outgoing.end(sql);
    const [response] = await once(outgoing, 'response');
    const answer = await text(response);
    if (response.statusCode !== 200) throw new Error(answer);
    route = response.headers['x-cubehouse-route'];
    return answer;
  }

  return {
    name: 'Cubehouse',
    pid: child.pid ?? 0,
    url,
    readyMs,
    route: () => route,
    send,
    create: (table) => send(`DROP TABLE IF EXISTS ${table}`).then(() => send(clickhouseTable(table))),
    load: (table, path, format) =>
      send(`INSERT INTO ${table} FORMAT ${format}`, createReadStream(path, { highWaterMark: 1 << 20 })),
    settle: () => send('OPTIMIZE TABLE flights FINAL'),
    query: ({ sql }) => send(sql),
    close: () => {
      agent.destroy();
      child.kill();
      return once(child, 'exit');
    },
  };
}

/** Gives the milliseconds until it is built. `definition` is what follows its name. */
export async function buildCube(cubehouse: Cubehouse, name: string, definition: string): Promise<number> {
  const { ms } = await timed(async () => {
    await cubehouse.send(`CREATE CUBE ${name} ${definition}`);
    await cubehouse.send(`SYSTEM SYNC CUBE ${name}`);
  });
  return ms;
}

export function openClickHouse(session: Session): System {
  const run = async (sql: string) => (await session.queryAsync(sql, { format: 'TabSeparated' })).text();
  session.query(`SET session_timezone = 'UTC', use_query_cache = 0, use_query_condition_cache = 0`);
  return {
    name: 'ClickHouse',
    // Merges would take the cores from whichever system is timed next.
    create: (table) =>
      run(`DROP TABLE IF EXISTS ${table} SYNC; ${clickhouseTable(table)}; SYSTEM STOP MERGES ${table}`),
    load: (table, path, format) =>
      run(
        `INSERT INTO ${table} SELECT * FROM file('${path}', ${format}) SETTINGS max_insert_threads = ${availableParallelism()}`,
      ),
    settle: () => run('SYSTEM START MERGES flights; OPTIMIZE TABLE flights FINAL'),
    query: ({ sql }) => run(sql),
    close: async () => session.close(),
  };
}

export async function openDuckDb(directory: string, parquet: string): Promise<System> {
  const instance = await DuckDBInstance.create(join(directory, 'bench.duckdb'), {
    autoinstall_known_extensions: 'false',
  });
  const connection = await instance.connect();
  await connection.run(
    `CREATE TYPE airport AS ENUM (SELECT origin FROM '${parquet}' UNION SELECT destination FROM '${parquet}' ORDER BY 1)`,
  );
  const columns = 'date TIMESTAMP, delay SMALLINT, distance USMALLINT, origin airport, destination airport';
  return {
    name: 'DuckDB',
    create: (table) => connection.run(`CREATE OR REPLACE TABLE ${table} (${columns})`),
    load: (table, path, format) =>
      connection.run(`SET TimeZone = 'UTC'; COPY ${table} FROM '${path}' (FORMAT ${format}); CHECKPOINT`),
    // Uncompressed and in memory, its scans are faster than from its file.
    settle: () => connection.run(`ATTACH ':memory:' AS hot; CREATE TABLE hot.flights AS FROM flights; USE hot`),
    async query({ sql, duckdb }) {
      const rows = (await connection.runAndReadAll(duckdb ?? sql)).getRows();
      return rows.map((row) => `${row.join('\t')}\n`).join('');
    },
    close: async () => instance.closeSync(),
  };
}
