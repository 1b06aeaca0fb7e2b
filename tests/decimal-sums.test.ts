import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { canCluster, eventually, startCluster } from './support/cluster.ts';
import { openOracle } from './support/oracle.ts';
import { startWarehouse } from './support/warehouse.ts';

const settings = { min_rows_to_split: '0', default_format: 'TSVWithNamesAndTypes' };
const columns = 'k UInt8, x Decimal(38, 0), n Nullable(Decimal(38, 10)), w Decimal(76, 0), small Decimal(18, 2)';

/** Each overflows on the table `vast`, and not on `modest`. */
const sums = [
  'SELECT sum(x) FROM @',
  'SELECT SUM(x) AS x FROM @',
  'SELECT sum(-x), count() FROM @',
  'SELECT sum(n) FROM @',
  'SELECT sum(w) FROM @',
  'SELECT avg(x) FROM @',
  'SELECT sumIf(x, k > 0), uniq(k) FROM @',
  'SELECT sumOrNullIf(x, k > 0) FROM @',
  'SELECT sum(DISTINCT x) FROM @ WHERE k < 3',
  'SELECT sumArray([x]) FROM @',
  'SELECT sumCount(x) FROM @',
  'SELECT -x AS y, sum(y) OVER (ORDER BY k) FROM @ ORDER BY k',
  'SELECT sum(x) OVER all AS total FROM @ WINDOW all AS ()',
  'SELECT sum(sum(x)) OVER () FROM @ GROUP BY k',
  'SELECT count() FROM @ HAVING sum(x) > 0',
  'SELECT k > 9 AS big, toString(sum(x)) FROM @ GROUP BY ALL HAVING count() > 1',
  'SELECT k, sum(x) FROM @ GROUP BY k WITH TOTALS ORDER BY k',
  'SELECT k, sum(x) FROM @ GROUP BY ROLLUP (k) WITH TOTALS ORDER BY k',
  'WITH sum(x) AS total SELECT total FROM @',
  'SELECT `sum(x)` FROM (SELECT sum(x) FROM @)',
  'SELECT sum(s) FROM (SELECT sum(x) AS s FROM @ GROUP BY k)',
  'SELECT sumMerge(s) FROM (SELECT sumState(x) AS s FROM @ GROUP BY k)',
  'SELECT sum(toDecimal128(toString(x), 0)) FROM @',
  'SELECT COLUMNS(x) APPLY sum FROM @',
];

async function startTwoWorkers() {
  const cluster = await startCluster();
  const roles = ['server', 'write-worker', 'read-worker', 'read-worker'];
  const [server] = await Promise.all(roles.map((role) => cluster.start(role)));
  await eventually(async () => expect(await server.query('SELECT sum(workers) FROM system.warehouses')).toBe('3\n'));
  return { ...server, stop: cluster.stop };
}

const oracle = openOracle();
afterAll(() => oracle.close());

const setup = [
  `CREATE TABLE vast (${columns}) ENGINE = MergeTree ORDER BY k`,
  `INSERT INTO vast VALUES (1, '9e37', '9e27', '9e75', 1)`,
  `INSERT INTO vast VALUES (2, '9.5e37', '9.5e27', '9.5e75', 2)`,
  `INSERT INTO vast SELECT number + 3, 0, NULL, '9e75', 3 FROM numbers(5)`,
  `CREATE TABLE modest (${columns}) ENGINE = MergeTree ORDER BY k`,
  `INSERT INTO modest VALUES (1, '9e37', '9e27', '9e75', 1), (2, '-7e37', NULL, '-1', 2)`,
  `INSERT INTO modest VALUES (3, '7e37', '-0.5', '3', 3)`,
];
beforeAll(async () => {
  for (const sql of setup) await oracle.query(sql);
});

for (const [name, start, canRun] of [
  ['one process', startWarehouse, true],
  ['two workers', startTwoWorkers, canCluster],
] as const) {
  describe.skipIf(!canRun)(name, () => {
    let server;
    beforeAll(async () => {
      server = await start();
      for (const sql of setup) await server.query(sql);
    }, 60_000);
    afterAll(() => server?.stop());

    test.each(sums)('%s', async (sql) => {
      expect((await server.request(sql.replace('@', 'vast'), settings)).text).toContain('DECIMAL_OVERFLOW');
      const modest = sql.replace('@', 'modest');
      expect(await server.query(modest, settings)).toBe(String(await oracle.query(modest, settings.default_format)));
    });

    test('other sums over the table keep their route', async () => {
      const { route, text } = await server.request('SELECT sum(k) AS k FROM vast', { min_rows_to_split: '0' });
      expect([route, text]).toEqual(['compiled', '28\n']);
    });
  });
}
