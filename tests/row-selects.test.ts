import { afterAll, beforeAll, expect, test } from 'vitest';
import { firstDifference, openOracle } from './support/oracle.ts';
import { randomOf, rounds, seed } from './support/random.ts';
import { startWarehouse } from './support/warehouse.ts';

const partRows = 70_000;
const columns = 'id UInt64, owner Int32, score Nullable(Float64), note String, tags Array(UInt8), at DateTime';
const rows = (from: number) => `SELECT number * 3, cityHash64(number) % 5000, if(number % 5 = 0, NULL, number / 8),
  concat('note\t', toString(number % 1000)), range(number % 3), toDateTime('2024-01-01 00:00:00') + number % 9973
  FROM numbers(${from}, ${partRows})`;

let warehouse;
let oracle;

beforeAll(async () => {
  [warehouse, oracle] = [await startWarehouse(), openOracle()];
  for (const system of [warehouse, oracle]) {
    await system.query(
      `CREATE TABLE notes (${columns}) ENGINE = MergeTree PARTITION BY intDiv(id, ${3 * partRows}) ORDER BY id`,
    );
    for (const part of [0, 1, 2]) await system.query(`INSERT INTO notes ${rows(part * partRows)}`);
  }
});

afterAll(async () => {
  oracle.close();
  await warehouse.stop();
});

const sorted = (text: string) => text.split('\n').sort().join('\n');

async function routeOf(sql: string) {
  const [{ text, route }, expected] = await Promise.all([warehouse.request(sql), oracle.query(sql).then(String)]);
  const settle = sql.includes('ORDER BY') ? String : sorted;
  expect.soft(firstDifference(settle(text), settle(expected)), `seed ${seed}: ${sql}`).toBeUndefined();
  return route;
}

test('lookups and filtered rows are those of ClickHouse', { timeout: rounds(60_000) }, async () => {
  const { pick, oneOf, below, some } = randomOf(seed);
  const id = () => below(9 * partRows + 10);
  let compiled = 0;
  for (let round = 0; round < rounds(40); round++) {
    const filter = pick([
      () => `id = ${id()}`,
      () => `id IN (${some(1, 20, id)})`,
      (from = id()) => `id BETWEEN ${from} AND ${from + pick([10, 3000, 3069, 3072, 9000])}`,
      () => `owner = ${below(5100)}`,
      () => `owner < ${below(40)} AND score IS NOT NULL`,
      () => `note = 'note\\t${below(1000)}' AND owner > ${below(5000)}`,
    ]);
    const selected = pick([
      '*',
      'id',
      'note, score',
      'id, tags',
      'at, score * 2 AS twice, upper(note)',
      'owner AS id2',
    ]);
    const rest = oneOf(
      () => pick(['', 'LIMIT 100000']),
      () =>
        `ORDER BY ${pick(['id', 'at DESC, id', 'score NULLS FIRST, id'])} ${pick(['', 'LIMIT 7', 'LIMIT 5 OFFSET 2'])}`,
    );
    // A shape is read late at first, and from memory once it has given few rows.
    for (let run = 0; run < 3; run++)
      compiled += Number((await routeOf(`SELECT ${selected} FROM notes WHERE ${filter()} ${rest}`)) === 'compiled');
  }
  expect(compiled).toBeGreaterThan(rounds(80));
});

test('LIMIT without an order gives that many of the rows that pass', async () => {
  const { text, route } = await warehouse.request('SELECT id, owner FROM notes WHERE owner < 2000 LIMIT 50 OFFSET 3');
  const lines = text.trim().split('\n');
  const passing = new Set(String(await oracle.query('SELECT id, owner FROM notes WHERE owner < 2000')).split('\n'));
  expect([route, new Set(lines).size, lines.every((line) => passing.has(line))]).toEqual(['compiled', 50, true]);
});

test('a shape that gave many rows is left to the kernel for a while, and then tried again', async () => {
  const below = (bound: number) => routeOf(`SELECT id + 1 FROM notes WHERE id < ${bound}`);
  expect([await below(30), await below(90_000), await below(30), await below(30)]).toEqual([
    'compiled',
    'kernel',
    'kernel',
    'compiled',
  ]);
});

test('an alias that hides the place of a row is no reason for a wrong one', async () => {
  expect(await routeOf('SELECT owner AS _part_offset, tags FROM notes WHERE id = 3003')).toBe('kernel');
});
