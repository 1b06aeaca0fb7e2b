import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { salesRows, starCubes, starTables, starView } from './support/cube-star.ts';
import { openOracle } from './support/oracle.ts';
import { startWarehouse } from './support/warehouse.ts';

const format = 'TSVWithNamesAndTypes';
let warehouse;
let oracle;

async function both(...statements: string[]) {
  for (const sql of statements) await Promise.all([warehouse.query(sql), oracle.query(sql)]);
}

async function createCube(name: string, definition: string) {
  await warehouse.query(`CREATE CUBE ${name} ${definition}`);
  await warehouse.query(`SYSTEM SYNC CUBE ${name}`);
}

/** The route, once the answer has been compared with ClickHouse's. */
async function routeOf(sql: string, settings = {}) {
  const { text, route } = await warehouse.request(sql, { default_format: format, ...settings });
  expect(text, sql).toBe(String(await oracle.query(sql, format)));
  return route;
}

const explained = async (sql: string, cube: string) =>
  new RegExp(`Cube default.${cube}: (.*)`).exec(await warehouse.query(`EXPLAIN ${sql} FORMAT TSVRaw`))?.[1];

beforeAll(async () => {
  warehouse = await startWarehouse();
  oracle = openOracle();
  await both(...starTables, starView, salesRows(0, 3000));
  for (const [name, definition] of Object.entries(starCubes)) await createCube(name, definition);
});

afterAll(async () => {
  oracle.close();
  await warehouse.stop();
});

describe('measures', () => {
  const aggregates = [
    'count(), count(price), sum(qty), avg(price), min(price), max(tag), round(avg(amount), 6)',
    'count(DISTINCT buyer), uniqExact(guest), uniqExact(tag), uniq(buyer)',
    'medianExact(qty), quantilesExact(0.1, 0.99)(qty), sumMap([item], [qty]), argMax(qty, id)',
    'sum(pack), avg(pack), sum(rate), count(note), uniqExact(note), max(shop)',
    "sumIf(price, shop < 3), minIf(price, shop = 9), minIf(qty, weight > 0), uniqIf(buyer, note = 'a'), avgIf(price, shop = 9)",
    "sum(CASE WHEN shop = 1 THEN price END), sum(if(note = 'a', qty, 0)), count(DISTINCT if(note = 'b', buyer, NULL))",
  ];
  const filters = ['1', "region = 'none'", "ts >= '2024-03-09 10:20:30' AND ts <= '2024-04-01 00:00:00'"];
  test.each(aggregates)('%s', async (list) => {
    for (const filter of filters) expect(await routeOf(`SELECT ${list} FROM sales WHERE ${filter}`)).toBe('cube');
  });

  test('an exact question gets no approximate answer', async () => {
    await both(
      'CREATE TABLE visits (page UInt8, user UInt64) ENGINE = MergeTree ORDER BY page',
      'INSERT INTO visits SELECT number % 2, number FROM numbers(99)',
    );
    await createCube('roughly', 'AS SELECT page, uniq(user), quantile(user) FROM visits GROUP BY page');
    for (const exact of ['count(DISTINCT user)', 'quantileExact(user)']) {
      expect(await explained(`SELECT ${exact} FROM visits`, 'roughly')).toMatch(
        /not used, because it has no measure for/,
      );
    }
  });
});

