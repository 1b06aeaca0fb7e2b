import { once } from 'node:events';
import { type IncomingMessage, request } from 'node:http';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import zlib from 'node:zlib';
import zstd from '@mongodb-js/zstd';
import lz4 from 'lz4-napi';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { compressBlocks, decodeContent, decompressBlocks, Reader } from '#wire';
import { openOracle } from '../support/oracle.ts';
import { startWarehouse, type Warehouse } from '../support/warehouse.ts';

const password = 'se:cret';
const oracle = openOracle();
let server: Warehouse;

/** Unlike fetch, it decodes nothing, and returns what came of a body that was cut off. */
async function send(body: string | Uint8Array, { headers = {}, path = '/', ...parameters } = {}) {
  const outgoing = request(`${server.url}${path}?${new URLSearchParams(parameters)}`, {
    method: 'POST',
    headers: { 'x-clickhouse-key': password, ...headers },
  }).end(body);
  const [incoming] = (await once(outgoing, 'response')) as [IncomingMessage];
  const chunks: Buffer[] = [];
  await new Promise((resolve) =>
    incoming
      .on('data', (chunk) => chunks.push(chunk))
      .on('error', resolve)
      .on('end', resolve),
  );
  const bytes = Buffer.concat(chunks);
  return {
    status: incoming.statusCode,
    headers: incoming.headersDistinct,
    isWhole: incoming.complete,
    bytes,
    text: bytes.toString(),
  };
}

const fromBlocks = (bytes: Uint8Array) => buffer(decompressBlocks(new Reader(Readable.from([bytes]))));
const lines = (count: number) => Array.from({ length: count }, (_, index) => `${index}\n`).join('');
const codecs = {
  gzip: [zlib.gzipSync, zlib.gunzipSync],
  deflate: [zlib.deflateSync, zlib.inflateSync],
  br: [
    (bytes) => zlib.brotliCompressSync(bytes, { params: { [zlib.constants.BROTLI_PARAM_QUALITY]: 1 } }),
    zlib.brotliDecompressSync,
  ],
  lz4: [
    (bytes) => lz4.compressFrameSync(bytes, { contentChecksum: true, blockChecksums: true }),
    lz4.decompressFrameSync,
  ],
  zstd: [zstd.compress, zstd.decompress],
};

beforeAll(async () => {
  server = await startWarehouse({ env: { CUBEHOUSE_ADMIN_PASSWORD: password } });
  await send('CREATE TABLE t (n UInt64) ORDER BY n');
});

afterAll(async () => {
  oracle.close();
  await server.stop();
});

test('every way to log in', async () => {
  const status = async (query: string, headers = {}) =>
    (await fetch(`${server.url}/?query=SELECT+1${query}`, { headers })).status;
  const basic = (text: string) => ({ authorization: `Basic ${btoa(text)}` });
  expect(await status('', basic(`default:${password}`))).toBe(200);
  expect(await status('', { 'x-clickhouse-user': 'default', 'x-clickhouse-key': password })).toBe(200);
  expect(await status(`&user=default&password=${password}`)).toBe(200);
  expect(await status(`&password=${password}`)).toBe(200);
  for (const headers of [{}, basic('default:'), basic(`root:${password}`), { authorization: `Bearer ${password}` }]) {
    expect(await status('', headers)).toBe(403);
  }
  expect((await send('SELECT 1', { role: 'admin' })).text).toMatch(/Code: 48.*role/);
});

test('headers choose the database and format, and tell of the work', async () => {
  const headers = { 'x-clickhouse-database': 'system', 'x-clickhouse-format': 'CSV' };
  const reply = await send("SELECT dummy, 'a' FROM one", { headers, path: '/query', session_timezone: 'Asia/Tokyo' });
  expect(reply.text).toBe('0,"a"\n');
  expect(reply.headers).toMatchObject({ 'x-clickhouse-format': ['CSV'], 'x-clickhouse-timezone': ['Asia/Tokyo'] });
  const inserted = await send('INSERT INTO t VALUES (1), (2)');
  expect(JSON.parse(inserted.headers['x-clickhouse-summary'][0])).toMatchObject({
    written_rows: '2',
    result_rows: '2',
  });
  await send('DROP TABLE t');
  await send('CREATE TABLE t (n UInt64) ORDER BY n');
});

test('sessions can be checked and closed', async () => {
  const session = { session_id: 's', session_check: 1 };
  expect((await send('SELECT 1', session)).text).toMatch(/^Code: 372/);
  await send("SET param_table = 'one'", { session_id: 's' });
  expect((await send('SELECT * FROM system.{table:Identifier}', { ...session, close_session: 1 })).text).toBe('0\n');
  expect((await send('SELECT 1', session)).text).toMatch(/^Code: 372/);
});

