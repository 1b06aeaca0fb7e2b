import { PassThrough } from 'node:stream';
import { afterAll, beforeAll, beforeEach, describe, expect, test, vi } from 'vitest';
import { startWarehouse, type Warehouse } from './support/warehouse.ts';

let house: Warehouse;
let database: string;
let databases = 0;
beforeAll(async () => {
  house = await startWarehouse({ args: ['--merges', '1'] });
});
afterAll(() => house.stop());
beforeEach(async () => {
  database = `d${++databases}`;
  await house.query(`CREATE DATABASE ${database}`);
});

/** Runs each statement, and gives the last one's rows on one line. */
async function run(script: string, options = {}) {
  let text = '';
  for (const sql of script.split(';')) text = await house.query(sql, { database, ...options });
  return text.trim().replaceAll('\t', ' ').replaceAll('\n', ', ');
}

const errorOf = async (sql: string, options = {}) => (await house.request(sql, { database, ...options })).text;

describe('materialized views', () => {
  test('see rows as they arrive, with defaults, before the source folds them', async () => {
    await run(`CREATE TABLE src (k UInt8, raw String EPHEMERAL, s String DEFAULT upper(raw), n UInt8 MATERIALIZED k + 1)
        ENGINE = ReplacingMergeTree ORDER BY k;
      CREATE MATERIALIZED VIEW seen ENGINE = Log AS SELECT k, s, n FROM src;
      INSERT INTO src (k, raw) VALUES (2, 'a'), (1, 'b'), (2, 'c')`);
    expect(await run('SELECT * FROM seen')).toBe('2 A 3, 1 B 2, 2 C 3');
    expect(await run('SELECT * FROM src ORDER BY k')).toBe('1 B, 2 C');
  });

  test('cascade, join, call dictionaries, and commit once', async () => {
    await run(`CREATE TABLE src (k UInt64) ENGINE = Null;
      CREATE TABLE front AS src ENGINE = Distributed(any, currentDatabase(), src);
      CREATE TABLE names (k UInt64, name String) ORDER BY k AS SELECT 1, 'one';
      CREATE DICTIONARY dict (k UInt64, name String) PRIMARY KEY k SOURCE(CLICKHOUSE(TABLE names)) LAYOUT(HASHED()) LIFETIME(0);
      CREATE TABLE wide (k UInt64, name String, again String, own String DEFAULT 'own') ORDER BY k;
      CREATE MATERIALIZED VIEW widen TO wide AS SELECT dictGet(dict, 'name', k) AS again, k, name FROM src JOIN names USING k;
      CREATE MATERIALIZED VIEW counts ENGINE = SummingMergeTree ORDER BY name AS SELECT name, count() AS n FROM wide GROUP BY name`);
    const version = async (sql: string) =>
      Number((await house.request(sql, { database })).headers.get('x-cubehouse-version'));
    const before = await version('SELECT count() FROM wide');
    expect(await version('INSERT INTO front VALUES (1), (1), (2)')).toBe(before + 1);
    await run("INSERT INTO names VALUES (2, 'two'); INSERT INTO src SELECT k FROM names WHERE k = 2");
    expect(await run('SELECT DISTINCT * FROM wide ORDER BY k')).toBe('1 one one own, 2 two two own');
    expect(await run('SELECT * FROM counts FINAL ORDER BY name')).toBe('one 2, two 1');
    expect(await run('SELECT count() FROM src')).toBe('0');
  });

  test('an insert that a view refuses stores nothing, and fails alone', async () => {
    await run(`CREATE TABLE src (k UInt8) ORDER BY k;
      CREATE MATERIALIZED VIEW good ORDER BY k AS SELECT k FROM src;
      CREATE MATERIALIZED VIEW picky ORDER BY k AS SELECT k FROM src WHERE NOT throwIf(k = 5) AND k > 100`);
    const keys = [1, 2, 3, 4, 5, 6, 7, 8];
    const answers = await Promise.all(keys.map((k) => errorOf(`INSERT INTO src VALUES (${k}), (0)`)));
    expect(keys.filter((_, index) => answers[index] !== '')).toEqual([5]);
    expect(answers[4]).toContain(`${database}.picky`);
    for (const table of ['src', 'good']) expect(await run(`SELECT count(), sum(k) FROM ${table}`)).toBe('14 31');
  });

  test('lone inserts, groups and failures can follow each other', async () => {
    await run(`CREATE TABLE src (k UInt32) ORDER BY k SETTINGS non_replicated_deduplication_window = 100;
      CREATE MATERIALIZED VIEW total ENGINE = SummingMergeTree ORDER BY () AS SELECT sum(k) AS k FROM src`);
    const insert = (value: number | string) => errorOf(`INSERT INTO src VALUES (${value})`);
    for (const values of [[1], [2], ["'x'"], [3], [4, 5, 6], [7], [7], [8, "'x'", 9], [10]])
      await Promise.all(values.map(insert));
    expect(await run('SELECT count(), sum(k), (SELECT sum(k) FROM total) FROM src')).toBe('10 55 55');
    expect(await run('SELECT k FROM src WHERE k = 2 OR k > 9 ORDER BY k')).toBe('2, 10');
  });

  test("an INSERT SELECT's settings do not cut a view short", async () => {
    await run(`CREATE TABLE src (k UInt8) ORDER BY k;
      CREATE MATERIALIZED VIEW many ORDER BY k AS SELECT k FROM src ARRAY JOIN range(5) AS copy;
      INSERT INTO src SELECT number FROM numbers(9) SETTINGS limit = 2`);
    await run('INSERT INTO src SELECT 7', { limit: 2, additional_table_filters: "{'src': 'k = 0'}" });
    expect(await run('SELECT count() FROM many')).toBe(String(5 * Number(await run('SELECT count() FROM src'))));
  });

  test('belong to the transaction of their insert', async () => {
    await run('CREATE TABLE src (k UInt8) ORDER BY k; CREATE MATERIALIZED VIEW copy ORDER BY k AS SELECT k FROM src');
    const session = { session_id: database };
    expect(await run('BEGIN; INSERT INTO src VALUES (1); SELECT * FROM copy', session)).toBe('1');
    expect(await run('SELECT * FROM copy')).toBe('');
    await run('ROLLBACK; BEGIN; INSERT INTO src VALUES (2)', session);
    await run('CREATE MATERIALIZED VIEW late ORDER BY k POPULATE AS SELECT k FROM src');
    await run('COMMIT', session);
    expect(await run('SELECT * FROM copy UNION ALL SELECT * FROM late')).toBe('2, 2');
  });

  test('POPULATE under ingest gets each row once', async () => {
    await run('CREATE TABLE src (k UInt32) ORDER BY k');
    let inserted = 0;
    let isOver = false;
    const ingest = async () => {
      while (!isOver) await run(`INSERT INTO src VALUES (${++inserted})`);
    };
    const writers = [ingest(), ingest(), ingest()];
    await vi.waitFor(() => expect(inserted).toBeGreaterThan(12), { timeout: 30_000 });
    for (const name of ['one', 'two'])
      await run(`CREATE MATERIALIZED VIEW ${name} ORDER BY k POPULATE AS SELECT k FROM src`);
    isOver = true;
    await Promise.all(writers);
    for (const table of ['src', 'one', 'two'])
      expect(await run(`SELECT count(), uniqExact(k) FROM ${table}`)).toBe(`${inserted} ${inserted}`);
  });

  test('a long insert feeds a view made meanwhile, and outlives one that is dropped', async () => {
    await run('CREATE TABLE src (s String) ORDER BY s; CREATE MATERIALIZED VIEW old ORDER BY s AS SELECT s FROM src');
    const body = new PassThrough();
    const insert = house.query('INSERT INTO src FORMAT TSV', { database, body, query_id: 'long' });
    body.write(`${'x'.repeat(999)}\n`.repeat(2000));
    const running = "SELECT count() FROM system.processes WHERE query_id = 'long'";
    await vi.waitFor(async () => expect(await run(running)).toBe('1'), { timeout: 30_000 });
    await run('DROP VIEW old; CREATE MATERIALIZED VIEW young ENGINE = Log POPULATE AS SELECT length(s) AS n FROM src');
    body.end('y\n');
    await insert;
    expect(await run('SELECT count(), sum(n) FROM young')).toBe('2001 1998001');
  });

  test('MODIFY QUERY applies to later inserts, and SHOW CREATE round-trips', async () => {
    await run(`CREATE TABLE src (k UInt8) ORDER BY k; CREATE TABLE dst (k UInt16) ORDER BY k;
      CREATE MATERIALIZED VIEW pipe TO dst AS SELECT k FROM src; INSERT INTO src VALUES (1);
      ALTER TABLE pipe MODIFY QUERY SELECT k * 10 AS k FROM src; INSERT INTO src VALUES (2)`);
    const shown = await house.query('SHOW CREATE pipe FORMAT Raw', { database });
    await run(`DROP VIEW pipe; ${shown}; INSERT INTO src VALUES (3)`);
    expect(await house.query('SHOW CREATE pipe FORMAT Raw', { database })).toBe(shown);
    expect(await run('SELECT * FROM pipe ORDER BY k')).toBe('1, 20, 30');
  });

  test('one with its own table is altered as a table', async () => {
    await run(`CREATE TABLE src (k UInt8) ORDER BY k; CREATE MATERIALIZED VIEW own ORDER BY k AS SELECT k FROM src;
      INSERT INTO src VALUES (1); ALTER TABLE own ADD COLUMN twice UInt8;
      ALTER TABLE own MODIFY QUERY SELECT k, k * 2 AS twice FROM src; INSERT INTO src VALUES (2)`);
    expect(await run('SELECT * FROM own ORDER BY k')).toBe('1 0, 2 4');
    expect(await run('SHOW CREATE own')).toContain('`twice` UInt8');
  });

  test('what could not work is refused', async () => {
    await run(`CREATE TABLE src (k UInt8, j UInt8) ORDER BY (); CREATE TABLE dst (k UInt8) ORDER BY k;
      CREATE MATERIALIZED VIEW pipe TO dst AS SELECT k FROM src`);
    const create = (rest: string) => errorOf(`CREATE MATERIALIZED VIEW bad ${rest}`);
    await create('TO src AS SELECT k FROM dst');
    expect(await errorOf('INSERT INTO src VALUES (1, 1)')).toMatch(/TOO_DEEP_RECURSION/);
    await run('DROP VIEW bad');
    expect(await create('TO dst AS SELECT j FROM src')).toMatch(/THERE_IS_NO_COLUMN/);
    expect(await create('TO dst AS SELECT [k] AS k FROM src')).toMatch(/Array\(UInt8\)/);
    expect(await create('TO dst AS SELECT k FROM src UNION ALL SELECT j FROM src')).toMatch(/UNION/);
    expect(await create('REFRESH EVERY 1 HOUR TO dst AS SELECT k FROM src')).toMatch(/refreshable/);
    expect(await errorOf('ALTER TABLE src DROP COLUMN k')).toMatch(/ALTER_OF_COLUMN_IS_FORBIDDEN/);
    await run('DROP TABLE dst');
    expect(await errorOf('INSERT INTO src VALUES (1, 1)')).toMatch(/dst does not exist/);
    await run('INSERT INTO src VALUES (1, 1)', { ignore_materialized_views_with_dropped_target_table: 1 });
    expect(await run('SELECT count() FROM src')).toBe('1');
  });
});