test.each([
  'SELECT toStartOfInterval(toDateTime(ts), INTERVAL 7200 second) AS time, count() FROM sales WHERE ts >= toDateTime(1710000123) AND ts <= toDateTime(1710400123) GROUP BY time ORDER BY time',
  'SELECT intDiv(toUInt32(ts), 3600) * 3600 * 1000 AS t, sum(qty) FROM sales GROUP BY t ORDER BY t',
  "SELECT toDate(ts, 'Europe/Paris') AS day, count() FROM sales GROUP BY day ORDER BY day",
  "SELECT toMonday(local) AS week, count() FROM sales WHERE local > '2024-03-10 01:59:59' AND local < parseDateTimeBestEffort('2024-04-02T07:00:00Z') GROUP BY 1 ORDER BY 1",
  "SELECT toYear(day), toQuarter(day), count() FROM sales WHERE day >= '2023-06-15' GROUP BY ALL ORDER BY ALL",
  'SELECT count() FROM sales WHERE ts > now() - INTERVAL 50 YEAR',
  'SELECT region, note, grouping(region, note) AS level, sum(qty) FROM sales GROUP BY CUBE(region, note) ORDER BY ALL',
  'SELECT toDate(ts) AS d, count() FROM sales WHERE shop = 1 AND pack = 6 GROUP BY d ORDER BY d WITH FILL',
  'SELECT region, shop, sum(sum(qty)) OVER (PARTITION BY region ORDER BY shop) FROM sales GROUP BY 1, 2 ORDER BY 1, 2 LIMIT 2 BY region',
  'SELECT DISTINCT note, 7 FROM sales ORDER BY note',
  'WITH top AS (SELECT shop, sum(qty) AS n FROM sales GROUP BY shop) SELECT city, max(n) FROM top JOIN shops USING (shop) GROUP BY city ORDER BY city',
  'SELECT shop, count() AS n FROM sales GROUP BY shop HAVING n > (SELECT count() / 8 FROM sales) ORDER BY shop',
  "SELECT name, kind, sum(cost), count(DISTINCT buyer) FROM wide WHERE city != 'c1' GROUP BY ALL ORDER BY ALL",
  'SELECT size, kind, sum(qty) FROM wide GROUP BY ALL ORDER BY ALL',
  "SELECT toStartOfMonth(toTimeZone(default.sales.ts, 'Europe/Oslo')) AS ts, toHour(toDateTime64(toTimeZone(sales.ts, 'Asia/Tokyo'), 3)), count() FROM default.sales GROUP BY 1, 2 ORDER BY 1, 2",
  "SELECT DATE(ts), dateName('month', ts), formatDateTime(ts, '%d %H', 'America/New_York'), count() FROM sales GROUP BY ALL ORDER BY ALL",
  "SELECT count() FROM sales WHERE fine > '2024-03-09 11:59:59.999' AND fine <= '2024-03-20 06:00:00.5'",
  "SELECT 'all' AS metric, shop, sum(CASE note WHEN 'a' THEN qty ELSE 0 END), sumDistinct(pack) FROM sales GROUP BY metric, shop ORDER BY shop",
  "SELECT (shop, region), count() FROM sales WHERE ts > '2024-03-09 10:20:30' GROUP BY (shop, region) WITH ROLLUP ORDER BY ALL",
  'SELECT toDate(toStartOfHour(ts)), count() FROM sales GROUP BY ROLLUP(toStartOfHour(ts), toDate(ts)) ORDER BY ALL',
  'SELECT toStartOfHour(ts), toYear(ts), count() FROM sales GROUP BY ALL WITH TOTALS ORDER BY ALL',
  'SELECT toStartOfHour(ts) AS h, toYear(ts) AS y, count() FROM sales GROUP BY GROUPING SETS ((h, y), (h), ()) ORDER BY ALL',
  "WITH sales AS (SELECT shop + 1 AS shop, qty FROM sales WHERE note = 'a'), big AS (SELECT * FROM sales WHERE shop > 2) SELECT big.shop, sum(qty) FROM big GROUP BY shop ORDER BY shop",
  'SELECT shop, count() FROM (SELECT * FROM (SELECT s.pack AS shop, s.shop AS other FROM sales AS s)) GROUP BY shop ORDER BY shop',
  'WITH large AS (SELECT * FROM shops WHERE size > 2), near AS (SELECT shop FROM large WHERE country < 2) SELECT sum(qty) FROM sales WHERE shop IN (SELECT shop FROM near)',
  "SELECT sum(qty) FROM sales WHERE ts > '2024-03-09 10:20:30' AND shop IN (SELECT shop FROM shops WHERE size > 2)",
  "SELECT c, sum(qty) FROM sales LEFT JOIN (SELECT shop AS s, city AS c FROM shops WHERE size > 2) AS large ON s = shop WHERE ts > '2024-03-09 10:20:30' GROUP BY c ORDER BY c",
  'SELECT shop, count() FROM sales GROUP BY shop ORDER BY shop SETTINGS max_result_rows = 2000, extremes = 1',
])('a cube answers %s', async (sql) => {
  expect(await routeOf(sql)).toBe('cube');
});

