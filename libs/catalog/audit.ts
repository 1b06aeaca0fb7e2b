/** Compares the store with the catalog, while both change. */
import type { Audit } from './api.ts';
import { listObjects } from './backend.ts';
import { epochOf, leaseIdOf } from './lease-names.ts';
import { condemnedKeys, forEachNeeded } from './references.ts';
import type { Session } from './session.ts';

/** How long after a restore the objects of the commits that it lost are kept. */
export const sparedMs = 7 * 86_400_000;

type Survey = Pick<Audit, 'orphans' | 'spared' | 'strangers'> & { readonly sizes: ReadonlyMap<string, number> };

/** Lists the store, and sorts out the objects that the catalog does not know. */
export async function survey({ backend, mirror }: Session): Promise<Survey> {
  const { kv, store, keys, objects, identity, now } = backend;
  // The order matters. A listed object's lease was made before the listing, so if it is absent afterwards it is dead;
  // and every commit that it let through is in the log before the sync.
  const listed = await listObjects(store, objects.parts, objects.records, objects.checkpoints, objects.history);
  const alive = new Set((await kv.read(keys.leases)).entries.map(({ key }) => key.slice(keys.leases.length)));
  await mirror.sync();

  const sizes = new Map(listed.map(({ key, bytes }) => [key, bytes]));
  const unknown = new Set(sizes.keys());
  forEachNeeded(mirror.ledger, (key) => unknown.delete(key));
  for (const key of condemnedKeys(mirror.ledger)) unknown.delete(key);
  const isSparing = now() < (identity.restoredMs ?? 0) + sparedMs;
  const [orphans, spared, strangers]: [string[], string[], string[]] = [[], [], []];
  for (const key of unknown) {
    const leaseId = leaseIdOf(key);
    if (leaseId === undefined) strangers.push(key);
    else if (isSparing && epochOf(leaseId) < identity.epoch) spared.push(key);
    else if (!alive.has(leaseId)) orphans.push(key);
  }
  return { sizes, orphans, spared, strangers };
}

export async function audit(session: Session): Promise<Audit> {
  const { mirror } = session;
  await mirror.sync();
  const { version } = mirror.ledger.snapshot;
  const before = new Map<string, number | undefined>();
  forEachNeeded(mirror.ledger, (key, bytes) => before.set(key, before.get(key) ?? bytes));
  const needed = before.size;
  const { sizes, ...unknown } = await survey(session);

  const missing: string[] = [];
  const wrongSized: Audit['wrongSized'][number][] = [];
  // Only an object that was needed both before and after the listing had to be in it.
  forEachNeeded(mirror.ledger, (key) => {
    const [bytes, expectedBytes] = [sizes.get(key), before.get(key)];
    if (!before.delete(key)) return;
    if (bytes === undefined) missing.push(key);
    else if (expectedBytes !== undefined && bytes !== expectedBytes) wrongSized.push({ key, bytes, expectedBytes });
  });
  return { version, needed, missing, wrongSized, ...unknown };
}
