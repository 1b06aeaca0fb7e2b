/** A cold worker fetches little, in few round trips, and answers as plain ClickHouse does. */
import { open, rm, stat, truncate, writeFile } from 'node:fs/promises';
import { basename } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { integerLiteral, printSettings, stringLiteral } from '#sql';
import { openRig } from '../libs/parts/testing/rig.ts';
import { randomOf, rounds, seed } from './support/random.ts';
import { filesUnder } from './support/warehouse.ts';

const hash = (salt: number) => `cityHash64(number, ${salt})`;
const longName = 'long'.repeat(40);
/** Name, type and value. */
const stored = [
  ['id', 'UInt32', 'number'],
  ['at', 'DateTime', '1700000000 + number * 60'],
  ['big', 'UInt64', hash(1)],
  ['text', 'String', `repeat(hex(${hash(2)}), ${hash(3)} % 3)`],
  ['city', 'LowCardinality(String)', `toString(${hash(4)} % if(number < 30000, 300, 20000))`],
  ['maybe', 'Nullable(Int32)', `if(${hash(5)} % 4 = 0, NULL, toInt32(${hash(6)}))`],
  ['rare', 'UInt64', `if(${hash(7)} % 20 = 0, ${hash(8)}, 0)`],
  [
    'list',
    'Array(Nullable(UInt32))',
    `arrayMap(x -> toUInt32(x * ${hash(9)}), range(if(number % 30000 < 20000, 0, 5)))`,
  ],
  ['`n.x`', 'Array(UInt16)', `arrayMap(x -> x + ${hash(10)} % 999, range(number % 3))`],
  ['`n.y`', 'Array(String)', `arrayMap(x -> hex(x + ${hash(11)} % 999), range(number % 3))`],
  ['pair', 'Tuple(p UInt32, q String)', `(toUInt32(${hash(12)}), toString(number % 77))`],
  ['tags', 'Map(String, UInt32)', `map(toString(number % 5), toUInt32(${hash(13)}))`],
  ['doc', 'JSON', `concat('{"k', toString(number % 3), '":', toString(number), '}')`],
  ['mixed', 'Dynamic', `if(number % 2, number::Dynamic, toString(number)::Dynamic)`],
  ['`a b\\`%`', 'Float64', `${hash(14)} % 1000 / 8`],
  [longName, 'UInt16', hash(15)],
  ['state', 'AggregateFunction(sum, UInt32)', `initializeAggregation('sumState', ${hash(16)} % 99999)`],
];
const derived =
  'twice UInt64 ALIAS big * 2, again String ALIAS concat(toString(twice), city), kept UInt8 MATERIALIZED big % 7';
const partRows = 60_000;

let rig;
let table;
let numbers;
const bytesOf = ({ parts }) => parts.reduce((sum, { objectBytes }) => sum + objectBytes, 0);

beforeAll(async () => {
  rig = await openRig();
  const values = stored.map(([, , value]) => value).join();
  table = await rig.createTable(
    `(${stored.map(([name, type]) => `${name} ${type}`).join()}, ${derived}, INDEX words text TYPE bloom_filter)
     ENGINE = MergeTree ORDER BY (at, id, intHash32(big)) SAMPLE BY intHash32(big)
     SETTINGS min_bytes_for_wide_part = 3000000, index_granularity = 1000`,
    // Two wide parts, a large compact one and a small one.
    [partRows, partRows, 9000, 10].map((rows, at) => `SELECT ${values} FROM numbers(${at * partRows}, ${rows})`),
  );
  numbers = await rig.createTable(
    '(id UInt32, a UInt64, b UInt64, c UInt64, least UInt8) ENGINE = MergeTree ORDER BY id SETTINGS min_bytes_for_wide_part = 0',
    [0, 1].map((at) => `SELECT number, ${[1, 2, 3].map(hash)}, 1 FROM numbers(${at * 3e5}, 3e5)`),
  );
});
afterAll(() => rig.close());

const plain = (sql: string, of = table, settings = []) =>
  rig.rows(
    `${sql.replaceAll('@', of.plain)} ${settings.length > 0 ? `FORMAT TSV SETTINGS ${printSettings(settings)}` : ''}`,
  );

async function check(worker, scan, sql: string, settings = []) {
  expect(await worker.query([scan], sql, settings), `seed ${seed}: ${sql}`).toEqual(await plain(sql, scan, settings));
  return worker.traffic();
}

