/** SEED picks other runs, and ROUNDS multiplies their number. A failure names the SEED that repeats it. */
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { rounds, seed } from '../../tests/support/random.ts';
import { keys, objects } from './testing/fixtures.ts';
import type { Guarantee } from './testing/guarantees.ts';
import { type Sabotage, simulate } from './testing/simulate.ts';

// zlib works on other threads, whose timing no seed decides.
vi.mock('node:zlib', async () => {
  const { PassThrough } = await import('node:stream');
  return { createGzip: () => new PassThrough(), createGunzip: () => new PassThrough() };
});

beforeAll(() => {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'Date'] });
  vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
});
afterAll(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
});

const seedsFrom = (first: number, length: number) => Array.from({ length }, (_, index) => first + index);

test.each(seedsFrom(seed, rounds(5)))('keeps every guarantee with SEED=%d', async (seed) => {
  expect([...(await simulate(seed)).breaches.values()]).toEqual([]);
});

test('a seed repeats its run, and a few runs meet every outcome', async () => {
  const runs = [];
  for (const seed of seedsFrom(1, 5)) runs.push((await simulate(seed)).counts);
  expect((await simulate(1)).counts).toEqual(runs[0]);
  expect(runs.flatMap((counts) => Object.keys(counts).filter((what) => counts[what] > 0))).toEqual(
    expect.arrayContaining([
      ...['committed', 'duplicate', 'expired', 'unknown'].map((kind) => `insert ${kind}`),
      ...['merge committed', 'merge conflict', 'undrop committed', 'undrop conflict'],
      ...['pinned read', 'earlier snapshot', 'collected', 'swept', 'restored'],
    ]),
  );
});

/** Records land whatever the keys under `prefix` hold. */
const unguarded = (prefix: string): Sabotage => ({
  kv: (kv) => ({
    ...kv,
    write(write) {
      const kept = Object.entries(write.expect ?? {}).filter(([key]) => !key.startsWith(prefix));
      return kv.write(write.put && keys.head in write.put ? { ...write, expect: Object.fromEntries(kept) } : write);
    },
  }),
});

const sabotages: [guard: string, breached: Guarantee, Sabotage][] = [
  ['the fence', 'acknowledged', unguarded(keys.fence)],
  ["a commit's check of its lease", 'objects', unguarded(keys.leases)],
  ['pins', 'objects', { catalog: (catalog) => ({ ...catalog, pin: async () => () => {} }) }],
  [
    'tokens',
    'tokens',
    {
      catalog: (catalog) => ({
        ...catalog,
        commit: (changes) => catalog.commit(changes.map((change) => ({ ...change, deduplicationTokens: [] }))),
      }),
    },
  ],
  [
    'backups',
    'restore',
    {
      store: (store) => ({
        ...store,
        put: async (key, body) => (key.startsWith(objects.backups) ? undefined : store.put(key, body)),
      }),
    },
  ],
  ['the sweep', 'leaks', { catalog: (catalog) => ({ ...catalog, sweepOrphans: async () => 0 }) }],
];

test.each(sabotages)('without %s, it finds a breach: %s', async (_guard, breached, sabotage) => {
  for (const seed of seedsFrom(1, 30)) if ((await simulate(seed, sabotage)).breaches.has(breached)) return;
  expect.unreachable('No run noticed');
});
