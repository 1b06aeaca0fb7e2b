import { Readable } from 'node:stream';
import { brotliCompressSync, deflateSync, gzipSync } from 'node:zlib';
import { createClient } from '@clickhouse/client';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { filesUnder, startWarehouse, type Warehouse } from './support/warehouse.ts';

let house: Warehouse;
let tables = 0;
beforeAll(async () => {
  house = await startWarehouse();
});
afterAll(() => house.stop());

async function newTable(columns: string) {
  const name = `t${++tables}`;
  await house.query(`CREATE TABLE ${name} (${columns}) ORDER BY ()`);
  return name;
}

const columns = 'id UInt32, amount Int32, note Nullable(String)';
const rows = (count: number, amount = 'toInt32(number - 5)') =>
  `SELECT toUInt32(number) AS id, ${amount} AS amount,
     if(number % 7 = 3, NULL, concat('é,"\\'\\n\\t\\\\', toString(cityHash64(number)))) AS note FROM numbers(${count})`;
const exported = async (query: string, format: string) => (await house.request(`${query} FORMAT ${format}`)).bytes;
const digest = (source: string) => house.query(`SELECT count(), sum(cityHash64(toString(tuple(*)))) FROM ${source}`);

describe('formats', () => {
  const formats =
    `CSV CSVWithNames CSVWithNamesAndTypes TSV TSVWithNames TSKV Values JSON JSONCompact JSONColumns JSONEachRow
    JSONCompactEachRow JSONObjectEachRow CustomSeparated Native RowBinary RowBinaryWithNamesAndTypes Parquet Arrow
    ArrowStream ORC Avro MsgPack BSONEachRow`.split(/\s+/);

  test.each(formats)('%s, small and streamed', async (format) => {
    const table = await newTable(columns);
    const [small, large] = [rows(10), rows(130_000)];
    const body = await exported(large, format);
    expect(body.length).toBeGreaterThan(2 ** 20);
    await house.query(
      Buffer.concat([Buffer.from(`INSERT INTO ${table} FORMAT ${format}\n`), await exported(small, format)]),
    );
    await house.query(`INSERT INTO ${table} FORMAT ${format}`, { body });
    expect(await digest(table)).toBe(await digest(`(${small} UNION ALL ${large})`));
  });

  test.each(
    Object.entries({
      gzip: gzipSync,
      deflate: deflateSync,
      br: (body) => brotliCompressSync(body, { params: { 1: 1 } }),
    }),
  )('a body in %s, whole and cut short', async (encoding, compress) => {
    const table = await newTable(columns);
    const body = compress(await exported(rows(130_000), 'CSV'));
    const headers = { 'content-encoding': encoding };
    const cut = await house.request(`INSERT INTO ${table} FORMAT CSV`, { body: body.subarray(0, -4), headers });
    expect([cut.status, cut.text]).toEqual([400, expect.stringContaining('CANNOT_DECOMPRESS')]);
    await house.query(`INSERT INTO ${table} FORMAT CSV`, { body, headers });
    expect(await digest(table)).toBe(await digest(`(${rows(130_000)})`));
  });

  test('VALUES with expressions and comments', async () => {
    const table = await newTable('n Int64, s String, a Array(Tuple(Int8, String)), d Date');
    await house.query(
      `INSERT INTO ${table} VALUES (1 + 1, 'it''s -- no comment', [(1, ')')], '2024-01-02'), -- it's (one)
       /* ), ( */ (-0x10, upper('é\\'a'), arrayMap(x -> (x, 'b'), [2]), toDate('2024-01-02') + INTERVAL 1 DAY)
       (1e3, concat('a', /* ' */ 'b'), [], '1970-01-01');  -- the end`,
    );
    expect(await house.query(`SELECT * FROM ${table} FORMAT Values`)).toBe(
      "(2,'it\\'s -- no comment',[(1,')')],'2024-01-02'),(-16,'é\\'A',[(2,'b')],'2024-01-03'),(1000,'ab',[],'1970-01-01')",
    );
  });

  test('VALUES with very long strings and arrays', async () => {
    const table = await newTable('s String, a Array(Tuple(UInt8, UInt8))');
    await house.query(
      `INSERT INTO ${table} VALUES ('${"a\\'".repeat(8e6)}', []), ('', [${'(1, 2),'.repeat(2e6)}(1, 2)])`,
    );
    expect(await house.query(`SELECT sum(length(s)), sum(length(a)) FROM ${table}`)).toBe('16000000\t2000001\n');
  });

  test('a default may use columns that the insert leaves out', async () => {
    const table = await newTable(
      'a Int8 DEFAULT 4, b Int8, c ALIAS a + b + 1, d Array(Int8) DEFAULT arrayMap(a -> a + c, [a, 0]), e Int8',
    );
    await house.query(`INSERT INTO ${table} (d, e) FORMAT JSONEachRow {"e": 1} {"d": [7]}`);
    expect(await house.query(`SELECT * FROM ${table} FORMAT Values`)).toBe('(4,0,[9,5],1),(4,0,[7],0)');
  });

  test.each([
    ['CSV', 'amount,id\n2,1\n'],
    ['CSV', '1,2,\\N\r\n\r\n'],
    ['CSVWithNames', '\ufeffID,Amount,extra\n1,2,3'],
    ['TSV', '1\t2\t\\N\n\n'],
  ])('%s as people save it: %j', async (format, body) => {
    const table = await newTable(columns);
    await house.query(`INSERT INTO ${table} FORMAT ${format}`, { body });
    expect(await house.query(`SELECT * FROM ${table}`)).toBe('1\t2\t\\N\n');
  });

  test('no rows is no error', async () => {
    const table = await newTable(columns);
    for (const format of ['CSV', 'CSVWithNames', 'JSONEachRow', 'Native', 'Values']) {
      await house.query(`INSERT INTO ${table} FORMAT ${format}`);
    }
    await house.query(`INSERT INTO ${table} ${rows(0)}`);
    expect(await house.query(`SELECT count() FROM ${table}`)).toBe('0\n');
  });
});

