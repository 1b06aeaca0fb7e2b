/** Statements that share local tables each see their own rows, and pay for a filter only when they must. */
import { setTimeout } from 'node:timers/promises';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { localDatabase, scannedSlices, sliceRowsMax, slicesOf } from '#parts';
import { printSettings } from '#sql';
import { openRig } from '../libs/parts/testing/rig.ts';
import { randomOf, rounds, seed } from './support/random.ts';

let rig;
let table;
/** Part `tag` has these many rows, numbered `n` from 0. Two parts have several slices. */
const sizes = [3, 2 * sliceRowsMax + 9, 1, 200_000, 50, 7, sliceRowsMax + 1, 170_000, 20, 5, 900, 2];

beforeAll(async () => {
  rig = await openRig();
  const inserts = sizes.map(
    (rows, tag) => `SELECT ${tag}, number, ${tag % 2 ? '0, number % 1000' : 'number % 1000, 0'} FROM numbers(${rows})`,
  );
  table = await rig.createTable(
    `(tag UInt8, n UInt64, a UInt16, b UInt16) ENGINE = MergeTree PARTITION BY 10 - tag % 3 ORDER BY n
     SETTINGS min_bytes_for_wide_part = 1000`,
    inserts,
  );
});
afterAll(() => rig.close());

const tagOf = (part) => table.parts.indexOf(part);
const scanOf = (base, tags: number[], rest = {}) => ({ ...base, parts: tags.map((tag) => table.parts[tag]), ...rest });
const filterOf = ({ settings }) => printSettings(settings.filter(({ name }) => name === 'additional_table_filters'));
const attached = async (base) =>
  Number(
    await rig.rows(`SELECT countIf(active AND rows > 0) FROM system.parts WHERE database = '${localDatabase(base)}'`),
  );

function expectedTotals(scan) {
  const slices = scannedSlices(scan);
  const sum = (of) => String(slices.reduce((total, slice) => total + of(slice), 0));
  return [
    sum(({ rows }) => rows),
    sum(({ part, start, rows }) => rows * tagOf(part) + (rows * (2 * start + rows - 1)) / 2),
  ];
}

test('concurrent snapshots, shares and slices see exactly their rows, under eviction', {
  timeout: rounds(60_000),
}, async () => {
  const random = randomOf(seed);
  const base = rig.anew(table);
  const bytes = table.parts.reduce((sum, { objectBytes }) => sum + objectBytes, 0);
  const worker = await rig.openWorker({ cacheBytesMax: Math.floor(bytes * 0.8) });
  const all = [...sizes.keys()];
  // No version has both of the largest parts and a third large one, so each fits the cache.
  const versions = Array.from({ length: 5 }, (_, at) =>
    all.filter((tag) => tag !== [1, 6][at % 2] && random.chance(70)),
  );
  const kinds = new Set();

  function draw() {
    const dataVersion = 1 + random.below(versions.length);
    const tags = versions[dataVersion - 1];
    const some = tags.filter(() => random.chance(50));
    const slices = Object.fromEntries(
      table.parts.map((part) => [part.id, slicesOf(part).flatMap(({ index }) => (random.chance(70) ? index : []))]),
    );
    return random.pick([
      { scan: scanOf(base, tags, { dataVersion, isComplete: true }) },
      { scan: scanOf(base, some, { dataVersion }), where: `WHERE has([${some}], tag)` },
      { scan: scanOf(base, some) },
      { scan: scanOf(base, some.slice(0, 1), { slices }) },
      { scan: scanOf(base, some, { isShare: true, dataVersion }) },
      { scan: scanOf(base, tags, { isShare: true, isComplete: true, slices }) },
    ]);
  }

  async function client(steps) {
    for (const { scan, where = '', pauseMs, countsOnly, gives } of steps) {
      const sql = `SELECT ${countsOnly ? 'sum(materialize(1))' : 'count(), sum(n + tag)'} FROM @ ${where}`;
      const controller = new AbortController();
      if (gives) void setTimeout(pauseMs).then(() => controller.abort(new Error('gave up')));
      const mount = await worker.mount([scan], sql, [], controller.signal).catch((error) => {
        if (error.message !== 'gave up') throw error;
      });
      if (!mount) continue;
      kinds.add(/indexHint|_part_starting_offset|_part_offset|_part IN|$/.exec(filterOf(mount))[0]);
      if (mount.localize(`${localDatabase(scan)}.t`).includes('copy')) kinds.add('copy');
      await setTimeout(pauseMs);
      const [totals] = await mount.read().finally(mount.release);
      expect(totals, `seed ${seed}: ${sql} ${filterOf(mount)}`).toEqual(expectedTotals(scan).slice(0, totals.length));
    }
  }
  const step = () => ({
    ...draw(),
    pauseMs: random.below(12),
    countsOnly: random.chance(30),
    gives: random.chance(10),
  });
  await Promise.all(Array.from({ length: 5 }, () => Array.from({ length: rounds(40) }, step)).map(client));
  expect([...kinds]).toEqual(expect.arrayContaining(['', '_part IN', '_part_offset', '_part_starting_offset', 'copy']));
  expect(worker.traffic().bytes).toBeGreaterThan(2 * bytes);
});

