/** Subqueries, WITH tables and members of a union on the compiled engine, against plain ClickHouse. */
import { afterAll, beforeAll, expect, test } from 'vitest';
import { edgeColumns, edgeRows, queryGenerator } from './support/edge-table.ts';
import { firstDifference, openOracle } from './support/oracle.ts';
import { randomOf, rounds, seed } from './support/random.ts';
import { startWarehouse } from './support/warehouse.ts';

let warehouse;
let oracle;

beforeAll(async () => {
  warehouse = await startWarehouse({ args: ['--threads', '2'] });
  oracle = openOracle();
  for (const sql of [
    `CREATE TABLE edge (${edgeColumns}) ENGINE = MergeTree ORDER BY id`,
    `INSERT INTO edge ${edgeRows({ from: 0, rows: 900, spread: 12, nulls: 30 })}`,
    `INSERT INTO edge ${edgeRows({ from: 900, rows: 300, spread: 100_000, nulls: 5 })}`,
    `CREATE TABLE many (${edgeColumns}) ENGINE = MergeTree ORDER BY id`,
    `INSERT INTO many ${edgeRows({ from: 0, rows: 100_000, spread: 5, nulls: 20 })}`,
    'CREATE TABLE long (id UInt32, k UInt8) ENGINE = MergeTree ORDER BY id',
    'INSERT INTO long SELECT number, number % 7 FROM numbers(1000001)',
  ]) {
    await Promise.all([warehouse.query(sql), oracle.query(sql)]);
  }
});

afterAll(async () => {
  oracle.close();
  await warehouse.stop();
});

/** Timings differ, and the rows before a limit are only a lower bound. */
const comparable = (bytes: Buffer) =>
  bytes.toString('latin1').replace(/(?<="rows_before_limit_at_least").*|,\n\n\t"statistics".*/s, '');

async function check(sql: string, route: string, format = 'TSVWithNamesAndTypes') {
  const [actual, expected] = await Promise.all([
    warehouse.request(sql, { default_format: format }),
    oracle.query(sql, format),
  ]);
  expect.soft(firstDifference(comparable(actual.bytes), comparable(expected)), `seed ${seed}: ${sql}`).toBeUndefined();
  expect.soft(actual.route, sql).toBe(route);
}

const keys = [
  'tiny',
  'maybe',
  'city',
  'note',
  'name',
  'day',
  'old',
  'local',
  'precise',
  'kind',
  'price',
  'flag',
  'vast',
];

test('random queries around one that the engine takes', { timeout: rounds(120_000) }, async () => {
  const random = randomOf(seed);
  const generator = queryGenerator(random);
  for (let round = 0; round < rounds(25); round++) {
    const inner = generator.query('edge');
    const isGrouped = inner.includes(' AS c0');
    const sql = random.pick([
      `SELECT * FROM (${inner})`,
      `WITH w AS (${inner}) SELECT *, rowNumberInAllBlocks() FROM w`,
      ...(isGrouped
        ? [
            `SELECT c0, count() FROM (${inner}) AS t WHERE t.c0 IS NOT NULL GROUP BY c0 ORDER BY c0`,
            `WITH w AS (${inner}) SELECT uniqExact(c0), count() FROM (SELECT * FROM w UNION ALL SELECT * FROM w)`,
            `SELECT number, t.* FROM numbers(2) AS n CROSS JOIN (${inner}) AS t ORDER BY ALL`,
          ]
        : []),
    ]);
    // Which of two columns with one name is meant is the kernel's to say.
    const names = (await oracle.query(`DESCRIBE (${inner})`)).toString().match(/^[^\t]+/gm);
    if (new Set(names).size === names.length) await check(sql, 'compiled');
  }
});

