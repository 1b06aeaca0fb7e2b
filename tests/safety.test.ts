/** Every attempt here aims at a canary file and a loopback server that the test sets up. */
import { once } from 'node:events';
import { readdir, rm, writeFile } from 'node:fs/promises';
import { createServer, get } from 'node:http';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startWarehouse, temporaryFolder, type Warehouse } from './support/warehouse.ts';

const secret = 'canary-contents';
const folder = await temporaryFolder();
const canary = join(folder, 'canary.txt');
const written = join(folder, 'written');
let calls = 0;
const listener = createServer((_, response) => response.end(secret)).on('connection', () => calls++);
await once(listener.listen(0, '127.0.0.1'), 'listening');
const address = `127.0.0.1:${listener.address().port}`;
const url = `http://${address}/x`;
const read = `file('${canary}')`;
const quoted = (sql: string) => `'${sql.replace(/['\\]/g, '\\$&')}'`;
const structure = quoted(`a String DEFAULT ${read}`);

let house: Warehouse;
beforeAll(async () => {
  await writeFile(canary, secret);
  house = await startWarehouse();
  await house.query('CREATE TABLE t (s String) PARTITION BY s ORDER BY s');
  await house.query(`INSERT INTO t VALUES ('${canary}')`);
});
afterAll(async () => {
  await house.stop();
  listener.close();
  await rm(folder, { recursive: true });
});

async function expectRefused(sql: string, options = {}) {
  const { status, text } = await house.request(sql, options);
  expect(text).not.toContain(secret);
  expect(status, text).not.toBe(200);
  expect(status, text).not.toBe(500);
  expect(calls).toBe(0);
  expect(await readdir(folder)).toEqual(['canary.txt']);
}

const titled = (statements: string[]) =>
  statements.map((sql) => [sql.replaceAll(folder, '').replaceAll(address, 'listener'), sql]);

