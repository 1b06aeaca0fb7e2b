import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startWithTcp } from './clients/programs.ts';
import { TcpClient } from './clients/tcp-client.ts';
import { canCluster, eventually, startCluster } from './support/cluster.ts';
import { firstDifference, openOracle } from './support/oracle.ts';
import { randomOf, rounds, seed } from './support/random.ts';

const withCache = ['--result-cache-size', '16MB'];
const splitting = { min_rows_to_split: '0' };
const rowsRead = ({ headers }) => Number(JSON.parse(headers.get('x-clickhouse-summary')).read_rows);

let house: Awaited<ReturnType<typeof startWithTcp>>;
let oracle: ReturnType<typeof openOracle>;

async function run(...statements: string[]) {
  for (const sql of statements) await house.query(sql);
}

async function isKept(sql: string, settings = {}) {
  await house.query(sql, settings);
  return (await house.request(sql, settings)).route === 'cache';
}

async function metric(series: string) {
  const lines = (await (await fetch(`${house.url}/metrics`)).text()).split('\n');
  return Number(lines.find((line) => line.startsWith(`cubehouse_result_cache_${series}`)).split(' ')[1]);
}

beforeAll(async () => {
  oracle = openOracle();
  house = await startWithTcp({}, withCache);
  await run('CREATE TABLE t (n UInt32) ORDER BY n', 'INSERT INTO t SELECT number FROM numbers(10)');
});

afterAll(async () => {
  oracle?.close();
  await house?.stop();
});

test('answers are those of ClickHouse, whatever changes between them', async () => {
  const { below, pick, oneOf, chance } = randomOf(seed);
  const both = (sql: string) => Promise.all([house.query(sql), oracle.query(sql)]);
  const facts = (name: string) => `CREATE TABLE ${name} (k UInt32, g UInt8, v Nullable(Int32), s LowCardinality(String))
    ENGINE = MergeTree PARTITION BY g % 2 ORDER BY k`;
  const insert = (
    name: string,
  ) => `INSERT INTO ${name} (k, g, v, s) SELECT number, (number + ${below(9)}) % ${1 + below(6)},
    nullIf(number % 50, 7) - ${below(60)}, toString(number % ${1 + below(4)}) FROM numbers(${below(1000)}, ${1 + below(60)})`;
  const view = () => `CREATE OR REPLACE VIEW busy AS SELECT g, v FROM ${pick(['f1', 'f2'])} WHERE k > ${below(500)}`;
  const dictionary = () => `CREATE OR REPLACE DICTIONARY labels (g UInt64, label String) PRIMARY KEY g LAYOUT(HASHED())
    SOURCE(CLICKHOUSE(QUERY 'SELECT g, max(label) FROM default.names WHERE g != ${below(6)} GROUP BY g')) LIFETIME(0)`;
  for (const sql of [
    ...['f1', 'f2'].flatMap((name) => [facts(name), insert(name)]),
    'CREATE TABLE names (g UInt8, label String) ENGINE = MergeTree ORDER BY g',
    "CREATE TABLE every (k UInt32, g UInt8) ENGINE = Merge(default, '^f[0-9]$')",
    view(),
    dictionary(),
  ])
    await both(sql);

  const queries = [
    'SELECT g, count(), sum(v), min(v), max(s), avg(k) FROM f1 GROUP BY g ORDER BY g',
    'SELECT count(), min(k), maxIf(v, g = 5), uniqExact(s) FROM f1 WHERE k >= 500',
    'SELECT s, quantileExact(0.5)(k), sumMap([g], [k]), uniqExact(v) FROM f1 GROUP BY s HAVING count() > 3 ORDER BY s',
    'SELECT DISTINCT s, g FROM f1 WHERE g % 2 = 1 ORDER BY ALL',
    'SELECT label, sum(k) FROM f1 JOIN names USING g GROUP BY label ORDER BY label',
    'SELECT count() FROM f1 WHERE k IN (SELECT k + 1 FROM f1)',
    'SELECT count() FROM f2 WHERE g IN (SELECT g FROM names)',
    'SELECT * FROM f2 ORDER BY ALL LIMIT 5',
    'SELECT g, sum(v) FROM busy GROUP BY g ORDER BY g',
    'SELECT count(), sum(k) FROM every',
    "SELECT count() FROM merge('^f[0-9]$') WHERE g = 1",
    "SELECT dictGet('labels', 'label', g) AS label, count() FROM f1 GROUP BY label ORDER BY label",
  ];
  let third: string | undefined;
  let added = 0;
  const table = () => pick(['f1', 'f1', 'f2']);
  const rarely = () =>
    oneOf(
      () => `ALTER TABLE ${table()} DELETE WHERE k % 100 = ${below(100)} SETTINGS mutations_sync = 2`,
      () => `ALTER TABLE ${table()} UPDATE v = v + 1 WHERE k < ${below(300)} SETTINGS mutations_sync = 2`,
      () => `ALTER TABLE ${table()} DROP PARTITION ${below(2)}`,
      () => `ALTER TABLE ${table()} ADD COLUMN c${added++} UInt8 DEFAULT ${below(9)}`,
      () => `INSERT INTO names VALUES (${below(6)}, 'n${below(100)}')`,
      () => 'EXCHANGE TABLES f1 AND f2',
      () => {
        const before = third;
        third = before === 'f3' ? 'spare' : 'f3';
        return before ? `RENAME TABLE ${before} TO ${third}` : `${facts('f3')} AS SELECT 1, 1, 1, 'x'`;
      },
      view,
      dictionary,
    );
  const counts = { hits: 0, misses: 0 };
  for (let round = 0; round < rounds(36); round++) {
    const change = chance(50) ? rarely() : chance(25) ? `OPTIMIZE TABLE ${table()} FINAL` : insert(table());
    await both(change);
    await oracle.query('SYSTEM RELOAD DICTIONARY labels');
    for (const [index, sql] of queries.entries()) {
      if (chance(30)) continue;
      const settings = { ...splitting, use_compiled_engine: String(Number(index % 4 !== 1)) };
      const [first, expected] = await Promise.all([house.request(sql, settings), oracle.query(sql)]);
      const second = await house.request(sql, settings);
      const where = `seed ${seed}, round ${round}: ${sql} after ${change}`;
      expect(firstDifference(first.text, expected.toString()), where).toBeUndefined();
      expect([second.route, second.text], where).toEqual(['cache', first.text]);
      counts[first.route === 'cache' ? 'hits' : 'misses']++;
    }
  }
  expect(Math.min(counts.hits, counts.misses)).toBeGreaterThan(30);
  expect(await metric('bytes{kind="partial"}')).toBeGreaterThan(0);
}, 600_000);

