/** Rebuilds a lost catalog from the newest backup, as a new epoch. Safe to interrupt and to race. */
import { QueryError } from '#common';
import type { BackupPoint, CatalogOptions } from './api.ts';
import type { Stores } from './backend.ts';
import { readBackup } from './backups.ts';
import { prepareFold } from './fold.ts';
import { encode } from './format.ts';
import { decodeIdentity, type Identity, lastEpochOf, markerOf } from './identity.ts';
import { layoutOf, tenant } from './layout.ts';
import { newLeaseId } from './lease-names.ts';
import { openKv } from './open-kv.ts';
import { listMarkers } from './pairing.ts';

/** Refuses a location that holds a catalog. Processes of the lost catalog cannot use the new one, and must restart. */
export async function restoreCatalog(
  options: Pick<CatalogOptions, 'location' | 'store' | 'callMsMax' | 'now'>,
): Promise<BackupPoint> {
  const kv = await openKv(options.location, options.callMsMax);
  try {
    return await restore({ kv, store: options.store, ...layoutOf(tenant) }, options.now ?? Date.now);
  } finally {
    await kv.close();
  }
}

export async function restore(stores: Stores, now: () => number): Promise<BackupPoint> {
  const { kv, store, keys } = stores;
  const { entries } = await kv.read(keys.root);
  const entry = entries.find(({ key }) => key === keys.identity);
  const unfinished = entry && decodeIdentity(entry.value);
  if (entries.some((it) => it !== entry) || (unfinished?.storeId && !unfinished.isRestoring)) throw inUse();

  // Nothing is touched unless there is a backup that can be read.
  const { catalogId, storeId } = (await readBackup(stores)).identity;
  const epoch = Math.max(lastEpochOf(await listMarkers(stores)), unfinished?.epoch ?? 0) + 1;
  const identity: Identity = { catalogId, storeId, epoch, restoredMs: now() };
  const reservation = encode({ ...identity, isRestoring: true });
  const revision = await kv.write({
    expect: { [keys.identity]: entry?.revision ?? 0 },
    put: { [keys.identity]: reservation },
  });
  if (revision === undefined) throw inUse();

  // A surviving collector backs up, looks for a newer marker, and only then deletes. So either it sees this marker,
  // or the second read sees its backup.
  await store.put(markerOf(stores, identity), Buffer.from(encode(identity)));
  const { ledger } = await readBackup(stores);
  const { put } = await prepareFold({ ...stores, now }, newLeaseId(epoch), { ledger, verdicts: [], revision });
  const written = await kv.write({
    expect: { [keys.identity]: reservation },
    put: { ...put, [keys.identity]: encode(identity), [keys.fence]: '' },
  });
  if (written === undefined) throw inUse();
  return { version: ledger.snapshot.version, timeMs: ledger.snapshot.timeMs };
}

function inUse(): QueryError {
  return new QueryError('BAD_ARGUMENTS', 'This catalog is in use. A backup can be restored only into an empty one');
}