describe('SQL reaches no file, program or host', () => {
  const tableFunctions = [
    `file('${canary}', 'LineAsString')`,
    `FILE('${canary}', 'LineAsString')`,
    `url('${url}', 'LineAsString')`,
    `s3('${url}/key', NOSIGN, 'LineAsString')`,
    `remote('${address}', system.one)`,
    `mysql('${address}', 'd', 't', 'u', 'p')`,
    `executable('touch ${written}', 'LineAsString', 'a String')`,
    `filesystem('${folder}')`,
    `loop(file('${canary}', 'LineAsString'))`,
    `merge('system', '^disks$')`,
    `view(SELECT ${read})`,
    `values('a String', ${read})`,
    `values(${structure}, NULL)`,
    `numbers(length(${read}))`,
    `format(JSONEachRow, ${structure}, '{}')`,
    `format(JSONEachRow, concat(${structure}, ''), '{}')`,
    `format(Values, 'a String', ${quoted(`(${read})`)})`,
    `format(Values, ${quoted(`(${read})`)})`,
    `generateRandom(${structure})`,
    `null(${structure})`,
    `eval(${quoted(`SELECT ${read}`)})`,
  ];
  test.each(titled(tableFunctions))('%s', async (_, source) => {
    await expectRefused(`SELECT * FROM ${source} LIMIT 1`);
    await expectRefused(`SELECT 'x' IN ${source}`);
    await expectRefused(`WITH ${source} AS source SELECT 'x' IN source`);
    const name = source.slice(0, source.indexOf('('));
    await expectRefused(`SELECT 'x' IN ${source} FROM (WITH (x -> x) AS \`${name}\` SELECT 1)`);
    await expectRefused(`INSERT INTO t SELECT * FROM ${source} LIMIT 1`);
    await expectRefused(`INSERT INTO t VALUES (toString('x' IN ${source}))`);
  });

  const table = 'CREATE TABLE bad';
  test.each(
    titled([
      `SELECT ${read}`,
      `SELECT \`file\`('${canary}')`,
      `SELECT "fil\\x65"('${canary}')`,
      `SELECT FILE('${canary}')`,
      `WITH (x -> x) AS file SELECT ${read}`,
      'SELECT arrayMap(file, [s]) FROM t',
      'SELECT arrayMap((file AS f), [s]) FROM t',
      'SELECT arrayMap(x -> file(x), [s]) FROM t',
      'WITH file AS f SELECT arrayMap(f, [s]) FROM t',
      'WITH file AS f SELECT f(s) FROM t',
      'WITH (f, x) -> f(x) AS g SELECT g(file, s) FROM t',
      'WITH (f, x) -> arrayMap(f, [x]) AS g SELECT g(file, s) FROM t',
      'SELECT * APPLY file FROM t',
      'SELECT * APPLY (x -> file(x)) FROM t',
      'SELECT * REPLACE (file(s) AS s) FROM t',
      "SELECT arrayReduce('file', [s]) FROM t",
      `SELECT arrayReduce(${quoted(`groupConcat(${read})`)}, ['a', 'b'])`,
      `SELECT arrayReduceInRanges(${quoted(`groupConcat(${read})`)}, [(1, 2)], ['a', 'b'])`,
      `SELECT initializeAggregation(${quoted(`groupConcatState(${read})`)}, 'a')`,
      `WITH ${quoted(`groupConcat(${read})`)} AS f SELECT arrayReduce(f, ['a', 'b'])`,
      `INSERT INTO t VALUES (arrayReduce(${quoted(`groupConcat(${read})`)}, ['a', 'b']))`,
      `SELECT defaultValueOfTypeName(${quoted(`AggregateFunction(groupConcat(${read}), String)`)})`,
      "SELECT count(DISTINCT s) FROM t SETTINGS count_distinct_implementation = 'file'",
      `SELECT groupConcat(${read})(s) FROM t`,
      `SELECT CAST('', ${quoted(`String DEFAULT ${read}`)})`,
      `SELECT sum(1) OVER (ORDER BY ${read})`,
      `SELECT 1 ORDER BY 1 WITH FILL TO length(${read})`,
      `SELECT 1 LIMIT length(${read})`,
      `SELECT 1 UNION ALL SELECT length(${read})`,
      `SELECT hasColumnInTable('${address}', 'system', 'one', 'dummy')`,
      `SELECT catboostEvaluate('${canary}', 1)`,
      `SELECT * FROM '${canary}'`,
      `SELECT * FROM \`${canary}\``,
      `SELECT 'x' IN \`${canary}\``,
      `WITH a AS (SELECT * FROM \`${canary}\`), \`${canary}\` AS (SELECT * FROM a) SELECT * FROM a`,
      `WITH RECURSIVE \`${canary}\` AS (SELECT * FROM \`${canary}\`) SELECT * FROM \`${canary}\``,
      `SELECT 1 INTO OUTFILE '${written}'`,
      `INSERT INTO t FROM INFILE '${canary}' FORMAT LineAsString`,
      `INSERT INTO FUNCTION file('${written}', 'CSV') SELECT 1`,
      `INSERT INTO t VALUES (${read})`,
      `INSERT INTO t VALUES ('a'), (/* ' */ ${read} /* ' */)`,
      `INSERT INTO t VALUES ('a\\\\'), (${read})`,
      `INSERT INTO t VALUES ($$'$$ || ${read} || $$'$$)`,
      `INSERT INTO t VALUES (# '\n${read} # '\n)`,
      `INSERT INTO t VALUES ((SELECT ${read}))`,
      `INSERT INTO t FORMAT values (${read})`,
      `${table} (a String DEFAULT ${read}) ORDER BY a`,
      `${table} (a String, b MATERIALIZED file(a)) ORDER BY a`,
      `${table} (a String, b ALIAS arrayMap(file, [a])) ORDER BY a`,
      `${table} (a String, b String EPHEMERAL ${read}) ORDER BY a`,
      `${table} (a String) ORDER BY file(a)`,
      `${table} (a String) PARTITION BY file(a) ORDER BY a`,
      `${table} (a String, INDEX i file(a) TYPE minmax) ORDER BY a`,
      `${table} (a String, INDEX i a TYPE text(tokenizer = splitByNonAlpha, preprocessor = file(a))) ORDER BY a`,
      `${table} (a String, CONSTRAINT c CHECK file(a) = '') ORDER BY a`,
      `${table} (a String, PROJECTION p (SELECT file(a) ORDER BY a)) ORDER BY a`,
      `${table} (a String CODEC(ZSTD(length(${read})))) ORDER BY a`,
      `${table} (a Date) ORDER BY a TTL a + length(${read})`,
      `${table} (a String) ORDER BY a SETTINGS disk = disk(type = local, path = '${written}/')`,
      `${table} (a String) ORDER BY a SETTINGS table_disk = 1`,
      `${table} (a String) ENGINE = File(LineAsString, '${canary}')`,
      `${table} (a String) ENGINE = URL('${url}', LineAsString)`,
      `${table} (a String) ORDER BY a AS SELECT ${read}`,
      `${table} AS url('${url}', LineAsString)`,
      `CREATE DATABASE bad ENGINE = Filesystem('${folder}')`,
      'CREATE DATABASE bad ENGINE = Filesystem',
      `DESCRIBE url('${url}', CSV)`,
      `DESCRIBE (SELECT ${read})`,
      `EXPLAIN SELECT ${read}`,
      `EXPLAIN QUERY TREE SELECT * FROM url('${url}', CSV)`,
      `SELECT * FROM (EXPLAIN SELECT ${read})`,
      `OPTIMIZE TABLE t PARTITION ${read}`,
      `SHOW TABLES WHERE ${read} != ''`,
      `SHOW DATABASES LIMIT length(${read})`,
      `BACKUP TABLE t TO File('${written}')`,
      'SELECT * FROM system.disks',
      "SELECT 'x' IN system.user_directories",
      'SELECT 1 IN system.contributors',
      "WITH system.contributors AS c SELECT 'x' IN c",
      `${table} (a String, b DEFAULT a IN system.contributors) ORDER BY a`,
    ]),
  )('%s', (_, sql) => expectRefused(sql));

  test.each([
    "SELECT 'x' IN contributors",
    'WITH RECURSIVE disks AS (SELECT * FROM disks) SELECT * FROM disks',
    'WITH a AS (SELECT * FROM disks), disks AS (SELECT * FROM a) SELECT * FROM disks',
    "INSERT INTO default.t VALUES (toString('x' IN contributors))",
  ])('in the database system: %s', (sql) => expectRefused(sql, { database: 'system' }));

  test.each([
    ['format_template_resultset', canary],
    ['format_schema', canary],
    ['output_format_schema', written],
    ['input_format_record_errors_file_path', written],
    ['format_avro_schema_registry_url', url],
    ['additional_result_filter', `throwIf(1, ${read})`],
    ['parallel_replicas_custom_key', read],
    ['allow_introspection_functions', '1'],
    ['dialect', 'kusto'],
  ])('the setting %s', async (name, value) => {
    const clause = `SETTINGS ${name} = ${quoted(value)}`;
    await expectRefused('SELECT 1', { [name]: value });
    await expectRefused(`SELECT 1 ${clause}`);
    await expectRefused(`SELECT 1 FORMAT CSV ${clause}`);
    await expectRefused(`SELECT * FROM (SELECT 1 ${clause})`);
    await expectRefused(`INSERT INTO t ${clause} VALUES ('a')`);
    await expectRefused(`CREATE TABLE bad (a String) ORDER BY a ${clause}`);
  });

  test('a filter in additional_table_filters', () =>
    expectRefused('SELECT * FROM t', { additional_table_filters: `{'t': ${quoted(`throwIf(1, ${read})`)}}` }));

  test('the same words are fine as names and as data', async () => {
    await house.query('CREATE TABLE words (file String, url String, system Nested(name String)) ORDER BY file');
    await house.query(`INSERT INTO words VALUES (${quoted(read)}, 'u', ['n'])`);
    expect(await house.query("SELECT file, url FROM words WHERE url IN (format('{}', 'u'), 'v') FORMAT TSVRaw")).toBe(
      `${read}\tu\n`,
    );
  });
});

