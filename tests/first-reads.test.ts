/** What spares first and repeated reads on the kernel their work, and that none of it changes an answer. */
import { cp, open, rm } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { openRig } from '../libs/parts/testing/rig.ts';
import { filesUnder } from './support/warehouse.ts';

const sums = 'SELECT sum(a), sum(b) FROM @';
const partRows = 250_000;
const columnBytes = 8 * partRows;
const signal = new AbortController().signal;

let rig;
let table;
let directories: string[];

beforeAll(async () => {
  rig = await openRig();
  table = await rig.createTable(
    '(id UInt32, a UInt64, b UInt64) ENGINE = MergeTree ORDER BY id SETTINGS min_bytes_for_wide_part = 0',
    [0, 1, 2].map(
      (at) => `SELECT number, intHash64(number), cityHash64(number, 1) FROM numbers(${at * partRows}, ${partRows})`,
    ),
  );
  const database = table.plain.split('.')[0];
  directories = (
    await rig.rows(`SELECT path FROM system.parts WHERE database = '${database}' ORDER BY min_block_number`)
  ).flat();
});
afterAll(() => rig.close());

const only = (scan, at: number) => ({ ...scan, parts: [table.parts[at]] });
const expected = (at: number) => rig.rows(`${sums.replace('@', table.plain)} WHERE intDiv(id, ${partRows}) = ${at}`);
const blockHits = async () =>
  Number((await rig.rows(`SELECT sum(value) FROM system.events WHERE event = 'UncompressedCacheHits'`))[0][0]);

async function readAgain(worker, scan) {
  const probe = await worker.mount([scan], sums);
  const settings = await probe.tuning().finally(probe.release);
  return worker.query([scan], sums, settings);
}

test('decompressed blocks are kept from the second read on, and do not outlive their local table', async () => {
  const [worker, scan] = [await rig.openWorker({ idleMsMax: 20 }), rig.anew(table)];
  const before = await blockHits();
  for (const _ of [1, 2]) expect(await readAgain(worker, only(scan, 0))).toEqual(await expected(0));
  expect(await blockHits()).toBe(before);
  expect(await readAgain(worker, only(scan, 0))).toEqual(await expected(0));
  expect(await blockHits()).toBeGreaterThan(before);
  await setTimeout(40);
  await worker.mounts.define(rig.anew(table));
  // Another part, under the same name in a table of the same name.
  for (const _ of [1, 2, 3]) expect(await readAgain(worker, only(scan, 1))).toEqual(await expected(1));
});

test('after a restart, a whole data file is not read to be checked', async () => {
  const first = await rig.openWorker();
  await first.query([only(rig.anew(table), 0)], sums);
  const file = await open((await filesUnder(first.cacheDirectory)).find((path) => basename(path) === 'a.bin'));
  const read = vi.spyOn(Object.getPrototypeOf(file), 'read');
  onTestFinished(() => read.mockRestore());
  await file.close();
  const second = await rig.openWorker({ cacheDirectory: first.cacheDirectory });
  expect(await second.query([only(rig.anew(table), 0)], sums)).toEqual(await expected(0));
  expect(read.mock.calls.filter(([, , bytes]) => bytes >= 65_536)).toEqual([]);
});

test('the large columns of written parts need no fetch, and the unread ones keep to a quarter of the cache', async () => {
  const worker = await rig.openWorker({ cacheBytesMax: 4 * 1.5 * table.parts[0].objectBytes });
  const scan = rig.anew(table);
  const bytesFetchedFor = async (at: number) => {
    worker.traffic();
    expect(await worker.query([only(scan, at)], sums)).toEqual(await expected(at));
    return worker.traffic().bytes;
  };
  // Eviction empties a file under all its names, so the cache gets copies.
  const adopt = async (at: number) => {
    const copy = join(rig.root, `written-${at}`);
    await cp(directories[at], copy, { recursive: true });
    await worker.mounts.adopt(table.parts[at], copy, signal);
    await rm(copy, { recursive: true });
  };
  await adopt(0);
  expect(await bytesFetchedFor(0)).toBeLessThan(columnBytes);
  await adopt(1);
  await adopt(2);
  for (const at of [0, 2]) expect(await bytesFetchedFor(at)).toBeLessThan(columnBytes);
  expect(await bytesFetchedFor(1)).toBeGreaterThan(columnBytes);
});