describe('bad input', () => {
  let table: string;
  beforeAll(async () => {
    table = await newTable(columns);
  });

  async function refused(format: string, body: string | Buffer, settings = {}) {
    const objects = await filesUnder(`${house.data}/storage/default/parts`);
    const { status, text } = await house.request(`INSERT INTO ${table} FORMAT ${format}`, { body, ...settings });
    expect(status, text).toBe(400);
    expect(text).not.toMatch(/_cubehouse|pipe-|scratch-|\/tmp|INFILE|block_size|While executing|file\/uri|\.cpp/);
    expect(text.length).toBeLessThan(3000);
    expect(await house.query(`SELECT count() FROM ${table}`)).toBe('0\n');
    expect(await filesUnder(`${house.data}/storage/default/parts`)).toEqual(objects);
    return text;
  }

  const lines = {
    CSV: (amount) => `1,${amount},n\n`,
    TSV: (amount) => `1\t${amount}\tn\n`,
    JSONEachRow: (amount) => `{"id":1,"amount":"${amount}"}\n`,
    JSONCompactEachRow: (amount) => `[1,"${amount}",null]\n`,
    Values: (amount) => `(1, ${amount === 2 ? 2 : `'${amount}'`}, 'a longer note'),`,
  };
  const places = [
    [0, 5],
    [5, 0],
    [2_200_000, 100_000],
  ];

  describe.each(Object.entries(lines))('%s', (format, line) => {
    test.each(places)('a bad value after %i rows', async (before, after) => {
      const text = await refused(format, line(2).repeat(before) + line('oops') + line(2).repeat(after));
      expect(text).toMatch(new RegExp(`row ${before + 1}\\b`, 'i'));
      expect(text).toMatch(/(column|key) amount/);
    });

    test('a body that ends inside a row', async () => {
      expect(await refused(format, line(2).repeat(3) + line(2).slice(0, format.endsWith('SV') ? 1 : 4))).toMatch(
        /row 4\b|last row/i,
      );
    });
  });

  test.each(['Parquet', 'Native', 'Arrow'])('a value of the wrong type in %s', async (format) => {
    const body = await exported(rows(100_000, "if(number = 70000, 'oops', '1')"), format);
    const text = await refused(format, body);
    expect(text).toMatch(/oops/);
    expect(text).toMatch(/amount/);
  });

  test.each(['Parquet', 'Native', 'RowBinary', 'Arrow', 'ArrowStream', 'ORC', 'Avro', 'JSON', 'JSONCompact'])(
    '%s that is cut short, or is something else',
    async (format) => {
      const body = await exported(rows(130_000), format);
      await refused(format, body.subarray(0, body.length >> 1));
      await refused(format, body.subarray(0, 103));
      await refused(format, Buffer.alloc(200, 'not this format\xff', 'latin1'));
    },
  );

  test('Parquet with damaged pages or a damaged footer', async () => {
    const body = await exported(rows(130_000), 'Parquet');
    for (const start of [4, 5000, body.length - 300, body.length - 70]) {
      await refused('Parquet', Buffer.from(body).fill(0xee, start, start + 64));
    }
  });

  test.each([
    ['CSVWithNames', 'id;amount;note\n1;2;n\n', /separator is ';'/],
    ['CSVWithNames', 'Sales in May\nid,amount,note\n1,2,n\n', /names none of the columns/],
    ['CSVWithNames', 'id,amount_,note\n1,2,n\n', /'amount_' where the table has the column 'amount'/],
    ['CSV', '-1,2,n', /at row 1, column id/],
    ['CSV', '1,2,n\n1,2.5', /at row 2, column amount/],
    ['CSV', '1,2,"open\n3,4,n\n', /ends inside the quoted value that starts with "open/],
    ['TSVWithNames', 'id,amount,note\n1,2,n\n', /separator is ','/],
    ['JSONEachRow', '{"data":{"id":1}}\n', /none of the columns/],
    ['JSONEachRow', '{"id":1,"amount ":2}\n', /'amount ' where the table has the column 'amount'/],
    ['Values', "(1, 2, 'n'), (1, 2)", /row 2/],
    ['Values', "(1, 2, 'n'), (1, 2, 'n', 4)", /row 2/],
    ['Values', "(1, 2, 'n'), (1, intDiv(1, 0), 'n')", /row 2, column amount/],
    ['Values', "(1, 2, 'n'), (1, 2, 'n'), ([], 2, 'n')", /row 3, column id/],
    ['Values', "(1, 2, 'n'); (1, 2, 'n')", /row 2/],
  ])('%s that would be misread: %j', async (format, body, message) => {
    expect(await refused(format, body)).toMatch(message);
  });

  test.each(['Parquet', 'Arrow', 'ORC'])('%s with none of the columns', async (format) => {
    expect(await refused(format, await exported('SELECT 1 AS other', format))).toMatch(/none of the columns/);
  });

  test.each([
    [`SELECT '${'x'.repeat(300_000)}'`, /Max query size/i],
    [`SELECT ${'('.repeat(20_000)}1${')'.repeat(20_000)}`, /TOO_DEEP/],
    [`SELECT 1${'+1'.repeat(50_000)}`, /TOO_DEEP/],
    [`SELECT * FROM ${'(SELECT * FROM '.repeat(5000)}t${')'.repeat(5000)}`, /TOO_DEEP/],
    [`INSERT INTO t1 VALUES (${'abs('.repeat(20_000)}1${')'.repeat(20_000)}, 1, '')`, /TOO_DEEP/],
    [`INSERT INTO t1 VALUES (${'['.repeat(20_000)}1${']'.repeat(20_000)}, 1, '')`, /TOO_DEEP/],
  ])('SQL that is too long or too deep, case %#', async (sql, message) => {
    const { status, text } = await house.request(sql.replace('INTO t1', `INTO ${table}`));
    expect([status, text]).toEqual([400, expect.stringMatching(message)]);
  });
});

describe('over HTTP', () => {
  test('ping, GET, the database, and the format', async () => {
    expect(await (await fetch(`${house.url}/ping`)).text()).toBe('Ok.\n');
    const response = await fetch(
      `${house.url}/?query=SELECT+currentDatabase()+AS+d&database=system&default_format=CSV`,
    );
    expect(await response.text()).toBe('"system"\n');
    expect(response.headers.get('content-type')).toMatch(/^text\/csv/);
    expect(await house.query('SELECT', { body: '1;', query_id: 'mine' })).toBe('1\n');
    expect((await house.request('SELECT 1', { database: 'nowhere' })).headers.get('x-clickhouse-exception-code')).toBe(
      '81',
    );
  });

  test('the use_* settings and the route', async () => {
    const table = await newTable(columns);
    await house.query(`INSERT INTO ${table} ${rows(100)}`);
    const sql = `SELECT sum(amount) FROM ${table} WHERE id > 1`;
    const answer = async (clause: string, settings = {}) => {
      const { route, text } = await house.request(sql + clause, settings);
      return `${route} ${text}`;
    };
    expect(await answer('', { use_cubes: 0, use_result_cache: 0 })).toBe('compiled 4459\n');
    expect(await answer('', { use_compiled_engine: 0 })).toBe('kernel 4459\n');
    expect(await answer(' SETTINGS use_compiled_engine = 0')).toBe('kernel 4459\n');
    expect(await answer(' SETTINGS use_compiled_engine = 1', { use_compiled_engine: 0 })).toBe('compiled 4459\n');
    expect(await answer('', { use_cubes: 'maybe' })).toMatch(/use_cubes takes 0 or 1/);
  });

  test('the official client', async () => {
    const table = await newTable(columns);
    const client = createClient({
      url: house.url,
      compression: { request: true, response: true },
      log: { level: 127 },
    });
    const values = [1, 2].map((id) => ({ id, amount: -id, note: 'é\n' }));
    expect((await client.ping()).success).toBe(true);
    const { summary } = await client.insert({ table, values: Readable.from(values), format: 'JSONEachRow' });
    expect(summary?.written_rows).toBe('2');
    await client.insert({ table, values: [[3]], columns: ['id'] });
    const result = await (await client.query({ query: `SELECT * FROM ${table} ORDER BY id` })).json();
    expect(result.data).toEqual([...values, { id: 3, amount: 0, note: null }]);
    await expect(client.command({ query: 'DROP TABLE nowhere' })).rejects.toMatchObject({ type: 'UNKNOWN_TABLE' });
    await client.close();
  });
});

test('lines that end with a carriage return alone load as CSV, and are refused as TSV', async () => {
  await house.query('CREATE TABLE returns (id UInt8, name String) ENGINE = MergeTree ORDER BY id');
  await house.query('INSERT INTO returns FORMAT CSVWithNames', { body: 'id,name\r1,a\r2,b\r' });
  await house.query('INSERT INTO returns FORMAT CSV', { body: '3,c\r4,d' });
  await house.query('INSERT INTO returns FORMAT CSV', { body: '5,"e\rf"\n' });
  const refused = await house.request('INSERT INTO returns FORMAT TSVWithNames', { body: 'id\tname\r6\tg\r' });
  expect([refused.status, refused.text]).toEqual([400, expect.stringContaining('carriage return')]);
  expect(await house.query('SELECT * FROM returns ORDER BY id')).toBe('1\ta\n2\tb\n3\tc\n4\td\n5\te\\rf\n');
});