test.each([
  ["SELECT toDate(ts, 'Asia/Kolkata'), count() FROM sales GROUP BY ALL ORDER BY ALL", /clocks of Asia\/Kolkata cut/],
  ['SELECT tag, count() FROM sales GROUP BY tag ORDER BY tag', /it needs tag/],
  ['SELECT max(qty) FROM sales', /no measure for max\(qty\)/],
  ["SELECT count() FROM sales WHERE ts > '2024-03-09 10:10:00' AND ts < '2024-03-09 10:50:00'", /no whole bucket/],
  ['SELECT count() FROM sales WHERE rand() % 1 = 0', /rand is not a function of its row/],
  ['SELECT count() FROM sales SETTINGS transform_null_in = 1', /the query sets transform_null_in/],
  ['SELECT shop FROM sales ORDER BY id LIMIT 1', /does not aggregate/],
  ["SELECT formatDateTime(ts, '%F %T') AS t, count() FROM sales GROUP BY t ORDER BY t LIMIT 3", /it needs ts/],
  ['SELECT toString(shop) AS s, count() FROM sales GROUP BY s WITH TOTALS ORDER BY s', /may group otherwise/],
  [
    'SELECT shop, shop < 1 AS s FROM sales GROUP BY GROUPING SETS ((shop, s), (shop), ()) ORDER BY ALL',
    /may group otherwise/,
  ],
  ['SELECT shop FROM sales GROUP BY shop, arrayJoin([1, 2]) ORDER BY shop', /groups by a constant/],
  [
    "SELECT count() FROM sales WHERE ts > '2024-03-09 10:20:30' AND shop IN (SELECT shop FROM shops LIMIT 99)",
    /would run once more/,
  ],
  [
    'WITH few AS (SELECT 1 AS n) SELECT count() FROM (WITH few AS (SELECT 2 AS n) SELECT shop FROM sales WHERE shop > 0) WHERE shop IN (SELECT n FROM few)',
    /two common tables/,
  ],
  ['SELECT 1 AS one, count() FROM sales ORDER BY one WITH FILL FROM 0 TO 3', /fills a constant/],
  ['SELECT shop FROM sales GROUP BY shop ORDER BY shop LIMIT 1 BY shop * 0 + count() % 2', /LIMIT BY more than/],
  ['WITH (v -> v + 1) AS abs SELECT * FROM (SELECT sum(abs(pack)) FROM sales)', /a name from WITH reaches/],
])('no cube answers %s, and EXPLAIN says why', async (sql, reason) => {
  expect(await routeOf(sql)).not.toBe('cube');
  expect(await explained(sql, 'hourly')).toMatch(reason);
});

test('a cuboid is joined to the top few of a subquery', async () => {
  for (const day of [10, 12]) {
    const filter = `ts >= toDateTime('2024-03-${day} 00:00:00')`;
    const sql = `SELECT toStartOfDay(toDateTime(ts)) AS t, shop, sum(qty) FROM sales JOIN (
      SELECT shop AS top, sum(qty) AS n FROM sales WHERE ${filter} GROUP BY shop ORDER BY n DESC, top LIMIT 2
    ) AS series ON shop = top WHERE ${filter} GROUP BY t, shop ORDER BY t, shop`;
    expect(await routeOf(sql)).toBe('cube');
    expect(await warehouse.query(`EXPLAIN ${sql}`)).toMatch(/Cube .*: cuboid .*joined to 1 tables/);
  }
});

test('states that do not merge in any order are no measures', async () => {
  for (const measure of ['deltaSum(qty)', 'deltaSumTimestamp(qty, ts)', 'singleValueOrNull(qty)']) {
    await expect(createCube('ordered', `AS SELECT shop, ${measure} FROM sales GROUP BY shop`)).rejects.toThrow(/merge/);
  }
});

test('one state serves every level of a quantile, also with NULL and conditions', async () => {
  const levels = (at) => `quantileExact(${at})(price), quantilesExact(${at}, 1)(price), quantileTiming(${at})(guest),
    quantileExactIf(${at})(qty, price > 5), quantileExactWeighted(${at})(price, guest), quantileExactIf(${at})(price, qty > 255)`;
  await createCube('levels', `AS SELECT toDate(ts), shop, ${levels(0.5)} FROM sales GROUP BY ALL`);
  for (const filter of ['1', 'shop = 99', "ts > '2024-03-09 10:20:30'"]) {
    const sql = `SELECT ${levels(0.9)}, medianExactIf(price, shop = 2) FROM sales WHERE ${filter}`;
    expect(await routeOf(sql)).toBe('cube');
  }
  await warehouse.query('DROP CUBE levels');
});

