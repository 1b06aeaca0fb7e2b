import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { CacheFolder } from './cache-folder.ts';
import { type CacheRequest, DiskCache } from './index.ts';
import { temporaryFolder } from './testing/temporary-folder.ts';

function gate() {
  let open = () => {};
  const opened = new Promise<void>((resolve) => {
    open = resolve;
  });
  return { open, opened };
}

async function setUp(bytesMax: number, directory = temporaryFolder()) {
  const filled: string[] = [];
  const beforeEvict = vi.fn(async (_key: string) => {});
  const cache = await DiskCache.open({ directory, bytesMax, beforeEvict });
  const request = (key: string, bytes: number, after?: () => Promise<void>): CacheRequest => ({
    key,
    bytes,
    async fill(folder) {
      filled.push(key);
      await writeFile(join(folder, 'data'), Buffer.alloc(bytes, key));
      await after?.();
    },
  });
  const touch = async (key: string, bytes: number) => (await cache.acquire([request(key, bytes)])).release();
  return { cache, directory, filled, beforeEvict, request, touch };
}

/** Synchronous, so that the cache starts nothing new while we count. */
function bytesOnDisk(directory: string): number {
  const root = join(directory, 'cache-entries');
  const sizeOf = (name: string) => statSync(join(root, name, 'data'), { throwIfNoEntry: false })?.size ?? 0;
  return readdirSync(root).reduce((sum, name) => sum + (name.endsWith('.json') ? 0 : sizeOf(name)), 0);
}

test('evicts the least recently used entry that has no pin', async () => {
  const { cache, beforeEvict, request, touch } = await setUp(40);
  await cache.acquire([request('pinned', 10)]);
  for (const key of ['a', 'b', 'c', 'a', 'd', 'e']) await touch(key, 10);
  expect(beforeEvict.mock.calls.map(([key]) => key)).toEqual(['b', 'c']);
  expect(cache.bytesUsed).toBe(40);
});

test('refuses at once a set that can never fit, and counts a repeated key once', async () => {
  const { cache, request } = await setUp(10);
  const { directories } = await cache.acquire([request('a', 10), request('a', 10)]);
  expect(directories).toEqual([directories[0], directories[0]]);
  await expect(cache.acquire([request('b', 6), request('c', 5)])).rejects.toMatchObject({
    codeName: 'NOT_ENOUGH_SPACE',
    message: expect.stringMatching(/11 bytes.* 10 bytes/),
  });
});

test('a large set is not overtaken by later small ones, unless it gives up', async () => {
  const { cache, request } = await setUp(10);
  const order: string[] = [];
  const use = async (key: string, bytes: number, signal?: AbortSignal) => {
    const lease = await cache.acquire([request(key, bytes)], signal);
    order.push(key);
    lease.release();
  };
  let held = await cache.acquire([request('small', 1)]);
  const both = Promise.all([use('large', 10), use('small', 1)]);
  await setImmediate();
  held.release();
  held.release();
  await both;
  expect(order).toEqual(['large', 'small']);

  held = await cache.acquire([request('small', 1)]);
  const controller = new AbortController();
  const [large, small] = [use('large', 10, controller.signal), use('small', 1)];
  controller.abort(new Error('stopped'));
  await expect(large).rejects.toThrow('stopped');
  await small;
});

test('acquires share a fill, which outlives the one that began it', async () => {
  const { cache, filled, request } = await setUp(10);
  const { open, opened } = gate();
  const controller = new AbortController();
  const first = cache.acquire([request('a', 5, () => opened)], controller.signal);
  const second = cache.acquire([request('a', 5)]);
  await vi.waitUntil(() => filled.length > 0);
  controller.abort(new Error('stopped'));
  await expect(first).rejects.toThrow('stopped');
  open();
  expect(readFileSync(join(`${(await second).directories[0]}`, 'data'), 'utf8')).toBe('aaaaa');
  expect(filled).toEqual(['a']);
});

test('fills 64 entries at a time', async () => {
  const { cache, filled, request } = await setUp(100);
  const { open, opened } = gate();
  const lease = cache.acquire(Array.from({ length: 80 }, (_, index) => request(`${index}`, 1, () => opened)));
  await vi.waitUntil(() => filled.length >= 64);
  expect(cache.bytesUsed).toBe(64);
  open();
  expect((await lease).directories).toHaveLength(80);
});

test('a fill that fails or outgrows its size leaves nothing, and fails no other caller', async () => {
  const { cache, directory, request } = await setUp(10);
  const failing = request('a', 5, () => Promise.reject(new Error('broken')));
  await expect(cache.acquire([failing])).rejects.toThrow('broken');
  await expect(cache.acquire([{ ...request('b', 6), bytes: 5 }])).rejects.toThrow('reserved 5 bytes and wrote 6');
  expect([cache.bytesUsed, readdirSync(join(directory, 'cache-entries'))]).toEqual([0, []]);
  const outcomes = await Promise.allSettled([cache.acquire([failing]), cache.acquire([request('a', 5)])]);
  expect(outcomes.map(({ status }) => status)).toEqual(['rejected', 'fulfilled']);
});

test('an entry keeps its files during beforeEvict, and an acquire of it waits and refills', async () => {
  const { cache, directory, filled, beforeEvict, request, touch } = await setUp(10);
  await touch('a', 5);
  await touch('b', 5);
  const { open, opened } = gate();
  beforeEvict.mockReturnValueOnce(opened);
  const other = touch('c', 5);
  await vi.waitUntil(() => beforeEvict.mock.calls.length > 0);
  const again = cache.acquire([request('a', 5)]);
  expect(await Promise.race([again, setImmediate('waiting')])).toBe('waiting');
  expect(bytesOnDisk(directory)).toBe(10);
  open();
  await other;
  expect(existsSync(join(`${(await again).directories[0]}`, 'data'))).toBe(true);
  expect(filled.sort()).toEqual(['a', 'a', 'b', 'c']);
});

