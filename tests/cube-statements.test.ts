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
  ['AS SELECT shop, item FROM sales', 'neither GROUP BY nor an aggregate'],
  ['AS SELECT count() FROM nothing', 'default.nothing does not exist'],
  ['AS SELECT count() FROM numbers(5)', 'something other than a stored table'],
  ['CUBOID (item) AS SELECT shop FROM sales GROUP BY shop', 'is not one of its dimensions'],
  ['GROUP (shop) MANDATORY (item) AS SELECT shop, item FROM sales GROUP BY ALL', 'item is in a rule of a GROUP that'],
  ['GROUP (shop, item) MANDATORY (item) JOINT (shop, item) AS SELECT shop, item FROM sales GROUP BY ALL', 'two rules'],
  ['GROUP (shop) JOINT (shop) AS SELECT shop FROM sales GROUP BY ALL', 'at least two dimensions'],
  ['SETTINGS size = 1 AS SELECT count() FROM sales', 'and not size'],
  ['SETTINGS max_cuboids = 0 AS SELECT count() FROM sales', 'max_cuboids must be from 1 to 256'],
])('refuses %s', (text, message) => refused(`CREATE CUBE bad ${text}`, message));

test('dimensions are limited', () => {
  const dimensions = Array.from({ length: 65 }, (_, index) => `user + ${index}`);
  return refused(`CREATE CUBE bad AS SELECT ${dimensions} FROM sales GROUP BY ALL`, 'at most 64 dimensions');
});

const oneLine = async (name: string) => (await shown(name)).replace(/\s+/g, ' ').replace(/^CREATE CUBE \S+ /, '');
const cuboids = async (name: string, columns = 'name') =>
  (await run(`SELECT ${columns} FROM system.cuboids WHERE cube = '${name}' ORDER BY ALL`)).split('\n').slice(0, -1);
const stateOf = async (name: string) => (await run(`SELECT state FROM system.cubes WHERE name = '${name}'`)).trim();

test('ALTER CUBE edits the definition', async () => {
  await run('CREATE CUBE c AS SELECT toDate(at) AS day, shop, sum(price) AS total FROM sales GROUP BY 1, 2');
  const alter = async (commands: string) => {
    await run(`ALTER CUBE c ${commands}`);
    return (await oneLine('c')).replace(' FROM default.sales', '');
  };
  expect(await alter('ADD DIMENSION toYear(day) AS year, ADD MEASURE max(user), DROP MEASURE total')).toBe(
    'AS SELECT toDate(at) AS day, shop, toYear(day) AS year, max(user) GROUP BY day, shop, year',
  );
  expect(await alter('ADD CUBOID (shop, day), MODIFY ORDER BY (shop), MODIFY SETTING max_cuboids = 5')).toMatch(
    /^GROUP \(day, shop, year\) CUBOID \(shop, day\) ORDER BY \(shop\) SETTINGS max_cuboids = 5 AS/,
  );
  expect(await cuboids('c')).toEqual(['(shop, day)', '(shop, day, year)']);
  expect(await alter('DROP CUBOID (toDate(at), shop), RESET SETTING max_cuboids')).toMatch(
    /year\) ORDER BY \(shop\) AS/,
  );
  expect(await alter('MODIFY RULES GROUP (day, year, shop) HIERARCHY (year, day), DROP DIMENSION day')).toBe(
    'GROUP (year, shop) AS WITH toDate(at) AS day SELECT shop, toYear(day) AS year, max(user) GROUP BY shop, year',
  );
  const before = await alter('MODIFY RULES, MODIFY QUERY SELECT item, count() FROM sales GROUP BY ALL');
  expect(before).toBe('AS SELECT item, count() GROUP BY ALL');

  expect(await alter('ADD DIMENSION shop, MODIFY RULES CUBOID (item) CUBOID (item, shop), DROP DIMENSION shop')).toBe(
    'CUBOID (item) AS SELECT item, count() GROUP BY item',
  );
  await alter('MODIFY RULES, MODIFY QUERY SELECT item, count() FROM sales GROUP BY ALL');

  await refused('ALTER CUBE c ADD DIMENSION shop, ADD DIMENSION nothing', 'nothing');
  await refused('ALTER CUBE c ADD DIMENSION item', 'already has the dimension');
  await refused('ALTER CUBE c ADD DIMENSION sum(user)', 'since it has an aggregate');
  await refused('ALTER CUBE c ADD MEASURE user', 'since it has no aggregate');
  await refused('ALTER CUBE c DROP MEASURE item', 'has no measure');
  await refused('ALTER CUBE c DROP CUBOID (item)', 'lists no cuboid');
  await refused('ALTER CUBE c RESET SETTING size', 'and not size');
  await refused('ALTER CUBE sales ADD DIMENSION item', 'is not a cube');
  expect(await alter('MODIFY ORDER BY ()')).toBe(before);

  await Promise.all(['shop', 'user', 'note'].map((name) => run(`ALTER CUBE c ADD DIMENSION ${name}`)));
  expect(await cuboids('c', 'length(dimensions)')).toEqual(['4']);
  await run('DROP CUBE c');
});

