import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startWarehouse } from './support/warehouse.ts';

/** Runs a query on both engines, which must agree, and returns the route that it took by default. */
async function routeOf(warehouse, sql: string, settings = {}) {
  const fast = await warehouse.request(sql, settings);
  const plain = await warehouse.request(sql, { ...settings, use_compiled_engine: '0' });
  expect(plain.route).toBe('kernel');
  expect([fast.status, fast.text], sql).toEqual([200, plain.text]);
  return fast.route;
}

describe('with memory to spare', () => {
  let warehouse;

  beforeAll(async () => {
    warehouse = await startWarehouse();
    await warehouse.query(`CREATE TABLE orders (id UInt32, shop LowCardinality(String), items Int16, token String,
      tags Array(UInt8), twice Int32 MATERIALIZED items * 2, noise UInt32 ALIAS rand()) ENGINE = MergeTree ORDER BY id`);
    await warehouse.query(`INSERT INTO orders SELECT number, concat('s', toString(number % 7)), number % 9 - 4 + (number % 9 > 3),
      hex(cityHash64(number)), range(number % 3) FROM numbers(2200000) SETTINGS min_insert_block_size_rows = 3000000,
      min_insert_block_size_bytes = 0`);
  });

  afterAll(() => warehouse.stop());

  test.for([
    'SELECT abs(items) AS items, count() FROM orders WHERE items > 2 GROUP BY items ORDER BY items',
    'SELECT o.shop, SUM(o.items) FROM orders AS o GROUP BY 1 ORDER BY 2 DESC, 1',
    'WITH items * 2 AS double SELECT shop, max(double), count(*) FROM orders GROUP BY ALL ORDER BY ALL',
    'SELECT DISTINCT shop, items > 0 FROM orders ORDER BY 1, 2',
    'SELECT count(DISTINCT id), count(DISTINCT items) FROM orders',
    'SELECT sum(twice), sum(length(tags)), countIf(has(tags, 1)) FROM orders',
    'SELECT sum(arraySum(x -> x * items, tags)) FROM orders',
    "SELECT count() FROM orders WHERE token LIKE '%ABC%'",
    'SELECT substring(token, 1, 1) AS k, min(token), sum(length(token)) FROM orders GROUP BY k ORDER BY k',
    'SELECT sum(intDiv(100, items)) FROM orders',
    'SELECT id % 100000 AS k, uniqExact(id * 7919), count() FROM orders GROUP BY k ORDER BY k',
    'SELECT id * 1000003 AS k, count() AS n FROM orders GROUP BY k ORDER BY n DESC, k DESC LIMIT 3',
    'SELECT id, upper(shop) FROM orders WHERE id > 2097000 ORDER BY items, id DESC LIMIT 5, 1000',
    'SELECT shop, count(), count() FROM orders GROUP BY shop ORDER BY shop LIMIT 0',
    'SELECT shop, formatReadableQuantity(count()) FROM orders GROUP BY shop ORDER BY sum(items), shop FORMAT Pretty',
  ])('compiles %s', async (sql) => {
    expect(await routeOf(warehouse, sql)).toBe('compiled');
  });

  test.for([
    ['SELECT quantileTiming(items) FROM orders', 'it uses the aggregate quantileTiming'],
    ['SELECT shop FROM orders GROUP BY shop WITH ROLLUP ORDER BY shop', 'it has grouping sets or totals'],
    ['SELECT count() FROM orders WHERE rand() >= 0 * id', 'is not a function of its row alone'],
    ['SELECT count() FROM orders WHERE noise >= 0', 'noise is not a stored column'],
    ['SELECT count() FROM orders WHERE id IN (SELECT 1.5)', 'it joins Float64 with'],
    ['SELECT tags FROM orders GROUP BY tags', 'has the type Array(UInt8)'],
    [
      'SELECT sum(items) FROM orders WHERE id > 1e9 SETTINGS aggregate_functions_null_for_empty = 1',
      'it sets aggregate_functions_null_for_empty',
    ],
  ])('leaves %s to the kernel, and says why', async ([sql, reason]) => {
    expect(await routeOf(warehouse, sql)).toBe('kernel');
    const [route] = (await warehouse.query(`EXPLAIN ${sql}`)).split('\n');
    expect(route).toMatch(/^Route: kernel, because /);
    expect(route).toContain(reason);
  });

  test('groups by millions of strings', async () => {
    expect(await routeOf(warehouse, 'SELECT token, count() FROM orders GROUP BY token ORDER BY token LIMIT 2')).toBe(
      'compiled',
    );
  });

  test('an expression that fails only on rows that the filter drops still answers', async () => {
    await routeOf(warehouse, 'SELECT sum(intDiv(8, items - 1)) FROM orders WHERE items != 1');
    const failed = await warehouse.request('SELECT sum(intDiv(8, items - 1)) FROM orders');
    expect(failed.text).toContain('ILLEGAL_DIVISION');
  });

  test('an error is not hidden by a query of the same shape that has none', async () => {
    await warehouse.query('CREATE TABLE days (day Date) ENGINE = MergeTree ORDER BY day');
    expect(await warehouse.query("SELECT count() FROM days WHERE day = '2024-02-01'")).toBe('0\n');
    await warehouse.query("INSERT INTO days VALUES ('2024-02-01')");
    expect((await warehouse.request("SELECT count() FROM days WHERE day = 'soon'")).status).toBe(400);
  });

  test('the clock is read anew for each query', async () => {
    await warehouse.query('CREATE TABLE beats (at DateTime64(3)) ENGINE = MergeTree ORDER BY at');
    for (const count of [1, 2]) {
      await warehouse.query('INSERT INTO beats SELECT now64(3)');
      expect(await warehouse.request('SELECT count() FROM beats WHERE at <= now64(3)')).toMatchObject({
        text: `${count}\n`,
        route: 'compiled',
      });
    }
  });

  test('a table that is dropped and created again shares nothing with the old one', async () => {
    for (const word of ['old', 'new']) {
      await warehouse.query('CREATE TABLE words (word String) ENGINE = MergeTree ORDER BY tuple()');
      await warehouse.query(`INSERT INTO words VALUES ('${word}')`);
      expect(await warehouse.query('SELECT max(upper(word)) FROM words')).toBe(`${word.toUpperCase()}\n`);
      await warehouse.query('DROP TABLE words');
    }
  });

  test('blocks outside a range are not read', async () => {
    const { headers, text } = await warehouse.request(
      'SELECT count(), sum(items) > -1e9 FROM orders WHERE id BETWEEN 500000 AND 500009',
    );
    expect(text).toBe('10\t1\n');
    expect(Number(JSON.parse(headers.get('x-clickhouse-summary')).read_rows)).toBeLessThan(140_000);
  });

  test('max_memory_usage holds on the compiled engine too', async () => {
    const { text } = await warehouse.request('SELECT id * 7 AS k, count() FROM orders GROUP BY k ORDER BY k LIMIT 1', {
      max_memory_usage: '2000000',
    });
    expect(text).toContain('MEMORY_LIMIT_EXCEEDED');
  });
});

