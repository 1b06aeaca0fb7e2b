import { afterAll, beforeAll, expect, test } from 'vitest';
import { startWarehouse, type Warehouse } from './support/warehouse.ts';

let server: Warehouse;
const run = (sql: string, settings = {}) => server.query(sql, settings);
const refused = (sql: string, message: string | RegExp) => expect(run(sql), sql).rejects.toThrow(message);
const shown = async (name: string) => (await run(`SHOW CREATE CUBE ${name} FORMAT TSVRaw`)).trim();

beforeAll(async () => {
  server = await startWarehouse();
  await run(`CREATE TABLE sales (at DateTime, shop UInt16, item LowCardinality(String), note Nullable(String),
    price Decimal(9, 2), user UInt32, tags Array(String), extra Dynamic) ORDER BY at`);
  await run('CREATE TABLE shops (id UInt16, city String, country String) ORDER BY id');
  await run(`INSERT INTO sales (at, shop, item, price, user)
    SELECT 1700000000 + number * 4000, number % 3, toString(number % 5), number, number % 7 FROM numbers(100)`);
  await run("INSERT INTO shops VALUES (0, 'Lyon', 'FR'), (1, 'Köln', 'DE')");
});
afterAll(() => server.stop());

test('SHOW CREATE CUBE gives a statement that makes the same cube from any database', async () => {
  await run(`CREATE CUBE whole DERIVED (city) GROUP (day, month, item, note, shop) MANDATORY (shop)
      HIERARCHY (month, day) JOINT (item, note) CUBOID () CUBOID (price > 5, city) ORDER BY item SETTINGS max_cuboids = 20
    AS SELECT toDate(at) AS day, toStartOfMonth(at) AS month, item, note, shop, city, price > 5,
      sum(price), avg(price), uniqExact(user), uniq(user), quantile(0.9)(price), topK(3)(item), minIf(at, item = 'é')
    FROM sales LEFT JOIN shops ON shop = id WHERE user != 3 GROUP BY ALL`);
  const text = await shown('whole');
  expect(text.split('\nAS ')[0]).toBe(`CREATE CUBE default.whole
DERIVED (city)
GROUP (day, month, item, note, shop) MANDATORY (shop) HIERARCHY (month, day) JOINT (item, note)
CUBOID ()
CUBOID (price > 5, city)
ORDER BY (item)
SETTINGS max_cuboids = 20`);
  await run('DROP CUBE whole');
  await run(text, { database: 'system' });
  expect(await shown('whole')).toBe(text);
  await run('DROP CUBE whole');
});

test('a cube is created, replaced, listed and dropped', async () => {
  const body = 'AS SELECT shop, count() FROM sales GROUP BY shop';
  await run(`CREATE CUBE c ${body}`);
  await refused(`CREATE CUBE c ${body}`, 'Cube default.c already exists');
  await run('CREATE CUBE IF NOT EXISTS c AS SELECT count() FROM sales');
  expect(await shown('c')).toContain('shop');
  await run('CREATE OR REPLACE CUBE c AS SELECT count() FROM sales');
  expect(await shown('c')).not.toContain('shop');
  await run(`CREATE CUBE b ${body}`);
  expect(await run('SHOW CUBES')).toBe('b\nc\n');
  expect(await run("SHOW CUBES FROM default LIKE 'c%'")).toBe('c\n');
  expect([await run('EXISTS CUBE c'), await run('EXISTS CUBE sales'), await run('EXISTS c')].join('')).toBe(
    '1\n0\n0\n',
  );
  await refused('DROP CUBE IF EXISTS sales', 'default.sales is not a cube');
  await refused(`CREATE OR REPLACE CUBE sales ${body}`, 'is taken by a table');
  await run('DROP CUBE b, c');
  await run('DROP CUBE IF EXISTS c');
  await refused('DROP CUBE c', 'Cube default.c does not exist');
  expect(await run('SHOW CUBES')).toBe('');
});

test('cube is still a name', async () => {
  await run('CREATE TABLE cube (cube UInt8) ORDER BY cube');
  expect(await run('EXISTS cube')).toBe('1\n');
  expect(await run('SHOW CREATE cube FORMAT TSV')).toContain('CREATE TABLE default.cube');
  await run('CREATE CUBE cubes AS SELECT cube, count() FROM cube GROUP BY cube');
  await run('DROP CUBE cubes');
  await run('DROP TABLE cube');
});

test.each([
  ['AS SELECT shop, count() FROM sales GROUP BY shop WITH CUBE', 'a plain GROUP BY'],
  ['AS SELECT shop, item, count() FROM sales GROUP BY shop', 'NOT_AN_AGGREGATE'],
  ['AS SELECT extra, count() FROM sales GROUP BY extra', /Dynamic/],
  ['AS SELECT at > now() AS late, count() FROM sales GROUP BY late', 'now is not a function of its row alone'],
  ['AS SELECT groupArraySample(2)(user) FROM sales', 'groupArraySample cannot be merged'],
  ['AS SELECT sum(item) FROM sales', 'ILLEGAL_TYPE_OF_ARGUMENT'],
  ['AS SELECT count() FROM nothing', 'default.nothing does not exist'],
  ['AS SELECT count() FROM numbers(5)', 'something other than a stored table'],
  ['CUBOID (item) AS SELECT shop FROM sales GROUP BY shop', 'is not one of its dimensions'],
  ['GROUP (shop) MANDATORY (item) AS SELECT shop, item FROM sales GROUP BY ALL', 'item is in a rule of a GROUP that'],
  ['GROUP (shop, item) MANDATORY (item) JOINT (shop, item) AS SELECT shop, item FROM sales GROUP BY ALL', 'two rules'],
  ['GROUP (shop) JOINT (shop) AS SELECT shop FROM sales GROUP BY ALL', 'at least two dimensions'],
  ['SETTINGS size = 1 AS SELECT count() FROM sales', 'and not size'],
  ['SETTINGS max_cuboids = 0 AS SELECT count() FROM sales', 'max_cuboids must be from 1 to 256'],
  [`AS SELECT ${Array.from({ length: 65 }, (_, i) => `user + ${i}`)} FROM sales GROUP BY ALL`, 'at most 64 dimensions'],
])('refuses %s', (text, message) => refused(`CREATE CUBE bad ${text}`, message));