test('windows and other clauses that work on finished groups', { timeout: rounds(120_000) }, async () => {
  const { pick } = randomOf(seed);
  for (let round = 0; round < rounds(24); round++) {
    const [a, b] = [pick(['m.city', 'm.maybe', 'm.kind', 'toDate(m.moment)']), pick(['m.tiny', 'm.flag', 'm.name'])];
    const from = pick(['many AS m', 'many AS m', 'many AS m LEFT JOIN long AS l ON m.id * 11 = l.id AND l.k > 2']);
    const grouped = (more: string, having = pick(['', 'HAVING n > 900', 'HAVING min(m.id) < 9 OR a IS NULL'])) =>
      `${a} AS a, ${b}, count() AS n${more} FROM ${from} WHERE m.byte != 3 GROUP BY ${pick(['a, 2', `${b}, ${a}`])} ${having}`;
    const order = `ORDER BY a, ${b}`;
    const sql = pick([
      `SELECT ${grouped(`, n / sum(n) OVER (PARTITION BY a), rank() OVER (ORDER BY max(m.id) DESC)`)} ${order}`,
      `SELECT ${grouped(', sum(sum(m.id)) OVER w AS run')} WINDOW w AS (${order} ROWS 2 PRECEDING) QUALIFY run % 2 = 0 ${order}`,
      `SELECT * FROM (SELECT ${grouped(', row_number() OVER (PARTITION BY a ORDER BY min(m.id)) AS place')}) WHERE place < 3 ORDER BY ALL`,
      `SELECT ${grouped('')} ORDER BY a, min(m.id) LIMIT 2 BY 1 LIMIT 7`,
      `SELECT DISTINCT count() > 900 AS c FROM ${from} GROUP BY ${a}, ${b} ORDER BY c`,
      `SELECT m.byte * 3 AS x, toString(x), count() FROM ${from} GROUP BY x ORDER BY x WITH FILL STEP 2 LIMIT 40`,
      `SELECT count() > 900 AS c FROM ${from} GROUP BY ${a} ORDER BY c DESC LIMIT 1 WITH TIES`,
    ]);
    await check(sql, 'compiled');
  }
});

test('random sums over a union of aggregates', { timeout: rounds(120_000) }, async () => {
  const random = randomOf(seed + 1);
  const { condition } = queryGenerator(random);
  for (let round = 0; round < rounds(20); round++) {
    const [key, value] = [random.pick(keys), random.pick(['byte', 'maybe', 'eighths', 'huge'])];
    const branch = (count = 'count()') =>
      `SELECT ${key} AS k, ${count} AS n, sum(${value}) AS s, max(${random.chance(90) ? 'small' : 'tiny'}) AS m
       FROM edge WHERE ${condition(1)} GROUP BY k`;
    const declined = random.chance(20) ? [branch('toUInt64(length(groupArray(id)))')] : [];
    const union = [...random.some(1, 3, branch), ...declined].join(' UNION ALL ');
    const last = random.pick(['sum(s) / sum(n)', 'max(m)', 'toString(min(k))', 'uniqExact(m)']);
    const sql = `SELECT k, sum(n), sum(s), ${last} FROM (${union}) GROUP BY k
      ${random.pick(['', 'HAVING sum(n) > 3'])} ORDER BY k ${random.pick(['', 'DESC LIMIT 4'])}`;
    await check(sql, 'compiled', random.pick(['TSVWithNamesAndTypes', 'JSONCompact', 'RowBinaryWithNamesAndTypes']));
  }
});

test('random grouping sets and totals', { timeout: rounds(120_000) }, async () => {
  const random = randomOf(seed + 2);
  const { condition } = queryGenerator(random);
  const computedKeys = ['byte', 'toStartOfMonth(moment)', 'toDate(moment)', 'toHour(moment)', 'toString(byte)'];
  const aggregates = ['count()', 'sum(maybe)', 'avg(eighths)', 'min(word)', 'max(note)', 'uniqExact(byte)', 'max(old)'];
  for (let round = 0; round < rounds(20); round++) {
    const [a, b] = [random.pick(keys.filter((key) => key !== 'kind')), random.pick(computedKeys)];
    const groups = random.pick([
      'a, b WITH TOTALS',
      'ROLLUP(a, b)',
      'ROLLUP(2, 1) WITH TOTALS',
      'CUBE(a, b)',
      'GROUPING SETS ((a), (b, a), ())',
    ]);
    const values = [...random.some(1, 3, () => random.pick(aggregates)), `minIf(word, ${condition(0)})`];
    if (random.chance(40)) values.push(groups.includes('(') ? 'grouping(a, b)' : 'toString(b)');
    const having = random.chance(30) && !/\) WITH/.test(groups) ? 'HAVING count() > 900' : '';
    const sql = `SELECT ${a} AS a, ${b} AS b, ${[...new Set(values)]} FROM many WHERE if(${condition(1)}, 1, 0)
      GROUP BY ${groups} ${having} ORDER BY ALL ${random.pick(['', 'LIMIT 9'])}`;
    await check(
      sql,
      b === 'toString(byte)' ? 'kernel' : 'compiled',
      random.pick(['TSVWithNamesAndTypes', 'JSONCompact']),
    );
  }
});

