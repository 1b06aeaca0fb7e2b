import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { openOracle } from './support/oracle.ts';
import { startWarehouse, type Warehouse } from './support/warehouse.ts';

let house: Warehouse;
const oracle = openOracle();

const setup = [
  `CREATE TABLE t (id UInt32, s String, at DateTime, twice UInt64 MATERIALIZED id * 2)
     ENGINE = MergeTree PARTITION BY intDiv(id, 10) ORDER BY id`,
  "INSERT INTO t SELECT number, 'v' || toString(number % 3), 1700000000 + number * 3600 FROM numbers(40)",
  'CREATE TABLE u (id UInt32, name String) ENGINE = MergeTree ORDER BY id',
  "INSERT INTO u VALUES (1, 'one'), (2, 'two'), (35, 'many')",
  'CREATE VIEW keys AS SELECT id FROM u',
  'CREATE DATABASE other',
];

beforeAll(async () => {
  house = await startWarehouse();
  for (const sql of setup) await Promise.all([house.query(sql), oracle.query(sql)]);
});

afterAll(async () => {
  oracle.close();
  await house.stop();
});

function newSession(options = {}) {
  const session_id = randomUUID();
  return (sql: string, more = {}) => house.query(sql, { session_id, ...options, ...more });
}

/** The result with its names and types, or the name of the error. */
const outcome = (result: Promise<string | Buffer>) =>
  result.then(String, (error) => /\(([A-Z_]{5,})\)/.exec(error.message)?.[1] ?? error.message);
const format = 'TSVWithNamesAndTypes';

