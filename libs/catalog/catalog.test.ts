import { buffer } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import { ClassicLevel } from 'classic-level';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { present } from '#common';
import { temporaryFolder } from '../vfs/testing/temporary-folder.ts';
import type { Change } from './index.ts';
import { describeBackends } from './testing/backends.ts';
import {
  changeParts,
  createTable,
  creation,
  everything,
  freshStore,
  keys,
  manyIds,
  objectKeys,
  objects,
  open,
  part,
  partIds,
  schema,
  tableOf,
  withKv,
} from './testing/fixtures.ts';

describeBackends('catalog', (setUp, locate) => {
  test('starts with the database default, which stays dropped once it is', async () => {
    const { catalog, options } = await setUp();
    const { databases } = await catalog.snapshot();
    expect([catalog.tenant, [...databases.keys()]]).toEqual(['default', ['default']]);
    await catalog.commit([{ kind: 'dropDatabase', id: present(databases.get('default')).id }]);
    await catalog.close();
    await expect(catalog.snapshot()).rejects.toThrow('closed');
    expect((await (await open(options)).snapshot()).databases.size).toBe(0);
  });

  test('a commit changes no earlier snapshot, and nothing that it does not touch', async () => {
    const { catalog } = await setUp();
    await catalog.commit([{ kind: 'createDatabase', id: 'other', name: 'other' }]);
    const [a, b] = [await createTable(catalog, 'a', ['1']), await createTable(catalog, 'b')];
    const before = await catalog.snapshot();
    const copy = structuredClone(before);
    expect(await catalog.commit([changeParts(a, ['2'])])).toEqual({ kind: 'committed', version: 4 });
    expect(before).toEqual(copy);
    expect(await tableOf(catalog, 'a')).toMatchObject({
      ...{ id: 'a', database: 'default', name: 'a', schema, schemaVersion: 2, dataVersion: 4 },
      parts: [
        { ...part('1'), version: 2 },
        { ...part('2'), version: 4 },
      ],
    });
    expect(await tableOf(catalog, 'b')).toBe(b);
    expect((await catalog.snapshot()).databases.get('other')).toBe(before.databases.get('other'));
  });

  test('a merged part stands where its first input stood', async () => {
    const { catalog } = await setUp();
    const table = await createTable(catalog, 't', ['1', '2', '3', '4', '5']);
    await catalog.commit([changeParts(table, ['merged'], ['4', '2'])]);
    expect(await partIds(catalog, 't')).toEqual(['1', 'merged', '3', '5']);
  });

  test('a change whose dependency is gone makes its whole commit a conflict', async () => {
    const { catalog } = await setUp();
    const [table, dropped] = [await createTable(catalog, 't', ['1']), await createTable(catalog, 'again')];
    await catalog.commit([{ kind: 'dropTable', id: 'again' }, await creation(catalog, 'again', [], 'new id')]);
    const before = await catalog.snapshot();
    const conflicts: Change[] = [
      { kind: 'createDatabase', id: 'x', name: 'default' },
      { kind: 'dropDatabase', id: 'absent' },
      await creation(catalog, 't', [], 'other id'),
      await creation(catalog, 'other name', [], 't'),
      { kind: 'createTable', id: 'x', databaseId: 'absent', name: 'x', schema, parts: [] },
      { kind: 'dropTable', id: dropped.id },
      changeParts(dropped, ['2']),
      changeParts({ ...table, schemaVersion: 0 }, ['2']),
      changeParts(table, ['2'], ['1', 'absent']),
      changeParts(table, ['1']),
      changeParts(table, ['2', '2']),
      await creation(catalog, 'dropped id', [], dropped.id),
    ];
    for (const change of conflicts) {
      expect(await catalog.commit([changeParts(table, ['3']), change])).toEqual({ kind: 'conflict' });
    }
    await expect(catalog.commit([{ kind: 'nonsense' } as never])).rejects.toThrow('Unknown catalog change');
    expect(await catalog.snapshot()).toBe(before);
  });

  test('of concurrent commits all appends win, and one of each set of rivals', async () => {
    const { catalog, options } = await setUp({ recordsPerCheckpoint: 20 });
    const table = await createTable(catalog, 't', ['input']);
    const rivals = await Promise.all(manyIds('id', 10).map((id) => creation(catalog, 'rival', [], id)));
    const countWins = async (changes: Change[]) =>
      (await Promise.all(changes.map((it) => catalog.commit([it])))).filter((it) => it.kind === 'committed').length;
    const wins = await Promise.all([
      countWins(manyIds('append', 100).map((id) => changeParts(table, [id]))),
      countWins(manyIds('merge', 10).map((id) => changeParts(table, [id], ['input']))),
      countWins(rivals),
    ]);
    expect(wins).toEqual([100, 1, 1]);
    expect(await partIds(catalog, 't')).toHaveLength(101);
    const last = await catalog.snapshot();
    await catalog.close();
    expect(await (await open(options)).snapshot()).toEqual(last);
  });

  test('a commit past all the limits of etcd is one small record', async () => {
    const { catalog, options, location } = await setUp();
    const changes = manyIds('t', 200).map((table) => creation(catalog, table, manyIds(`${table}-`, 100)));
    expect(await catalog.commit(await Promise.all(changes))).toEqual({ kind: 'committed', version: 1 });
    await catalog.close();
    const { entries } = await withKv(location, (kv) => kv.read(keys.log));
    expect(entries.map(({ value }) => value.length < 200)).toEqual([true]);
    expect(await partIds(await open(options), 't199')).toEqual(manyIds('t199-', 100));
  });

  test('folds its log into checkpoints, and collects the ones that it has replaced', async () => {
    const { catalog, options, location, store } = await setUp({ recordsPerCheckpoint: 10 });
    const table = await createTable(catalog, 't', manyIds('large', 1200));
    for (const id of manyIds('small', 200)) await catalog.commit([changeParts(table, [id])]);
    const last = await catalog.snapshot();
    await catalog.close();
    expect((await withKv(location, (kv) => kv.read(keys.log))).entries.length).toBeLessThan(150);
    const checkpoints = await objectKeys(store, objects.checkpoints);
    expect(await objectKeys(store, objects.records)).toHaveLength(1);

    const collector = await open(options);
    expect(await collector.collectGarbage(everything)).toBe(2 * checkpoints.length);
    await collector.close();
    expect(await objectKeys(store, objects.checkpoints)).toHaveLength(1);
    expect(await objectKeys(store, objects.history)).toEqual([]);
    expect(await objectKeys(store, objects.records)).toEqual([]);
    expect(await (await open(options)).snapshot()).toEqual(last);
  });

  test('commits on when a checkpoint cannot be written', async () => {
    const { catalog, options, store } = await setUp({ recordsPerCheckpoint: 2 });
    const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
    onTestFinished(() => warn.mockRestore());
    vi.spyOn(store, 'put').mockRejectedValueOnce(new Error('no room'));
    const table = await createTable(catalog, 't');
    await catalog.commit([changeParts(table, ['1'])]);
    await vi.waitFor(() => expect(warn).toHaveBeenCalledWith(expect.stringContaining('no room')), 10_000);
    await catalog.commit([changeParts(table, ['2'])]);
    await catalog.close();
    expect(await objectKeys(store, objects.checkpoints)).toHaveLength(1);
    expect(await partIds(await open(options), 't')).toEqual(['1', '2']);
  });

  test.each([1, 1000])('collects retired parts in time, with a checkpoint every %d', async (recordsPerCheckpoint) => {
    let nowMs = 1000;
    const { catalog, options, store } = await setUp({ recordsPerCheckpoint, now: () => nowMs });
    const all = ['database', 'input', 'merged', 'moved', 'table'];
    for (const id of all) await store.put(part(id).objectKey, Buffer.alloc(1));
    const table = await createTable(catalog, 't', ['input']);
    await createTable(catalog, 'dropped', ['table', 'moved']);
    await catalog.commit([
      { kind: 'createDatabase', id: 'd', name: 'd' },
      { kind: 'createTable', id: 'u', databaseId: 'd', name: 'u', schema, parts: [part('database')] },
      changeParts(table, ['merged'], ['input']),
    ]);
    nowMs = 2000;
    await catalog.commit([changeParts(table, ['moved']), { kind: 'dropTable', id: 'dropped' }]);
    await catalog.commit([{ kind: 'dropDatabase', id: 'd' }]);
    await catalog.close();

    const collector = await open(options);
    const collect = async (nowMs: number) => {
      await collector.collectGarbage({ retentionMs: 500, nowMs });
      return (await objectKeys(store, 'default/parts/')).map((key) => key.split('/').at(-1));
    };
    expect(await collect(1499)).toEqual(all);
    expect(await collect(1500)).toEqual(['database', 'merged', 'moved', 'table']);
    await collector.backUp();
    vi.spyOn(store, 'delete').mockRejectedValueOnce(new Error('interrupted'));
    await expect(collect(2500)).rejects.toThrow('interrupted');
    expect(await collect(2500)).toEqual(['merged', 'moved']);
    expect(await collector.collectGarbage(everything)).toBe(0);
    expect((await collector.snapshot()).version).toBe(5);
  });

  test('refuses any store but its own, and no refusal spoils a pairing', async () => {
    const { catalog, options, location, store } = await setUp();
    await catalog.close();
    const other = { location: temporaryFolder(), store: await freshStore() };
    await expect(open({ location, store: other.store })).rejects.toThrow('keeps its data in another storage');
    await expect(open({ location: other.location, store })).rejects.toThrow('belongs to another catalog');
    await (await open(other)).close();
    await expect(open({ location, store: other.store })).rejects.toThrow('belongs to another catalog');
    await (await open(options)).close();
    await expect(open({ location: await locate(), store })).rejects.toThrow('belongs to another catalog');
  });

  test('finishes a pairing that was interrupted', async () => {
    const options = { location: await locate(), store: await freshStore() };
    const put = options.store.put.bind(options.store);
    vi.spyOn(options.store, 'put').mockImplementationOnce(async (key, body) => {
      await put(key, body);
      throw new Error('interrupted');
    });
    await expect(open(options)).rejects.toThrow('interrupted');
    await createTable(await open(options), 't');
  });

  test.each([keys.identity, keys.checkpoint, keys.log])('refuses a newer format under %s', async (prefix) => {
    const { catalog, options, location } = await setUp({ recordsPerCheckpoint: 1 });
    await createTable(catalog, 't');
    await catalog.close();
    await withKv(location, async (kv) => {
      const { key, value } = present((await kv.read(prefix)).entries[0]);
      await kv.write({ put: { [key]: value.replace(/"format":\d+/, '"format":99') } });
    });
    await expect(open(options)).rejects.toMatchObject({
      codeName: 'UNKNOWN_FORMAT_VERSION',
      message: expect.stringContaining('has format version 99'),
    });
  });

  test('refuses a checkpoint that is newer, damaged or missing', async () => {
    const { catalog, options, store } = await setUp({ recordsPerCheckpoint: 1 });
    await createTable(catalog, 't');
    await catalog.close();
    const key = present((await objectKeys(store, objects.checkpoints))[0]);
    const whole = await buffer(await store.get(key));
    await store.put(key, gzipSync('{"format":99}\nanything\n'));
    await expect(open(options)).rejects.toMatchObject({ codeName: 'UNKNOWN_FORMAT_VERSION' });
    await store.put(key, whole.subarray(0, -5));
    await expect(open(options)).rejects.toMatchObject({ codeName: 'CORRUPTED_DATA' });
    await store.delete([key]);
    await expect(open(options)).rejects.toMatchObject({ codeName: 'FILE_DOESNT_EXIST' });
  });
});