const digest = (expr: string) => `sum(cityHash64(toString(tuple(${expr}))))`;
const terms =
  `big text city maybe maybe.null rare list list.size0 length(list) n.x n.y t.n.y pair pair.q tags tags.keys tags['1']
  doc doc.k1 mixed mixed.String ${longName} finalizeAggregation(state) twice again kept length(text)`.split(/\s+/);

test.for([
  ...[...terms, '`a b\\`%`'].map((term) => `SELECT ${digest(term)} FROM @`),
  'SELECT count(*) FROM @',
  'SELECT sum(big) FROM @ PREWHERE _part_offset % 2 = 0',
  'SELECT sum(big) FROM @ PREWHERE materialize(1)',
  'SELECT count(big), toTypeName(any(materialize(1))) FROM @ WHERE NOT ignore(materialize(1))',
  'SELECT max(_part_offset), uniqExact(_part) FROM @',
  'SELECT sum(materialize(1)) FROM (SELECT text FROM @)',
  'SELECT * FROM (SELECT maybe FROM @) ORDER BY maybe LIMIT 3',
  `SELECT ${digest('m.x, m.y')} FROM @ ARRAY JOIN n AS m`,
  "SELECT id FROM @ WHERE text = 'nothing'",
  'SELECT text FROM @ ORDER BY at DESC LIMIT 2',
  'SELECT city, text FROM @ ORDER BY big LIMIT 2',
  'SELECT sum(maybe) FROM @ SAMPLE 0.5',
  'SELECT sum(maybe) FROM @ JOIN (SELECT toUInt32(number) AS id FROM numbers(99)) AS r USING id',
  'WITH c AS (SELECT rare AS r FROM @) SELECT max(r) FROM c WHERE r IN (SELECT rare FROM @ WHERE kept = 1)',
  'SELECT COLUMNS(big, rare) APPLY max FROM @',
])('fetches a fraction of the table for %s', async (sql) => {
  const { bytes } = await check(await rig.openWorker(), rig.anew(table), sql);
  expect(bytes).toBeLessThan(bytesOf(table) / 2);
});

test.for([
  'SELECT * FROM @ ORDER BY big LIMIT 2',
  'SELECT x.* EXCEPT text FROM @ AS x ORDER BY big LIMIT 2',
  "SELECT COLUMNS('^(big|rare)') APPLY max FROM @",
  'WITH tuple(*) AS everything SELECT (SELECT everything FROM @ ORDER BY id LIMIT 1) SETTINGS enable_scopes_for_with_statement = 0',
  'SELECT count() FROM @ NATURAL JOIN (SELECT * FROM values($$maybe Int32$$, 5)) AS r',
])('finds the columns that are not named in %s', async (sql) => {
  await check(await rig.openWorker(), rig.anew(table), sql);
});

test('a name that REPLACE gives another meaning does not narrow the ranges', async () => {
  const wide = await rig.createTable('(id UInt32, noise UInt64) ENGINE = MergeTree ORDER BY id', [
    'SELECT number, cityHash64(number) FROM numbers(900000)',
  ]);
  await check(await rig.openWorker(), wide, 'SELECT * REPLACE (id + 100000 AS id) FROM @ WHERE id = 100005');
});

