import { afterAll, beforeAll, expect, test } from 'vitest';
import { startWarehouse } from './support/warehouse.ts';

let warehouse;

beforeAll(async () => {
  warehouse = await startWarehouse();
  await warehouse.query('CREATE TABLE asks (small Int16, same Int32) ENGINE = MergeTree ORDER BY tuple()');
  await warehouse.query('INSERT INTO asks VALUES (1, 1), (1, 1), (1, 1), (2, 2), (2, 2)');
  await warehouse.query('CREATE TABLE facts (key Int32, value Nullable(Int32)) ENGINE = MergeTree ORDER BY key');
  await warehouse.query('INSERT INTO facts VALUES (1, 5), (1, 5), (2, NULL)');
  await warehouse.query('INSERT INTO facts VALUES (1, 5), (2, 7)');
});

afterAll(() => warehouse.stop());

test.for([
  ['SELECT sum(value) FROM facts WHERE key = same', 15, 7],
  ['SELECT sum(value) FROM facts WHERE key = small', 15, 7],
  ['SELECT count(*) FROM facts WHERE key + 0 = asks.same', 3, 2],
  ['SELECT count(value) FROM facts AS f WHERE f.key <= same', 3, 4],
  [
    'SELECT sumIf(value, value > 5) + count() FROM facts WHERE key = same AND key >= small AND key = 2 OR key = same',
    null,
    9,
  ],
  ['SELECT length(groupArray(2)(key)) FROM facts WHERE key = small AND value > 0', 2, 1],
  ['SELECT count() FROM facts AS a JOIN facts AS b ON a.key = b.key WHERE a.key = small', 9, 4],
  ['SELECT n FROM (SELECT count() AS n FROM facts WHERE key < small + 1)', 3, 5],
  [
    "SELECT groupConcat(toString(key), '-') FROM facts WHERE key <= small AND value > 5 - 2 * (key = 1)",
    '1-1-1',
    '1-1-1-2',
  ],
  ['SELECT `count()` FROM (SELECT count() FROM facts WHERE key = small)', 3, 2],
  ['EXISTS (SELECT count() AS n FROM facts WHERE key = small HAVING n = 2)', 0, 1],
])('rows outside that are alike do not multiply (%s)', async ([subquery, first, second]) => {
  for (const use_compiled_engine of ['0', '1']) {
    const sql = `SELECT small AS place, (${subquery}) FROM asks`;
    const { text } = await warehouse.request(sql, { use_compiled_engine });
    const lines = [...Array(3).fill(`1\t${first ?? '\\N'}`), ...Array(2).fill(`2\t${second}`)];
    expect(text.trim().split('\n').sort()).toEqual(lines);
  }
});

test.for([
  'WITH 1 AS small SELECT (SELECT count() FROM facts WHERE key > small) FROM asks',
  'SELECT 1 AS least, (SELECT count() FROM facts WHERE key > least) FROM asks',
  'SELECT (SELECT count() FROM facts WHERE key = same) FROM asks LEFT JOIN facts AS other ON other.key = small',
])('a subquery that ClickHouse gets right is left as it is: %s', async (sql) => {
  expect(await warehouse.query(`EXPLAIN SYNTAX ${sql}`)).toMatch(/count\(\)/);
});
