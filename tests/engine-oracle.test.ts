import { afterAll, beforeAll, expect, test } from 'vitest';
import { edgeColumns, edgeRows, queryGenerator } from './support/edge-table.ts';
import { firstDifference, openOracle } from './support/oracle.ts';
import { randomOf, rounds, seed } from './support/random.ts';
import { startWarehouse } from './support/warehouse.ts';

const formats = [
  'TSVWithNamesAndTypes',
  'TSVWithNamesAndTypes',
  'CSVWithNames',
  'JSONEachRow',
  'JSONCompactEachRow',
  'JSON',
  'JSONCompact',
  'Values',
];

/** Each insert widens the ranges of the last, so columns already in memory must follow. */
const stages = [
  { name: 'no rows', queries: 25, inserts: [] },
  { name: 'one narrow part', queries: 60, inserts: [{ from: 0, rows: 37, spread: 4, nulls: 0 }] },
  {
    name: 'parts with some and with only NULLs',
    queries: 120,
    inserts: [
      { from: 37, rows: 1, spread: 100, nulls: 100 },
      { from: 38, rows: 20_001, spread: 250, nulls: 20 },
    ],
  },
  {
    name: 'full ranges on several threads',
    queries: 120,
    inserts: [{ from: 20_039, rows: 200_003, spread: 100_000, nulls: 5 }],
  },
];

let warehouse;
let oracle;

beforeAll(async () => {
  warehouse = await startWarehouse({ args: ['--threads', '2'] });
  oracle = openOracle();
  await warehouse.query(`CREATE TABLE edge (${edgeColumns}) ENGINE = MergeTree ORDER BY id`);
  await oracle.query(`CREATE TABLE edge (${edgeColumns}) ENGINE = Memory`);
});

afterAll(async () => {
  oracle.close();
  await warehouse.stop();
});

/** Timings differ, and the rows before a limit are only a lower bound. */
const comparable = (bytes: Buffer) =>
  bytes.toString('latin1').replace(/,\n\n\t"(rows_before_limit_at_least|statistics)".*/s, '');

test.for(stages)(
  'the compiled engine agrees with ClickHouse: $name',
  { timeout: rounds(120_000) },
  async ({ queries, inserts }) => {
    for (const insert of inserts) {
      await warehouse.query(`INSERT INTO edge ${edgeRows(insert)}`);
      await oracle.query(`INSERT INTO edge ${edgeRows(insert)}`);
    }
    const random = randomOf(seed * 1000 + queries + inserts.length);
    const generator = queryGenerator(random);
    for (let round = 0; round < rounds(queries); round++) {
      const sql = generator.query('edge');
      const format = random.pick(formats);
      const [actual, expected] = await Promise.all([
        warehouse.request(sql, { default_format: format }),
        oracle.query(sql, format),
      ]);
      expect
        .soft(firstDifference(comparable(actual.bytes), comparable(expected)), `seed ${seed}: ${sql}`)
        .toBeUndefined();
      expect.soft(actual.route, sql).toBe('compiled');
    }
    expect(warehouse.output()).not.toContain('failed');
  },
);