describe('a whole result', () => {
  test('is not kept if it is no function of the data', async () => {
    await run(
      'CREATE VIEW lucky AS SELECT n, rand() AS r FROM t',
      'CREATE TABLE timed (n UInt8, made DateTime DEFAULT now(), age Int64 ALIAS now() - made, old UInt8 ALIAS age > 9, asked DateTime ALIAS now) ORDER BY n',
      'INSERT INTO timed (n) VALUES (1)',
      "CREATE DICTIONARY recent (n UInt64, r UInt32) PRIMARY KEY n SOURCE(CLICKHOUSE(TABLE 'lucky')) LAYOUT(FLAT()) LIFETIME(1)",
      "CREATE DICTIONARY dated (n UInt64, day Date EXPRESSION curdate) PRIMARY KEY n SOURCE(CLICKHOUSE(TABLE 't')) LAYOUT(FLAT()) LIFETIME(1)",
      'ALTER TABLE timed ADD COLUMN added DateTime DEFAULT CURRENT_TIMESTAMP',
      'CREATE TABLE noise (n UInt8) ENGINE = GenerateRandom',
    );
    for (const sql of [
      'SELECT 1',
      'SELECT count() FROM t WHERE n < toUnixTimestamp(now())',
      'SELECT max(n), today() FROM t',
      'SELECT max(n), CURRENT_TIMESTAMP FROM t',
      'SELECT count() FROM t WHERE toDate(n) < current_date',
      'SELECT asked FROM timed',
      "SELECT dictGet('dated', 'day', 1)",
      "SELECT n FROM t WHERE n < parseDateTimeBestEffort('5 Jan')",
      'SELECT currentUser() FROM t',
      'SELECT sleep(0) FROM t LIMIT 1',
      'SELECT groupArraySample(2)(n) FROM t',
      'SELECT arrayMap(rand, [n]) FROM t',
      'SELECT * APPLY rand FROM t',
      'WITH x -> x + rand() AS f SELECT f(n) FROM t',
      'SELECT sum(n) OVER (ORDER BY rand()) FROM t',
      'SELECT max(r) FROM lucky',
      'SELECT old FROM timed',
      "SELECT dictGet('recent', 'r', 1)",
      'SELECT * FROM noise LIMIT 1',
      'SELECT count() FROM t, system.tables',
      "SELECT getSetting('log_comment') FROM t",
      "SELECT n FROM t SETTINGS additional_result_filter = 'rand() > 9'",
      "SELECT n FROM t SETTINGS additional_table_filters = {'t': 'rand() > 9'}",
      "SELECT n FROM t SETTINGS max_result_rows = 1, result_overflow_mode = 'break'",
      'SELECT n FROM t SETTINGS use_result_cache = 0',
      'SELECT n FROM t FORMAT JSONEachRowWithProgress',
      'SELECT number FROM numbers(300000)',
    ])
      expect.soft(await isKept(sql), sql).toBe(false);
    for (const sql of [
      'SELECT count() FROM t WHERE n < 5',
      'SELECT n, made, added FROM timed',
      "SELECT n FROM t WHERE n < parseDateTimeBestEffort('2020-01-05T10:00:00Z')",
      'SELECT sum(number) FROM numbers(9)',
    ])
      expect.soft(await isKept(sql), sql).toBe(true);
  });

  test('is not kept while a part shows a random default', async () => {
    await run(
      'CREATE TABLE fading (d Date, r UInt32 DEFAULT rand() TTL d + INTERVAL 1 DAY) ORDER BY d SETTINGS min_bytes_for_wide_part = 0',
      "INSERT INTO fading VALUES ('2001-01-01', 1)",
    );
    expect(await isKept('SELECT r FROM fading')).toBe(true);
    await run('OPTIMIZE TABLE fading FINAL');
    for (const sql of ['SELECT r FROM fading', 'SELECT max(r) FROM fading'])
      expect(await house.query(sql)).not.toBe(await house.query(sql));
    expect((await house.request('SELECT max(d) FROM fading')).route).toBe('compiled');
  });

  test('an error is not kept, and a limit is not passed', async () => {
    expect(await isKept('SELECT n FROM t')).toBe(true);
    for (let round = 0; round < 2; round++)
      expect((await house.request('SELECT n FROM t', { max_result_rows: 1 })).text).toContain('TOO_MANY_ROWS');
  });

  test('belongs to its format, settings, database and parameters, but not to its comment', async () => {
    await run('CREATE DATABASE other', 'CREATE TABLE other.t (n UInt32) ORDER BY n');
    const sql = 'SELECT max(n) + {more:UInt8}, toString(toDateTime(0)) FROM t';
    const answer = (settings) => house.query(sql, { param_more: 0, ...settings });
    expect(await answer({})).toBe('9\t1970-01-01 00:00:00\n');
    expect(await answer({ default_format: 'CSV' })).toBe('9,"1970-01-01 00:00:00"\n');
    expect(await answer({ session_timezone: 'Asia/Tokyo' })).toBe('9\t1970-01-01 09:00:00\n');
    expect(await answer({ database: 'other' })).toBe('0\t1970-01-01 00:00:00\n');
    expect(await answer({ param_more: 1 })).toBe('10\t1970-01-01 00:00:00\n');
    await answer({ log_comment: 'again', use_query_cache: 1 });
    const logged = "SELECT route, tables, read_rows FROM system.query_log WHERE log_comment = 'again' AND type = 2";
    expect(await house.query(logged)).toBe("cache\t['default.t']\t0\n");
  });

  test('gives way to temporary tables, transactions, earlier snapshots and external tables', async () => {
    await run('CREATE TABLE moving (n UInt32) ORDER BY n', 'INSERT INTO moving VALUES (1)');
    const sql = 'SELECT sum(n) FROM moving';
    const snapshot_version = (await house.request(sql)).headers.get('x-cubehouse-version');
    const [hiding, writing] = [{ session_id: 'hiding' }, { session_id: 'writing' }];
    expect((await house.request(sql, hiding)).route).toBe('cache');
    await house.query('CREATE TEMPORARY TABLE moving AS SELECT 50 AS n', hiding);
    expect(await house.query(sql, hiding)).toBe('50\n');
    await house.query('DROP TEMPORARY TABLE moving', hiding);
    await house.query('BEGIN TRANSACTION', writing);
    await house.query('INSERT INTO moving VALUES (2)', writing);
    expect([await house.query(sql, writing), await house.query(sql, hiding)]).toEqual(['3\n', '1\n']);
    await house.query('COMMIT', writing);
    expect([await house.query(sql), await house.query(sql, { snapshot_version })]).toEqual(['3\n', '1\n']);
    for (const value of ['7\n', '8\n']) {
      const body = new FormData();
      body.append('moving', new Blob([value]));
      expect(await house.query(sql, { body, moving_structure: 'n UInt8' })).toBe(value);
    }
  });

  test('outlives a merge only if the query cannot tell', async () => {
    await run(
      'CREATE TABLE merged (n UInt32) ORDER BY n',
      'INSERT INTO merged VALUES (2)',
      'INSERT INTO merged VALUES (1)',
    );
    const queries = ['sum(n)', 'uniqExact(_part)', 'groupArray(n)', 'n'].map((it) => `SELECT ${it} FROM merged`);
    await run(...queries, 'OPTIMIZE TABLE merged FINAL');
    const answers = await Promise.all(queries.map((sql) => house.request(sql)));
    expect(answers.map(({ text }) => text)).toEqual(['3\n', '1\n', '[1,2]\n', '1\n2\n']);
    expect(answers.map(({ route }) => route === 'cache')).toEqual([true, false, false, false]);
  });

  test('says that it read nothing, in the formats that tell', async () => {
    for (const use_compiled_engine of ['0', '1']) {
      const ask = async () =>
        JSON.parse(await house.query('SELECT sum(n) FROM t FORMAT JSON', { use_compiled_engine }));
      const first = await ask();
      expect(first.statistics.rows_read).toBe(10);
      expect(await ask()).toEqual({ ...first, statistics: { elapsed: 0, rows_read: 0, bytes_read: 0 } });
    }
    await run('SELECT sum(n) FROM t FORMAT XML');
    expect(await house.query('SELECT sum(n) FROM t FORMAT XML')).toMatch(/<field>45<.*<elapsed>0<.*<rows_read>0</s);
  });

  test('is computed once for all who ask together, and again if the first is cancelled', async () => {
    const slow = (n: number) => `SELECT sum(sipHash64(number, ${n})) > 0 FROM numbers(10000000)`;
    const together = await Promise.all([1, 2, 3, 4].map(() => house.request(slow(1))));
    expect(together.map(({ route }) => route).sort()).toEqual(['cache', 'cache', 'cache', 'kernel']);

    const endless = 'SELECT sum(sipHash64(number)) FROM numbers(1000000000000)';
    const isRunning = (id: string) =>
      eventually(async () =>
        expect(await house.query(`SELECT count() FROM system.processes WHERE query_id = '${id}'`)).toBe('1\n'),
      );
    const first = house.request(endless, { query_id: 'first' });
    await isRunning('first');
    const second = house.request(endless, { query_id: 'second' });
    await isRunning('second');
    const misses = await metric('lookups_total{outcome="miss"}');
    await run("KILL QUERY WHERE query_id = 'first' SYNC");
    expect((await first).text).toContain('QUERY_WAS_CANCELLED');
    await isRunning('second');
    expect(await metric('lookups_total{outcome="miss"}')).toBe(misses + 1);
    await run("KILL QUERY WHERE query_id = 'second' SYNC");
    expect((await second).text).toContain('QUERY_WAS_CANCELLED');
  });

  test('comes through the TCP door with its totals', async () => {
    const client = await TcpClient.connect(house.tcp);
    const ask = async (id: string) => {
      const { fields, rows, totals } = await client.query(
        'SELECT n % 2 AS odd, sum(n) FROM t GROUP BY odd WITH TOTALS',
        { id },
      );
      return [fields, Buffer.concat(rows), Buffer.concat(totals)];
    };
    expect(await ask('computed')).toEqual(await ask('kept'));
    client.close();
    expect(await house.query("SELECT route FROM system.query_log WHERE query_id = 'kept' AND type = 2")).toBe(
      'cache\n',
    );
  });

  test('is refused by a suspended warehouse', async () => {
    expect(await isKept('SELECT max(n) FROM t')).toBe(true);
    await run('SUSPEND WAREHOUSE default');
    const { text } = await house.request('SELECT max(n) FROM t');
    await run('RESUME WAREHOUSE default');
    expect(text).toContain('is suspended');
  });

  test('the cache keeps to its size, and can be emptied', async () => {
    for (let n = 0; n < 20; n++) await run(`SELECT repeat('x', 900000) FROM t WHERE n > 8 AND n != ${100 + n}`);
    expect(await metric('bytes{kind="whole"}')).toSatisfy((bytes) => bytes > 8 << 20 && bytes <= 12 << 20);
    for (const verb of ['DROP', 'CLEAR']) {
      await run('SELECT min(n) FROM t', `SYSTEM ${verb} QUERY CACHE`);
      expect(await metric('bytes{kind="whole"}')).toBe(0);
      expect((await house.request('SELECT min(n) FROM t')).route).toBe('compiled');
    }
  });
});

