/** Data as each format version wrote it. Every later release must open it, so never edit a sample: add another. */
import { gzipSync } from 'node:zlib';
import { ClassicLevel } from 'classic-level';
import { expect, test, vi } from 'vitest';
import { temporaryFolder } from '../vfs/testing/temporary-folder.ts';
import { restoreCatalog } from './index.ts';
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
const changes = (add: string, remove: string[], deduplicationTokens?: string[]) => [
  { kind: 'changeParts', tableId: 'T', schemaVersion: 1, add: [part(add)], remove, deduplicationTokens },
];
const commit = (add: string, remove: string[]) => ({ kind: 'commit', changes: changes(add, remove) });
const lines = (...values: object[]) => gzipSync(values.map((value) => `${JSON.stringify(value)}\n`).join(''));

const lease = '0-0123456789abcdef0123';
const identity = { catalogId: 'C', storeId: 'S', epoch: 0 };
const start = { version: 0, timeMs: 0 };
const checkpointKey = `default/catalog/checkpoints/${lease}.2-K`;
const historyKey = `default/catalog/history/${lease}.2-K`;
const recordKey = `default/catalog/records/${lease}.long`;
const fold = { kind: 'fold', era: { position: 2, version: 2, timeMs: 10, checkpointKey, historyKey } };
const warehouse = (name: string, role: string) => ({ name, role, suspended: false, settings: {}, version: 0 });
const creation = (id: string, name: string, parts: object[]) => ({
  ...{ kind: 'createTable', id, databaseId: 'C', name },
  ...{ schema: table.schema, parts },
});
const tokenDigest = 'PEaenWxYddN6Q_NT1PiOYf';
const version1 = {
  objects: {
    'default/catalog/owners/C.S.0': Buffer.from(JSON.stringify({ format: 1, ...identity })),
    [recordKey]: lines({ format: 1 }, commit('appended', [])),
    [historyKey]: lines(
      { format: 1 },
      { version: 1, timeMs: 5, changes: [creation('T', 't', [part('gone')]), creation('D', 'd', [part('dropped')])] },
      {
        version: 2,
        timeMs: 10,
        changes: [...changes('input', ['gone'], [tokenDigest]), { kind: 'dropTable', id: 'D' }],
      },
    ),
    [checkpointKey]: lines(
      { format: 1 },
      {
        ...{ kind: 'log', position: 2, version: 2, timeMs: 10, floor: start, eras: [{ ...start, position: 0 }] },
        ...{ recordObjects: [], verdicts: [['folded', 2]] },
      },
      { kind: 'warehouse', warehouse: warehouse('default', 'read') },
      { kind: 'warehouse', warehouse: warehouse('default_write', 'write') },
      { kind: 'database', id: 'C', name: 'default' },
      { kind: 'table', table: { ...table, dataVersion: 2 } },
      { kind: 'parts', parts: [{ ...part('input'), version: 2 }] },
      {
        kind: 'dropped',
        table: { ...table, id: 'D', name: 'd', dataVersion: 1 },
        drop: { databaseId: 'C', droppedVersion: 2, droppedMs: 10 },
      },
      { kind: 'parts', parts: [{ ...part('dropped'), version: 1 }] },
      { kind: 'retired', retirements: [{ version: 2, timeMs: 10, objectKeys: ['default/parts/gone'] }] },
      { kind: 'condemned', objects: { position: 1, objectKeys: ['default/parts/forgotten'] } },
      { kind: 'tokens', tableId: 'T', entries: [[tokenDigest, 86_400_010]] },
    ),
    'default/catalog/backups/0-2-2-4': lines(
      { format: 1 },
      { identity, checkpointKey },
      { id: 'fold', timeMs: 20, action: fold },
      { id: 'winner', timeMs: 30, action: commit('merged', ['input']) },
    ),
  },
  entries: [
    [2, 'meta/identity', identity],
    [2, 'meta/fence'],
    [4, 'log/folded', { timeMs: 10, action: commit('input', ['gone']) }],
    [5, 'meta/checkpoint', { objectKey: checkpointKey, revision: 4 }],
    [5, 'log/fold', { timeMs: 20, action: fold }],
    [6, 'log/winner', { timeMs: 30, action: commit('merged', ['input']) }],
    [7, 'log/loser', { timeMs: 30, action: commit('rival', ['input']) }],
    [8, 'log/raise', { timeMs: 40, action: { kind: 'raise', floor: { version: 1, timeMs: 5 } } }],
    [9, 'log/forget', { timeMs: 40, action: { kind: 'forget', position: 6 } }],
    [10, 'log/long', { timeMs: 50, objectKey: recordKey }],
    [10, 'meta/head'],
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
  const options = await lay('{"format":1,"revision":10}');
  const catalog = await open(options);
  expect(await tableOf(catalog, 't')).toMatchObject({
    ...table,
    dataVersion: 4,
    parts: [
      { ...part('merged'), version: 3 },
      { ...part('appended'), version: 4 },
    ],
  });
  expect(catalog.hasToken('T', 'token')).toBe(true);
  expect(catalog.droppedTables().map((dropped) => dropped.table.name)).toEqual(['d']);
  expect((await catalog.snapshotAt({ timeMs: 5 })).databases.get('default')?.tables.size).toBe(2);
  await expect(catalog.snapshotAt({ version: 0 })).rejects.toThrow('The earliest available is version 1');
  const deletion = vi.spyOn(options.store, 'delete');
  await catalog.collectGarbage({ retentionMs: 0, nowMs: 100 });
  const parts = ['gone', 'input', 'dropped'].map((id) => `default/parts/${id}`);
  expect(deletion.mock.calls).toEqual([[[...parts, historyKey]]]);
});