test('a cube is no table', async () => {
  await run('CREATE DATABASE d');
  await run('CREATE TABLE d.t ORDER BY n AS SELECT number AS n FROM numbers(3)');
  await run('CREATE CUBE d.c AS SELECT n, count() FROM d.t GROUP BY n');
  await run('SYSTEM SYNC CUBE d.c');
  const statements = `SELECT * FROM d.c; SELECT 1 IN (SELECT 1 FROM d.c); INSERT INTO d.c VALUES (1); DESCRIBE d.c;
    ALTER TABLE d.c ADD COLUMN a Int8; ALTER TABLE d.c MODIFY QUERY SELECT 1; DELETE FROM d.c WHERE 1; OPTIMIZE TABLE d.c;
    TRUNCATE d.c; DROP TABLE IF EXISTS d.c; DROP VIEW d.c; DETACH TABLE d.c; CHECK TABLE d.c; CREATE TABLE x AS d.c;
    EXCHANGE TABLES d.t AND d.c; RENAME TABLE d.c TO d.e; SHOW CREATE TABLE d.c; SHOW COLUMNS FROM d.c;
    CREATE VIEW x AS SELECT * FROM d.c; CREATE MATERIALIZED VIEW x TO d.c AS SELECT n FROM d.t;
    ALTER TABLE d.t REPLACE PARTITION tuple() FROM d.c; SYSTEM STOP MERGES d.c`;
  for (const sql of statements.split(/;\s*/)) await refused(sql, 'd.c is a cube');
  await refused('CREATE OR REPLACE TABLE d.c (n Int8) ORDER BY n', 'is taken by a cube');
  await refused('RENAME CUBE d.t TO d.e', 'is not a cube');

  expect(await run('SHOW TABLES FROM d')).toBe('t\n');
  expect(await run("SELECT count() FROM merge('d', '.')")).toBe('3\n');
  for (const table of ['system.tables', 'system.columns', 'system.parts'])
    expect(await run(`SELECT DISTINCT \`table\` FROM ${table} WHERE database = 'd'`)).toBe('t\n');
  expect(await run("SELECT table_name FROM information_schema.tables WHERE table_schema = 'd'")).toBe('t\n');

  await run('TRUNCATE ALL TABLES FROM d');
  expect(await run('SHOW CUBES FROM d')).toBe('c\n');
  await run('DROP CUBE d.c');
  await refused('UNDROP TABLE d.c', 'No table d.c was dropped');
  await run('CREATE CUBE d.c AS SELECT count() FROM d.t');
  await run('DROP DATABASE d');
  expect(await stateOf('c')).toBe('');
});

test('a cube follows a renamed table with its pieces, and stays with a name that another table takes', async () => {
  await run('CREATE DATABASE d');
  await run('CREATE TABLE d.t ORDER BY n AS SELECT number AS n, 1 AS m FROM numbers(3)');
  await run(
    'CREATE CUBE c ORDER BY t.n AS SELECT t.n, m, city, count() FROM d.t JOIN shops ON d.t.n = id GROUP BY ALL',
  );
  await run('SYSTEM SYNC CUBE c');
  await run('SYSTEM STOP CUBE BUILDS c');
  const built = await cuboids('c', 'id, covered_rows');
  expect(built).toEqual([expect.stringMatching(/\t3$/)]);
  await run('RENAME DATABASE d TO e');
  await run('RENAME TABLE e.t TO e.u');
  await run('RENAME CUBE c TO e.k');
  expect(await oneLine('e.k')).toContain('FROM e.u AS t INNER JOIN default.shops ON t.n = id');
  expect(await cuboids('k', 'id, covered_rows')).toEqual(built);
  await run('ALTER CUBE e.k ADD CUBOID (city)');
  expect(await cuboids('k', 'id, covered_rows')).toContain(built[0]);
  await run('SYSTEM START CUBE BUILDS e.k');

  await run('CREATE TABLE e.next ORDER BY n AS SELECT number AS n, 1 AS m FROM numbers(5)');
  await run('RENAME TABLE e.u TO e.old, e.next TO e.u');
  await run('SYSTEM SYNC CUBE e.k');
  expect(await cuboids('k', 'covered_rows')).toEqual(['5', '5']);

  await run('ALTER TABLE e.u DROP COLUMN m');
  expect(await stateOf('k')).toBe('broken');
  await run('ALTER CUBE e.k DROP DIMENSION m');
  await run('SYSTEM SYNC CUBE e.k');
  expect(await stateOf('k')).toBe('ready');
  await run('DROP TABLE e.u');
  expect(await stateOf('k')).toBe('broken');
  await run('DROP DATABASE e');
});