test('an ALIAS column stands for its expression, and hides the column of a joined table', async () => {
  await both(
    'CREATE TABLE orders (shop UInt16, size UInt8 ALIAS shop + 255, twice ALIAS size * 2) ENGINE = MergeTree ORDER BY shop',
    'INSERT INTO orders VALUES (1), (2)',
  );
  await createCube('ordering', 'AS SELECT shop, count() FROM orders GROUP BY shop');
  const sql = (key) =>
    `SELECT ${key}, count() FROM orders JOIN shops ON orders.shop = shops.shop GROUP BY 1 ORDER BY 1`;
  expect(await routeOf(sql('shops.size'))).toBe('cube');
  expect(await routeOf(sql('size'))).toBe('cube');
  await createCube('doubled', 'AS SELECT twice, max(size + shop) FROM orders GROUP BY twice');
  const doubled = 'SELECT twice, max(size + shop) FROM orders GROUP BY twice ORDER BY twice';
  expect(await routeOf(doubled)).toBe('cube');
  await both('ALTER TABLE orders MODIFY COLUMN size UInt8 ALIAS shop + 7');
  await routeOf(doubled);
  await routeOf('SELECT twice, count() FROM sales LEFT JOIN orders USING (shop) GROUP BY twice ORDER BY twice');
});

test("unbuilt parts are joined with the query's own join_use_nulls", async () => {
  await both('CREATE TABLE calls (shop UInt16) ENGINE = MergeTree ORDER BY shop', 'INSERT INTO calls VALUES (1)');
  const select = (join) => `SELECT concat(city, '!') AS c, count() FROM calls ${join} shops USING (shop) GROUP BY c`;
  await createCube('called', `AS ${select('JOIN')} SETTINGS join_use_nulls = 1`);
  await warehouse.query('SYSTEM STOP CUBE BUILDS called');
  await both('INSERT INTO calls VALUES (99)');
  expect(await routeOf(`${select('LEFT JOIN')} ORDER BY c`)).toBe('cube');
});

test('the smallest cuboid answers, unless cubes are off', async () => {
  expect(await explained('SELECT note, count() FROM sales GROUP BY note', 'hourly')).toMatch(
    /^cuboid \((region, note|note, region)\), 9 rows/,
  );
  expect(await explained('SELECT note, count() FROM sales GROUP BY note', 'monthly')).toMatch(/it needs note/);
  expect(await routeOf('SELECT count() FROM sales', { use_cubes: '0' })).not.toBe('cube');
});

test('a shape that was routed is matched again when a value decides', async () => {
  for (const least of [5, 3]) {
    const sql = `SELECT shop, shop > 3, count() FROM sales GROUP BY ROLLUP(1, 2) HAVING shop > ${least} ORDER BY ALL`;
    expect(await routeOf(sql)).toBe('cube');
  }
  for (const least of [3, 5, 3]) {
    const sql = `SELECT shop, shop > 3, count() FROM sales GROUP BY 1, 2 HAVING shop > ${least} ORDER BY 1`;
    expect(await routeOf(sql)).toBe('cube');
    await routeOf(sql, { use_cubes: '0' });
  }
  for (const region of ['west', 'east', 'west', 'east']) {
    const route = await routeOf(
      `SELECT qty > 100 AS many, count() FROM sales WHERE region = '${region}' GROUP BY many ORDER BY many`,
    );
    expect(route === 'cube').toBe(region === 'east');
  }
  const sql = (name) => `SELECT {a:UInt8} + count() FROM sales WHERE shop = {${name}:UInt8}`;
  for (const [name, shop] of [
    ['a', 1],
    ['b', 2],
  ]) {
    expect(await warehouse.query(sql(name), { param_a: '1', param_b: '2' })).toBe(
      String(await oracle.query(`SELECT 1 + count() FROM sales WHERE shop = ${shop}`)),
    );
  }
});

test('a bad value does not keep later queries of its shape from cubes', async () => {
  const sql = (day) => `SELECT sum(qty) AS n FROM sales WHERE toDate(ts) = '${day}'`;
  expect((await warehouse.request(sql('garbage'), { default_format: format })).text).toMatch(/CANNOT_PARSE_DATE/);
  expect(await routeOf(sql('2024-03-12'))).toBe('cube');
});

