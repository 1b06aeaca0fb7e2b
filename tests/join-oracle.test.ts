import { afterAll, beforeAll, expect, test } from 'vitest';
import { firstDifference, openOracle } from './support/oracle.ts';
import { randomOf, rounds, seed } from './support/random.ts';
import { startWarehouse } from './support/warehouse.ts';

const upTo = (salt: number, bound: number) => `toInt64(cityHash64(number, ${salt}) % ${bound})`;
const orNull = (value: string, every: number) => `if(number % ${every} = 1, NULL, ${value})`;
const wide = (key: string) => `intHash64(toInt64(${key}))`;

/** Some keys of `sales` are in no other table, and some rows of the others are named by no sale. */
const tables = {
  sales: {
    key: 'id',
    columns: `id UInt32, shop Int16, item Nullable(Int32), ticket UInt64, code Nullable(String), day Date,
      size UInt8, price Decimal(12, 2), units Nullable(Int32)`,
    rows: (from: number) => `SELECT number, ${upTo(1, 44)} - 4, ${orNull(upTo(2, 330), 11)}, ${wide(upTo(3, 330))},
      ${orNull(`concat('c', toString(${upTo(4, 330)}))`, 13)}, toDate('2024-01-01') + ${upTo(5, 70)}, ${upTo(6, 4)},
      toDecimal64(${upTo(7, 100_000)}, 2) / 100, ${orNull(`${upTo(8, 20)} - 3`, 7)} FROM numbers(${from}, 1500)`,
  },
  shops: {
    key: 'id',
    columns: `id Int64, region UInt8, name String, kind Enum8('b' = 2, 'a' = 5), rent Nullable(Float64)`,
    rows: (from: number) => `SELECT number - 2, ${upTo(1, 7)}, concat('shop ', toString(number % 17)),
      if(number % 3 = 0, 'a', 'b'), ${orNull(`${upTo(2, 9)} / 4`, 5)} FROM numbers(${from / 100}, 15)`,
  },
  regions: {
    key: 'id',
    columns: 'id UInt8, name LowCardinality(String), opened Date',
    rows: (from: number) =>
      `SELECT number, ['north', '', 'south'][number % 3 + 1], toDate('2024-01-20') + number FROM numbers(${from / 750}, 2)`,
  },
  items: {
    key: 'tuple()',
    columns:
      'id Nullable(UInt32), ticket UInt64, code String, brand Nullable(String), weight Int32, cost Decimal(12, 2)',
    rows: (from: number) => `SELECT ${orNull('number', 50)}, ${wide('number')}, concat('c', toString(number)),
      ${orNull(`concat('brand ', toString(number % 9))`, 8)}, ${upTo(1, 100)} - 20, toDecimal64(${upTo(2, 90_000)}, 2) / 100
      FROM numbers(${from / 15}, 100)`,
  },
  stock: {
    key: '(shop, size)',
    columns: 'shop Int32, size UInt8, held UInt16',
    rows: (from: number) => `SELECT intDiv(number, 3) - 1, number % 3, ${upTo(1, 500)} FROM numbers(${from / 50}, 30)`,
  },
};

let warehouse;
let oracle;
let inserted = 0;

async function insertIntoAll() {
  for (const [name, { rows }] of Object.entries(tables))
    for (const system of [warehouse, oracle]) await system.query(`INSERT INTO ${name} ${rows(inserted)}`);
  inserted += 1500;
}

beforeAll(async () => {
  [warehouse, oracle] = [await startWarehouse(), openOracle()];
  for (const [name, { key, columns }] of Object.entries(tables))
    for (const system of [warehouse, oracle])
      await system.query(`CREATE TABLE ${name} (${columns}) ENGINE = MergeTree ORDER BY ${key}`);
  await insertIntoAll();
  await insertIntoAll();
});

afterAll(async () => {
  oracle.close();
  await warehouse.stop();
});