test('progress headers come while the query runs, and an error after them keeps its code', async () => {
  const options = { send_progress_in_http_headers: 1, http_headers_progress_interval_ms: 200, max_block_size: 1 };
  const { headers, text } = await send('SELECT sum(sleepEachRow(0.1)) FROM numbers(12)', options);
  const read = headers['x-clickhouse-progress'].map((header) => Number(JSON.parse(header).read_rows));
  expect(text).toBe('0\n');
  expect(read.length).toBeGreaterThan(2);
  expect(read.at(-2)).toBeGreaterThan(1);
  const failed = await send('SELECT throwIf(sleepEachRow(0.1) + number = 5) FROM numbers(12)', options);
  expect(failed.headers['x-clickhouse-exception-code']).toEqual(['395']);
  expect(failed.text).toMatch(/^Code: 395/);
});

describe.each(Object.entries(codecs))('Content-Encoding %s', (name, [compress, decompress]) => {
  test.each([1, 500_000])('a result of %i rows', async (rows) => {
    const options = {
      headers: { 'accept-encoding': `compress, ${name};q=0.5` },
      wait_end_of_query: Number(name === 'zstd'),
    };
    const { headers, bytes } = await send(`SELECT number FROM numbers(${rows})`, options);
    expect(headers['content-encoding']).toEqual([name]);
    expect(String(await decompress(bytes)) === lines(rows)).toBe(true);
  });

  test('a body with both SQL and data, which is stored whole or not at all', async () => {
    const body = await compress(Buffer.from(`INSERT INTO t FORMAT TSV\n${lines(400_000)}`));
    const options = { headers: { 'content-encoding': name } };
    const before = Number((await send('SELECT count() FROM t')).text);
    for (const cut of [1, 4, body.length >> 2]) {
      expect(await send(body.subarray(0, -cut), options)).toMatchObject({
        status: 400,
        text: expect.stringMatching(/^Code: 271/),
      });
    }
    expect((await send(body, options)).status).toBe(200);
    expect((await send('', { ...options, query: 'SELECT 1' })).text).toBe('1\n');
    expect(Number((await send('SELECT count() FROM t')).text)).toBe(before + 400_000);
  });
});

test('compression can be declined, and a stream that zstd cannot carry goes plain', async () => {
  const sql = 'SELECT number FROM numbers(500000)';
  for (const [accepted, enable_http_compression] of [
    ['gzip', 0],
    ['gzip;q=0', 1],
    ['zstd', 1],
  ]) {
    const { headers, text } = await send(sql, { headers: { 'accept-encoding': accepted }, enable_http_compression });
    expect([headers['content-encoding'], text.length]).toEqual([undefined, lines(500_000).length]);
  }
  expect((await send('x', { headers: { 'content-encoding': 'xz' } })).text).toMatch(/^Code: 89.*xz/);
});

describe("ClickHouse's compressed blocks", () => {
  test('go both ways, and hold errors too', async () => {
    const body = Buffer.concat(
      await compressBlocks([Buffer.from('SELECT number FROM numbers(500000)')], { method: 'zstd', level: 1 }),
    );
    const { bytes } = await send(body, { compress: 1, decompress: 1 });
    expect(String(await fromBlocks(bytes)) === lines(500_000)).toBe(true);
    expect(String(await fromBlocks((await send('SELECT nothing', { compress: 1 })).bytes))).toMatch(/^Code: 47/);
  });

  test('a wrong checksum is refused, unless the client says not to look', async () => {
    const body = Buffer.concat(await compressBlocks([Buffer.from('SELECT 1')], { method: 'lz4' })).fill(0, 0, 16);
    expect(await send(body, { decompress: 1 })).toMatchObject({ status: 400, text: expect.stringMatching(/Checksum/) });
    expect(
      (await send(body, { decompress: 1, http_native_compression_disable_checksumming_on_decompress: 1 })).text,
    ).toBe('1\n');
  });
});

describe('a result that fails after its first bytes', () => {
  const sql = 'SELECT number, throwIf(number = 1000000) FROM system.numbers';
  const trailer = (tag: string) =>
    new RegExp(`\\t0\\n\\r\\n__exception__\\r\\n${tag}\\r\\nCode: 395.*\\n\\d+ ${tag}\\r\\n__exception__\\r\\n$`);

  test.each(['identity', 'gzip', 'deflate', 'br', 'lz4'])('ends with the error, and is not valid %s', async (name) => {
    const { bytes, headers, isWhole } = await send(sql, { headers: { 'accept-encoding': name } });
    const pieces: Uint8Array[] = name === 'identity' ? [bytes] : [];
    const decode = async () => {
      for await (const piece of decodeContent(Readable.from([bytes]), name)) pieces.push(piece);
    };
    if (name !== 'identity') await expect(decode()).rejects.toThrow(/not valid.*(unexpected end|cut short)/);
    expect(isWhole).toBe(false);
    expect(String(Buffer.concat(pieces).subarray(-1000))).toMatch(trailer(headers['x-clickhouse-exception-tag'][0]));
  });

  test('ends with the error inside compressed blocks', async () => {
    const { bytes, headers, isWhole } = await send(sql, { compress: 1 });
    expect(isWhole).toBe(false);
    expect(String((await fromBlocks(bytes)).subarray(-1000))).toMatch(
      trailer(headers['x-clickhouse-exception-tag'][0]),
    );
  });

  test.each([{ wait_end_of_query: 1 }, { buffer_size: 50_000_000 }])('has its own status with %j', async (options) => {
    expect(await send(sql, options)).toMatchObject({
      status: 400,
      isWhole: true,
      text: expect.stringMatching(/^Code: 395/),
    });
  });
});

