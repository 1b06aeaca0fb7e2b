/** Warehouses, tokens, members and claims, as one process sees them. */
import { expect, test, vi } from 'vitest';
import type { Change, NewWarehouse, Table } from './index.ts';
import { describeBackends } from './testing/backends.ts';
import { changeParts, createTable, manyIds, open, partIds } from './testing/fixtures.ts';
import { tokenLifeMsMin, tokensPerTableMax } from './tokens.ts';

const insert = (table: Table, ids: string[], deduplicationTokens: string[]) => ({
  ...changeParts(table, ids),
  deduplicationTokens,
});

describeBackends('coordination', (setUp) => {
  test('warehouses are put by version, and two are always there', async () => {
    const { catalog, options } = await setUp({ recordsPerCheckpoint: 1 });
    const warehouse: NewWarehouse = { name: 'w', role: 'read', suspended: false, settings: { max_threads: '1' } };
    const steps: [Change, string][] = [
      [{ kind: 'putWarehouse', warehouse, expectedVersion: 0 }, 'conflict'],
      [{ kind: 'putWarehouse', warehouse }, 'committed'],
      [{ kind: 'putWarehouse', warehouse }, 'conflict'],
      [{ kind: 'putWarehouse', warehouse: { ...warehouse, suspended: true }, expectedVersion: 1 }, 'committed'],
      [{ kind: 'dropWarehouse', name: 'w' }, 'committed'],
      [{ kind: 'dropWarehouse', name: 'w' }, 'conflict'],
      [{ kind: 'dropWarehouse', name: 'default' }, 'conflict'],
      [{ kind: 'putWarehouse', warehouse: { ...warehouse, name: 'default_write' }, expectedVersion: 0 }, 'conflict'],
      [{ kind: 'putWarehouse', warehouse: { ...warehouse, name: 'default' }, expectedVersion: 0 }, 'committed'],
    ];
    for (const [change, kind] of steps) expect((await catalog.commit([change])).kind).toBe(kind);
    await catalog.close();
    expect([...(await open(options)).latest().warehouses.values()]).toEqual([
      { ...warehouse, name: 'default', version: 4 },
      { name: 'default_write', role: 'write', suspended: false, settings: {}, version: 0 },
    ]);
  });

  test('a token applies once to each table', async () => {
    const { catalog, options } = await setUp({ recordsPerCheckpoint: 3 });
    const [t, u] = [await createTable(catalog, 't'), await createTable(catalog, 'u')];
    const long = 'x'.repeat(1 << 20);
    const rivals = await Promise.all(manyIds('p', 5).map((id) => catalog.commit([insert(t, [id], [long, id])])));
    expect(rivals.filter(({ kind }) => kind !== 'committed')).toEqual(
      Array(4).fill({ kind: 'duplicate', tokens: [long] }),
    );
    expect((await catalog.commit([insert(t, [], ['empty'])])).kind).toBe('committed');
    await expect(catalog.commit([insert(t, ['q'], ['twice', 'twice'])])).rejects.toThrow('token twice');
    await catalog.close();

    const next = await open(options);
    const outcome = await next.commit([insert(u, ['1'], [long]), insert(t, ['2'], ['new', 'empty'])]);
    expect(outcome).toEqual({ kind: 'duplicate', tokens: ['empty'] });
    expect([next.hasToken('t', long), next.hasToken('u', long), next.hasToken('t', 'new')]).toEqual([
      true,
      false,
      false,
    ]);
    expect([await partIds(next, 't'), await partIds(next, 'u')].flat()).toHaveLength(1);
  });

  test('tokens last a day even with a short retention, and the oldest give way at the limit', async () => {
    let nowMs = 0;
    const { catalog, options } = await setUp({ recordsPerCheckpoint: 1, retentionMs: 1, now: () => nowMs });
    const table = await createTable(catalog, 't');
    await catalog.close();
    const hasAfter = async (tokens: string[], wanted: string[]) => {
      const writer = await open(options);
      await writer.commit([insert(table, [], tokens)]);
      await writer.close();
      return wanted.map((token) => writer.hasToken('t', token));
    };
    await hasAfter(['old'], []);
    nowMs += tokenLifeMsMin;
    expect(await hasAfter(['a'], ['old'])).toEqual([true]);
    nowMs++;
    expect(await hasAfter(['b'], ['old', 'a'])).toEqual([false, true]);
    expect(await hasAfter(manyIds('n', tokensPerTableMax - 1), ['a', 'b'])).toEqual([false, true]);
  });

  test('members and claims last until they are given up, or their process ends', async () => {
    const { catalog, options } = await setUp();
    const listener = vi.fn();
    const unsubscribe = catalog.onChange(listener);
    const server = await catalog.join({ role: 'server', url: 'http://a' });
    const worker = await catalog.join({ role: 'read-worker', warehouse: 'w', url: 'http://b' });
    const members = catalog.members();
    expect(members).toEqual([
      { id: server.id, role: 'server', url: 'http://a' },
      { id: worker.id, role: 'read-worker', warehouse: 'w', url: 'http://b' },
    ]);

    const [claim, rival] = await Promise.all([catalog.claim('job'), catalog.claim('job')]);
    expect([claim, rival].filter((it) => it?.isHeld())).toHaveLength(1);
    expect(catalog.claims()).toEqual([{ name: 'job', memberId: server.id }]);
    await (claim ?? rival)?.release();
    const again = await catalog.claim('job');
    await (claim ?? rival)?.release();
    expect(again?.isHeld()).toBe(true);
    expect(catalog.members()).toBe(members);

    await createTable(catalog, 't');
    expect(listener).toHaveBeenCalledTimes(3);
    unsubscribe();
    await worker.leave();
    expect([catalog.members().length, listener.mock.calls.length]).toEqual([1, 3]);
    await catalog.close();
    const next = await open(options);
    expect([next.members(), next.claims()]).toEqual([[], []]);
  });
});
