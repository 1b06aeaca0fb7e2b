/** Several processes on one etcd, each played by a catalog with connections of its own, over a network that fails. */
import fc from 'fast-check';
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test, vi } from 'vitest';
import { type EtcdServer, hasEtcd, startEtcd } from '../../tests/support/servers.ts';
import { type FaultyProxy, type Link, startProxy } from '../vfs/testing/faulty-proxy.ts';
import { decodePointer, readCheckpoint } from './checkpoint.ts';
import { EtcdKv } from './etcd-kv.ts';
import type { CatalogOptions } from './index.ts';
import {
  changeParts,
  createTable,
  erase,
  eventually,
  everything,
  freshStore,
  keys,
  manyIds,
  objectKeys,
  objects,
  open,
  partIds,
  tableOf,
  withKv,
} from './testing/fixtures.ts';
import { verdictsKeptMax } from './verdicts.ts';

/** Keeps the request that holds `text` from etcd, and drops its sender. Returns a way to deliver it late. */
function delayRequest(proxy: FaultyProxy, text: string): Promise<() => void> {
  return new Promise((resolve) => {
    proxy.onRequest = (chunk, { client, server }) => {
      if (!chunk.includes(text)) return false;
      proxy.onRequest = undefined;
      client.destroy();
      resolve(() => server.write(chunk));
      return true;
    };
  });
}

/** Lets the request that holds `text` through, and drops its sender before any answer. */
function loseReply(proxy: FaultyProxy, text: string): Promise<Link> {
  return new Promise((resolve) => {
    proxy.onRequest = (chunk, link) => {
      if (!chunk.includes(text)) return false;
      proxy.onRequest = undefined;
      link.client.destroy();
      resolve(link);
      return false;
    };
  });
}

