import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { encodeNative, scalarType } from '#kernel';
import { ColumnCache, OverBudget } from './cache.ts';
import { entryTable } from './entry-tables.ts';
import { Heap, heapBytesMax } from './heap.ts';
import { ingest } from './ingest.ts';
import { Lease } from './lease.ts';
import { Staging } from './staging.ts';
import { valuesOf } from './vector.ts';
import { Workspace } from './workspace.ts';

const type = scalarType('String');
const { signal } = new AbortController();
const strings = Array.from({ length: 90_000 }, (_, row) => {
  const number = (row * 7919) % 50_021;
  return row === 500 ? 'z'.repeat(5 << 20) : `http://\xff${'/long'.repeat(number % 9)}${number}`;
});

async function load(cache: ColumnCache, lease: Lease) {
  const folder = await mkdtemp(join(tmpdir(), 'cubehouse-test-'));
  onTestFinished(() => rm(folder, { recursive: true }).then(() => cache.routines.close()));
  const path = join(folder, 'column');
  await writeFile(path, encodeNative([{ name: 's', type, valueAt: (row) => strings[row] }], strings.length));
  const series = lease.privateSeries(type);
  return Workspace.useAsync(cache, async (space) => {
    const staging = new Staging(space, series, strings.length);
    await ingest(path, cache, [staging], 0, strings.length);
    return lease.add(series, 'part', staging.assembled());
  });
}

test('strings are coded, searched and ranked at the top of the heap, and leave nothing behind', async () => {
  const heap = Heap.create(heapBytesMax);
  heap.allocate(heap.bytesFree - (96 << 20));
  const { bytesFree } = heap;
  const cache = new ColumnCache(heap, 64 << 20, { threads: 2 });
  const lease = new Lease(cache);
  const { values, series } = await load(cache, lease);
  const { dictionary } = series;
  const codes = valuesOf(heap, values);
  expect(strings.findIndex((text, row) => dictionary.at(codes[row]) !== text)).toBe(-1);
  expect(cache.bytesUsed).toBeGreaterThan(6 << 20);

  const distinct = [...new Set(strings)];
  for (const count of [30_000, distinct.length]) {
    const held = distinct.slice(0, count);
    const table = async (fn) => {
      const { values } = await entryTable(fn, { dictionary, count, storage: 'i32' }, lease, signal);
      return valuesOf(heap, values).subarray(0, count).join();
    };
    const ranks = new Map(held.toSorted().map((text, rank) => [text, rank]));
    expect(await table({ kind: 'rank' })).toBe(held.map((text) => ranks.get(text)).join());
    expect(await table({ kind: 'position', texts: ['g12'] })).toBe(held.map((text) => text.indexOf('g12') + 1).join());
    expect(await table({ kind: 'like', texts: ['', '/l', 'g1', '7'] })).toBe(
      held.map((text) => Number(/\/l.*g1.*7$/.test(text))).join(),
    );
  }
  lease.release();
  expect([cache.bytesUsed, heap.bytesFree]).toEqual([0, bytesFree]);
});

test('a dictionary cannot outgrow the budget', async () => {
  const heap = Heap.create(64 << 20);
  const { bytesFree } = heap;
  const cache = new ColumnCache(heap, 6 << 20);
  const lease = new Lease(cache);
  await expect(load(cache, lease)).rejects.toThrow(OverBudget);
  expect(cache.bytesUsed).toBeLessThanOrEqual(6 << 20);
  lease.release();
  expect([cache.bytesUsed, heap.bytesFree]).toEqual([0, bytesFree]);
});
