import { onTestFinished, vi } from 'vitest';
import { present } from '#common';
import { type ObjectStore, openStore } from '#vfs';
import { temporaryFolder } from '../../vfs/testing/temporary-folder.ts';
import { type Catalog, type CatalogOptions, type Change, type NewPart, openCatalog, type Table } from '../index.ts';
import { type Kv, operationsPerWriteMax } from '../kv.ts';
import { layoutOf } from '../layout.ts';
import { openKv } from '../open-kv.ts';

export const { keys, objects } = layoutOf('default');
export const schema = { columns: [{ id: 1, name: 'x', type: 'UInt8' }], definition: '(x UInt8) ENGINE = MergeTree' };

/** Makes a collection ignore the retention. */
export const everything = { retentionMs: 0, nowMs: Number.POSITIVE_INFINITY };

export const freshStore = () => openStore(temporaryFolder());

/** Opens a catalog for as long as the running test. */
export async function open(options: CatalogOptions): Promise<Catalog> {
  const catalog = await openCatalog(options);
  onTestFinished(() => catalog.close());
  return catalog;
}

export function part(id: string): NewPart {
  return {
    id,
    objectKey: `default/parts/${id}`,
    objectBytes: 10,
    indexOffset: 5,
    partitionId: 'all',
    partition: 'tuple()',
    rows: 1,
    ranges: { 1: { bounds: ['é', '😀\n'], hasNull: true } },
  };
}

export const manyIds = (prefix: string, length: number) => Array.from({ length }, (_, index) => `${prefix}${index}`);

export async function tableOf(catalog: Catalog, name: string): Promise<Table> {
  return present((await catalog.snapshot()).databases.get('default')?.tables.get(name));
}

export async function partIds(catalog: Catalog, name: string): Promise<string[]> {
  return (await tableOf(catalog, name)).parts.map(({ id }) => id);
}

export async function creation(
  catalog: Catalog,
  name: string,
  ids: string[] = [],
  id = name,
): Promise<Change & { kind: 'createTable' }> {
  const databaseId = present((await catalog.snapshot()).databases.get('default')).id;
  return { kind: 'createTable', id, databaseId, name, schema, parts: ids.map(part) };
}

export async function createTable(catalog: Catalog, name: string, ids: string[] = []): Promise<Table> {
  await catalog.commit([await creation(catalog, name, ids)]);
  return tableOf(catalog, name);
}

export function changeParts(table: Table, add: string[], remove: string[] = []): Change & { kind: 'changeParts' } {
  return { kind: 'changeParts', tableId: table.id, schemaVersion: table.schemaVersion, add: add.map(part), remove };
}

/** Stores a part under the catalog's lease. */
export async function upload(catalog: Catalog, store: ObjectStore, id: string): Promise<NewPart> {
  const uploaded = { ...part(id), objectKey: (await catalog.uploadPrefix()) + id };
  await store.put(uploaded.objectKey, Buffer.alloc(uploaded.objectBytes));
  return uploaded;
}

export const adding = (table: Table, add: NewPart[], remove: string[] = []) => ({
  ...changeParts(table, [], remove),
  add,
});

export const eventually = <T>(check: () => T | Promise<T>) => vi.waitFor(check, { timeout: 30_000, interval: 20 });

export async function objectKeys(store: ObjectStore, prefix: string): Promise<string[]> {
  const found: string[] = [];
  for await (const { key } of store.list(prefix)) found.push(key);
  return found.sort();
}

export async function withKv<T>(location: string, use: (kv: Kv) => Promise<T>): Promise<T> {
  const kv = await openKv(location);
  try {
    return await use(kv);
  } finally {
    await kv.close();
  }
}

/** Lets one etcd serve every test of a file. */
export function erase(location: string): Promise<string> {
  return withKv(location, async (kv) => {
    const all = (await kv.read(keys.root)).entries.map(({ key }) => key);
    while (all.length > 0) await kv.write({ delete: all.splice(0, operationsPerWriteMax) });
    return location;
  });
}
