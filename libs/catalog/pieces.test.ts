import { expect, test } from 'vitest';
import { temporaryFolder } from '../vfs/testing/temporary-folder.ts';
import { type Catalog, type Change, type Piece, restoreCatalog } from './index.ts';
import * as fixtures from './testing/fixtures.ts';

const { adding, changeParts, createTable, creation, everything, freshStore, manyIds, open, part, tableOf } = fixtures;

const piece = (id: string, ...partIds: string[]): Piece => ({
  ...{ id, partIds, cuboid: 'c', joined: 'j', sources: ['s'] },
  ...{ uniqueJoins: [1], keepsRows: true },
});

const change = (add: Piece[], parts: string[], remove: string[] = []): Change => ({
  ...{ kind: 'changePieces', tableId: 'cube', schemaVersion: 1 },
  ...{ add, remove, parts: parts.map(part) },
});

async function withCube(recordsPerCheckpoint?: number) {
  const options = { location: temporaryFolder(), store: await freshStore(), recordsPerCheckpoint };
  const catalog = await open(options);
  await catalog.commit([
    { ...(await creation(catalog, 'cube')), schema: { kind: 'cube', columns: [], definition: '' } },
  ]);
  return { catalog, options };
}

async function contentsOf(catalog: Catalog) {
  const { pieces = [], parts } = await tableOf(catalog, 'cube');
  return [pieces, parts].map((list) => list.map(({ id }) => id).join());
}

test('pieces come and go with their parts', async () => {
  const { catalog } = await withCube();
  await catalog.commit([change([piece('A', 'a1', 'a2'), piece('B', 'b'), piece('Empty')], ['a1', 'a2', 'b'])]);
  const before = await catalog.snapshot();
  await catalog.commit([change([piece('Renamed', 'b'), piece('C', 'c')], ['c'], ['A', 'B'])]);
  expect(await contentsOf(catalog)).toEqual(['Empty,Renamed,C', 'b,c']);
  expect(await catalog.snapshotAt(before)).toEqual(before);
  expect(await catalog.collectGarbage(everything)).toBe(2);
});

test('a change that would build twice, share a part or leave one dangling is a conflict', async () => {
  const { catalog } = await withCube();
  await catalog.commit([change([piece('A', 'a')], ['a'])]);
  const [cube, table] = [await tableOf(catalog, 'cube'), await createTable(catalog, 't')];
  const refused = [
    change([piece('A', 'x')], ['x']),
    change([piece('B'), piece('B')], []),
    change([piece('B', 'a')], []),
    change([piece('B', 'a')], ['a']),
    change([piece('B', 'x')], []),
    change([piece('B', 'x'), piece('C', 'x')], ['x']),
    change([piece('B')], ['x']),
    change([], [], ['B']),
    change([], [], ['A', 'A']),
    changeParts(cube, ['x']),
    changeParts(cube, [], ['a']),
    { kind: 'dropParts', tableId: 'cube', schemaVersion: 1 } as const,
    { ...change([piece('B')], []), tableId: table.id, schemaVersion: table.schemaVersion },
  ];
  for (const it of refused) expect(await catalog.commit([it]), JSON.stringify(it)).toEqual({ kind: 'conflict' });
  expect(await contentsOf(catalog)).toEqual(['A', 'a']);
});

test('pieces outlast a drop, a checkpoint and a restore', async () => {
  const { catalog, options } = await withCube(2);
  const ids = manyIds('p', 1200);
  await catalog.commit([
    change(
      ids.map((id) => piece(id, id)),
      ids,
    ),
  ]);
  const cube = await tableOf(catalog, 'cube');
  await catalog.commit([{ kind: 'dropTable', id: 'cube' }]);
  const checkpoints = () => fixtures.objectKeys(options.store, 'default/catalog/checkpoints/');
  const earlier = await checkpoints();
  let tables = 0;
  await fixtures.eventually(async () => {
    await createTable(catalog, `t${tables++}`);
    expect((await checkpoints()).length).toBeGreaterThan(earlier.length + 1);
  });
  await catalog.backUp();
  await catalog.close();
  const location = temporaryFolder();
  await restoreCatalog({ location, store: options.store });
  const restored = await open({ ...options, location });
  await restored.commit([{ kind: 'undropTable', id: 'cube' }]);
  expect(await tableOf(restored, 'cube')).toEqual(cube);
  expect((await restored.audit()).missing).toHaveLength(ids.length);
});

test('only a merge of exactly the named inputs keeps the version of the rows, and its list of them', async () => {
  const catalog = await open({ location: temporaryFolder(), store: await freshStore() });
  const table = await createTable(catalog, 't', ['a', 'b', 'c']);
  const merged = (id: string, ...mergedFrom: string[]) => ({ ...part(id), mergedFrom });
  const after = async (...changes: Change[]) => {
    await catalog.commit(changes);
    const { rowsVersion, parts } = await tableOf(catalog, 't');
    return [rowsVersion, ...parts.map(({ mergedFrom }) => mergedFrom?.join())];
  };
  expect(await after(adding(table, [merged('m', 'a', 'b')], ['a', 'b']))).toEqual([1, 'a,b', undefined]);
  expect(await after(adding(table, [merged('n', 'm', 'c')], ['m', 'c']))).toEqual([1, 'm,c']);
  expect(await after(adding(table, [merged('copy', 'm', 'c')]))).toEqual([undefined, 'm,c', undefined]);
  expect(await after(adding(table, [merged('changed', 'm', 'c')], ['n']))).toEqual([undefined, undefined, undefined]);
  const both = [changeParts(table, [], ['copy']), adding(table, [merged('o', 'changed')], ['changed'])];
  expect(await after(...both)).toEqual([6, 'changed']);
});