async function withoutWorkers(work: () => Promise<void>) {
  const both = (verb: string) => Promise.all(['default', 'default_write'].map((it) => run(`${verb} WAREHOUSE ${it}`)));
  await both('SUSPEND');
  await work().finally(() => both('RESUME'));
}

test('cuboids are chosen from a sample of the joined rows', async () => {
  await run(`CREATE TABLE events ORDER BY at AS SELECT toDateTime(1700000000 + number * 20) AS at, number AS id,
    toUInt16(intHash32(number) % 4) AS shop, nullIf(intHash32(number + 10000000) % 30, 0) AS kind FROM numbers(200000)`);
  await run('SYSTEM STOP CUBE BUILDS');
  const query = `AS SELECT id, toDate(at) AS day, city, kind, uniqExact(shop), count()
    FROM events AS e JOIN shops AS s ON shop = s.id GROUP BY ALL`;
  await run(`CREATE CUBE c ${query}`);
  const chosen = (await cuboids('c', 'name, estimated_rows')).map((line) => line.split('\t'));
  expect(chosen.map(([name]) => name)).toEqual(['(day, city, kind)', '(day, city, kind, id)']);
  expect(chosen[0][1] / (47 * 2 * 30)).toBeCloseTo(1, 1);
  expect(chosen[1][1] / 100_000).toBeCloseTo(1, 1);
  await run('ALTER CUBE c MODIFY SETTING max_bytes = 200000');
  expect(await cuboids('c')).toEqual(['(day, city, kind)']);
  await refused('ALTER CUBE c MODIFY SETTING max_bytes = 10', 'No cuboid is expected to fit');

  await withoutWorkers(async () => {
    await run(`CREATE OR REPLACE CUBE c ${query}`);
    await refused('ALTER CUBE c ADD MEASURE max(at)', 'No read worker is up');
  });
  expect(await cuboids('c', 'length(dimensions)')).toEqual(['4']);
  await run('SYSTEM START CUBE BUILDS');
  await run('SYSTEM SYNC CUBE c');
  expect(await cuboids('c', 'length(dimensions)')).toEqual(['3', '4']);
  await run('DROP CUBE c');
});

test('a cube is planned again when its joined table gets its rows', async () => {
  await run('CREATE TABLE kinds (kind UInt8, label String) ORDER BY kind');
  await run(
    'CREATE CUBE c AS SELECT id, label, count() FROM events AS e JOIN kinds AS k ON e.kind = k.kind GROUP BY ALL',
  );
  expect(await cuboids('c')).toEqual(['(id, label)']);
  await run('INSERT INTO kinds SELECT number, number % 2 FROM numbers(30)');
  await run('SYSTEM SYNC CUBE c');
  expect(await cuboids('c')).toEqual(['(id, label)', '(label)']);
  await run('DROP CUBE c');
});

test('a table of many parts is sampled in a few runs of them, also where it is joined to itself', async () => {
  await run(`CREATE TABLE many PARTITION BY day ORDER BY () AS SELECT number AS n, intDiv(n, 100) AS day, n % 7 AS kind
    FROM numbers(14000) SETTINGS max_partitions_per_insert_block = 0`);
  await run('SYSTEM STOP CUBE BUILDS');
  await run(`CREATE CUBE c CUBOID (b.day) CUBOID (a.kind) CUBOID (a.n)
    AS SELECT b.day, a.kind, a.n FROM many AS a JOIN many AS b ON 13999 - a.n = b.n::Int64 GROUP BY ALL`);
  const [kinds, rows, days] = (await cuboids('c', 'name, estimated_rows')).map((line) => Number(line.split('\t')[1]));
  expect([kinds, rows]).toEqual([7, 14_000]);
  expect(days / 140).toBeCloseTo(1, 1);
  await run('DROP CUBE c');
  await run('SYSTEM START CUBE BUILDS');
});