describe('a session', () => {
  test('keeps SET, under the request and the statement, and apart from other sessions', async () => {
    const run = newSession();
    const read = "SELECT getSetting('max_block_size')";
    const usual = await run(read);
    await run('SET max_block_size = 11');
    expect(await run(read)).toBe('11\n');
    expect(await run(read, { max_block_size: 12 })).toBe('12\n');
    expect(await run(`${read} SETTINGS max_block_size = 13`, { max_block_size: 12 })).toBe('13\n');
    expect(await run(`${read} SETTINGS max_block_size = DEFAULT`)).toBe(usual);
    expect(await newSession()(read)).toBe(usual);
    await run('SET max_block_size = DEFAULT');
    expect(await run(read)).toBe(usual);
  });

  test.each([
    ["SET join_use_nulls = 1, max_threads = 'many'", 'max_threads'],
    ['SET join_use_nulls = 1, no_such = 1', 'UNKNOWN_SETTING'],
    ["SET join_use_nulls = 1, session_timezone = 'Mars'", 'Invalid time zone'],
    ["SET join_use_nulls = 1, warehouse = 'nowhere'", 'nowhere'],
    ["SET join_use_nulls = 1, additional_table_filters = {'t': 'id >'}", 'additional_table_filters'],
    ["SET join_use_nulls = 1, format_schema = 'x'", 'Setting format_schema is not allowed'],
    ["SET join_use_nulls = 1, profile = 'web'", 'THERE_IS_NO_PROFILE'],
    ['SET ROLE admin', 'UNKNOWN_ROLE'],
    ['USE nowhere', 'UNKNOWN_DATABASE'],
  ])('is left as it was by %s', async (sql, error) => {
    const run = newSession();
    await expect(run(sql)).rejects.toThrow(error);
    expect(await run("SELECT getSetting('join_use_nulls'), currentDatabase()")).toBe('false\tdefault\n');
  });

  test('keeps USE, which a request can override, and outlives its database', async () => {
    const run = newSession();
    await run('CREATE DATABASE brief');
    await run('USE brief', { database: 'other' });
    expect(await run('SELECT currentDatabase()', { database: 'other' })).toBe('other\n');
    expect(await run('SELECT currentDatabase()')).toBe('brief\n');
    await run('DROP DATABASE brief');
    await expect(run('SELECT * FROM t')).rejects.toThrow('UNKNOWN_DATABASE');
    await run('USE default');
    expect(await run('SELECT count() FROM t')).toBe('40\n');
  });

  test('ends after its timeout', async () => {
    const run = newSession({ session_timeout: 1 });
    await run('USE other');
    await vi.waitFor(async () => expect(await run('SELECT currentDatabase()')).toBe('default\n'), {
      interval: 1200,
      timeout: 10_000,
    });
  });

  test('cannot lift readonly or allow_ddl', async () => {
    const run = newSession();
    await run('SET allow_ddl = 0');
    await expect(run('DROP TABLE t')).rejects.toThrow('QUERY_IS_PROHIBITED');
    await expect(run('SET allow_ddl = 1')).rejects.toThrow('READONLY');
    await run('SET readonly = 2');
    await run('SET max_threads = 1');
    for (const sql of ["INSERT INTO u VALUES (9, '')", 'SET readonly = 0', 'SET readonly = DEFAULT'])
      await expect(run(sql)).rejects.toThrow('READONLY');
    await expect(run("INSERT INTO u VALUES (9, '')", { readonly: 0 })).rejects.toThrow('READONLY');
    await expect(house.query('SELECT 1 SETTINGS max_threads = 1', { profile: 'readonly' })).rejects.toThrow('READONLY');
  });

  test('feeds a materialized view all that INSERT SELECT stores', async () => {
    await house.query('CREATE TABLE fed (x UInt8) ORDER BY x');
    await house.query('CREATE MATERIALIZED VIEW tripled ORDER BY x AS SELECT x FROM fed ARRAY JOIN [1, 2, 3] AS n');
    await house.query('INSERT INTO fed SELECT number FROM numbers(5)', {
      limit: 2,
      additional_table_filters: "{'fed': '0'}",
    });
    expect(await house.query('SELECT count(), (SELECT count() FROM tripled) FROM fed')).toBe('2\t6\n');
  });

  test('stores every inserted row under settings that cut results short', async () => {
    const run = newSession();
    await run(
      "SET limit = 1, offset = 1, max_rows_to_read = 1, read_overflow_mode = 'break', create_if_not_exists = 1",
    );
    for (const _ of [1, 2]) await run('CREATE TABLE whole (x UInt8) ORDER BY x');
    await run('CREATE MATERIALIZED VIEW copied ORDER BY x AS SELECT x FROM whole');
    await run("SET additional_table_filters = {'whole': 'x = 1'}");
    await run('INSERT INTO whole VALUES (1), (1 + 1), (3)');
    await run('INSERT INTO whole FORMAT CSV\n4\n5\n');
    await run('OPTIMIZE TABLE whole FINAL');
    await run('DELETE FROM whole WHERE x = 2');
    expect(await house.query('SELECT sum(x), (SELECT sum(x) FROM copied) FROM whole')).toBe('13\t15\n');
  });
});