test('a join is left out only while it neither drops nor repeats rows', async () => {
  await both(
    'CREATE TABLE trips (car UInt8, km UInt32) ENGINE = MergeTree ORDER BY km',
    'CREATE TABLE cars (car UInt8, make String) ENGINE = MergeTree ORDER BY car',
    "INSERT INTO cars VALUES (1, 'a'), (2, 'b')",
    'INSERT INTO trips VALUES (1, 10), (2, 20), (2, 5)',
  );
  await createCube('driven', 'AS SELECT make, sum(km) FROM trips JOIN cars USING (car) GROUP BY make');
  const isRouted = async () => {
    await warehouse.query('SYSTEM SYNC CUBE driven');
    expect(await routeOf('SELECT make, sum(km) FROM trips JOIN cars USING (car) GROUP BY make ORDER BY make')).toBe(
      'cube',
    );
    return (await routeOf('SELECT sum(km) FROM trips')) === 'cube';
  };
  expect(await isRouted()).toBe(true);
  // One row is repeated and another dropped, so the count alone proves nothing.
  await both("INSERT INTO cars VALUES (1, 'c')", 'TRUNCATE TABLE trips', 'INSERT INTO trips VALUES (1, 10), (9, 20)');
  expect(await isRouted()).toBe(false);
  await both("ALTER TABLE cars DELETE WHERE make = 'c' SETTINGS mutations_sync = 2");
  expect(await isRouted()).toBe(false);
});

test('parts with no cuboid are read in the same query, few or many', async () => {
  await both('CREATE TABLE hits (at DateTime, site UInt8, ms UInt16) ENGINE = MergeTree ORDER BY at');
  const insert = (rows: number) =>
    both(`INSERT INTO hits SELECT 1710000000 + number, number % 5, number % 1000 + 1 FROM numbers(${rows})`);
  await insert(700_000);
  await createCube(
    'timed',
    'AS SELECT toStartOfHour(at), site, sum(ms), min(ms), uniqExact(ms) FROM hits GROUP BY ALL',
  );
  await warehouse.query('SYSTEM STOP CUBE BUILDS timed');
  const queries = ['sum(ms), min(ms)', 'uniqExact(ms)'].flatMap((list) =>
    ['1', 'at > 1710000010 AND at < 1710300000'].map(
      (filter) => `SELECT site, ${list} FROM hits WHERE ${filter} GROUP BY site ORDER BY site`,
    ),
  );
  for (const [rows, how] of [
    [20, /20 rows aggregated once/],
    [510_000, /510020 rows read raw/],
  ] as const) {
    await insert(rows);
    for (const sql of queries) expect(await routeOf(sql)).toBe('cube');
    expect(await explained(queries[0], 'timed')).toMatch(how);
  }
});

test('a dimension that fails on a new row leaves the query to the raw rows', async () => {
  await both(
    'CREATE TABLE shares (n UInt8, kind UInt8) ENGINE = MergeTree ORDER BY n',
    'INSERT INTO shares VALUES (2, 1)',
  );
  await createCube('divided', 'AS SELECT kind, intDiv(10, n), count() FROM shares GROUP BY ALL');
  await both('INSERT INTO shares VALUES (0, 1)');
  expect(await routeOf('SELECT kind, count() FROM shares GROUP BY kind')).not.toBe('cube');
});

test('times before 1971 are not taken from their buckets', async () => {
  await both(
    'CREATE TABLE births (at DateTime64(0)) ENGINE = MergeTree ORDER BY at',
    "INSERT INTO births VALUES ('1980-05-05 01:02:03')",
  );
  await createCube('born', 'AS SELECT toDate(at), count() FROM births GROUP BY ALL');
  const sql = 'SELECT toYear(at) AS year, count() FROM births GROUP BY year ORDER BY year';
  expect(await routeOf(sql)).toBe('cube');
  await both("INSERT INTO births VALUES ('1950-05-05 01:02:03')");
  expect(await routeOf(sql)).not.toBe('cube');
});

test('FINAL uses a cuboid once nothing is left to fold', async () => {
  await both(
    'CREATE TABLE stock (sku UInt8, n UInt8) ENGINE = ReplacingMergeTree ORDER BY sku',
    'INSERT INTO stock VALUES (1, 5)',
    'INSERT INTO stock VALUES (1, 7)',
  );
  await createCube('stocked', 'AS SELECT sku, sum(n) FROM stock GROUP BY sku');
  expect(await routeOf('SELECT sum(n) FROM stock FINAL')).not.toBe('cube');
  await both('OPTIMIZE TABLE stock FINAL');
  await warehouse.query('SYSTEM SYNC CUBE stocked');
  expect(await routeOf('SELECT sum(n) FROM stock FINAL')).toBe('cube');
});