describe('the door', () => {
  const statusOf = async (headers: object) => {
    const [response] = await once(get(`${house.url}/?query=SELECT+1`, { headers }), 'response');
    return response.resume().statusCode;
  };

  test('listens on loopback, and nowhere else without a password', async () => {
    expect(new URL(house.url).hostname).toBe('127.0.0.1');
    await expect(startWarehouse({ args: ['--host', '0.0.0.0'] })).rejects.toThrow('CUBEHOUSE_ADMIN_PASSWORD');
  });

  test('refuses other web pages', async () => {
    const { host, port } = new URL(house.url);
    expect(await statusOf({ origin: `http://${host}` })).toBe(200);
    expect(await statusOf({ host: `localhost:${port}` })).toBe(200);
    for (const headers of [
      { origin: 'http://page.example' },
      { origin: 'null' },
      { origin: 'http://127.0.0.1:1' },
      { host: 'page.example' },
      { host: `127.0.0.1.page.example:${port}` },
      { host: 'page.example', origin: 'http://page.example' },
      { 'sec-fetch-site': 'cross-site' },
    ]) {
      expect(await statusOf(headers), JSON.stringify(headers)).toBe(403);
    }
  });

  test.each([
    "INSERT INTO t VALUES ('a')",
    'DROP TABLE t',
    'OPTIMIZE TABLE t',
    'CREATE DATABASE d',
    'DROP DATABASE IF EXISTS d',
    'CREATE TABLE u AS t',
  ])('GET cannot %s', async (query) => {
    const response = await fetch(`${house.url}/?${new URLSearchParams({ query, readonly: '0' })}`);
    expect(await response.text()).toContain('(READONLY)');
  });

  test('asks for the password once there is one', async () => {
    const guarded = await startWarehouse({ env: { CUBEHOUSE_ADMIN_PASSWORD: 'sésame' } });
    try {
      expect((await guarded.request('SELECT 1')).status).toBe(403);
      expect((await guarded.request('SELECT 1', { password: 'sesame' })).status).toBe(403);
      expect((await guarded.request('SELECT 1', { user: 'other', password: 'sésame' })).status).toBe(403);
      expect(await guarded.query('SELECT 1', { password: 'sésame' })).toBe('1\n');
    } finally {
      await guarded.stop();
    }
  });
});