describe('block deduplication', () => {
  const count = (table = 't') => run(`SELECT count() FROM ${table}`);
  beforeEach(() =>
    run(`CREATE TABLE t (p UInt8, s Nullable(String), noise UInt64 DEFAULT rand64())
      ENGINE = ReplicatedMergeTree('/t/{shard}', '{replica}') PARTITION BY p ORDER BY p`),
  );

  test('goes by the values that an insert gives, in their order', async () => {
    await run(`CREATE MATERIALIZED VIEW copy ORDER BY p AS SELECT p FROM t;
      INSERT INTO t (p, s) VALUES (1, NULL), (2, 'b');
      INSERT INTO t (p, s) FORMAT JSONCompactEachRow [1, null] [2, "b"]`);
    expect([await count(), await count('copy')]).toEqual(['2', '2']);
    await run(`INSERT INTO t (p, s) VALUES (2, 'b'), (1, NULL); INSERT INTO t (p, s) VALUES (1, ''), (2, 'b');
      INSERT INTO t (p, noise) VALUES (3, rand64()); INSERT INTO t (p, noise) VALUES (3, rand64())`);
    expect([await count(), await count('copy')]).toEqual(['8', '8']);
  });

  test('a dropped partition takes its rows again', async () => {
    await run('INSERT INTO t (p) VALUES (1), (2); ALTER TABLE t DROP PARTITION 1; INSERT INTO t (p) VALUES (1), (2)');
    expect(await run('SELECT p FROM t ORDER BY p')).toBe('1, 2');
  });

  test('inserts that arrive together are told apart', async () => {
    await run("INSERT INTO t (p, s) VALUES (0, '0')");
    const values = Array.from({ length: 12 }, (_, index) => index % 8);
    await Promise.all(values.map((n) => run(`INSERT INTO t (p, s) VALUES (0, '${n}')`)));
    expect(await run('SELECT count(), uniqExact(s) FROM t')).toBe('8 8');
  });

  test.each([
    ['VALUES (1)', { insert_deduplicate: 0 }, '2'],
    ['VALUES (1)', { deduplicate_insert: 'disable' }, '2'],
    ['SELECT 1', {}, '2'],
    ['SELECT 1 ORDER BY ALL', {}, '1'],
    ['SELECT 1', { deduplicate_insert_select: 'enable_even_for_bad_queries' }, '1'],
  ])('%s twice with %j leaves %s', async (rows, settings, expected) => {
    await run(`INSERT INTO t (p) ${rows}; INSERT INTO t (p) ${rows}`, settings);
    expect(await count()).toBe(expected);
  });

  test('a window forgets, and a plain table has none', async () => {
    await run(`CREATE TABLE plain (n UInt8) ORDER BY n;
      CREATE TABLE short (n UInt8) ORDER BY n SETTINGS non_replicated_deduplication_window = 2`);
    for (const table of ['plain', 'short'])
      for (const n of [1, 1, 2, 3, 1]) await run(`INSERT INTO ${table} VALUES (${n})`);
    expect([await count('plain'), await count('short')]).toEqual(['5', '4']);
  });

  test('works through a Null table, with tokens and in a transaction', async () => {
    await run(`CREATE TABLE src (p UInt8) ENGINE = Null; CREATE MATERIALIZED VIEW pipe TO t AS SELECT p FROM src;
      INSERT INTO src VALUES (1); INSERT INTO src VALUES (1)`);
    await run('INSERT INTO src VALUES (2); INSERT INTO src VALUES (3)', { insert_deduplication_token: 'a' });
    await run('BEGIN; INSERT INTO t (p) VALUES (4); INSERT INTO t (p) VALUES (4); COMMIT', { session_id: database });
    expect(await run('SELECT p FROM t ORDER BY p')).toBe('1, 2, 4');
  });
});