describe.skipIf(!hasEtcd)('a catalog shared through etcd', () => {
  let etcd: EtcdServer;
  beforeAll(async () => {
    etcd = await startEtcd();
  });
  afterAll(() => etcd.stop());
  // Every cut link is reported.
  beforeEach(() => void vi.spyOn(process, 'emitWarning').mockImplementation(() => {}));
  afterEach(() => void vi.restoreAllMocks());

  async function setUp(extra: Partial<CatalogOptions> = {}) {
    const options = { location: await erase(etcd.url), store: await freshStore(), ...extra };
    const proxy = await startProxy(etcd.url);
    const direct = await open(options);
    const table = await createTable(direct, 't');
    return { options, proxy, direct, table, proxied: await open({ ...options, location: proxy.url }) };
  }

  test('processes that start together agree on one catalog', async () => {
    const options = { location: await erase(etcd.url), store: await freshStore() };
    const catalogs = await Promise.all([open(options), open(options), open(options), open(options)]);
    await createTable(catalogs[0], 't', ['1']);
    for (const catalog of catalogs) expect(await partIds(catalog, 't')).toEqual(['1']);
    expect(await objectKeys(options.store, objects.owners)).toHaveLength(1);
  });

  test('of processes that start together with different stores, one is accepted', async () => {
    const location = await erase(etcd.url);
    const stores = [await freshStore(), await freshStore(), await freshStore()];
    const outcomes = await Promise.allSettled(stores.map((store) => open({ location, store })));
    expect(outcomes.filter(({ status }) => status === 'fulfilled')).toHaveLength(1);
  });

  test('a snapshot shows what another process has just committed, by way of the watch', async () => {
    const { direct, proxied, table } = await setUp();
    const read = vi.spyOn(EtcdKv.prototype, 'read');
    for (const id of manyIds('p', 50)) {
      await direct.commit([changeParts(table, [id])]);
      expect(await partIds(proxied, 't')).toContain(id);
    }
    expect(read.mock.calls.filter(([prefix]) => prefix === keys.root).length).toBeLessThan(10);
  });

  test('a snapshot does not share a read that was sent before it was asked for', async () => {
    // A prompt watch would hide the stale read.
    vi.spyOn(EtcdKv.prototype, 'watch').mockReturnValue(() => {});
    const { direct, proxied, table } = await setUp();
    const { read } = EtcdKv.prototype;
    let later: Promise<string[]> | undefined;
    vi.spyOn(EtcdKv.prototype, 'read').mockImplementationOnce(async function (this: EtcdKv, prefix) {
      const stale = await read.call(this, prefix);
      await proxied.commit([changeParts(table, ['1'])]);
      later = partIds(direct, 't');
      return stale;
    });
    await direct.snapshot();
    expect(await later).toEqual(['1']);
  });

  test('a snapshot is current though the watch says nothing', async () => {
    const { options, direct, table } = await setUp();
    vi.spyOn(EtcdKv.prototype, 'watch').mockReturnValue(() => {});
    const deaf = await open(options);
    await direct.commit([changeParts(table, ['1'])]);
    expect(await partIds(deaf, 't')).toEqual(['1']);
  });

  test('a record that cannot be fetched is an error until it can, never a gap', async () => {
    const { options, direct, table } = await setUp();
    const get = vi.fn(options.store.get.bind(options.store));
    const list = options.store.list.bind(options.store);
    const reader = await open({ ...options, store: { ...options.store, get, list } });
    get.mockRejectedValue(new Error('unavailable'));
    await direct.commit([changeParts(table, manyIds('large', 500))]);
    await direct.commit([changeParts(table, ['small'])]);
    await expect(reader.snapshot()).rejects.toThrow('unavailable');
    get.mockReset();
    expect(await partIds(reader, 't')).toHaveLength(501);
  });

  test('a process that was cut off catches up past checkpoints, compaction and collection', async () => {
    const { proxy, direct, proxied, table } = await setUp({ recordsPerCheckpoint: 5, leaseSeconds: 2 });
    await createTable(direct, 'untouched', ['u']);
    await direct.commit([changeParts(table, ['first'])]);
    const [untouched, before] = [await tableOf(proxied, 'untouched'), await tableOf(proxied, 't')];
    Object.assign(proxy, { isDown: true }).cut();
    await direct.commit([changeParts(table, manyIds('large', 500))]);
    for (const id of manyIds('p', 100)) await direct.commit([changeParts(table, [id])]);
    // Its pin holds until its lease ends.
    await eventually(async () => expect(await direct.collectGarbage(everything)).toBeGreaterThan(1));
    proxy.isDown = false;
    expect(await proxied.snapshot()).toEqual(await direct.snapshot());
    expect(await tableOf(proxied, 'untouched')).toBe(untouched);
    expect((await tableOf(proxied, 't')).parts[0]).toBe(before.parts[0]);
  });

  test('a commit whose reply is lost is applied once', async () => {
    const { proxy, direct, proxied, table } = await setUp();
    const lost = loseReply(proxy, 'only-once');
    expect(await proxied.commit([changeParts(table, ['only-once'])])).toEqual({ kind: 'committed', version: 2 });
    await lost;
    expect(await partIds(direct, 't')).toEqual(['only-once']);
  });

  test('a delayed request cannot land after its commit was settled', async () => {
    const { proxy, direct, proxied, table } = await setUp();
    const delayed = delayRequest(proxy, 'only-once');
    expect(await proxied.commit([changeParts(table, ['only-once'])])).toEqual({ kind: 'committed', version: 2 });
    const revisionOf = () => withKv(etcd.url, async (kv) => (await kv.read(keys.head)).entries[0]?.revision);
    const before = await revisionOf();
    // On the abandoned connection, anything longer than a ping is etcd's answer to the late request.
    const answered = new Promise<void>((resolve) => {
      proxy.onReply = (chunk, { client }) => {
        if (client.destroyed && chunk.length > 40) resolve();
        return false;
      };
    });
    (await delayed)();
    await answered;
    expect(await revisionOf()).toBe(before);
    expect(await partIds(direct, 't')).toEqual(['only-once']);
  });

  test.each([
    { records: 20, kind: 'committed' },
    { records: verdictsKeptMax + 10, kind: 'unknown' },
  ])('a writer that loses its reply and then $records records learns: $kind', async ({ records, kind }) => {
    const { options, proxy, direct, proxied, table } = await setUp({ recordsPerCheckpoint: records > 100 ? 500 : 5 });
    const countFolded = async () => {
      const [pointer] = (await withKv(etcd.url, (kv) => kv.read(keys.checkpoint))).entries;
      return pointer ? (await readCheckpoint(options.store, decodePointer(pointer.value).objectKey)).state.position : 0;
    };
    const { write } = EtcdKv.prototype;
    const spy = vi.spyOn(EtcdKv.prototype, 'write').mockImplementation(async function (this: EtcdKv, request) {
      if (!JSON.stringify(request).includes('only-once')) return write.call(this, request);
      spy.mockRestore();
      Object.assign(proxy, { isDown: true }).cut();
      await withKv(etcd.url, (kv) => kv.write(request));
      for (let start = 0; start < records || (await countFolded()) < records; start += 20) {
        await Promise.all(manyIds(`${start}-`, 20).map((id) => direct.commit([changeParts(table, [id])])));
      }
      proxy.isDown = false;
      throw new Error('lost');
    });
    expect((await proxied.commit([changeParts(table, ['only-once'])])).kind).toBe(kind);
    expect((await partIds(direct, 't')).filter((id) => id === 'only-once')).toHaveLength(1);
  });

  test('a commit is unknown when etcd goes away after it was sent, and refused when before', async () => {
    const { proxy, proxied, table } = await setUp({ callMsMax: 500 });
    void loseReply(proxy, 'uncertain').then(() => {
      proxy.isDown = true;
      // The watch has a connection of its own, and would tell.
      proxy.onReply = () => true;
    });
    expect((await proxied.commit([changeParts(table, ['uncertain'])])).kind).toBe('unknown');
    await expect(proxied.commit([changeParts(table, ['refused'])])).rejects.toMatchObject({
      codeName: 'NETWORK_ERROR',
    });
    Object.assign(proxy, { isDown: false, onReply: undefined }).cut();
    expect(await partIds(proxied, 't')).toEqual(['uncertain']);
  });

  test.each(['down', 'silent'])('names an etcd that is %s, and passes it over for a live member', async (fault) => {
    const { options, proxy } = await setUp();
    proxy.isDown = fault === 'down';
    proxy.onRequest = () => true;
    await expect(open({ ...options, location: proxy.url, callMsMax: 200 })).rejects.toThrow(
      `Cannot reach the catalog in etcd at ${proxy.url}`,
    );
    await createTable(await open({ ...options, location: `${proxy.url},${etcd.url}`, callMsMax: 1000 }), 'u');
  });

  test('refuses to go on when etcd is erased, or given to another catalog', async () => {
    const { direct, table } = await setUp();
    await erase(etcd.url);
    await expect(direct.snapshot()).rejects.toThrow('erased, replaced or rolled back');
    await open({ location: etcd.url, store: await freshStore() });
    await expect(direct.commit([changeParts(table, ['1'])])).rejects.toThrow('erased, replaced or rolled back');
  });

  test('appends, merges and collections over failing links keep every acknowledged row, once', async () => {
    const { options, direct, table } = await setUp({ recordsPerCheckpoint: 15 });
    const acknowledged: string[] = [];
    let cuts = 0;
    // A part's id lists its rows.
    const rowsOf = (ids: string[]) => ids.flatMap((id) => id.split('+'));

    async function runProcess(seed: number) {
      const proxy = await startProxy(etcd.url);
      const catalog = await open({ ...options, location: proxy.url });
      const action = fc.constantFrom('append', 'append', 'append', 'merge', 'collect');
      const fault = fc.constantFrom(undefined, undefined, undefined, loseReply, delayRequest);
      for (const [index, [kind, inject]] of fc.sample(fc.tuple(action, fault), { seed, numRuns: 50 }).entries()) {
        const known = [...acknowledged];
        const ids = await partIds(catalog, 't');
        expect(rowsOf(ids)).toEqual(expect.arrayContaining(known));
        void inject?.(proxy, '"changeParts"').then((deliver) => {
          cuts++;
          if (typeof deliver === 'function') setTimeout(deliver, index % 10);
        });
        if (kind === 'collect') await catalog.collectGarbage(everything);
        if (kind === 'merge' && ids.length > 1) {
          const inputs = ids.slice(-2);
          expect((await catalog.commit([changeParts(table, [inputs.join('+')], inputs)])).kind).not.toBe('unknown');
        }
        if (kind === 'append') {
          expect((await catalog.commit([changeParts(table, [`${seed}.${index}`])])).kind).toBe('committed');
          acknowledged.push(`${seed}.${index}`);
        }
      }
      return catalog;
    }

    const catalogs = await Promise.all([1, 2, 3].map(runProcess));
    expect(cuts).toBeGreaterThan(20);
    expect(rowsOf(await partIds(direct, 't')).sort()).toEqual(acknowledged.sort());
    const fresh = await (await open(options)).snapshot();
    for (const catalog of catalogs) expect(await catalog.snapshot()).toEqual(fresh);
  });
});