test('Native follows client_protocol_version', async () => {
  const at = async (client_protocol_version: number) =>
    (
      await send("SELECT toDateTime(1, 'CET') AS t", { default_format: 'Native', client_protocol_version })
    ).bytes.toString('latin1');
  const [info, value] = ['\x01\x00\x02\xff\xff\xff\xff\x00', '\x01\x00\x00\x00'];
  expect(await at(0)).toBe(`\x01\x01\x01t\x08DateTime${value}`);
  expect(await at(54_000)).toBe(`${info}\x01\x01\x01t\x08DateTime${value}`);
  expect(await at(54_405)).toBe(`${info}\x01\x01\x01t\x0fDateTime('CET')${value}`);
  expect(await at(54_460)).toBe(`${info}\x01\x01\x01t\x0fDateTime('CET')\x00${value}`);
  const empty = await send('SELECT 1 WHERE 0 FORMAT Native', { client_protocol_version: 54_460 });
  expect([empty.text, empty.headers['x-clickhouse-format']]).toEqual(['', ['Native']]);
});

test.each(['Native', 'RowBinary', 'RowBinaryWithNamesAndTypes', 'Arrow', 'ArrowStream', 'Parquet'])(
  '%s goes in and out',
  async (format) => {
    const rows =
      'SELECT number AS n, toLowCardinality(toString(n % 9)) AS s, [nullIf(n, 3)] AS a, toDecimal64(n, 2) / 8 AS d FROM numbers(100000)';
    await send(`CREATE TABLE in_${format} ORDER BY n EMPTY AS ${rows}`);
    await send(`CREATE TABLE out_${format} AS in_${format}`);
    await send(await oracle.query(rows, format), { query: `INSERT INTO in_${format} FORMAT ${format}` });
    const { bytes } = await send(`SELECT * FROM in_${format} FORMAT ${format}`);
    await send(bytes, { query: `INSERT INTO out_${format} FORMAT ${format}` });
    const digest = 'SELECT count(), sum(cityHash64(n, s, toString(a), toString(d))) FROM';
    expect((await send(`${digest} out_${format}`)).text).toBe(String(await oracle.query(`${digest} (${rows})`)));
  },
);

describe('a multipart form', () => {
  async function post(parts: Record<string, string | Blob>, query = '') {
    const body = new FormData();
    for (const [name, value] of Object.entries(parts)) body.append(name, value);
    return (await fetch(`${server.url}/?password=${password}&${query}`, { method: 'POST', body })).text();
  }

  test('holds the query, its parameters and external tables', async () => {
    expect(await post({ query: 'SELECT {s:String}', param_s: 'é\\t' })).toBe('é\\t\n');
    const tables = {
      a: new Blob(['1\tx\n2\ty\n']),
      b: new Blob(['2,1.5\n']),
      b_format: 'CSV',
      b_types: 'UInt8,Decimal(3, 1)',
    };
    const query = 'a_structure=id+UInt8,name+String&query=SELECT name, _2 FROM a JOIN b ON id = _1';
    expect(await post(tables, query)).toBe('y\t1.5\n');
  });

  test('is refused when it is broken, too large or reaches outside', async () => {
    const long = await post({ a: new Blob([lines(99_999)]), a_types: 'UInt32' }, 'query=SELECT x FROM a');
    expect(long).toMatch(/^Code: 47.{1,9000}$/s);
    expect(await post({ client_protocol_version: '54460' }, 'query=SELECT 1')).toMatch(/version in the URL/);
    expect(await post({ a: new Blob(['1']) }, 'query=SELECT 1')).toMatch(/a_structure/);
    expect(await post({ a: new Blob([new Uint8Array(33 << 20)]) }, 'query=SELECT 1')).toMatch(/32 MiB/);
    expect(
      await post({ a: new Blob(['\\N']), a_structure: "x String DEFAULT file('x')" }, 'query=SELECT * FROM a'),
    ).toMatch(/^Code: 497/);
    for (const type of ['multipart/form-data', 'multipart/form-data; boundary=b']) {
      const body = '--b\r\nContent-Disposition: form-data; name="query"\r\n\r\nSELECT 1';
      expect((await send(body, { headers: { 'content-type': type } })).text).toMatch(/^Code: 117/);
    }
  });
});