test('restores a backup of format 1', async () => {
  const { store } = await lay('');
  expect(await restoreCatalog({ location: temporaryFolder(), store })).toEqual({ version: 3, timeMs: 30 });
});

test('refuses an embedded store of a newer format', async () => {
  await expect(open(await lay('{"format":99}'))).rejects.toMatchObject({ codeName: 'UNKNOWN_FORMAT_VERSION' });
});

test('opens format 2, on top of format 1', async () => {
  const options = await lay('{"format":2,"revision":12}');
  const schema = {
    columns: [...table.schema.columns, { id: 2, name: 'y', type: 'UInt8', backfill: { constant: "CAST(1, 'UInt8')" } }],
    definition: '(x UInt8, y UInt8 DEFAULT 1) ENGINE = MergeTree ORDER BY x',
    lastId: 3,
  };
  const tableId = 'T';
  const all = [
    { kind: 'createDatabase', id: 'E', name: 'e', comment: 'why' },
    { kind: 'alterTable', tableId, schemaVersion: 1, dataVersion: 4, databaseId: 'E', set: { name: 'u', schema } },
    { kind: 'renameDatabase', id: 'E', name: 'f' },
    { kind: 'changeParts', tableId, add: [], remove: ['merged'] },
    { kind: 'changeDetached', tableId, add: [part('merged')], remove: [] },
    {
      kind: 'changeParts',
      tableId,
      add: [{ ...part('appended'), id: 'copy', partitionId: 'p' }],
      remove: [],
      copiedFrom: tableId,
    },
    { kind: 'dropParts', tableId, partitionId: 'all' },
    { kind: 'noteMutation', tableId, command: 'DELETE WHERE x' },
    { kind: 'changeParts', tableId, add: [{ ...part('mutated'), partitionId: 'p', lastId: 3 }], remove: ['copy'] },
    { kind: 'noteBlocks', tableId, blocks: [['p', 'hash']], countMax: 5, sinceMs: 0 },
  ];
  const level = new ClassicLevel(options.location);
  const record = { format: 2, timeMs: 50, action: { kind: 'commit', changes: all } };
  await level.put('cubehouse/default/catalog/log/altered', `12 ${JSON.stringify(record)}`);
  await level.put('cubehouse/default/catalog/meta/head', '12 ');
  await level.close();

  const database = (await (await open(options)).snapshot()).databases.get('f');
  expect(database?.comment).toBe('why');
  expect(database?.tables.get('u')).toMatchObject({
    database: 'f',
    schema,
    parts: [{ id: 'mutated', name: 'p_3_3_0_4', lastId: 3 }],
    detachedParts: [{ id: 'merged' }],
    mutations: [{ version: 5, command: 'DELETE WHERE x' }],
    recentBlocks: [['p', 'hash', 50]],
  });
});