describe('a query parameter', () => {
  const values: Record<string, string[]> = {
    String: ['', "it's", 'a\\tb\\\\\\x41\\q', 'a\tb', '\\N', "'); DROP TABLE t; --", 'é'],
    UInt8: ['5', '300', '-3', '', 'x', '05'],
    Int64: ['-9223372036854775808', '1.5'],
    UInt64: ['18446744073709551615'],
    Float32: ['0.1', 'nan', '-inf'],
    'Decimal(9, 2)': ['1.50'],
    Bool: ['1', 'false'],
    Date: ['2024-02-29', 'today'],
    DateTime: ['1700000000', '2024-01-02 03:04:05'],
    "DateTime64(3, 'Asia/Tokyo')": ['1700000000.123', '2024-01-02 03:04:05.6'],
    'Nullable(UInt8)': ['\\N', 'x'],
    'Array(String)': ["['x','y\\'z']", '[]', '[file(1)]'],
    'Map(String, Array(Date))': ["{'k':['2024-01-01']}"],
    'Tuple(UInt8, String)': ["(1,'a')"],
    Identifier: ['dummy', 'no such', ''],
    Unheard: ['1'],
  };
  const cases = Object.entries(values).flatMap(([type, texts]) => texts.map((text) => [type, text]));

  test.each(cases)('of type %s reads %j as ClickHouse does', async (type, text) => {
    const sql = `SELECT {p:${type}}`;
    await oracle.query(`SET param_p = '${text.replace(/['\\]/g, '\\$&')}'`);
    const ours = house.query(sql, { param_p: text, default_format: format });
    expect(await outcome(ours)).toBe(await outcome(oracle.query(sql, format)));
  });

  test('is named when it is unset or bad', async () => {
    await expect(house.query('SELECT {who:String}')).rejects.toThrow('Substitution `who` is not set');
    await expect(house.query('SELECT {day:Date}', { param_day: 'x' })).rejects.toThrow("query parameter 'day'");
  });

  test('comes from SET too, and follows the time zone of the session', async () => {
    const run = newSession();
    await run("SET param_table = 'u', param_ids = [1, 35], param_at = '1970-01-02 09:00:00', param_n = 1");
    const sql = 'SELECT name FROM {table:Identifier} WHERE id IN {ids:Array(UInt32)} ORDER BY id LIMIT {n:UInt8}';
    expect(await run(sql)).toBe('one\n');
    expect(await run(sql, { param_n: 2 })).toBe('one\nmany\n');
    expect(await run("SELECT getSetting('max_threads') SETTINGS max_threads = {n:UInt8}")).toBe('1\n');
    await run("SET TIME ZONE 'Asia/Tokyo'");
    expect(await run('SELECT toUInt32({at:DateTime}), toUInt32({at:DateTime64(3)})')).toBe('86400\t86400\n');
    await run("SET param_all = '[''1970-01-01 09:00:01.5'']'");
    expect(await run('SELECT toString({all:Array(DateTime64(3))}[1])')).toBe('1970-01-01 09:00:01.500\n');
  });

  test('stays text in VALUES, and takes a long list', async () => {
    await house.query('CREATE TABLE notes (id UInt8, note String) ORDER BY id');
    const parameters = { param_id: 7, param_note: "x'), (8, 'y" };
    await house.query("INSERT INTO notes VALUES ({id:UInt8}, {note:String}), (9, '{id:UInt8}')", parameters);
    expect(await house.query('SELECT * FROM notes ORDER BY id FORMAT TSVRaw')).toBe("7\tx'), (8, 'y\n9\t{id:UInt8}\n");
    const param_ids = `[${Array.from({ length: 8000 }, () => `'${randomUUID()}'`)}]`;
    expect(await house.query('SELECT length({ids:Array(UUID)})', { param_ids })).toBe('8000\n');
  });

  test('leaves a query its pruning and the compiled engine', async () => {
    const sql = `SELECT s, count() FROM t WHERE at >= {from:DateTime} AND s IN {kinds:Array(String)}
      GROUP BY s ORDER BY s LIMIT {n:UInt32}`;
    const parameters = { param_from: 1700000000 + 30 * 3600, param_kinds: "['v0','v1']", param_n: 1 };
    expect(await house.request(sql, parameters)).toMatchObject({ route: 'compiled', text: 'v0\t4\n' });
    expect(await house.query(`EXPLAIN ${sql}`, parameters)).toContain('1 of 4 parts');
  });
});

