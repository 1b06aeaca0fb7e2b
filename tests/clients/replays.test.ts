/** Sends what tools send, the way that each sends it, and compares the answers with ClickHouse's. */
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { copyBlock, decompressBlocks, Reader } from '#wire';
import { firstDifference, openOracle } from '../support/oracle.ts';
import { startWithTcp } from './programs.ts';
import * as replays from './replays.ts';
import { TcpClient } from './tcp-client.ts';

const oracle = openOracle();
let server: Awaited<ReturnType<typeof startWithTcp>>;
let tcp: TcpClient;

beforeAll(async () => {
  server = await startWithTcp();
  await server.query('CREATE DATABASE bi');
  await oracle.query('CREATE DATABASE bi; USE bi; SET max_query_size = 100000000');
  for (const sql of replays.setup) await Promise.all([server.query(sql, { database: 'bi' }), oracle.query(sql)]);
  tcp = await TcpClient.connect(server.tcp, { database: 'bi', codec: { method: 'lz4' } });
});

afterAll(async () => {
  tcp.close();
  oracle.close();
  await server.stop();
});

async function post(sql: string, options: Record<string, unknown>): Promise<Buffer> {
  const { status, bytes, text } = await server.request(sql, { database: 'bi', ...options });
  expect(status, text).toBe(200);
  return bytes;
}

/** Where a result's blocks are cut is up to the server. */
async function rowsOfNative(blocks: Uint8Array[]): Promise<Buffer> {
  const hex = Buffer.concat(blocks).toString('hex');
  return hex === '' ? Buffer.alloc(0) : oracle.query(`SELECT * FROM format(Native, x'${hex}')`, 'RowBinary');
}

async function atRevision(revision: number, sql: string, options = {}): Promise<Buffer> {
  const bytes = await post(sql, { default_format: 'Native', client_protocol_version: revision, ...options });
  const reader = new Reader(Readable.from([bytes]));
  const blocks: Uint8Array[] = [];
  while (await reader.hasMore()) await reader.read(copyBlock(reader, revision, blocks));
  return rowsOfNative(blocks);
}

async function likeJava(sql: string): Promise<Buffer> {
  const headers = { 'x-clickhouse-format': 'RowBinaryWithNamesAndTypes', 'accept-encoding': 'identity' };
  return buffer(decompressBlocks(new Reader(Readable.from([await post(sql, { headers, compress: 1 })]))));
}

const likeOdbc = (sql: string) =>
  post(sql, { default_format: 'ODBCDriver2', session_id: 'odbc', headers: { 'accept-encoding': 'none' } });
const dbtSettings = {
  session_id: 'dbt::1',
  mutations_sync: 3,
  alter_sync: 3,
  insert_distributed_sync: 1,
  wait_end_of_query: 1,
};
const grafanaSettings = { max_execution_time: 60, limit: 100_000 };

describe.each([
  ['JDBC', replays.jdbc, 'RowBinaryWithNamesAndTypes', likeJava],
  ['Metabase', replays.metabase, 'RowBinaryWithNamesAndTypes', likeJava],
  ['ODBC', replays.odbc, 'ODBCDriver2', likeOdbc],
  ['Superset', replays.superset, 'RowBinary', (sql) => atRevision(54_405, sql)],
  ['Grafana over HTTP', replays.grafana, 'RowBinary', (sql) => atRevision(54_460, sql, grafanaSettings)],
  [
    'Grafana over TCP',
    replays.grafana,
    'RowBinary',
    async (sql) => rowsOfNative((await tcp.query(sql, { settings: grafanaSettings })).rows),
  ],
  ['dbt', replays.dbt, 'RowBinary', (sql) => atRevision(54_405, sql, dbtSettings)],
])('%s', (_, statements, format, send) => {
  test.each(statements)('%s', async (sql) => {
    const expected = await oracle.query(sql, format);
    expect(firstDifference((await send(sql)).toString('latin1'), expected.toString('latin1'))).toBeUndefined();
  });
});

test("clickhouse-client's start at a terminal", async () => {
  const [warnings, words] = [await tcp.query(replays.terminal[0]), await tcp.query(replays.terminal[1])];
  expect(warnings.rows).toEqual([]);
  expect(String(Buffer.concat(words.rows))).toMatch(/^(?=.*orders)(?=.*uniqExactIf)(?=.*MergeTree)/s);
});

test('Vector and Fluent Bit', async () => {
  await server.query('CREATE TABLE logs (at DateTime64(3), message String, `http.status` Array(UInt16)) ORDER BY at');
  const vector = {
    input_format_import_nested_json: 1,
    input_format_skip_unknown_fields: 1,
    date_time_input_format: 'best_effort',
    headers: { 'content-type': 'application/x-ndjson', 'content-encoding': 'gzip' },
  };
  const insert = 'INSERT INTO "default"."logs" FORMAT JSONEachRow';
  await server.query(insert, {
    ...vector,
    body: gzipSync('{"at":"2024-01-02T03:04:05.678Z","message":"a","http":{"status":[200]},"host":"h"}\n'),
  });
  await server.query('INSERT INTO default.logs FORMAT JSONEachRow', {
    body: '{"at":1704164646500,"message":"b"}{"at":1704164647500,"message":"c"}',
  });
  expect(await server.query('SELECT * FROM logs ORDER BY at')).toBe(
    '2024-01-02 03:04:05.678\ta\t[200]\n2024-01-02 03:04:06.500\tb\t[]\n2024-01-02 03:04:07.500\tc\t[]\n',
  );
  // Vector would retry a 500 for ever.
  expect((await server.request(insert, { ...vector, body: gzipSync('{"at":[]}') })).status).toBe(400);
});
