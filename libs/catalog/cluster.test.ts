/** Leases, pins and backups on real etcd, while processes are cut off and etcd's members die. */
import { afterEach, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { present } from '#common';
import { hasEtcd, startEtcdCluster } from '../../tests/support/servers.ts';
import { startProxy } from '../vfs/testing/faulty-proxy.ts';
import { EtcdKv } from './etcd-kv.ts';
import { type CatalogOptions, restoreCatalog } from './index.ts';
import {
  adding,
  changeParts,
  createTable,
  erase,
  eventually,
  everything,
  freshStore,
  keys,
  objectKeys,
  objects,
  open,
  partIds,
  upload,
} from './testing/fixtures.ts';

const worker = { role: 'write-worker', warehouse: 'default_write', url: 'http://worker' } as const;

describe.skipIf(!hasEtcd)('a cluster', () => {
  beforeEach(() => void vi.spyOn(process, 'emitWarning').mockImplementation(() => {}));
  afterEach(() => void vi.restoreAllMocks());

  async function setUp(size: number, extra: Partial<CatalogOptions> = {}) {
    const etcd = await startEtcdCluster(size);
    onTestFinished(() => etcd.stop());
    const options = { location: etcd.url, store: await freshStore(), ...extra };
    const catalog = await open(options);
    return { etcd, options, catalog, store: options.store, table: await createTable(catalog, 't') };
  }

  test('a process that is cut off loses its place, claims, pins and uploads, and then joins again', async () => {
    const { etcd, options, catalog, store, table } = await setUp(1);
    const proxy = await startProxy(etcd.url);
    const other = await open({ ...options, location: proxy.url, leaseSeconds: 2 });
    const { id } = await other.join(worker);
    const claim = present(await other.claim('job'));
    const late = await upload(other, store, 'late');
    await other.commit([adding(table, [await upload(other, store, 'pinned')])]);
    await other.pin(other.latest());
    await catalog.commit([adding(table, [], ['pinned'])]);
    await eventually(() => expect(catalog.members()).toEqual([{ id, ...worker }]));
    expect(await catalog.claim('job')).toBeUndefined();
    expect([await catalog.collectGarbage(everything), await catalog.sweepOrphans()]).toEqual([0, 0]);

    Object.assign(proxy, { isDown: true }).cut();
    await eventually(() => expect(catalog.members()).toEqual([]));
    expect(other.members()).toHaveLength(1);
    expect(await catalog.claim('job')).toBeDefined();
    expect([await catalog.collectGarbage(everything), await catalog.sweepOrphans()]).toEqual([1, 1]);

    proxy.isDown = false;
    await eventually(() => expect(catalog.members()).toEqual([{ id, ...worker }]));
    expect(await other.commit([adding(table, [late])])).toEqual({ kind: 'expired' });
    expect((await other.commit([adding(table, [await upload(other, store, 'again')])])).kind).toBe('committed');
    expect(claim.isHeld()).toBe(false);
    await claim.release();
    expect(other.claims()).toHaveLength(1);
  });

  test('pinning a current snapshot needs no etcd, and an idle process holds collection back only briefly', async () => {
    const { etcd, options, catalog, table } = await setUp(1, { leaseSeconds: 60 });
    const reader = await open(options);
    await catalog.commit([changeParts(table, ['1'])]);
    await catalog.commit([changeParts(table, [], ['1'])]);
    await eventually(async () => expect(await catalog.collectGarbage(everything)).toBe(1));
    const snapshot = await reader.snapshot();
    await etcd.members[0].kill();
    (await reader.pin(snapshot))();
  });

  test('a pin that arrives while the floor is on its way up stops it', async () => {
    const { options, catalog, table } = await setUp(1);
    await catalog.commit([changeParts(table, ['1'])]);
    const earlier = catalog.latest();
    await catalog.commit([changeParts(table, [], ['1'])]);
    const reader = await open(options);
    const { write } = EtcdKv.prototype;
    const pin = vi.fn(() => reader.pin(earlier));
    vi.spyOn(EtcdKv.prototype, 'write').mockImplementation(async function (this: EtcdKv, request) {
      if (keys.head in (request.put ?? {})) await pin();
      return write.call(this, request);
    });
    expect(await catalog.collectGarbage(everything)).toBe(0);
    expect(pin).toHaveBeenCalledOnce();
  });

  test('backups pass to another process, rest while it is idle, and outlive etcd', async () => {
    const { etcd, options, catalog, store, table } = await setUp(1, { backsUp: true });
    const backups = () => objectKeys(store, objects.backups);
    await eventually(async () => expect(await backups()).toHaveLength(1));
    const heir = await open(options);
    await catalog.close();
    await heir.commit([changeParts(table, ['1'])]);
    await eventually(async () =>
      expect(await backups()).toEqual(['0-0-0-1', '0-0-1-2'].map((it) => objects.backups + it)),
    );
    const spies = [vi.spyOn(store, 'put'), vi.spyOn(store, 'list')];
    await heir.backUp();
    for (const spy of spies) expect(spy).not.toHaveBeenCalled();

    await erase(etcd.url);
    expect((await restoreCatalog(options)).version).toBe(2);
    await expect(heir.commit([changeParts(table, ['2'])])).rejects.toThrow('erased, replaced or rolled back');
    expect(await partIds(await open(options), 't')).toEqual(['1']);
  });

  test.each([
    { size: 1, fault: 'a restart' },
    { size: 3, fault: 'the death of its leader' },
  ])('etcd of $size rides out $fault with every commit and lease', async ({ size }) => {
    const { etcd, options, catalog, store, table } = await setUp(size, { recordsPerCheckpoint: 50 });
    const observer = await open(options);
    await catalog.join(worker);
    const [claim, prefix] = [await catalog.claim('job'), await catalog.uploadPrefix()];
    const sent: string[] = [];
    let isOver = false;
    const write = async () => {
      while (!isOver) {
        const id = String(sent.length);
        sent.push(id);
        expect((await catalog.commit([adding(table, [await upload(catalog, store, id)])])).kind).toBe('committed');
      }
    };
    const writing = Promise.all([write(), write(), write()]);
    const progress = async () => {
      const goal = sent.length + 20;
      await Promise.race([writing, eventually(() => expect(sent.length).toBeGreaterThan(goal))]);
    };
    for (let round = 0; round < 3; round++) {
      await progress();
      const leader = await etcd.leader();
      await leader.kill();
      if (size > 1) await progress();
      await leader.restart();
    }
    await progress();
    isOver = true;
    await writing;

    await eventually(() => expect(observer.latest()).toEqual(catalog.latest()));
    expect((await partIds(observer, 't')).sort()).toEqual(sent.sort());
    expect([await catalog.uploadPrefix(), claim?.isHeld(), observer.members().length]).toEqual([prefix, true, 1]);
  });
});