const byTiny = 'SELECT tiny, count() AS n FROM edge GROUP BY tiny';

test.for([
  // Constants stay constants.
  `SELECT concat(city, c), isConstant(c) FROM
    (SELECT city, '!' AS c, max(moment) AS m FROM edge GROUP BY city) ORDER BY ALL LIMIT 3`,
  `SELECT city = c AS x, count() FROM (SELECT city, 'c1' AS c FROM edge GROUP BY city) GROUP BY x ORDER BY x`,
  `SELECT tag, sum(n) FROM (SELECT 'a' AS tag, count() AS n FROM edge UNION ALL SELECT 'b', count() FROM long)
    GROUP BY tag ORDER BY tag`,
  // Order and limits.
  `SELECT DISTINCT n FROM (${byTiny} ORDER BY tiny DESC) LIMIT 7`,
  `SELECT groupArray(tiny) FROM (${byTiny} ORDER BY n DESC, tiny)`,
  `SELECT sum(n), max(n) FROM (SELECT n, count() FROM (${byTiny}) GROUP BY n ORDER BY n LIMIT 3)`,
  `SELECT count() FROM (SELECT city FROM edge WHERE id > 1e9 GROUP BY city)`,
  `SELECT * FROM (SELECT city, max(local) FROM edge WHERE id > 1e9 GROUP BY city)`,
  // Names.
  `SELECT a, b FROM (${byTiny}) AS t (a, b) ORDER BY a`,
  `WITH w (a, b) AS (${byTiny}) SELECT max(a), sum(b) FROM w`,
  `WITH 3 AS least SELECT count() FROM (${byTiny}) WHERE n > least`,
  `WITH w AS (${byTiny}), v AS (SELECT max(n) AS n FROM w) SELECT w.tiny FROM w JOIN v USING n ORDER BY 1`,
  `WITH w AS (SELECT tiny FROM edge GROUP BY tiny) SELECT count() FROM w WHERE tiny + 1 IN w`,
  `SELECT * FROM (WITH w AS (${byTiny}) SELECT max(n) FROM w UNION ALL SELECT min(n) FROM w) ORDER BY 1`,
  'SELECT max(`divide(sum(byte), 2.5)`) FROM (SELECT sum(byte) / 2.5 FROM edge GROUP BY flag)',
  `SELECT * FROM (${byTiny} EXCEPT SELECT tiny, count() FROM edge WHERE id > 3 GROUP BY tiny) ORDER BY ALL`,
  `SELECT * FROM (SELECT l.number, r.number FROM numbers(2) AS l LEFT JOIN numbers(1) AS r ON l.number = r.number
    UNION ALL SELECT count(), sum(byte) FROM edge SETTINGS join_use_nulls = 1) ORDER BY ALL`,
  `SELECT sum(n) FROM (${byTiny}) GROUP BY tiny > 0 WITH TOTALS ORDER BY 1`,
  // One reading of the clock.
  `SELECT uniqExact(t) FROM (SELECT now64(3) AS t, count() FROM edge UNION ALL SELECT now64(3) AS t, uniq(k) FROM long)`,
  `SELECT sum(n) FROM (SELECT tiny, count() AS n FROM edge WHERE toDateTime(id) < now() GROUP BY tiny)`,
  `SELECT max(t) = now64(3) AS same FROM (SELECT max(now64(3)) AS t FROM edge)`,
  // What the outer query skips cannot fail.
  `SELECT tiny FROM (SELECT tiny, intDiv(1, tiny) AS x FROM edge GROUP BY tiny) ORDER BY 1`,
  `SELECT k FROM (SELECT k, count() AS n FROM long GROUP BY k) WHERE n > 142857`,
])('the engine serves %s', (sql) => check(sql, 'compiled'));