/** For each table: how it can be joined, what it can be grouped by, its numbers, and its filters. */
const joinable = {
  h: {
    table: ['shops', 'shops', '(SELECT id, region, upper(name) AS name, kind, rent FROM shops WHERE region != 2)'],
    on: ['s.shop = h.id', 'h.id = s.shop + 1', 's.shop = h.id AND h.region < 4', 's.shop = h.id AND s.size > 0'],
    keys: ['h.name', 'h.kind', 'h.region', 'length(h.name) + 300', 'h.id'],
    numbers: ['h.rent', 'h.region', 'h.id'],
    filters: [
      "h.name = 'shop 3'",
      "h.name = ''",
      "h.name LIKE '%1%'",
      'h.rent > 0.5',
      'h.rent IS NULL',
      'h.region IN (1, 2)',
    ],
  },
  r: {
    table: ['regions'],
    on: ['h.region = r.id', 'h.region = r.id AND s.size = r.id'],
    keys: ['r.name', 'toYear(r.opened)', "concat(r.name, '!')"],
    numbers: ['r.id'],
    filters: ["r.name != 'north'", 'r.opened < s.day', "r.name IN ('', 'south')"],
  },
  i: {
    table: ['items'],
    on: [
      's.item = i.id',
      's.ticket = i.ticket',
      's.code = i.code',
      "s.item = i.id AND i.brand != 'brand 2'",
      's.size = i.weight',
    ],
    keys: ['i.brand', 'i.weight > 30', "ifNull(i.brand, 'none')"],
    numbers: ['i.weight', 'i.cost', 'i.ticket'],
    filters: ['i.cost < s.price', "i.brand = 'brand 4'", 'i.weight BETWEEN 0 AND 40', 'i.id IS NULL'],
  },
  k: {
    table: ['stock', '(SELECT shop, size, toUInt16(max(held)) AS held FROM stock GROUP BY shop, size)'],
    on: ['s.shop = k.shop AND s.size = k.size', 'k.size = s.size AND k.shop = s.shop', 's.shop = k.shop'],
    keys: ['k.size', 'k.held % 3'],
    numbers: ['k.held'],
    filters: ['k.held > 200', 'k.held = 0'],
  },
};

function subqueryFilter({ pick, oneOf, below }) {
  const not = () => pick(['', 'NOT ']);
  return oneOf(
    () => `s.shop ${not()}IN (SELECT id FROM shops WHERE region > ${below(8)})`,
    () => `s.item ${not()}IN (SELECT id FROM items WHERE weight < ${below(80)})`,
    () => `s.code ${not()}IN (SELECT code FROM items WHERE weight < ${below(80)})`,
    () => `s.ticket ${not()}IN (SELECT ticket FROM sales GROUP BY ticket HAVING count() > ${5 + below(9)})`,
    () => `(s.shop, s.size) ${not()}IN (SELECT shop, size FROM stock WHERE held > ${below(500)})`,
    () => `(s.item, s.code) ${not()}IN (SELECT item, code FROM sales WHERE size = ${below(4)})`,
    () => `s.day ${not()}IN (SELECT opened FROM regions UNION ALL SELECT toDate('2024-01-0${1 + below(9)}'))`,
    () => `${not()}EXISTS (SELECT * FROM items AS e WHERE e.id = s.item AND weight > ${below(80)})`,
    () =>
      `${not()}EXISTS (SELECT 1 FROM stock AS e WHERE s.shop = e.shop AND e.size = s.size AND held < ${below(500)})`,
    () => `s.price > (SELECT ${pick(['avg', 'max', 'min'])}(cost) FROM items WHERE weight > ${below(90)})`,
    () =>
      `${not()}EXISTS (SELECT * FROM sales AS e WHERE e.ticket = s.ticket AND ${pick(['e.units', 's.units'])} ${pick(['!=', '<', '>=', '>'])} ${pick(['s.size', 'e.size'])} AND e.id < ${below(900)})`,
    () => `s.day >= (SELECT opened FROM regions WHERE id = ${below(7)})`,
    () =>
      `s.units < (SELECT ${pick(['avg(held) / 30', 'max(size)', 'min(size) + 3'])} FROM stock AS e WHERE e.shop = s.shop AND held > ${below(400)})`,
  );
}

