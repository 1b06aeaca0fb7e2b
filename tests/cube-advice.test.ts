import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { startWarehouse, type Warehouse } from './support/warehouse.ts';

let server: Warehouse;
const uncached = { use_result_cache: 0 };
const run = (sql: string, settings = {}) => server.query(sql, settings);
const rowsOf = async (sql: string) => JSON.parse(await run(`${sql} FORMAT JSON`)).data;
const advice = (kind: string) => rowsOf(`SELECT * FROM system.cube_advice WHERE kind = '${kind}' ORDER BY ALL`);

const createHits = `CREATE TABLE hits ORDER BY at AS SELECT toDateTime('2024-01-01') + number * 10 AS at, number AS id,
  toUInt8(number % 3) AS site, ['a', 'b'][number % 2 + 1] AS browser, toUInt32(number % 11) AS ms FROM numbers(60000)`;

beforeAll(async () => {
  server = await startWarehouse();
  await run(createHits);
  await run(
    "CREATE TABLE sites ORDER BY id AS SELECT toUInt8(number) AS id, 'é' || toString(id % 2) AS name FROM numbers(3)",
  );
});
afterAll(() => server.stop());

const helped = (n: number) => [
  `SELECT browser, count(), avg(ms) FROM hits WHERE site = ${n}
    AND at >= '2024-01-02 0${n}:10:07' AND at < '2024-01-06 03:00:01' GROUP BY browser ORDER BY 1`,
  `SELECT toUnixTimestamp(toStartOfInterval(at, INTERVAL 6 HOUR)) * 1000 AS t, uniqExact(ms) FROM hits
    WHERE browser IN {browsers:Array(String)} GROUP BY t ORDER BY t`,
  `SELECT max(total) FROM (SELECT name, sum(ms) AS total FROM sites AS s, hits WHERE s.id = site AND ms > ${n} GROUP BY name)`,
  `SELECT toDate(at) AS day, max(ms) FROM hits JOIN sites ON site = sites.id WHERE name != '${n}' GROUP BY ALL ORDER BY ALL`,
];
const beyondHelp = (n: number) => [
  `SELECT sum(ms) FROM hits WHERE id > ${n}`,
  `SELECT site, length(groupArray(id)) FROM hits WHERE site != ${n} GROUP BY site`,
  `SELECT site, groupArraySample(${n + 1})(ms) FROM hits GROUP BY site`,
  `SELECT site, groupArraySample(5)(ms) FROM hits GROUP BY site`,
  `SELECT name, count() FROM sites WHERE id != ${n} GROUP BY name`,
  `SELECT id FROM hits WHERE id = ${n}`,
];
const given = { ...uncached, param_browsers: "['a']" };

test('the proposed cubes answer the repeated queries', async () => {
  expect(await advice('create')).toEqual([]);
  for (const n of [0, 1, 2]) for (const sql of [...helped(n), ...beyondHelp(n)]) await run(sql, given);
  await run('SELECT ms, min(id) FROM hits GROUP BY ms');

  const proposals = await advice('create');
  expect(proposals.map(({ queries }) => Number(queries))).toEqual([6, 6]);
  const text = proposals.map(({ statement }) => statement).join('\n');
  expect(text).toContain('toStartOfHour(at)');
  expect(text).not.toMatch(/groupArray|min\(id\)|\(id\b/);
  for (const { statement, cube, estimated_gain: gain, estimated_bytes: estimate } of proposals) {
    await run(statement);
    await run(`SYSTEM SYNC CUBE ${cube}`);
    const [{ bytes }] = await rowsOf(`SELECT bytes FROM system.cubes WHERE name = '${cube}'`);
    expect(gain).toBeGreaterThan(8);
    expect(bytes / estimate).toBeLessThan(2);
    expect(estimate / bytes).toBeLessThan(10);
  }
  expect(await advice('create')).toEqual([]);
  expect((await advice('unused')).map(({ statement }) => statement.slice(0, 9))).toContain('DROP CUBE');
  for (const sql of helped(1)) {
    const { route, text } = await server.request(sql, given);
    expect([route, text], sql).toEqual(['cube', await run(sql, { ...given, use_cubes: 0 })]);
  }
  expect(await advice('unused')).toEqual([]);
});

test('a cuboid that no query used is named, with the statement that drops it', async () => {
  await run('CREATE CUBE c CUBOID (id % 2) CUBOID (id % 3) AS SELECT id % 2, id % 3, min(id) FROM hits GROUP BY ALL');
  await run('SYSTEM SYNC CUBE c');
  await run('SELECT id % 2, min(id) FROM hits GROUP BY ALL');
  const [unused, ...others] = await advice('unused');
  expect([unused.cube, others]).toEqual(['c', []]);
  await run(unused.statement);
  expect(await advice('unused')).toEqual([]);
  expect(await run("SELECT name LIKE '%2%' FROM system.cuboids WHERE cube = 'c'")).toBe('1\n');
});

test('when switched on, the advisor builds cubes within its budget, and drops only its own', async () => {
  const own = await startWarehouse({ args: ['--auto-cubes', '1MB', '--auto-cubes-idle-seconds', '3'] });
  const patience = { timeout: 40_000, interval: 200 };
  try {
    await own.query(createHits);
    await own.query('CREATE CUBE auto_0123456789ab AS SELECT min(id) FROM hits');
    const sql = 'SELECT site, sum(ms) FROM hits GROUP BY site ORDER BY site';
    await vi.waitFor(async () => {
      const answers = await Promise.all([1, 2, 3].map(() => own.request(sql, uncached)));
      expect(answers[0].route).toBe('cube');
      expect(await own.query('SELECT count(), sum(max_bytes) <= 1048576 FROM system.cubes')).toBe('2\t1\n');
    }, patience);
    await vi.waitFor(async () => expect(await own.query('SHOW CUBES')).toBe('auto_0123456789ab\n'), patience);
  } finally {
    await own.stop();
  }
}, 90_000);
