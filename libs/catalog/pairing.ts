/**
 * Binds a catalog to one store for good. With the wrong store every part would be missing; with a second catalog,
 * each would take the other's objects for garbage.
 */
import { randomUUID } from 'node:crypto';
import { text } from 'node:stream/consumers';
import { QueryError } from '#common';
import type { Backend } from './backend.ts';
import { decode, encode } from './format.ts';

export interface Identity {
  readonly catalogId: string;
  /** Names the store's marker. Absent until the two are paired. */
  readonly storeId?: string;
}

export const decodeIdentity = (value: string) => decode<Identity>(value, 'The catalog');

/** Pairs a fresh catalog with a fresh store, or checks an earlier pairing. Any step can be interrupted or raced. */
export async function pair(backend: Backend): Promise<Identity> {
  const { kv, store, keys, objects } = backend;
  const readIdentity = async () => (await kv.read(keys.identity)).entries[0];

  // It goes round again only after the identity has changed, which it does twice in its life.
  for (;;) {
    const entry = await readIdentity();
    const markers = await listMarkers(backend);
    if ((await readIdentity())?.revision !== entry?.revision) continue;
    const identity = entry && decodeIdentity(entry.value);
    const isForeign = (marker: string) => !identity || !marker.startsWith(`${objects.owners}${identity.catalogId}.`);

    if (identity?.storeId) {
      const marker = `${objects.owners}${identity.catalogId}.${identity.storeId}`;
      if (!markers.includes(marker)) throw markers.some(isForeign) ? foreignStore() : wrongStore();
      decode(await text(await store.get(marker)), `The object ${marker}`);
      return identity;
    }
    if (markers.some(isForeign)) throw foreignStore();
    if (!entry || !identity) {
      await kv.write({ expect: { [keys.identity]: 0 }, put: { [keys.identity]: encode({ catalogId: randomUUID() }) } });
      continue;
    }

    // Of two catalogs that each put a marker and then look, at least one sees the other's.
    const paired = { catalogId: identity.catalogId, storeId: randomUUID() };
    const marker = `${objects.owners}${paired.catalogId}.${paired.storeId}`;
    await store.put(marker, Buffer.from(encode(paired)));
    if ((await listMarkers(backend)).some(isForeign)) {
      await store.delete([marker]);
      throw foreignStore();
    }
    const put = { [keys.identity]: encode(paired), [keys.fence]: '' };
    if (await kv.write({ expect: { [keys.identity]: entry.revision }, put })) return paired;
    await store.delete([marker]);
  }
}

async function listMarkers({ store, objects }: Backend): Promise<string[]> {
  const markers: string[] = [];
  for await (const { key } of store.list(objects.owners)) markers.push(key);
  return markers;
}

function foreignStore(): QueryError {
  return new QueryError(
    'BAD_ARGUMENTS',
    'This storage belongs to another catalog. Use the catalog that it was created with, or an empty bucket prefix or folder',
  );
}

function wrongStore(): QueryError {
  return new QueryError(
    'BAD_ARGUMENTS',
    'This catalog keeps its data in another storage, and the one given holds none of it. Use the storage that it was created with',
  );
}
