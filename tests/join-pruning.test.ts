/** Joins on the kernel skip granules by the other side's keys, and answer as plain ClickHouse does. */
import { afterAll, beforeAll, expect, test } from 'vitest';
import { openRig } from '../libs/parts/testing/rig.ts';
import { randomOf, rounds, seed } from './support/random.ts';

/** The columns that can be compared with each other: name, type and value. */
const families = [
  [
    ['i8', 'Int8', 'n % 256 - 128'],
    ['i32', 'Int32', 'n * 7 - 3000'],
    ['u32', 'UInt32', 'if(n % 50 = 0, 4294967295 - n, n)'],
    ['maybe', 'Nullable(Int32)', 'if(n % 9 = 0, NULL, n)'],
    ['real', 'Float64', 'multiIf(n % 9 = 0, nan, n = 1, -0., n)'],
  ],
  [
    ['day', 'Date', 'n'],
    ['time', 'DateTime', 'n * 43200'],
  ],
  [
    ['text', 'String', 'toString(n)'],
    ['word', 'LowCardinality(String)', 'toString(n)'],
  ],
  [
    ['cents', 'Decimal(9, 2)', 'n / 4'],
    ['mills', 'Decimal(18, 3)', 'n / 8'],
  ],
];
const columns = families.flat();

let rig;
beforeAll(async () => {
  rig = await openRig();
});
afterAll(() => rig.close());

const create = (clauses: string, numbers: readonly string[]) =>
  rig.createTable(
    `(n Int64, ${columns.map(([name, type]) => `${name} ${type}`)}) ENGINE = MergeTree ${clauses}
     SETTINGS index_granularity = 16, allow_nullable_key = 1`,
    numbers.map(
      (n) =>
        `SELECT toInt64(${n}) AS n, ${columns.map(([, type, value]) => `CAST(${value} AS ${type})`)} FROM numbers(1000)`,
    ),
  );

const rowsSelected = async () =>
  Number((await rig.rows(`SELECT sum(value) FROM system.events WHERE event = 'SelectedRows'`))[0][0]);

test('inner joins on keys of any type', { timeout: rounds(60_000) }, async () => {
  const { below, pick, chance } = randomOf(seed);
  const [worker, dimension] = [await rig.openWorker(), await create('ORDER BY n', ['number'])];
  let pruned = 0;
  for (const family of families) {
    for (const [key] of family) {
      const partitions = chance(50) ? 'PARTITION BY toYear(day)' : '';
      const facts = await create(
        `${partitions} ORDER BY (${key}, n)`,
        [1, 2].map((salt) => `cityHash64(number, ${salt}) % 1200`),
      );
      for (let round = 0; round < rounds(8); round++) {
        const chosen = pick([
          `n % ${1 + below(90)} = 0`,
          `n BETWEEN ${below(500)} AND ${below(1000)}`,
          `n = ${below(1000)}`,
        ]);
        const on = `f.${key} = d.${chance(50) ? key : pick(family)[0]} ${pick(['', '', 'AND f.n = d.n', 'AND f.day = d.day'])}`;
        const sides = ['@ AS f', `(SELECT * FROM @@ WHERE ${chosen}) AS d`];
        const exists = chance(20)
          ? `WHERE ${pick(['', 'NOT'])} EXISTS (SELECT 1 FROM @@ AS e WHERE e.${key} = f.${key} AND e.n < 300)`
          : '';
        const sql = `SELECT count(), sum(cityHash64(f.n, d.n)) FROM ${(chance(70) ? sides : sides.toReversed()).join(' JOIN ')} ON ${on} ${exists}`;
        const probe = await worker.mount([facts, dimension], sql);
        const settings = await probe.tuning().finally(probe.release);
        const outcome = (rows: Promise<unknown>) => rows.catch((error) => error.codeName);
        const before = await rowsSelected();
        const expected = await outcome(rig.rows(sql.replaceAll('@@', dimension.plain).replace('@', facts.plain)));
        const between = await rowsSelected();
        expect(await outcome(worker.query([facts, dimension], sql, settings)), `seed ${seed}: ${sql}`).toEqual(
          expected,
        );
        if ((await rowsSelected()) - between < (between - before) * 0.8) pruned++;
      }
    }
  }
  expect(pruned).toBeGreaterThan(10);
});