test('a table that holds only what the scan may see is read unfiltered, and no one waits for its reader', async () => {
  const base = rig.anew(table);
  const worker = await rig.openWorker();
  const mount = (tags, rest) => worker.mount([scanOf(base, tags, rest)], 'SELECT groupUniqArray(tag) FROM @');
  const filter = async (tags, rest) => {
    const held = await mount(tags, rest);
    await held.read().finally(held.release);
    return filterOf(held);
  };
  const slow = await mount([0, 2, 4], { dataVersion: 1, isComplete: true });
  expect(filterOf(slow)).toBe('');
  expect(await filter([2], { dataVersion: 1 })).toMatch('indexHint');
  expect(await filter([2], { dataVersion: 2 })).toMatch(/'_part IN/);

  const merged = { dataVersion: 3, isComplete: true };
  const later = await mount([0, 5], merged);
  expect((await later.read().finally(later.release))[0][0]).toMatch(/^\[(0,5|5,0)\]$/);
  expect((await slow.read().finally(slow.release))[0][0].match(/\d/g).sort()).toEqual(['0', '2', '4']);

  await expect.poll(() => filter([0, 5], merged)).toBe('');
  expect(await attached(base)).toBe(2);
  // An earlier snapshot takes nothing away from the current one.
  await filter([0, 2], { dataVersion: 2, isComplete: true });
  expect(await attached(base)).toBe(3);
});

test('a share and the whole table can meet in one statement, and slices read only their granules', async () => {
  const whole = scanOf(rig.anew(table), [0, 1, 6]);
  const slices = { [table.parts[1].id]: [1], [table.parts[6].id]: [0] };
  const share = { ...whole, isShare: true, slices };
  const worker = await rig.openWorker();
  const [rows] = expectedTotals(share);
  const limit = [{ name: 'max_rows_to_read', value: { kind: 'literal', type: 'integer', value: `${+rows + 30_000}` } }];
  expect(await worker.query([share], 'SELECT count(), sum(n + tag) FROM @', limit)).toEqual([expectedTotals(share)]);
  expect(worker.traffic().bytes).toBeLessThan(0.5 * (table.parts[1].objectBytes + table.parts[6].objectBytes));
  expect(await worker.query([share, whole], 'SELECT count(), (SELECT count() FROM @@) FROM @')).toEqual([
    [rows, expectedTotals(whole)[0]],
  ]);
});

test('parts attach in commit order, and a column named _part does not fool the filter', async () => {
  const inserts = Array.from({ length: 30 }, (_, at) => `SELECT 'p${at}'`);
  const odd = await rig.createTable('(_part String) ENGINE = MergeTree ORDER BY tuple()', inserts);
  const worker = await rig.openWorker();
  const read = async (parts) =>
    (await worker.query([{ ...odd, parts }], 'SELECT * FROM @ SETTINGS max_threads = 1')).join();
  expect(await read(odd.parts)).toBe(inserts.map((_, at) => `p${at}`).join());
  expect(await read(odd.parts.slice(3, 5))).toBe('p3,p4');
});

test('rows can be counted by a column that is smallest in the table, though in none of its parts', async () => {
  const rows = ['0, h, h % 999 FROM numbers(2e5)', 'h, 0, h % 999 FROM numbers(2e5)', '0, h, h FROM numbers(9)'];
  const seesaw = await rig.createTable(
    '(a UInt64, b UInt64, c UInt16) ENGINE = MergeTree ORDER BY tuple() SETTINGS min_bytes_for_wide_part = 0',
    rows.map((row) => `WITH cityHash64(number) AS h SELECT ${row}`),
  );
  const sql = 'SELECT sum(materialize(1)) FROM @';
  expect(await (await rig.openWorker()).query([seesaw], sql)).toEqual([['400009']]);

  // A part that arrives between the mount and the statement must not change the kernel's choice.
  const [worker, base] = [await rig.openWorker(), rig.anew(seesaw)];
  const [first, second, small] = base.parts.map((part) => ({ ...base, parts: [part] }));
  await worker.query([small], sql);
  const held = await worker.mount([first], sql);
  await worker.query([second], 'SELECT sum(b) FROM @');
  expect(await held.read().finally(held.release)).toEqual([['200000']]);
});

test('local tables that nobody uses are dropped', async () => {
  const worker = await rig.openWorker({ idleMsMax: 0 });
  const [idle, busy] = [rig.anew(table), rig.anew(table)];
  const held = await worker.mount([scanOf(busy, [0])], 'SELECT count() FROM @');
  await worker.query([scanOf(idle, [0])], 'SELECT count() FROM @');
  await worker.mounts.define(rig.anew(table));
  await expect.poll(() => rig.rows(`EXISTS DATABASE ${localDatabase(idle)}`)).toEqual([['0']]);
  expect(await held.read().finally(held.release)).toEqual([['3']]);
  expect(await worker.query([scanOf(idle, [0, 2])], 'SELECT count() FROM @')).toEqual([['4']]);
});

test('small parts that lie unused make way for new ones', async () => {
  const crowd = await rig.createTable('(n UInt8) ENGINE = MergeTree PARTITION BY n ORDER BY n', [
    'SELECT number FROM numbers(80)',
  ]);
  const worker = await rig.openWorker();
  const count = (from: number, to: number) =>
    worker.query([{ ...crowd, parts: crowd.parts.slice(from, to) }], 'SELECT uniqExact(n) FROM @');
  expect(await count(0, 70)).toEqual([['70']]);
  const now = performance.now.bind(performance);
  const later = vi.spyOn(performance, 'now').mockImplementation(() => now() + 60_000);
  expect(await count(70, 80).finally(() => later.mockRestore())).toEqual([['10']]);
  await expect.poll(() => attached(crowd)).toBe(60);
  expect(await count(0, 80)).toEqual([['80']]);
});