describe('with little memory', () => {
  let warehouse;
  const names = [...'abcdefgh'];

  beforeAll(async () => {
    warehouse = await startWarehouse({ args: ['--engine-memory', '8MB'] });
    await warehouse.query(
      `CREATE TABLE wide (${names.map((name) => `${name} UInt32`)}) ENGINE = MergeTree ORDER BY tuple()`,
    );
    for (const start of [0, 200_000]) {
      await warehouse.query(
        `INSERT INTO wide SELECT ${names.map((_, salt) => `cityHash64(number, ${salt})`)} FROM numbers(${start}, 200000)`,
      );
    }
  });

  afterAll(() => warehouse.stop());

  test('columns take turns in it', async () => {
    for (const name of [...names, ...names])
      expect(await routeOf(warehouse, `SELECT sum(${name}) FROM wide`)).toBe('compiled');
  });

  test('columns or groups that do not fit run on the kernel, and leave nothing behind', async () => {
    for (let round = 0; round < 3; round++) {
      expect(await routeOf(warehouse, `SELECT sum(${names.join(' + ')}) FROM wide`)).toBe('kernel');
      expect(await routeOf(warehouse, 'SELECT a, b, count() FROM wide GROUP BY a, b ORDER BY a, b LIMIT 2')).toBe(
        'kernel',
      );
    }
    expect(await routeOf(warehouse, 'SELECT sum(a + b + c) FROM wide')).toBe('compiled');
  });

  test('queries that compete for it are all right', async () => {
    await Promise.all(
      names.flatMap((x) =>
        names.slice(0, 3).map((y) => routeOf(warehouse, `SELECT max(${x} - ${y}), uniqExact(${x} % 50) FROM wide`)),
      ),
    );
  });
});

describe('when queries do not wait for their columns', () => {
  let warehouse;
  const routeFor = async () => {
    const { text, route } = await warehouse.request('SELECT sum(a) FROM long');
    expect(text).toBe('499999500000\n');
    return route;
  };

  beforeAll(async () => {
    warehouse = await startWarehouse({ args: ['--load-wait-ms', '0'] });
    await warehouse.query(`CREATE TABLE long ENGINE = MergeTree ORDER BY tuple()
      AS SELECT number AS a FROM numbers(1000000)`);
  });

  afterAll(() => warehouse.stop());

  test('the kernel answers the first, and the next has its columns', async () => {
    for (const route of ['kernel', 'compiled', 'compiled']) expect(await routeFor()).toBe(route);
  });

  test('a few new rows load at once', async () => {
    await warehouse.query('INSERT INTO long VALUES (0)');
    expect(await routeFor()).toBe('compiled');
  });

  test('a tiny part does not make its column seem too large to load', async () => {
    await warehouse.query(`CREATE TABLE uneven ENGINE = MergeTree PARTITION BY rare ORDER BY tuple()
      AS SELECT number = 0 AS rare, repeat('a', 20000 * rare) AS text FROM numbers(1000000)`);
    for (const where of ['WHERE rare', '']) {
      const run = () => warehouse.request(`SELECT sum(length(text)) FROM uneven ${where}`);
      await expect.poll(run, { timeout: 20_000 }).toMatchObject({ route: 'compiled', text: '20000\n' });
    }
  });

  test('a new search of a few rows does not wait for all the strings of their table', async () => {
    await warehouse.query(`CREATE TABLE texts ENGINE = MergeTree PARTITION BY rare ORDER BY tuple()
      AS SELECT number < 100 AS rare, toString(number) AS text FROM numbers(20000)`);
    const search = async (rare: string, suffix: number) => {
      const { route, text } = await warehouse.request(
        `SELECT count() FROM texts WHERE rare ${rare} AND text LIKE '%${suffix}'`,
      );
      return `${route} ${text.trim()}`;
    };
    for (const rare of ['>= 0', '= 1']) await expect.poll(() => search(rare, 1)).toMatch('compiled');
    expect(await search('>= 0', 2)).toBe('compiled 2000');
    expect([await search('= 1', 3), await search('= 1', 3)]).toEqual(['kernel 10', 'compiled 10']);
  });
});
