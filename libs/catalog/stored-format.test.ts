/** Data as each format version wrote it. Every later release must open it, so never edit a sample: add another. */
import { gzipSync } from 'node:zlib';
import { ClassicLevel } from 'classic-level';
import { expect, test, vi } from 'vitest';
import { temporaryFolder } from '../vfs/testing/temporary-folder.ts';
import { freshStore, open, tableOf } from './testing/fixtures.ts';

const part = (id: string) => ({
  id,
  objectKey: `default/parts/${id}`,
  objectBytes: 9,
  indexOffset: 4,
  partitionId: 'all',
  partition: 'tuple()',
  rows: 2,
  ranges: { 1: { bounds: ['1', '2'] } },
});
const table = {
  id: 'T',
  database: 'default',
  name: 't',
  schema: { columns: [{ id: 1, name: 'x', type: 'UInt8' }], definition: '(x UInt8) ENGINE = MergeTree ORDER BY x' },
  schemaVersion: 1,
};
const commit = (add: string, remove: string[]) => ({
  kind: 'commit',
  changes: [{ kind: 'changeParts', tableId: 'T', schemaVersion: 1, add: [part(add)], remove }],
});
const lines = (...values: object[]) => gzipSync(values.map((value) => `${JSON.stringify(value)}\n`).join(''));

const checkpointKey = 'default/catalog/checkpoints/0000000000000002-K';
const version1 = {
  objects: {
    'default/catalog/owners/C.S': Buffer.from('{"format":1,"catalogId":"C","storeId":"S"}'),
    'default/catalog/records/long': lines({ format: 1 }, commit('appended', [])),
    [checkpointKey]: lines(
      { format: 1 },
      { kind: 'log', position: 2, version: 2, objects: [], verdicts: [['folded', 2]] },
      { kind: 'database', id: 'C', name: 'default' },
      { kind: 'table', table: { ...table, dataVersion: 2 } },
      { kind: 'parts', parts: [{ ...part('input'), version: 2 }] },
      { kind: 'retired', retirements: [{ position: 2, version: 2, timeMs: 10, objectKeys: ['default/parts/gone'] }] },
    ),
  },
  entries: [
    [2, 'meta/identity', { catalogId: 'C', storeId: 'S' }],
    [2, 'meta/fence'],
    [4, 'log/folded', { timeMs: 10, action: commit('input', ['gone']) }],
    [5, 'meta/checkpoint', { objectKey: checkpointKey, revision: 4 }],
    [5, 'log/fold', { timeMs: 20, action: { kind: 'fold', objectKey: checkpointKey, position: 2 } }],
    [6, 'log/winner', { timeMs: 30, action: commit('merged', ['input']) }],
    [7, 'log/loser', { timeMs: 30, action: commit('rival', ['input']) }],
    [8, 'log/forget', { timeMs: 40, action: { kind: 'forget', position: 5, timeMs: 10 } }],
    [9, 'log/long', { timeMs: 50, objectKey: 'default/catalog/records/long' }],
    [9, 'meta/head'],
  ],
} as const;

async function lay(header: string) {
  const options = { location: temporaryFolder(), store: await freshStore() };
  for (const [key, bytes] of Object.entries(version1.objects)) await options.store.put(key, bytes);
  const level = new ClassicLevel(options.location);
  await level.put('header', header);
  for (const [revision, key, value] of version1.entries) {
    const text = value ? JSON.stringify({ format: 1, ...value }) : '';
    await level.put(`cubehouse/default/catalog/${key}`, `${revision} ${text}`);
  }
  await level.close();
  return options;
}

test('opens format 1', async () => {
  const options = await lay('{"format":1,"revision":9}');
  const catalog = await open(options);
  expect(await tableOf(catalog, 't')).toEqual({
    ...table,
    dataVersion: 4,
    parts: [
      { ...part('merged'), version: 3 },
      { ...part('appended'), version: 4 },
    ],
  });
  const deletion = vi.spyOn(options.store, 'delete');
  await catalog.collectGarbage({ retentionMs: 0, nowMs: 100 });
  expect(deletion.mock.calls).toEqual([[['default/parts/input']]]);
});

test('refuses an embedded store of a newer format', async () => {
  await expect(open(await lay('{"format":2}'))).rejects.toMatchObject({ codeName: 'UNKNOWN_FORMAT_VERSION' });
});