function queryOf(random) {
  const { pick, chance, some, below } = random;
  const seen = { keys: ['s.size', 's.code'], numbers: ['s.price', 's.units'], filters: [`s.id < ${below(3000)}`] };
  const joins: string[] = [];
  for (const [alias, { table, on, ...parts }] of Object.entries(joinable)) {
    if (!chance(45) || (alias === 'r' && !seen.keys.includes('h.id'))) continue;
    const kind = pick(['INNER', 'INNER', 'INNER', 'LEFT', 'LEFT', 'LEFT', 'LEFT SEMI', 'LEFT ANTI']);
    joins.push(`${kind} JOIN ${pick(table)} AS ${alias} ON ${pick(on)}`);
    if (!kind.includes(' ')) for (const [name, items] of Object.entries(parts)) seen[name].push(...items);
  }
  const filter = () => (chance(joins.length > 0 ? 25 : 80) ? subqueryFilter(random) : pick(seen.filters));
  const filters = some(Number(joins.length === 0), 2, filter);
  const rows = `FROM sales AS s ${joins.join(' ')} ${filters.length > 0 ? `WHERE ${filters.join(pick([' AND ', ' AND ', ' OR ']))}` : ''}`;
  if (chance(15)) return `SELECT s.id, ${some(1, 3, () => pick(seen.numbers))} ${rows} ORDER BY ALL LIMIT 30`;
  const aggregate = () => `${pick(['sum', 'count', 'min', 'uniqExact'])}(${pick(seen.numbers)})`;
  const keys = some(0, 2, () => pick(seen.keys));
  return `SELECT ${[...keys, 'count()', ...some(1, 2, aggregate)]} ${rows} ${keys.length > 0 ? 'GROUP BY ALL ORDER BY ALL' : ''}`;
}

async function isCompiled(sql: string, { mustFail = false } = {}) {
  const format = 'TSVWithNamesAndTypes';
  const expected = await oracle.query(sql, format).then(String, () => 'fails');
  expect(expected === 'fails' || !mustFail).toBe(true);
  const routes: string[] = [];
  // The second run reads joined columns that have been written out.
  for (let run = 0; run < 2; run++) {
    const { text, route, status } = await warehouse.request(sql, { default_format: format });
    expect.soft(firstDifference(status === 200 ? text : 'fails', expected), `seed ${seed}: ${sql}`).toBeUndefined();
    routes.push(route);
  }
  return routes.every((route) => route === 'compiled');
}

test('joins and subqueries give the answers of ClickHouse as the tables grow', {
  timeout: rounds(120_000),
}, async () => {
  const random = randomOf(seed);
  const queries = Array.from(
    { length: rounds(120) },
    () => `${queryOf(random)} SETTINGS join_use_nulls = ${random.below(2)}`,
  );
  let compiled = 0;
  for (const sql of queries) compiled += Number(await isCompiled(sql));
  expect(compiled).toBeGreaterThan(rounds(70));
  await insertIntoAll();
  for (const sql of queries.slice(0, rounds(30))) await isCompiled(sql);
});

test.each([
  'SELECT h.name, sum(price) FROM shops AS h, sales AS s WHERE s.shop = h.id AND size < ? GROUP BY ALL ORDER BY ALL',
  'SELECT name, count() FROM (SELECT h.name AS name FROM sales AS s JOIN shops AS h ON s.shop = h.id WHERE size < ?) GROUP BY 1 ORDER BY 1',
  'SELECT count() FROM sales AS s, shops AS h WHERE (s.shop = h.id AND size = ?) OR (s.shop = h.id AND region = 1)',
  'SELECT count() FROM sales AS s, shops AS h WHERE (s.shop = h.id AND size = ?) OR s.shop = h.id',
  'SELECT sum(shop) FROM (SELECT size AS shop FROM (SELECT size FROM sales WHERE size != ? AND EXISTS (SELECT * FROM regions WHERE regions.id = shop)))',
  'SELECT sum(weight) FROM sales JOIN items USING (ticket) WHERE size != ?',
  'WITH big AS (SELECT shop FROM stock WHERE size = ?) SELECT count() FROM sales WHERE shop IN (SELECT shop FROM big)',
  'SELECT size, sum(price) AS total FROM sales GROUP BY size HAVING total > (SELECT sum(price) / 4 FROM sales WHERE size != ?) ORDER BY size',
  'SELECT sum(price) / (SELECT count() FROM shops WHERE region = ?), countIf(shop IN (SELECT id FROM shops)) FROM sales',
  'SELECT n, rank() OVER (ORDER BY n) FROM (SELECT count() AS n FROM sales AS s JOIN shops AS h ON s.shop = h.id WHERE size < ? GROUP BY region) ORDER BY n',
])('each run has its own constants: %s', async (sql) => {
  for (const value of ['1', '2', '0']) expect(await isCompiled(sql.replace('?', value))).toBe(true);
});

