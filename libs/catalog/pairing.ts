/**
 * Binds a catalog to one store for good. With the wrong store every part would be missing; with a second catalog,
 * each would take the other's objects for garbage.
 */
import { randomUUID } from 'node:crypto';
import { text } from 'node:stream/consumers';
import { QueryError } from '#common';
import { listObjects, type Stores } from './backend.ts';
import { decode, encode } from './format.ts';
import { checkNotSuperseded, decodeIdentity, type Identity, markerOf } from './identity.ts';

/**
 * Pairs a fresh catalog with a fresh store, or checks an earlier pairing. Any step can be interrupted or raced.
 * Gives the identity with its stored text.
 */
export async function pair(stores: Stores, mustExist = false): Promise<{ identity: Identity; value: string }> {
  const { kv, store, keys, objects } = stores;
  const readIdentity = async () => (await kv.read(keys.identity)).entries[0];

  // It goes round again only after the identity has changed, which it does twice in a pairing.
  for (;;) {
    const entry = await readIdentity();
    const markers = await listMarkers(stores);
    if ((await readIdentity())?.revision !== entry?.revision) continue;
    const stored = entry && decodeIdentity(entry.value);
    const isForeign = (marker: string) => !stored || !marker.startsWith(`${objects.owners}${stored.catalogId}.`);

    if (stored?.isRestoring) {
      throw new QueryError('BAD_ARGUMENTS', 'A restore of this catalog has not finished. Wait for it, or run it again');
    }
    if (entry && stored?.storeId) {
      const identity = { epoch: 0, ...stored, storeId: stored.storeId };
      const marker = markerOf(stores, identity);
      if (!markers.includes(marker)) throw markers.some(isForeign) ? foreignStore() : wrongStore();
      checkNotSuperseded(identity, markers);
      decode(await text(await store.get(marker)), `The object ${marker}`);
      return { identity, value: entry.value };
    }
    if (markers.some(isForeign)) throw foreignStore();
    if (mustExist) throw new QueryError('BAD_ARGUMENTS', 'There is no catalog at this location');
    if (!entry || !stored) {
      await kv.write({ expect: { [keys.identity]: 0 }, put: { [keys.identity]: encode({ catalogId: randomUUID() }) } });
      continue;
    }

    // Of two catalogs that each put a marker and then look, at least one sees the other's.
    const identity = { catalogId: stored.catalogId, storeId: randomUUID(), epoch: 0 };
    const [marker, value] = [markerOf(stores, identity), encode(identity)];
    await store.put(marker, Buffer.from(value));
    if ((await listMarkers(stores)).some(isForeign)) {
      await store.delete([marker]);
      throw foreignStore();
    }
    const put = { [keys.identity]: value, [keys.fence]: '' };
    if (await kv.write({ expect: { [keys.identity]: entry.revision }, put })) return { identity, value };
    await store.delete([marker]);
  }
}

export async function listMarkers({ store, objects }: Stores): Promise<string[]> {
  return (await listObjects(store, objects.owners)).map(({ key }) => key);
}

function foreignStore(): QueryError {
  return new QueryError(
    'BAD_ARGUMENTS',
    'This storage belongs to another catalog. Use the catalog that it was created with, or an empty bucket prefix or folder. If that catalog is lost, run `cubehouse restore`',
  );
}

function wrongStore(): QueryError {
  return new QueryError(
    'BAD_ARGUMENTS',
    'This catalog keeps its data in another storage, and the one given holds none of it. Use the storage that it was created with',
  );
}
