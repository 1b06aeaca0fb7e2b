import { once } from 'node:events';
import { connect } from 'node:net';
import { buffer, text } from 'node:stream/consumers';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { sized, varint } from '#wire';
import { openOracle } from '../support/oracle.ts';
import { startWarehouse } from '../support/warehouse.ts';
import { startWithTcp } from './programs.ts';
import { TcpClient } from './tcp-client.ts';
import { columnsOfEveryLayout, columnsOfVaryingType, selectOf } from './types.ts';

const password = 'pässword';
const oracle = openOracle();
let server: Awaited<ReturnType<typeof startWithTcp>>;
let client: TcpClient;

const open = (options = {}) => TcpClient.connect(server.tcp, { password, ...options });
const http = (sql: string) => server.query(sql, { password });
const native = (sql: string) => oracle.query(sql, 'Native');

/** Native blocks as text, by ClickHouse's own reading of them. */
async function asText(blocks: Uint8Array[]) {
  const hex = Buffer.concat(blocks).toString('hex');
  if (hex === '') return '';
  return (
    await oracle.query(`SELECT * FROM format(Native, x'${hex}') SETTINGS allow_suspicious_low_cardinality_types = 1`)
  ).toString('latin1');
}
const textOf = async (sql: string, options = {}, on = client) => asText((await on.query(sql, options)).rows);
const processes = (id: string) => http(`SELECT count() FROM system.processes WHERE query_id = '${id}'`);

beforeAll(async () => {
  server = await startWithTcp({ CUBEHOUSE_ADMIN_PASSWORD: password });
  client = await open();
  await oracle.query('SET max_query_size = 100000000');
});

afterAll(async () => {
  client.close();
  oracle.close();
  await server.stop();
});

describe('connecting', () => {
  test('needs the password, and a database that exists', async () => {
    await client.ping();
    await expect(open({ password: 'wrong' })).rejects.toThrow(/^Code: 516/);
    await expect(open({ user: 'root' })).rejects.toThrow(/^Code: 516/);
    await expect(open({ database: 'missing' })).rejects.toThrow(/^Code: 81/);
  });

  test('a connection is a session', async () => {
    await http('CREATE DATABASE other');
    const own = await open({ database: 'other' });
    await own.query('SET max_block_size = 77');
    const sql = "SELECT currentDatabase(), getSetting('max_block_size') = 77";
    expect(await textOf(sql, {}, own)).toBe('other\t1\n');
    expect(await textOf(sql)).toBe('default\t0\n');
    own.close();
  });

  test('HTTP on this port is told where to go', async () => {
    const socket = connect(Number(server.tcpPort), '127.0.0.1');
    socket.write('GET / HTTP/1.1\r\n\r\n');
    expect(await text(socket)).toMatch(/^HTTP\/1.0 400 .*--port/s);
  });

  test.each([
    ['a name of a terabyte', `\x00${varint(2 ** 40)}`, "client's name"],
    ['a number without end', `\x00${'\xff'.repeat(20)}`, 'longer than ten bytes'],
    ['no Hello', '\x04', 'Hello'],
    ['a client of 2014', `\x00${sized('old')}\x00\x00\x01\x00\x00\x00`, 'oldest supported'],
  ])('refuses %s', async (_, bytes, message) => {
    const socket = connect(Number(server.tcpPort), '127.0.0.1');
    socket.write(bytes, 'latin1');
    expect((await buffer(socket)).toString('latin1')).toContain(message);
  });

  test.each([
    ['an unknown packet', '\x63', /^Code: 99/],
    ['data without a query', '\x02', /^Code: 101/],
    ['a query of a terabyte', `\x01\x00\x00\x00\x00\x02\x00${varint(2 ** 40)}`, /length of the query/],
    [
      'a block with a billion columns',
      `\x01\x00\x00\x00\x00\x02\x00\x00\x00\x02\x00\x00${varint(1e9)}`,
      /block's columns/,
    ],
    [
      'a corrupted compressed block',
      `\x01\x00\x00\x00\x00\x02\x01\x00\x00\x02\x00${'x'.repeat(16)}\x02\x09${'\x00'.repeat(7)}`,
      /Checksum/,
    ],
  ])('closes after %s, and says why', async (_, bytes, message) => {
    const own = await open();
    own.send(bytes);
    await expect(own.receive()).rejects.toThrow(message);
    await expect(own.ping()).rejects.toThrow();
  });
});