describe('the embedded catalog alone', () => {
  test('refuses a second opening of its folder', async () => {
    const options = { location: temporaryFolder(), store: await freshStore() };
    await open(options);
    await expect(open(options)).rejects.toThrow(`${options.location} is in use`);
  });

  test.each(['before', 'after'])('commits once when the disk fails %s a write', async (when) => {
    const catalog = await open({ location: temporaryFolder(), store: await freshStore() });
    const table = await createTable(catalog, 't');
    const { batch } = ClassicLevel.prototype;
    const spy = vi.spyOn(ClassicLevel.prototype, 'batch').mockImplementationOnce(function (this: ClassicLevel) {
      const chain = batch.call(this);
      const write = chain.write.bind(chain);
      chain.write = async () => {
        if (when === 'after') await write();
        throw new Error('disk failed');
      };
      return chain;
    });
    onTestFinished(() => spy.mockRestore());
    expect(await catalog.commit([changeParts(table, ['1'])])).toEqual({ kind: 'committed', version: 2 });
    expect(spy).toHaveBeenCalled();
    expect(await partIds(catalog, 't')).toEqual(['1']);
  });
});

test.each(['', 'etcd://127.0.0.1:1', 'http://user:hidden@127.0.0.1:1'])('refuses the location %j', async (location) => {
  await expect(open({ location, store: await freshStore() })).rejects.toThrow(/^The catalog must be a folder[^@]*$/);
});