test('ranges of any type, under any settings, never meet a hole', { timeout: rounds(60_000) }, async () => {
  const random = randomOf(seed);
  const minute = () => 1_700_000_000 + 60 * random.pick([random.below(2 * partRows), 1000 * random.below(120)]);
  const span = () => ((from) => `at BETWEEN ${from} AND ${from + 60 * random.pick([0, 1000, 7777])}`)(minute());
  const conditions = [
    span,
    () => `(${span()} OR ${span()}) AND maybe > 0`,
    () => `at IN (${random.some(1, 40, minute)})`,
    () => `toDate(at) = '2023-12-${10 + random.below(19)}'`,
    () => "at < '2023-11-15 09:00:00'",
    () => 'at < 5',
  ];
  const shapes = [
    (list, where) => `SELECT ${digest(list)} FROM @ WHERE ${where}`,
    (list, where) => `SELECT ${list} FROM @ PREWHERE ${where} ORDER BY at DESC LIMIT 3`,
    (list, where) => `SELECT * FROM (SELECT ${list} FROM @ WHERE ${where} ORDER BY big LIMIT 3)`,
    (list, where) =>
      `SELECT ${digest(list)} FROM (SELECT *, twice, again, kept, t.at + 9999 AS at FROM @ WHERE ${where}) AS t`,
  ];
  const settings = Object.entries({
    session_timezone: stringLiteral('Asia/Tokyo'),
    use_primary_key: integerLiteral(0),
    merge_tree_min_rows_for_seek: integerLiteral(1e6),
    query_plan_enable_optimizations: integerLiteral(0),
    merge_tree_read_split_ranges_into_intersecting_and_non_intersecting_injection_probability: integerLiteral(1),
    max_block_size: integerLiteral(777),
  }).map(([name, value]) => ({ name, value }));
  let ranged = 0;
  for (let round = 0; round < rounds(10); round++) {
    const [worker, scan] = [await rig.openWorker(), rig.anew(table)];
    for (let step = 0; step < 4; step++) {
      const shape = random.pick([...shapes.slice(0, -1), ...shapes]);
      const list =
        shape === shapes.at(-1)
          ? 'big'
          : ['text', ...new Set(random.some(1, 4, () => random.pick(terms.filter((term) => term !== 'text'))))].join();
      const [sql, chosen] = [shape(list, random.pick(conditions)()), settings.filter(() => random.chance(15))];
      const mount = await worker.mount([scan], sql, chosen);
      if (printSettings(mount.settings).includes('_part_offset')) ranged++;
      expect(await mount.read().finally(mount.release), `seed ${seed}: ${sql}`).toEqual(
        await plain(sql, table, chosen),
      );
    }
  }
  expect(ranged).toBeGreaterThan(rounds(10));
});

const columnBytes = 8 * 6e5;
const near = (bytes: number) => expect.toSatisfy((actual) => actual > 0.95 * bytes && actual < 1.05 * bytes);

test('a cold read takes two round trips, adjacent columns share requests, and a warm read takes none', async () => {
  const [worker, scan] = [await rig.openWorker(), rig.anew(numbers)];
  worker.beforeReply = () => setTimeout(100);
  expect(await check(worker, scan, 'SELECT sum(a) FROM @')).toEqual({
    requests: 6,
    rounds: 2,
    bytes: near(columnBytes),
  });
  const both = Promise.all([1, 2].map(() => worker.query([scan], 'SELECT sum(b), sum(c) FROM @')));
  expect((await both)[1]).toEqual(await plain('SELECT sum(b), sum(c) FROM @', scan));
  expect(worker.traffic()).toMatchObject({ requests: 4, bytes: near(2 * columnBytes) });
  expect((await check(worker, scan, 'SELECT sum(a + b + c), max(a) FROM @')).requests).toBe(0);
});

test('a selective read fetches ranges, until the column has proved popular', async () => {
  const [worker, scan] = [await rig.openWorker(), rig.anew(numbers)];
  const read = (from: number) => check(worker, scan, `SELECT sum(a) FROM @ WHERE id BETWEEN ${from} AND ${from + 9}`);
  worker.beforeReply = () => setTimeout(100);
  expect(await read(1e5)).toMatchObject({ rounds: 2, bytes: expect.toSatisfy((bytes) => bytes < columnBytes / 6) });
  worker.beforeReply = undefined;
  expect((await read(1e5)).requests).toBe(0);
  for (const from of [2e5, 4e5, 5e5]) await read(from);
  expect((await read(5.5e5)).requests).toBe(0);
});

test('one column at a time of a table larger than the cache, within the limit', async () => {
  const cacheBytesMax = 1.2 * columnBytes;
  const [worker, scan] = [await rig.openWorker({ cacheBytesMax }), rig.anew(numbers)];
  for (const column of 'abcab') {
    expect((await check(worker, scan, `SELECT sum(${column}) FROM @`)).bytes).toEqual(near(columnBytes));
    const [[tableFolder]] = await rig.rows(
      `SELECT data_paths[1] FROM system.tables WHERE database LIKE '%${scan.id.slice(-12)}\\_${scan.schemaVersion}'`,
    );
    const paths = [...(await filesUnder(worker.cacheDirectory)), ...(await filesUnder(tableFolder))];
    const files = await Promise.all(paths.map((path) => stat(path)));
    const blocks = [...new Map(files.map(({ ino, blocks }) => [ino, blocks])).values()];
    expect(512 * blocks.reduce((sum, count) => sum + count)).toBeLessThan(cacheBytesMax);
  }
  await expect(worker.query([scan], 'SELECT sum(a), sum(b) FROM @')).rejects.toMatchObject({
    codeName: 'NOT_ENOUGH_SPACE',
  });
});

