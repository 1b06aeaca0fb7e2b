/** Earlier snapshots, pins, dropped tables and backups: what keeps an object from collection. */
import { expect, test, vi } from 'vitest';
import { present } from '#common';
import { temporaryFolder } from '../vfs/testing/temporary-folder.ts';
import { restoreCatalog, sparedMs } from './index.ts';
import { describeBackends } from './testing/backends.ts';
import {
  adding,
  changeParts,
  createTable,
  creation,
  everything,
  manyIds,
  objectKeys,
  objects,
  open,
  partIds,
  tableOf,
  upload,
} from './testing/fixtures.ts';

describeBackends('history', (setUp, locate) => {
  test('gives every snapshot back, by version and by time, until collection passes it', async () => {
    let nowMs = 1000;
    const { catalog, options } = await setUp({ recordsPerCheckpoint: 7, retentionMs: 100, now: () => nowMs });
    const snapshots = [await catalog.snapshot()];
    const table = await createTable(catalog, 't');
    for (let step = 0; step < 40; step++) {
      snapshots.push(catalog.latest());
      nowMs += 10;
      const inputs = (await partIds(catalog, 't')).filter((_, index) => step % 4 === 3 && index % 3 === step % 3);
      await catalog.commit([changeParts(table, [`${step}a`, `${step}b`], inputs)]);
    }
    await catalog.close();

    const reader = await open(options);
    for (const snapshot of snapshots) {
      expect(await reader.snapshotAt({ version: snapshot.version })).toEqual(snapshot);
      expect(await reader.snapshotAt({ timeMs: snapshot.timeMs + 9 })).toEqual(snapshot);
    }
    await expect(reader.snapshotAt({ version: 42 })).rejects.toThrow('The latest is 41');
    await reader.collectGarbage();
    for (const snapshot of snapshots.filter(({ timeMs }) => timeMs >= nowMs - 100)) {
      expect(await reader.snapshotAt({ timeMs: snapshot.timeMs })).toEqual(snapshot);
    }
    await expect(reader.snapshotAt({ version: 3 })).rejects.toThrow(/earliest available is version \d+, of 1970-/);
    await expect(reader.pin(present(snapshots[3]))).rejects.toThrow('no longer kept');
  });

  test('a pin keeps the objects of a current or an earlier snapshot', async () => {
    const { catalog, store } = await setUp();
    const table = await createTable(catalog, 't');
    const replace = async (id: string, input?: string) => {
      await catalog.commit([adding(table, [await upload(catalog, store, id)], input ? [input] : [])]);
      return catalog.snapshot();
    };
    const [first, second] = [await replace('1'), await replace('2', '1')];
    const releaseSecond = await catalog.pin(second);
    await replace('3', '2');
    await catalog.collectGarbage({ nowMs: 0 });
    const [releaseFirst, releaseAgain] = [await catalog.pin(first), await catalog.pin(first)];
    releaseAgain();
    releaseAgain();
    expect(await catalog.collectGarbage(everything)).toBe(0);
    releaseFirst();
    expect(await catalog.collectGarbage(everything)).toBe(1);
    releaseSecond();
    expect(await catalog.collectGarbage(everything)).toBe(1);
  });

  test('a dropped table comes back unless its name is taken, its database is gone or it is collected', async () => {
    const { catalog } = await setUp({ now: () => 7, recordsPerCheckpoint: 2 });
    const table = await createTable(catalog, 't', ['1']);
    const undrop = async (id: string) => (await catalog.commit([{ kind: 'undropTable', id }])).kind;
    await catalog.commit([{ kind: 'dropTable', id: 't' }, await creation(catalog, 't', [], 'rival')]);
    expect(catalog.droppedTables()).toMatchObject([{ table, droppedVersion: 2, droppedMs: 7 }]);
    expect(await undrop('t')).toBe('conflict');
    await catalog.commit([{ kind: 'dropTable', id: 'rival' }]);
    expect([await undrop('t'), await undrop('t')]).toEqual(['committed', 'conflict']);
    await catalog.collectGarbage(everything);
    expect(await tableOf(catalog, 't')).toEqual(table);
    expect(catalog.droppedTables()).toEqual([]);

    const id = present(catalog.latest().databases.get('default')).id;
    await catalog.commit([{ kind: 'dropDatabase', id }]);
    await catalog.commit([{ kind: 'createDatabase', id: 'new', name: 'default' }]);
    expect([await undrop('t'), await undrop('rival')]).toEqual(['conflict', 'conflict']);
  });

  test('a collection with nothing due leaves the store alone', async () => {
    const { catalog, store } = await setUp();
    await catalog.commit([changeParts(await createTable(catalog, 't', ['1']), [], ['1'])]);
    const spies = (['put', 'get', 'list', 'delete'] as const).map((method) => vi.spyOn(store, method));
    expect(await catalog.collectGarbage()).toBe(0);
    expect(spies.flatMap((spy): unknown[] => spy.mock.calls)).toEqual([]);
  });

  test('a sweep takes only what a dead lease left unreferenced', async () => {
    const { catalog, options, store } = await setUp();
    const table = await createTable(catalog, 't');
    const [kept, orphan] = [await upload(catalog, store, 'kept'), await upload(catalog, store, 'orphan')];
    await store.put(`${objects.parts}stranger`, Buffer.alloc(1));
    await catalog.commit([adding(table, [kept])]);
    expect(await catalog.sweepOrphans()).toBe(0);
    await catalog.close();

    const next = await open(options);
    expect(await next.commit([adding(table, [orphan])])).toEqual({ kind: 'expired' });
    const other = await createTable(next, 'other');
    expect((await next.commit([adding(table, [], ['kept']), adding(other, [kept])])).kind).toBe('committed');
    expect([await next.sweepOrphans(), await next.collectGarbage(everything)]).toEqual([1, 0]);
    expect(await objectKeys(store, objects.parts)).toEqual([kept.objectKey, `${objects.parts}stranger`]);
  });

  test('a restore reaches the last backup, with its history, and spares what came later for a while', async () => {
    let nowMs = 1000;
    const { catalog, options, store, location } = await setUp({ recordsPerCheckpoint: 5, now: () => nowMs });
    const table = await createTable(catalog, 't');
    const append = async (id: string) => catalog.commit([adding(table, [await upload(catalog, store, id)])]);
    for (const id of manyIds('p', 12)) await append(id).then(catalog.backUp);
    const [backedUp, earlier] = [catalog.latest(), await catalog.snapshotAt({ version: 3 })];
    await append('lost');
    await catalog.close();
    await expect(restoreCatalog({ location, store })).rejects.toThrow('in use');

    const fresh = { ...options, location: await locate() };
    await expect(open(fresh)).rejects.toThrow('cubehouse restore');
    expect(await restoreCatalog(fresh)).toEqual({ version: 13, timeMs: 1000 });
    const restored = await open(fresh);
    expect([await restored.snapshot(), await restored.snapshotAt({ version: 3 })]).toEqual([backedUp, earlier]);
    expect(await restored.sweepOrphans()).toBe(0);
    nowMs += sparedMs;
    await restored.sweepOrphans();
    expect(await objectKeys(store, objects.parts)).toHaveLength(12);
    expect(await restored.audit()).toMatchObject({ missing: [], orphans: [], spared: [] });
  });

  test('a catalog that was restored elsewhere deletes nothing more, and does not open again', async () => {
    const { catalog, options, store } = await setUp();
    const table = await createTable(catalog, 't');
    await catalog.commit([adding(table, [await upload(catalog, store, '1')])]);
    await catalog.backUp();
    await restoreCatalog({ location: temporaryFolder(), store });
    await catalog.commit([{ kind: 'dropTable', id: 't' }]);
    await expect(catalog.collectGarbage(everything)).rejects.toThrow('restored into another catalog');
    await catalog.close();
    await expect(open(options)).rejects.toThrow('restored into another catalog');
    expect(await objectKeys(store, objects.parts)).toHaveLength(1);
  });

  test('a restore needs a backup without gaps, and can be run again after an interruption', async () => {
    const { catalog, store } = await setUp();
    const fresh = { location: temporaryFolder(), store };
    await expect(restoreCatalog(fresh)).rejects.toThrow('no backup');
    for (const name of ['a', 'b']) await createTable(catalog, name).then(catalog.backUp);
    vi.spyOn(store, 'put').mockRejectedValueOnce(new Error('interrupted'));
    await expect(restoreCatalog(fresh)).rejects.toThrow('interrupted');
    await expect(open(fresh)).rejects.toThrow('has not finished');
    expect((await restoreCatalog(fresh)).version).toBe(2);
    await store.delete((await objectKeys(store, objects.backups)).slice(0, 1));
    await expect(restoreCatalog({ location: temporaryFolder(), store })).rejects.toThrow('lacks the segment');
  });
});