/** `writer` and `reader` are servers, or the same one. */
async function expectOnlyNewParts(writer, reader) {
  await writer.query('CREATE TABLE growing (k UInt32, g UInt8, s String) PARTITION BY k >= 4000 ORDER BY k');
  let next = 0;
  const insert = (rows: number) => {
    next += rows;
    return writer.query(
      `INSERT INTO growing SELECT number, number % 5, toString(number % 3) FROM numbers(${next - rows}, ${rows})`,
    );
  };
  const sql = 'SELECT g, count(), sum(k), minIf(k, k > 4100), max(s), uniqExact(s) FROM growing GROUP BY g ORDER BY g';
  const inStates = 'SELECT g, quantileExact(0.3)(k), sumIf(k, g = 1) FROM growing GROUP BY g ORDER BY g';
  async function expectToRead(rows: number) {
    const [answer] = await Promise.all(
      [sql, inStates].map(async (query) => {
        const given = await reader.request(query, splitting);
        expect(given.text).toBe(await reader.query(query, { use_result_cache: 0 }));
        return given;
      }),
    );
    expect([answer.route, rowsRead(answer)]).toEqual(['compiled', rows]);
  }
  for (let part = 0; part < 4; part++) await insert(1000);
  await expectToRead(4000);
  await insert(10);
  await expectToRead(4010);
  for (let round = 0; round < 9; round++) {
    await insert(10);
    if (round % 7 === 6) await writer.query('OPTIMIZE TABLE growing PARTITION 1');
    // A part that was merged before it was ever read takes the others of that merge with it.
    await expectToRead(round % 7 === 6 ? next - 4000 : 10);
  }
  await writer.query('OPTIMIZE TABLE growing PARTITION 1');
  await insert(7);
  await expectToRead(7);
  await writer.query('DELETE FROM growing WHERE k = 1500');
  await expectToRead(999);
  await writer.query('ALTER TABLE growing DROP PARTITION 1');
  await expectToRead(0);
}

