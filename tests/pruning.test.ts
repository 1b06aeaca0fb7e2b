import { afterAll, beforeAll, expect, test } from 'vitest';
import { edgeColumns, edgeRows, queryGenerator } from './support/edge-table.ts';
import { openOracle } from './support/oracle.ts';
import { randomOf, rounds, seed } from './support/random.ts';
import { startWarehouse } from './support/warehouse.ts';

let warehouse;
let oracle;

beforeAll(async () => {
  warehouse = await startWarehouse();
  oracle = openOracle();
});

afterAll(async () => {
  oracle.close();
  await warehouse.stop();
});

const partsRead = async (sql: string, settings = {}) =>
  Number((await warehouse.query(`EXPLAIN ESTIMATE ${sql}`, settings)).split('\t')[2]);

test('pruning never drops a row that ClickHouse keeps', { timeout: rounds(120_000) }, async () => {
  const random = randomOf(seed);
  await warehouse.query(
    `CREATE TABLE edge (${edgeColumns}) ENGINE = MergeTree PARTITION BY toStartOfMonth(day) ORDER BY (name, id)`,
  );
  await oracle.query(`CREATE TABLE edge (${edgeColumns}) ENGINE = Memory`);
  // Parts of a few rows have narrow ranges, so most conditions rule some out.
  for (let insert = 0; insert < 24; insert++) {
    const rows = edgeRows({
      from: insert * 4000,
      rows: 1 + random.below(3),
      spread: random.pick([3, 60, 100_000]),
      nulls: random.pick([0, 50, 100]),
    });
    await Promise.all([warehouse.query(`INSERT INTO edge ${rows}`), oracle.query(`INSERT INTO edge ${rows}`)]);
  }
  const allParts = await partsRead('SELECT * FROM edge');
  const { condition } = queryGenerator(random);
  const shapes = [
    (where) => `SELECT id FROM edge WHERE ${where}`,
    (where) => `SELECT id FROM edge AS e PREWHERE ${where} WHERE ${condition(0)}`,
    (where) => `SELECT id FROM edge WHERE ${where} UNION ALL SELECT id FROM edge WHERE ${condition(1)}`,
    (where) => `SELECT id FROM edge WHERE id + 1 IN (SELECT id FROM edge WHERE ${where})`,
    (where) => `SELECT id, 5 - edge.count64 AS tiny FROM edge WHERE ${where}`,
  ];
  let pruned = 0;
  for (let round = 0; round < rounds(200); round++) {
    const sql = `SELECT id FROM (${random.pick(shapes)(condition(random.below(3)))}) ORDER BY id`;
    const expected = await oracle.query(sql.replace(/PREWHERE (.*) WHERE/s, 'WHERE $1 AND'));
    expect(await warehouse.query(sql), `seed ${seed}: ${sql}`).toBe(expected.toString());
    if ((await partsRead(sql)) < allParts) pruned++;
  }
  expect(pruned).toBeGreaterThan(rounds(200) / 5);
});

test('parts are pruned by partition, by range and by day, and only on proof', async () => {
  await warehouse.query(`CREATE TABLE visits (at DateTime, site String, ms Nullable(Float64))
    ENGINE = MergeTree PARTITION BY toYYYYMM(at) ORDER BY site`);
  await warehouse.query(`INSERT INTO visits VALUES ('2024-01-05 10:00:00', 'a', 1), ('2024-01-31 23:30:00', 'b', nan),
    ('2024-02-05 10:00:00', 'c', NULL), ('2024-03-05 10:00:00', 'd', 1)`);
  const parts = (where: string, settings = {}) => partsRead(`SELECT * FROM visits WHERE ${where}`, settings);
  expect(await parts('toYYYYMM(at) = 202402')).toBe(1);
  expect(await parts("at >= '2024-02-01'")).toBe(2);
  expect(await parts("at < toDateTime('2024-02-05 10:00:00') - INTERVAL 1 HOUR")).toBe(1);
  expect(await parts("toDate(at) = '2024-03-05'")).toBe(1);
  expect(await parts("site IN ('c', 'zz')")).toBe(1);
  expect(await parts('ms != 1')).toBe(1);
  expect(await parts('ms > 5')).toBe(0);
  expect(await parts("toDate(at, 'Asia/Tokyo') = '2024-02-01'")).toBe(3);
  expect(await parts("at >= '2024-02-01'", { session_timezone: 'Asia/Tokyo' })).toBe(3);
});

test.for(['1', '0'])('a NaN is never pruned away, with use_compiled_engine = %s', async (use_compiled_engine) => {
  const layouts = [
    ') ORDER BY id',
    ', INDEX span level TYPE minmax GRANULARITY 1) ORDER BY id',
    ', INDEX span (id, level) TYPE minmax GRANULARITY 1) ORDER BY id',
    ') ORDER BY level',
    ') ORDER BY (id > 9, level) SETTINGS index_granularity = 1',
    ') PARTITION BY level > 6 ORDER BY id',
  ];
  for (const [index, layout] of layouts.entries()) {
    const table = `levels_${use_compiled_engine}_${index}`;
    await warehouse.query(`CREATE TABLE ${table} (id UInt8, level Float64 ${layout}`);
    await warehouse.query(`INSERT INTO ${table} VALUES (1, 2.5), (2, nan), (3, 2.5)`);
    await warehouse.query(`INSERT INTO ${table} VALUES (4, 7), (5, 2.5)`);
    const cases = {
      'level != 2.5': [2, 4],
      'NOT (level < 100)': [2],
      'NOT (level > 0)': [2],
      'level NOT IN (2.5, 7)': [2],
      'isNaN(level)': [2],
      'level > 3': [4],
      'level = 2.5': [1, 3, 5],
    };
    // A merge builds statistics, which prune too.
    for (const stage of ['SELECT 1', `OPTIMIZE TABLE ${table} FINAL`]) {
      await warehouse.query(stage);
      for (const [where, ids] of Object.entries(cases)) {
        const ask = (what: string) =>
          warehouse.query(what.replace('@', `${table} WHERE ${where}`), { use_compiled_engine });
        const label = `${layout}, ${where}, after ${stage}`;
        expect.soft(await ask('SELECT id FROM @ ORDER BY id LIMIT 9'), label).toBe(`${ids.join('\n')}\n`);
        expect.soft(await ask('SELECT count() FROM @'), label).toBe(`${ids.length}\n`);
      }
    }
  }
});

test('nor is one that a key computes, and pruning stays on where there is none', async () => {
  const onKernel = { use_compiled_engine: 0 };
  await warehouse.query('CREATE TABLE ratios (a UInt8, b UInt8, INDEX r a / b TYPE minmax) ORDER BY a / b');
  await warehouse.query('INSERT INTO ratios VALUES (1, 2), (0, 0)');
  expect(await warehouse.query('SELECT a FROM ratios WHERE NOT (a / b > 0)', onKernel)).toBe('0\n');

  await warehouse.query('CREATE TABLE clean ORDER BY x AS SELECT number / 2 AS x, nan AS y FROM numbers(1e5)');
  const oneGranule = { ...onKernel, max_rows_to_read: 8192 };
  expect(await warehouse.query('SELECT y FROM clean WHERE x = 7', oneGranule)).toBe('nan\n');
});