test('INSERT takes EPHEMERAL, Nested and, if allowed, MATERIALIZED columns', async () => {
  await run(`CREATE TABLE t (raw String EPHEMERAL, s String DEFAULT upper(raw), n Nested(a UInt8), m UInt8 MATERIALIZED 4) ENGINE = Log;
    INSERT INTO t (raw, n.a) VALUES ('a', [1])`);
  expect(await errorOf('INSERT INTO t (m) VALUES (5)')).toMatch(/MATERIALIZED/);
  await run('INSERT INTO t (m) VALUES (5)', { insert_allow_materialized_columns: 1 });
  expect(await run('SELECT *, m FROM t')).toBe('A [1] 4,  [] 5');
});

test('the columns of an INSERT can be a pattern', async () => {
  await run('CREATE TABLE t (a1 UInt8, a2 UInt8, a3 UInt8, b UInt8) ORDER BY ()');
  expect(await run("INSERT INTO t (b, COLUMNS('^a') EXCEPT '2') VALUES (9, 1, 3); SELECT * FROM t")).toBe('1 0 3 9');
});

test('INSERT takes rows through input(), and drops them into null()', async () => {
  await run(`CREATE TABLE t (word String, total UInt64) ORDER BY word;
    CREATE MATERIALIZED VIEW copy ENGINE = Log AS SELECT total FROM t`);
  const sql = "INSERT INTO t SELECT upper(s), sum(n) FROM input('s String, n UInt8') GROUP BY s FORMAT CSV";
  await run(sql, { body: 'a,1\nb,2\na,3\n' });
  expect(await errorOf(sql, { body: 'a,x\n' })).toMatch(/at row 1/);
  expect([await run('SELECT * FROM t ORDER BY word'), await run('SELECT sum(total) FROM copy')]).toEqual([
    'A 4, B 2',
    '6',
  ]);
  await run("INSERT INTO FUNCTION null('n UInt8') SELECT 1");
  expect(await errorOf("INSERT INTO FUNCTION null('n UInt8') FORMAT TSV x")).toMatch(/at row 1/);
  expect(await errorOf("INSERT INTO FUNCTION file('absent.txt') SELECT 1")).toMatch(/ACCESS_DENIED/);
});