describe('after an insert', () => {
  test('only the new parts are computed', async () => {
    await expectOnlyNewParts(house, house);
    const logged = "SELECT selected_rows FROM system.query_log WHERE query LIKE '%quantileExact(0.3)%' AND type = 2";
    expect((await house.query(logged)).split('\n').filter((rows) => rows === '10')).toHaveLength(8);
  });

  test('an aggregate whose state cannot be kept runs whole', async () => {
    await run('CREATE TABLE alike (n UInt8) ORDER BY n');
    for (let round = 0; round < 3; round++) {
      await run('INSERT INTO alike VALUES (5)');
      expect(await house.query('SELECT singleValueOrNull(n) FROM alike', splitting)).toBe('5\n');
    }
  });

  test('a query that is small, or has many groups, runs whole', async () => {
    await run('CREATE TABLE wide (k UInt64) ORDER BY k', 'INSERT INTO wide SELECT number FROM numbers(100000)');
    for (let round = 1; round <= 3; round++) {
      await run('INSERT INTO wide VALUES (1)');
      const small = await house.request('SELECT sum(k) FROM wide');
      const many = await house.request(
        'SELECT k, count() AS c FROM wide GROUP BY k ORDER BY c DESC LIMIT 1',
        splitting,
      );
      expect([rowsRead(small), rowsRead(many), many.text]).toEqual([
        100_000 + round,
        100_000 + round,
        `1\t${round + 1}\n`,
      ]);
    }
  });
});

test.skipIf(!canCluster)(
  'two servers with two workers see what the other wrote, and empty both caches',
  async () => {
    const cluster = await startCluster();
    try {
      const [one, other] = await Promise.all([
        ...[1, 2].map(() => cluster.start('server', ['--merges', '0', ...withCache])),
        ...['read-worker', 'read-worker', 'write-worker'].map((role) => cluster.start(role)),
      ]);
      await eventually(async () => expect(await other.query('SELECT sum(workers) FROM system.warehouses')).toBe('3\n'));
      await expectOnlyNewParts(one, other);
      const routeOf = async () => (await other.request('SELECT sum(k) FROM growing')).route;
      expect([await routeOf(), await routeOf()]).toEqual(['compiled', 'cache']);
      await one.query('SYSTEM DROP QUERY CACHE');
      expect(await routeOf()).toBe('compiled');
    } finally {
      await cluster.stop();
    }
  },
  120_000,
);