describe('queries', () => {
  const everything = selectOf([...columnsOfEveryLayout, ...columnsOfVaryingType], 300);

  test.each([undefined, { method: 'lz4' }, { method: 'zstd', level: 1 }])('every layout, with %j', async (codec) => {
    const own = await open({ codec });
    const sql = `${everything} SETTINGS max_block_size = 110`;
    const { rows, profile } = await own.query(sql);
    expect(Buffer.concat(rows).equals(await native(sql))).toBe(true);
    expect(profile?.rows).toBe(300);
    own.close();
  });

  test.each([
    'output_format_native_write_json_as_string',
    'output_format_native_use_flattened_dynamic_and_json_serialization',
  ])('with %s', async (name) => {
    const { rows } = await client.query(everything, { settings: { [name]: 1 } });
    expect(Buffer.concat(rows).equals(await native(`${everything} SETTINGS ${name} = 1`))).toBe(true);
  });

  test('types keep their time zones, and an empty result has its header', async () => {
    const sql = "SELECT toDateTime(0, 'Asia/Tokyo') AS t, toDateTime(0) AS u, NULL AS n, toIntervalDay(1) AS i";
    const fields = [
      { name: 't', type: "DateTime('Asia/Tokyo')" },
      { name: 'u', type: 'DateTime' },
      { name: 'n', type: 'Nullable(Nothing)' },
      { name: 'i', type: 'IntervalDay' },
    ];
    expect((await client.query(sql)).fields).toEqual(fields);
    expect(await client.query(`${sql} WHERE 0`)).toMatchObject({ fields, rows: [] });
    expect(await client.query(sql, { settings: { extremes: 1 } })).toMatchObject({ fields });
    expect(await client.query(sql, { settings: { max_result_rows: 1 } })).toMatchObject({ fields });
  });

  test('totals and extremes have packets of their own', async () => {
    const sql = 'SELECT number % 3 AS k, sum(number) FROM numbers(10) GROUP BY k WITH TOTALS ORDER BY k LIMIT 2';
    const { rows, totals, extremes, profile } = await client.query(sql, { settings: { extremes: 1 } });
    expect(await Promise.all([rows, totals, extremes].map(asText))).toEqual([
      '0\t18\n1\t12\n',
      '0\t45\n',
      '0\t12\n1\t18\n',
    ]);
    expect(profile).toEqual({ rows: 2, rowsBeforeLimit: 3 });
    expect(await asText((await client.query(`SELECT * FROM (${sql})`)).totals)).toBe('0\t45\n');
  });

  test('no value changes in a result with extremes', async () => {
    const floats = 'reinterpretAsFloat64(cityHash64(number))';
    const repeatedHour = "[toDateTime(1603584000 + number * 20, 'Europe/Berlin')]";
    const sql = selectOf([...columnsOfEveryLayout, floats, repeatedHour], 400);
    const { rows } = await client.query(sql, { settings: { extremes: 1, output_format_float_precision: 2 } });
    const exact = (blocks: Uint8Array) =>
      oracle.query(
        `SELECT * FROM format(Native, x'${Buffer.from(blocks).toString('hex')}')`,
        'RowBinaryWithNamesAndTypes',
      );
    expect(await asText(rows)).toBe((await oracle.query(sql)).toString('latin1'));
    expect((await exact(Buffer.concat(rows))).equals(await exact(await native(sql)))).toBe(true);
  });

  test('what cannot be sent exactly is refused by name', async () => {
    await expect(client.query('SELECT 1::Dynamic', { settings: { extremes: 1 } })).rejects.toThrow(/Code: 48.*Dynamic/);
    const binaryTypes = 'output_format_native_encode_types_in_binary_format';
    await expect(client.query('SELECT 1', { settings: { [binaryTypes]: 1 } })).rejects.toThrow(binaryTypes);
  });

  test('parameters, settings and external tables', async () => {
    const parameters = { s: "it's\\ta\\\\b", a: "['x','y\\'z']", t: 'numbers' };
    expect(
      await textOf('SELECT {s:String}, {a:Array(String)} FROM system.{t:Identifier} LIMIT 1', { parameters }),
    ).toBe("it\\'s\\ta\\\\b\t['x','y\\'z']\n");
    await expect(client.query('SELECT 1', { settings: { no_such: 1 } })).rejects.toThrow(/^Code: 115/);
    const external = { ids: await native('SELECT number * 2 AS id FROM numbers(5) SETTINGS max_block_size = 2') };
    const sql = 'SELECT count() FROM numbers(5) WHERE number IN ids UNION ALL SELECT max(id) FROM ids';
    expect((await textOf(sql, { external })).split('\n').sort()).toEqual(['', '3', '8']);
  });

  test('the compiled engine answers with the types that the kernel would', async () => {
    await http(
      "CREATE TABLE visits (t DateTime('Asia/Tokyo'), k LowCardinality(String), m LowCardinality(Nullable(String)), n Nullable(Int16)) ORDER BY t",
    );
    await http(
      "INSERT INTO visits SELECT number % 3, toString(number % 300), nullIf(toString(number % 2), '0'), nullIf(number % 5, 0) FROM numbers(1000)",
    );
    for (const where of ['1', "k = 'none'"]) {
      const sql = `SELECT t, k, m, sum(n), count() FROM visits WHERE ${where} GROUP BY t, k, m ORDER BY t, k, m`;
      const [compiled, kernel] = [
        await client.query(sql),
        await client.query(sql, { settings: { use_compiled_engine: 0 } }),
      ];
      expect(compiled.fields).toEqual(kernel.fields);
      expect(compiled.fields[0]?.type).toBe("DateTime('Asia/Tokyo')");
      expect(await asText(compiled.rows)).toBe(await asText(kernel.rows));
    }
  });

  test('an error after the first blocks is an exception, and the connection goes on', async () => {
    let blocks = 0;
    const failing = client.query('SELECT number, throwIf(number = 2000000) FROM system.numbers', {
      onRows: () => blocks++,
    });
    await expect(failing).rejects.toThrow(/^Code: 395/);
    expect(blocks).toBeGreaterThan(10);
    expect(await textOf('SELECT 1 FORMAT JSON')).toBe('1\n');
  });

  test('progress comes while a query runs, and a cancel ends it', async () => {
    const onProgress = ({ progress }) => progress.rows > 0 && client.cancel();
    const sql = 'SELECT sum(sleepEachRow(0.01)) FROM numbers(100000) SETTINGS max_block_size = 1';
    const { rows, progress } = await client.query(sql, { id: 'slow', onProgress });
    expect(rows).toEqual([]);
    expect(progress.rowsToRead).toBe(100_000);
    expect(await processes('slow')).toBe('0\n');
    await client.ping();
  });

  test('a client that stops reading holds the query back, and one that leaves ends it', async () => {
    const own = await open();
    const stalled = new Promise((resolve) => {
      const onRows = () => new Promise(() => resolve(undefined));
      void own.query('SELECT number FROM system.numbers', { id: 'endless', onRows });
    });
    await stalled;
    expect(await processes('endless')).toBe('1\n');
    own.close();
    await vi.waitFor(async () => expect(await processes('endless')).toBe('0\n'), 10_000);
  });
});

