import { expect, test } from 'vitest';
import { scalarType } from '#kernel';
import { ColumnCache, OverBudget } from './cache.ts';
import { Heap } from './heap.ts';
import { Lease } from './lease.ts';
import { valuesOf } from './vector.ts';
import { WarmLoads } from './warm.ts';

const type = scalarType('Int64');
const filled = (value: bigint, rows = 100_000) => ({ values: new BigInt64Array(rows).fill(value) });
const open = (bytesMax: number) => new ColumnCache(Heap.create(4 << 20), bytesMax);

function put(cache: ColumnCache, name: string) {
  const lease = new Lease(cache);
  lease.add(lease.series(name, type), 'part', filled(1n));
  return lease;
}

function has(cache: ColumnCache, name: string) {
  const lease = new Lease(cache);
  const found = lease.find(lease.series(name, type), 'part') !== undefined;
  lease.release();
  return found;
}

test('the least recently used column goes first, and a pinned one never does', () => {
  const cache = open(350_000);
  const pinned = put(cache, 'a');
  for (const name of ['b', 'c']) put(cache, name).release();
  has(cache, 'b');
  put(cache, 'd').release();
  expect(['a', 'b', 'c', 'd'].map((name) => has(cache, name))).toEqual([true, true, false, true]);
  expect(cache.bytesUsed).toBeLessThanOrEqual(350_000);
  pinned.release();
});

test('what cannot fit beside the pinned columns is refused', () => {
  const cache = open(150_000);
  put(cache, 'a');
  expect(() => put(cache, 'b')).toThrow(OverBudget);
});

test('a column is as narrow as its values, and widens without disturbing a reader', () => {
  const cache = open(3 << 20);
  const [reader, writer] = [new Lease(cache), new Lease(cache)];
  const narrow = reader.add(reader.series('x', type), 'first', filled(-5n));
  expect(narrow.values.storage).toBe('i8');

  const series = writer.series('x', type);
  writer.add(series, 'second', filled(2n ** 62n, 10));
  const wide = writer.conformed(writer.find(series, 'first'));
  expect(valuesOf(cache.heap, wide.values)[99_999]).toBe(-5n);
  writer.add(writer.series('y', type), 'first', filled(9n));
  expect(valuesOf(cache.heap, narrow.values)[99_999]).toBe(-5);

  const before = cache.bytesUsed;
  reader.release();
  expect(before - cache.bytesUsed).toBeGreaterThanOrEqual(100_000);
});

test('a warm load is shared until its memory is needed, and stays whole for a query that holds it', async () => {
  const cache = open(250_000);
  const [warm, table] = [new WarmLoads(), {}];
  const load = async (lease = new Lease(cache)) => ({
    lease,
    piece: await warm.get(table, 'a', lease, async (own) => own.add(own.series('a', type), 'part', filled(7n))),
  });
  (await load()).lease.release();
  const [kept, again] = [await load(), await load()];
  expect(again.piece).toBe(kept.piece);
  kept.lease.release();
  for (const name of ['b', 'c']) put(cache, name).release();
  expect(valuesOf(cache.heap, again.piece.values)[0]).toBe(7);
  again.lease.release();
  for (const name of ['d', 'e']) put(cache, name);
  expect(has(cache, 'a')).toBe(false);
  await expect(load()).rejects.toThrow(OverBudget);
});

test('a discarded column leaves nothing behind', () => {
  const cache = open(350_000);
  const lease = new Lease(cache);
  const series = lease.series('s', scalarType('String'));
  lease.add(series, 'part', { values: Uint32Array.of(series.dictionary.intern('text')) });
  cache.discard(series);
  expect(has(cache, 's')).toBe(false);
  lease.release();
  expect(cache.bytesUsed).toBe(0);
});
