/** @clickhouse/client, ClickHouse's own client for Node. */
import { Readable } from 'node:stream';
import { ClickHouseLogLevel, createClient } from '@clickhouse/client';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startWarehouse, type Warehouse } from '../support/warehouse.ts';

const password = 'secret';
let server: Warehouse;

const connect = (options = {}) =>
  createClient({ url: server.url, password, log: { level: ClickHouseLogLevel.OFF }, ...options });

beforeAll(async () => {
  server = await startWarehouse({ env: { CUBEHOUSE_ADMIN_PASSWORD: password } });
});
afterAll(() => server.stop());

test.each([false, true])('inserts and reads, with compression %s', async (isOn) => {
  const client = connect({ compression: { request: isOn, response: isOn }, session_id: `node-${isOn}` });
  const table = `events_${isOn}`;
  expect(await client.ping({ select: true })).toEqual({ success: true });
  await client.command({
    query: `CREATE TABLE ${table} (id UInt64, tags Array(String), note Nullable(String)) ORDER BY id;`,
  });
  await client.command({ query: 'SET output_format_json_quote_64bit_integers = 1' });
  const { summary } = await client.insert({ table, values: [['9110818468285196899', ['é'], null]] });
  expect(summary?.written_rows).toBe('1');
  const values = Readable.from(Array.from({ length: 50_000 }, (_, id) => ({ id })));
  await client.insert({ table, values, format: 'JSONEachRow', columns: { except: ['note'] } });

  const last = await client.query({ query: `SELECT * FROM ${table} ORDER BY id DESC LIMIT 1` });
  expect(await last.json()).toMatchObject({ rows: 1, data: [{ id: '9110818468285196899', tags: ['é'], note: null }] });
  let count = 0;
  for await (const rows of (await client.query({ query: `SELECT * FROM ${table}`, format: 'JSONEachRow' })).stream())
    count += rows.length;
  expect(count).toBe(50_001);
  await client.close();
});

test.each([false, true])('sends parameters, in a form %s', async (use_multipart_params) => {
  const client = connect({ use_multipart_params });
  const result = await client.query({
    query:
      'SELECT {a:Array(String)} a, {t:DateTime64(3)} t, {n:Nullable(UInt8)} n, {m:Map(String, UInt8)} m, {s:String} s, {b:Bool} b',
    query_params: {
      a: ['x', "y'z"],
      t: new Date(1_700_000_000_123),
      n: null,
      m: new Map([['k', 1]]),
      s: 'a\tb\\é',
      b: true,
    },
    format: 'JSONEachRow',
  });
  expect(await result.json()).toEqual([
    { a: ['x', "y'z"], t: '2023-11-14 22:13:20.123', n: null, m: { k: 1 }, s: 'a\tb\\é', b: true },
  ]);
  await client.close();
});

test.each([false, true])('sees errors, early and late, with compression %s', async (response) => {
  const client = connect({ compression: { response } });
  await expect(client.query({ query: 'SELECT * FROM missing' })).rejects.toMatchObject({
    code: '60',
    type: 'UNKNOWN_TABLE',
  });
  // The client understands only an error that comes in one chunk, so the result must always end at the same byte.
  const query =
    'SELECT number, throwIf(number = 300000) AS late FROM system.numbers SETTINGS max_threads = 1, output_format_parallel_formatting = 0';
  await expect((await client.query({ query, format: 'JSONEachRow' })).json()).rejects.toThrow();
  const stream = (await client.query({ query, format: 'JSONEachRow' })).stream();
  await expect(stream.toArray()).rejects.toThrow(/throwIf/);

  const clickhouse_settings = { send_progress_in_http_headers: 1, http_headers_progress_interval_ms: '50' } as const;
  const slow = client.command({
    query: 'SELECT throwIf(sleepEachRow(0.3) = number) FROM numbers(1)',
    clickhouse_settings,
  });
  await expect(slow).rejects.toMatchObject({ code: '395' });
  await client.close();
});