test('opens format 3', async () => {
  const options = await lay('{"format":3,"revision":13}');
  const layout = {
    stamp: 'stamp',
    dimensions: [{ sql: '_t0.x', type: 'UInt8' }],
    measures: [{ sql: 'count()', type: 'UInt64' }],
    cuboids: [{ dimensions: [0], rows: 2, bytes: 9 }],
    factRows: 4,
  };
  const schema = {
    kind: 'cube',
    statement: 'AS SELECT x, count() FROM default.t GROUP BY x',
    columns: [],
    definition: '',
    layout,
  };
  const piece = (id: string, sources: string[], partIds: string[]) => ({
    ...{ id, cuboid: 'cuboid', joined: 'joined', sources, partIds },
    ...{ uniqueJoins: [], keepsRows: true },
  });
  const inputs = ['merged', 'appended'];
  const key = `default/catalog/checkpoints/${lease}.9-K`;
  const checkpoint = lines(
    { format: 3 },
    {
      ...{ kind: 'log', position: 9, version: 6, timeMs: 50, floor: start, eras: [{ ...start, position: 0 }] },
      ...{ recordObjects: [], verdicts: [] },
    },
    { kind: 'database', id: 'C', name: 'default' },
    { kind: 'table', table: { ...table, dataVersion: 4 } },
    { kind: 'parts', parts: inputs.map((id) => ({ ...part(id), version: 4 })) },
    { kind: 'table', table: { ...table, id: 'Q', name: 'q', schema, schemaVersion: 5, dataVersion: 6, pieces: [] } },
    { kind: 'parts', parts: ['both', 'one'].map((id) => ({ ...part(id), version: 6 })) },
    { kind: 'pieces', pieces: [piece('rollup', inputs, ['both']), piece('leaf', ['merged'], ['one'])] },
  );
  await options.store.put(key, checkpoint);
  const add = [piece('renamed', ['whole'], ['both']), piece('new', ['other'], ['fresh'])];
  const all = [
    {
      kind: 'changeParts',
      tableId: 'T',
      schemaVersion: 1,
      add: [{ ...part('whole'), mergedFrom: inputs }],
      remove: inputs,
    },
    { kind: 'changePieces', tableId: 'Q', schemaVersion: 5, add, remove: ['rollup', 'leaf'], parts: [part('fresh')] },
  ];
  const level = new ClassicLevel(options.location);
  const put = (name: string, value: object) =>
    level.put(`cubehouse/default/catalog/${name}`, `13 ${JSON.stringify({ format: 3, ...value })}`);
  await put('meta/checkpoint', { objectKey: key, revision: 12 });
  await put('log/built', { timeMs: 60, action: { kind: 'commit', changes: all } });
  await level.put('cubehouse/default/catalog/meta/head', '13 ');
  await level.close();

  const catalog = await open(options);
  expect(await tableOf(catalog, 't')).toMatchObject({
    dataVersion: 7,
    rowsVersion: 4,
    parts: [{ mergedFrom: inputs }],
  });
  expect(await tableOf(catalog, 'q')).toMatchObject({ schema, pieces: add, parts: [{ id: 'both' }, { id: 'fresh' }] });
});