test.for([
  'WITH 5 AS tiny SELECT * FROM (SELECT max(tiny) FROM edge)',
  'WITH 5 AS x SELECT * FROM (SELECT sum(tiny + x) FROM edge)',
  'SELECT * FROM (WITH 5 AS x SELECT count() FROM edge UNION ALL SELECT countIf(tiny < x) FROM edge) ORDER BY 1',
  "SELECT * FROM (SELECT max(toString(moment)) FROM edge) SETTINGS session_timezone = 'Asia/Tokyo'",
  'SELECT * FROM (SELECT count(), count() FROM edge)',
  `SELECT * FROM (${byTiny} WITH TOTALS ORDER BY tiny)`,
  `SELECT number FROM numbers(3) WHERE EXISTS (SELECT * FROM (SELECT count() AS n FROM edge) WHERE n > number) ORDER BY 1`,
  `WITH unused AS (${byTiny}) SELECT 1`,
  'SELECT tiny FROM (SELECT tiny, sum(intDiv(1, tiny)) FROM edge GROUP BY tiny) ORDER BY 1',
  'SELECT * FROM (SELECT id, count() FROM long GROUP BY id) WHERE id = 5',
  'SELECT count() FROM (SELECT id FROM long GROUP BY id)',
  'SELECT * FROM (SELECT k, count() FROM long GROUP BY k) LIMIT 0',
  'SELECT k < 7 FROM (SELECT DISTINCT k FROM long) LIMIT 2',
  // The engine would keep a column for each second.
  "SELECT * FROM (SELECT countIf(dateDiff('day', toDateTime(id), now()) > 0) AS n FROM edge)",
  'SELECT sum(assumeNotNull(x)) FROM (SELECT max(maybe) + 5 AS x FROM edge GROUP BY maybe)',
])('the kernel keeps %s', (sql) => check(sql, 'kernel'));

test('the rows before a limit in a subquery are still reported', () =>
  check(`SELECT sum(n) FROM (${byTiny} ORDER BY tiny LIMIT 3)`, 'kernel', 'JSON'));

test('a page of a grouped subquery reports how many groups there are', async () => {
  const page = JSON.parse(
    await warehouse.query(`SELECT * FROM (SELECT k FROM long GROUP BY k) ORDER BY k LIMIT 2 FORMAT JSON`),
  );
  expect(page.rows_before_limit_at_least).toBe(7);
});

test("a subquery's settings do not shape the output", () =>
  check(
    'SELECT sum(n) FROM (SELECT count() AS n FROM edge SETTINGS output_format_json_quote_64bit_integers = 1)',
    'compiled',
    'JSONEachRow',
  ));

test('errors are worded for the query as written', async () => {
  const { status, text } = await warehouse.request(`SELECT absent FROM (${byTiny})`);
  expect(status).toBe(404);
  expect(text).toContain('GROUP BY tiny');
  expect((await warehouse.request(`SELECT count() FROM (${byTiny}) PREWHERE n > 1`)).text).toContain(
    'ILLEGAL_PREWHERE',
  );
});

test('EXPLAIN lists the steps', async () => {
  const union = `${byTiny} UNION ALL SELECT tiny, uniq(id) FROM edge GROUP BY tiny`;
  expect(await warehouse.query(`EXPLAIN SELECT sum(n) FROM (${byTiny} UNION ALL ${byTiny})`)).toMatch(
    /^Route: compiled\n {2}Step 1, over edge\n.*Step 3, over step 1, step 2\n {4}Aggregate: sum\(`n`\)\nRead/s,
  );
  expect(await warehouse.query(`EXPLAIN SELECT sum(n) FROM (${union})`)).toMatch(
    /^Route: compiled\n.*Step 2, over edge: kernel, because it uses the aggregate uniq/s,
  );
});