test.each([
  'SELECT count() FROM sales AS s JOIN (SELECT shop, groupArray(held) AS all FROM stock GROUP BY shop) AS k ON s.shop = k.shop',
  'SELECT day, count() FROM stock AS k LEFT JOIN (SELECT id, toDate32(opened) AS day FROM regions) AS r ON k.shop = r.id GROUP BY 1 ORDER BY 1',
  'SELECT count() FROM sales WHERE EXISTS (SELECT 1 FROM regions WHERE (regions.id AS shop) >= 0 AND regions.id = shop)',
  'SELECT id AS z FROM shops WHERE EXISTS (SELECT 1 FROM regions WHERE regions.id = z) ORDER BY z',
  'SELECT id, n FROM shops LEFT JOIN (SELECT size, count() AS n FROM stock GROUP BY size WITH TOTALS) AS k ON id = size ORDER BY id',
  'SELECT count() FROM sales WHERE tuple(item) NOT IN (SELECT id FROM items WHERE weight > 999)',
  'SELECT isNullable(h.region) AS n, count() FROM sales AS s LEFT JOIN shops AS h ON s.shop = h.id GROUP BY n SETTINGS join_use_nulls = 1',
])('on either route, it agrees with ClickHouse: %s', async (sql) => {
  await isCompiled(sql);
});

test('a page of a join says how many rows there are', async () => {
  const sql = 'SELECT s.id FROM sales AS s JOIN shops AS h ON s.shop = h.id ORDER BY s.id LIMIT 2';
  const [{ text }, expected] = [
    await warehouse.request(sql, { default_format: 'JSON' }),
    await oracle.query(sql, 'JSON'),
  ];
  expect(JSON.parse(text).rows_before_limit_at_least).toBe(JSON.parse(expected).rows_before_limit_at_least);
});

test('subqueries over a large table compute only the wanted keys, and are joined by wide ones', async () => {
  for (const system of [warehouse, oracle]) {
    await system.query(`CREATE TABLE visits ENGINE = MergeTree ORDER BY tuple() AS SELECT ${wide('number % 400')} AS ticket,
      toInt16(number % 301) AS shop, ${orNull('toUInt8(number % 7)', 9)} AS size, toInt32(number) AS paid FROM numbers(350000)`);
  }
  const wanted = 'SELECT count(), sum(s.id) FROM sales AS s, shops AS h WHERE s.shop = h.id AND h.region < 3 AND';
  const queries = [
    `${wanted} NOT EXISTS (SELECT * FROM visits AS v WHERE v.shop = s.shop AND v.paid < 9)`,
    `${wanted} EXISTS (SELECT * FROM visits AS v WHERE v.shop = s.shop AND v.size = s.size AND v.paid < s.id)`,
    `${wanted} s.id * 100 < (SELECT avg(paid) / 3 FROM visits AS v WHERE v.shop = s.shop)`,
    'SELECT count(), sum(paid) FROM visits WHERE ticket IN (SELECT ticket FROM items WHERE weight > 50)',
    'SELECT count(), sum(paid) FROM visits WHERE (shop, size) NOT IN (SELECT shop, size FROM stock WHERE held > 50)',
    'SELECT i.brand, sum(paid) FROM visits AS v LEFT JOIN items AS i ON v.ticket = i.ticket GROUP BY 1 ORDER BY 1',
  ];
  for (const sql of queries) expect(await isCompiled(sql), sql).toBe(true);
});

test('a key that comes to repeat, and a subquery that comes to give several rows, are left to the kernel', async () => {
  const join = 'SELECT count() FROM sales AS s LEFT JOIN shops AS h ON s.shop = h.id';
  const scalar = 'SELECT count() FROM sales WHERE size = (SELECT region FROM shops WHERE id = 3)';
  expect([await isCompiled(join), await isCompiled(scalar)]).toEqual([true, true]);
  for (const system of [warehouse, oracle]) await system.query(`INSERT INTO shops VALUES (3, 9, 'twin', 'a', 1)`);
  expect([await isCompiled(join), await isCompiled(scalar, { mustFail: true })]).toEqual([false, false]);
});