test('a filter on parts finds the column that it makes the kernel read', async () => {
  const [worker, scan] = [await rig.openWorker(), rig.anew(table)];
  await worker.query([scan], 'SELECT sum(big) FROM @');
  const first = { ...scan, parts: scan.parts.slice(0, 1) };
  expect(await worker.query([first], 'SELECT sum(big) FROM @')).toEqual(
    await plain(`SELECT sum(big) FROM @ WHERE id < ${partRows}`),
  );
});

test('a column that the query did not show is an error, and never zeros', async () => {
  const [worker, scan] = [await rig.openWorker(), rig.anew(numbers)];
  const mount = await worker.mount([scan], 'SELECT sum(a) FROM @');
  const other = `SELECT sum(b) FROM _cubehouse_${scan.id.replaceAll('-', '')}_${scan.schemaVersion}.t`;
  await expect(mount.process.rows(other).finally(mount.release)).rejects.toThrow('Unknown codec');
});

const damages = {
  altered: async (path) => {
    const file = await open(path, 'r+');
    await file.write('7777', (await file.stat()).size >> 1).finally(() => file.close());
  },
  emptied: (path) => truncate(path, 0),
  halved: async (path) => truncate(path, (await stat(path)).size >> 1),
  removed: (path) => rm(path),
};
const cached = async ({ cacheDirectory }, name: string) =>
  (await filesUnder(cacheDirectory)).find((path) => basename(path) === name);

test.for(Object.entries(damages))('the cache survives a restart, but not a file that was %s', async ([, damage]) => {
  const sql = 'SELECT sum(a), sum(b), count() FROM @';
  const first = await rig.openWorker();
  await check(first, rig.anew(numbers), sql);
  const restart = async () =>
    check(await rig.openWorker({ cacheDirectory: first.cacheDirectory }), rig.anew(numbers), sql);
  expect((await restart()).requests).toBe(0);
  for (const name of ['a.bin', 'b.cmrk2', 'count.txt', 'index']) {
    await damage(await cached(first, name));
    expect(await restart(), name).toMatchObject({ requests: 1 });
  }
});

test.for(Object.entries(damages))('a file that is %s while in use fails at most one query', async ([, damage]) => {
  const sql = 'SELECT sum(a), sum(b), count() FROM @';
  const [worker, scan] = [await rig.openWorker(), rig.anew(numbers)];
  const expected = await plain(sql, scan);
  await check(worker, scan, sql);
  await damage(await cached(worker, 'b.bin'));
  const outcome = await worker.query([scan], sql).catch((error) => error.codeName);
  expect([expected, 'CHECKSUM_DOESNT_MATCH']).toContainEqual(outcome);
  await check(worker, scan, sql);
  await writeFile(await cached(worker, 'count.txt'), '299999');
  await check(worker, rig.anew(numbers), sql);
});

test('a full disk gives a clear error, and leaves the cache usable', async () => {
  const [worker, scan] = [await rig.openWorker(), rig.anew(numbers)];
  await check(worker, scan, 'SELECT sum(a) FROM @');
  const file = await open(await cached(worker, 'a.bin'));
  const write = vi.spyOn(Object.getPrototypeOf(file), 'write');
  onTestFinished(() => write.mockRestore());
  await file.close();
  const full = Object.assign(new Error('no space left on device'), { code: 'ENOSPC' });
  write.mockRejectedValueOnce(full);
  await check(worker, scan, 'SELECT sum(b) FROM @');
  write.mockRejectedValue(full);
  await expect(worker.query([scan], 'SELECT sum(c) FROM @')).rejects.toMatchObject({ codeName: 'NOT_ENOUGH_SPACE' });
  expect(await filesUnder(worker.cacheDirectory)).toEqual([]);
  write.mockRestore();
  await check(worker, scan, 'SELECT sum(a), sum(c) FROM @');
});

test('preload fetches the columns that were lately read, and nothing for other tables', async () => {
  const [worker, scan] = [await rig.openWorker(), rig.anew(numbers)];
  const [old, merged] = scan.parts.map((part) => ({ ...scan, parts: [part] }));
  const { signal } = new AbortController();
  await worker.mounts.preload(merged, signal);
  expect(worker.traffic().requests).toBe(0);
  await worker.query([old], 'SELECT sum(b) FROM @');
  worker.traffic();
  await worker.mounts.preload(merged, signal);
  expect(worker.traffic().bytes).toEqual(near(columnBytes / 2));
  expect((await check(worker, scan, 'SELECT sum(b) FROM @')).requests).toBe(0);
});