test('an entry stays when beforeEvict fails', async () => {
  const { filled, beforeEvict, touch } = await setUp(10);
  await touch('a', 10);
  beforeEvict.mockRejectedValueOnce(new Error('busy'));
  await expect(touch('b', 1)).rejects.toThrow('busy');
  await touch('a', 10);
  await touch('b', 1);
  expect(filled).toEqual(['a', 'b']);
});

test('only whole entries survive a restart', async () => {
  const before = await setUp(100);
  const keys = ['whole/../key', 'misplaced', 'torn', 'newer'];
  const { directories } = await before.cache.acquire(keys.map((key) => before.request(key, 10)));
  const edit = (index: number, from: RegExp, to: string) => {
    const path = `${directories[index]}.json`;
    writeFileSync(path, readFileSync(path, 'utf8').replace(from, to));
  };
  edit(1, /"key":"/, '"key":"x');
  edit(2, /}$/, '');
  edit(3, /"format":1/, '"format":2');
  void before.cache.acquire([before.request('half', 10, () => gate().opened)]);
  await vi.waitUntil(() => bytesOnDisk(before.directory) === 50);

  const after = await setUp(100, before.directory);
  expect([after.cache.bytesUsed, bytesOnDisk(after.directory)]).toEqual([10, 10]);
  for (const key of [...keys, 'half']) await after.touch(key, 10);
  expect(after.filled).toEqual(['misplaced', 'torn', 'newer', 'half']);

  const smaller = await setUp(25, before.directory);
  expect([smaller.cache.bytesUsed, bytesOnDisk(smaller.directory)]).toEqual([20, 20]);
});

test('acquiring cached entries never leaves the microtask queue, so does no I/O', async () => {
  const { cache, request } = await setUp(1000);
  const requests = Array.from({ length: 1000 }, (_, index) => request(`${index}`, 1));
  (await cache.acquire(requests)).release();
  const naming = vi.spyOn(CacheFolder.prototype, 'directoryOf');
  let directories: string[] = [];
  void cache.acquire(requests).then((lease) => ({ directories } = lease));
  for (let tick = 0; tick < 10; tick++) await null;
  expect(directories).toHaveLength(1000);
  expect(naming).not.toHaveBeenCalled();
  naming.mockRestore();
});

test('under any mix of callers it keeps its limit, keeps pinned entries, and lets everyone finish', async () => {
  const bytesMax = 100;
  const sizes = [0, 5, 10, 10, 20, 25, 30, 30, 45, 60];
  const step = fc.record({
    keys: fc.array(fc.nat(sizes.length - 1), { maxLength: 4 }),
    holdTicks: fc.nat(6),
    fault: fc.constantFrom('none', 'none', 'none', 'fill', 'abort'),
  });
  const callers = fc.array(fc.array(step, { minLength: 3, maxLength: 8 }), { minLength: 2, maxLength: 5 });
  let evictions = 0;

  const property = fc.asyncProperty(callers, async (scripts) => {
    const { cache, directory, beforeEvict, request, touch } = await setUp(bytesMax);
    const leases = new Set<readonly number[]>();
    const violations: string[] = [];
    const checkLimit = () => {
      const [onDisk, used] = [bytesOnDisk(directory), cache.bytesUsed];
      if (onDisk > used || used > bytesMax) violations.push(`${onDisk} bytes on disk, ${used} counted`);
    };
    beforeEvict.mockImplementation(async (key) => {
      if ([...leases].some((keys) => keys.includes(Number(key)))) violations.push(`evicted ${key} under a lease`);
      await setImmediate();
      if (++evictions % 7 === 0) throw new Error('injected');
    });

    async function run({ keys, holdTicks, fault }: (typeof scripts)[number][number]) {
      const controller = new AbortController();
      if (fault === 'abort') void setImmediate().then(() => controller.abort(new Error('injected')));
      const afterFill = async () => {
        checkLimit();
        if (fault === 'fill') throw new Error('injected');
      };
      const requests = keys.map((key) => request(`${key}`, Number(sizes[key]), afterFill));
      const fits = [...new Set(keys)].reduce((sum, key) => sum + Number(sizes[key]), 0) <= bytesMax;
      const lease = await cache.acquire(requests, controller.signal).catch((error) => {
        expect(error.message).toMatch(fits ? 'injected' : 'is limited to');
      });
      if (!lease) return;
      leases.add(keys);
      for (let tick = 0; tick < holdTicks; tick++) await setImmediate();
      const contents = lease.directories.map((folder) => readFileSync(join(folder, 'data'), 'utf8'));
      expect(contents).toEqual(keys.map((key) => `${key}`.repeat(Number(sizes[key]))));
      leases.delete(keys);
      lease.release();
    }
    await Promise.all(
      scripts.map(async (script) => {
        for (const step of script) await run(step);
      }),
    );

    // Only if no pin and no reservation has leaked can one entry take the whole cache.
    beforeEvict.mockImplementation(async () => {});
    await touch('everything', bytesMax);
    expect([violations, cache.bytesUsed, bytesOnDisk(directory)]).toEqual([[], bytesMax, bytesMax]);
  });
  await fc.assert(property, { seed: 1, numRuns: 60 });
  expect(evictions).toBeGreaterThan(100);
});