describe('inserts', () => {
  beforeAll(() =>
    http(
      "CREATE TABLE t (a UInt64, b String DEFAULT concat('it\\'s ', toString(a)), c UInt8 MATERIALIZED 1, CONSTRAINT small CHECK a < 10000000) ORDER BY a",
    ),
  );
  const count = () => http('SELECT count() FROM t');

  test.each([undefined, { method: 'lz4' }, { method: 'zstd', level: 1 }])('every layout, with %j', async (codec) => {
    const sql = selectOf([...columnsOfEveryLayout, ...columnsOfVaryingType], 200);
    const table = `every_${codec?.method}`;
    await http(`CREATE TABLE ${table} ORDER BY c0 EMPTY AS ${sql}`);
    const own = await open({ codec });
    const { progress } = await own.query(`INSERT INTO ${table} FORMAT Native`, {
      rows: [await native(`${sql} SETTINGS max_block_size = 70`)],
    });
    expect(progress.rowsWritten).toBe(200);
    expect(await textOf(`SELECT * FROM ${table} ORDER BY c0`)).toBe((await oracle.query(sql)).toString('latin1'));
    own.close();
  });

  test('the server names the columns and their defaults', async () => {
    const { fields, tableColumns } = await client.query('INSERT INTO t VALUES', { rows: [] });
    expect(fields).toEqual([
      { name: 'a', type: 'UInt64' },
      { name: 'b', type: 'String' },
    ]);
    expect(tableColumns).toMatch(/^columns format version: 1\n3 columns:\n`a` UInt64\n`b` String\tDEFAULT\tconcat/);
    await client.query('INSERT INTO t (a) VALUES', { rows: [await native('SELECT 1::UInt64 AS a')] });
    await client.query("INSERT INTO t VALUES (2, 'in the text')");
    expect(await http('SELECT * FROM t ORDER BY a')).toBe("1\tit\\'s 1\n2\tin the text\n");
  });

  test('a repeated token stores nothing, and leaves the connection in step', async () => {
    const options = {
      rows: [await native('SELECT number AS a FROM numbers(500000)')],
      settings: { insert_deduplication_token: 'once' },
    };
    await client.query('INSERT INTO t (a) VALUES', options);
    await client.query('INSERT INTO t (a) VALUES', options);
    expect(await textOf('SELECT count() FROM t')).toBe('500002\n');
  });

  test('a failed, cancelled or abandoned insert stores nothing', async () => {
    const before = await count();
    const bad = await native('SELECT 10000000 - number AS x, toUInt64(x) AS a FROM numbers(3000000)');
    await expect(client.query('INSERT INTO t (a) VALUES', { rows: [bad] })).rejects.toThrow(/small/);
    await expect(client.query('INSERT INTO missing VALUES', { rows: [bad] })).rejects.toThrow(/^Code: 60/);

    const good = await native('SELECT number AS a FROM numbers(500000)');
    function* then(act: () => void) {
      yield good;
      act();
    }
    await expect(client.query('INSERT INTO t (a) VALUES', { rows: then(() => client.cancel()) })).rejects.toThrow(
      /^Code: 394/,
    );
    await client.ping();
    const own = await open();
    await expect(
      own.query('INSERT INTO t (a) VALUES', { id: 'left', rows: then(() => own.socket.end()) }),
    ).rejects.toThrow();
    await vi.waitFor(async () => expect(await processes('left')).toBe('0\n'), 10_000);
    expect(await count()).toBe(before);
  });

  test('rows go through input(), and into temporary, Null and Distributed tables', async () => {
    const rows = [await native('SELECT number AS a FROM numbers(500000)')];
    await client.query('CREATE TEMPORARY TABLE kept (a UInt64)');
    await client.query("INSERT INTO kept SELECT a * 2 FROM input('a UInt64') WHERE a < 4 FORMAT CSV", { rows });
    expect(await textOf('SELECT count(), sum(a) FROM kept')).toBe('4\t12\n');
    await http('CREATE TABLE nowhere (a UInt64) ENGINE = Null');
    await http("CREATE TABLE spread AS nowhere ENGINE = Distributed('default', default, nowhere)");
    for (const table of ['nowhere', 'spread']) await client.query(`INSERT INTO ${table} VALUES`, { rows });
    await client.ping();
  });

  test('the files of clickhouse-client are left to it', async () => {
    expect(await textOf("SELECT 1 INTO OUTFILE 'result.csv'")).toBe('1\n');
    await client.query('CREATE TEMPORARY TABLE filled (a UInt8)');
    await client.query("INSERT INTO filled FROM INFILE 'rows.csv'", { rows: [await native('SELECT 5 AS a')] });
    expect(await textOf('SELECT * FROM filled')).toBe('5\n');
  });

  test('aggregate states are refused by name', async () => {
    await http('CREATE TABLE states (s AggregateFunction(uniq, UInt8)) ORDER BY ()');
    await expect(client.query('INSERT INTO states VALUES', { rows: [] })).rejects.toThrow(
      /Code: 48.*AggregateFunction/,
    );
  });

  test('a transaction ends with its connection', async () => {
    const before = await count();
    for (const end of ['SELECT 1', 'COMMIT']) {
      const own = await open();
      for (const sql of ['BEGIN', 'INSERT INTO t (a) VALUES (7)', end]) await own.query(sql);
      own.close();
    }
    expect(Number(await count())).toBe(Number(before) + 1);
  });
});

test('the door opens only when asked, and drains at shutdown', async () => {
  expect(server.output()).toContain('TCP door');
  const closed = await startWarehouse();
  expect(closed.output()).not.toContain('TCP door');
  await closed.stop();

  const [idle, busy] = [await open(), await open()];
  const idleClosed = once(idle.socket.resume(), 'close');
  const answer = textOf('SELECT sleep(1)', { id: 'draining' }, busy);
  await vi.waitFor(async () => expect(await processes('draining')).toBe('1\n'));
  expect(await server.kill('SIGTERM')).toBe(0);
  expect(await answer).toBe('0\n');
  await idleClosed;
});