describe('settings', () => {
  const filters = (map: string) => `SETTINGS additional_table_filters = {${map}}`;

  test.each([
    `SELECT count() FROM t ${filters("'t': 'id < 5'")}`,
    `SELECT sum(id) AS id FROM default.t WHERE s != 'v0' ${filters("'default.t': 't.id < 5 OR twice = 70'")}`,
    `SELECT count() FROM t AS a ${filters("'other.t': '0', 'a': 'arrayExists(x -> x = id, [1, 2])', 't': '0'")}`,
    `SELECT t.id, twice, name FROM t LEFT JOIN u ON t.id = u.id ORDER BY 1 ${filters("'t': 'id < 4', 'u': 'id > 1'")}`,
    `SELECT * FROM u ARRAY JOIN [1, 2] AS n ORDER BY id ${filters("'u': 'id = 2'")}`,
    `WITH t AS (SELECT id + 10 AS id FROM default.t) SELECT count() FROM t ${filters("'t': 'id < 5'")}`,
    `SELECT count() FROM t WHERE id IN (SELECT id FROM u) ${filters("'u': 'id < 5'")}`,
    `SELECT count() FROM t ${filters("'t': 'id IN (SELECT id FROM u)', 'u': 'id > 1'")}`,
    `SELECT count() FROM t ${filters("'t': 'id IN (SELECT id FROM t)'")}`,
    `SELECT (SELECT count() FROM t ${filters("'t': 'id < 5'")}) AS n, count() FROM t`,
    `SELECT count() FROM t ${filters("'t': 'id IN keys'")}`,
    `SELECT default.t.id AS n FROM t JOIN u ON t.id = u.id ${filters("'t': 'id < 2'")}`,
    `SELECT count(), 1 AS z FROM t ${filters("'t': 'z = 1'")}`,
    `SELECT count() FROM numbers(9) AS n ${filters("'n': 'number < 2'")}`,
    "SELECT s, count() AS n FROM t GROUP BY s ORDER BY s SETTINGS additional_result_filter = 'n > 13'",
    `DESCRIBE format(JSONEachRow, '{"x": 1, "y": 2}') SETTINGS schema_inference_hints = 'x UInt8'`,
    'SELECT id FROM t ORDER BY id SETTINGS limit = 2, offset = 3',
    'SELECT id FROM t ORDER BY id LIMIT 5 OFFSET 1 SETTINGS limit = 3, offset = 3',
    'SELECT id FROM t ORDER BY id LIMIT 2 SETTINGS offset = 3',
    'SELECT s, count() FROM t GROUP BY s ORDER BY s SETTINGS extremes = 1',
    'SELECT s, count() FROM t GROUP BY s SETTINGS max_result_rows = 2',
    "SELECT toDate(at) AS d, count() FROM t GROUP BY d ORDER BY d SETTINGS session_timezone = 'Asia/Tokyo'",
    "SELECT formatDateTime(max(at), '%M') FROM t SETTINGS compatibility = '22.8'",
    "SELECT getSetting('log_comment'), getSetting('mutations_sync') SETTINGS log_comment = 'x', mutations_sync = 2",
  ])('%s', async (sql) => {
    const ours = house.query(sql, { default_format: format });
    expect(await outcome(ours)).toBe(await outcome(oracle.query(sql, format)));
  });

  test('a table filter from the URL prunes parts, on the compiled engine', async () => {
    const settings = { additional_table_filters: "{'t': 'id >= 35'}", limit: 10, session_timezone: 'UTC' };
    expect(await house.request('SELECT sum(id) FROM t', settings)).toMatchObject({ route: 'compiled', text: '185\n' });
    expect(await house.query('EXPLAIN SELECT sum(id) FROM t', { ...settings, limit: 0 })).toContain('1 of 4 parts');
  });

  test.each([
    { additional_table_filters: "{'t': 'length(file(\\'x\\')) > 0'}" },
    { additional_result_filter: "length(file('x')) > 0" },
    { format_template_row: 'x' },
    { max_table_size_to_drop: 1 },
    { apply_deleted_mask: 0 },
    { enable_analyzer: 0 },
  ])('refuses %j', async (settings) => {
    await expect(house.query('SELECT count() FROM t', settings)).rejects.toThrow('ACCESS_DENIED');
  });

  test('a table filter reaches the table behind a Distributed one', async () => {
    await house.query('CREATE TABLE spread AS u ENGINE = Distributed(default, default, u)');
    expect(await house.query(`SELECT id FROM spread ${filters("'spread': 'id > 1', 'u': 'id < 9'")}`)).toBe('2\n');
  });

  test('a view reads the settings of its reader', async () => {
    await house.query("CREATE VIEW mine AS SELECT name FROM u WHERE id = getSettingOrDefault('SQL_id', 1)");
    expect(await house.query('SELECT name FROM mine', { SQL_id: 2 })).toBe('two\n');
  });

  test("getSetting reads Cubehouse's own settings, and the user's", async () => {
    const sql = "SELECT getSetting('use_cubes'), getSetting('SQL_tenant'), getSettingOrDefault('SQL_other', 3)";
    expect(await house.query(`${sql} SETTINGS use_cubes = 0, SQL_tenant = 7`)).toBe('false\t7\t3\n');
  });
});
