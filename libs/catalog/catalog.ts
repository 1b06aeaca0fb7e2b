/**
 * The catalog is a log of records in a key-value store. The store only puts them in order; each process replays them
 * and judges, by the same rules, whether a commit's dependencies held at its place. See docs/storage.md.
 */
import { QueryError } from '#common';
import type { Catalog, CatalogOptions } from './api.ts';
import { audit } from './audit.ts';
import type { Backend } from './backend.ts';
import { Backups } from './backups.ts';
import { collectGarbage, sweepOrphans } from './collect.ts';
import { commit } from './commit.ts';
import { closedCatalog } from './errors.ts';
import { History } from './history.ts';
import type { Kv } from './kv.ts';
import { layoutOf, tenant } from './layout.ts';
import { Leases } from './leases.ts';
import { marksOf, removeOldMarks } from './marks.ts';
import { Mirror } from './mirror.ts';
import { openKv } from './open-kv.ts';
import { pair } from './pairing.ts';
import { Pins } from './pins.ts';
import { Presence } from './presence.ts';
import { digestOf } from './tokens.ts';
import { Upkeep } from './upkeep.ts';
import { Uploads } from './uploads.ts';

type Options = Omit<CatalogOptions, 'location'>;

export async function openCatalog(options: CatalogOptions): Promise<Catalog> {
  return openCatalogOn(await openKv(options.location, options.callMsMax), options);
}

/** Takes over `kv`, and closes it on failure too. */
export async function openCatalogOn(kv: Kv, options: Options): Promise<Catalog> {
  const { store, now = Date.now, leaseSeconds = 5, retentionMs = 86_400_000 } = options;
  try {
    if (!(Number.isInteger(leaseSeconds) && leaseSeconds > 0 && Number.isFinite(retentionMs) && retentionMs >= 0)) {
      throw new QueryError('BAD_ARGUMENTS', 'A lease lasts a whole number of seconds, and a retention is not negative');
    }
    const stores = { kv, store, ...layoutOf(tenant) };
    const { identity, value } = await pair(stores, options.mustExist);
    const backend = { ...stores, identity, sameCatalog: { [stores.keys.identity]: value }, now };
    return await start(backend, { ...options, leaseSeconds, retentionMs });
  } catch (error) {
    await kv.close();
    throw error;
  }
}

async function start(
  backend: Backend,
  options: Options & { leaseSeconds: number; retentionMs: number },
): Promise<Catalog> {
  const listeners = new Set<{ readonly listener: () => void }>();
  // In a task of its own, a listener that throws cannot leave the mirror half updated.
  const notify = () => {
    for (const entry of listeners) queueMicrotask(() => listeners.has(entry) && entry.listener());
  };
  const mirror = new Mirror(backend, notify);
  const leases = new Leases(backend, options.leaseSeconds);
  const presence = new Presence(backend, leases, notify);
  const pins = new Pins(backend, mirror, leases);
  const uploads = new Uploads(backend, leases, pins);
  const history = new History(backend, mirror);
  const session = { backend, mirror, leases, backups: new Backups(backend, mirror) };
  const disconnect = async () => {
    listeners.clear();
    presence.close();
    mirror.close();
    await leases.close();
  };
  try {
    await mirror.follow();
    await pins.advance(0);
    await presence.reconcile();
  } catch (error) {
    await disconnect();
    throw error;
  }
  const upkeep = new Upkeep(session, presence, pins, options);

  const running = new Set<Promise<unknown>>();
  let closing: Promise<void> | undefined;
  const ifOpen = <T>(work: () => Promise<T>) => (closing ? Promise.reject(closedCatalog()) : work());
  /** For work that writes, which `close` waits for. */
  const track = <T>(work: () => Promise<T>) =>
    ifOpen(() => {
      const promise = work().finally(() => running.delete(promise));
      running.add(promise);
      return promise;
    });

  return {
    tenant,
    marks: marksOf(backend, leases),
    snapshot: () =>
      ifOpen(async () => {
        // A commit is acknowledged only once its sender's mirror holds it.
        if (!backend.kv.isExclusive) await mirror.sync();
        return mirror.ledger.snapshot;
      }),
    latest: () => mirror.ledger.snapshot,
    snapshotAt: (moment) => ifOpen(() => history.snapshotAt(moment)),
    pin: ({ version }) => ifOpen(() => pins.pin(version)),
    droppedTables: () => [...mirror.ledger.dropped.values()],
    reopenedPartitions: (tableId, token) => mirror.ledger.tokens.reopened(tableId, digestOf(token)),
    hasToken: (tableId, token) => mirror.ledger.tokens.has(tableId, digestOf(token)),
    uploadPrefix: () => ifOpen(() => uploads.prefix()),
    retireUploads: () => track(() => uploads.retire()),
    commit: (changes) =>
      track(async () => {
        const outcome = await commit(session, changes, options.retentionMs);
        if (outcome.kind !== 'unknown') upkeep.foldIfDue();
        return outcome;
      }),
    join: (info) => ifOpen(() => presence.join(info)),
    members: () => presence.members,
    claim: (name) => ifOpen(() => presence.claim(name)),
    claims: () => presence.claims,
    onChange(listener) {
      const entry = { listener };
      listeners.add(entry);
      return () => void listeners.delete(entry);
    },
    collectGarbage: ({ retentionMs = options.retentionMs, nowMs = backend.now() } = {}) =>
      track(async () => {
        await mirror.sync();
        await pins.advance(mirror.ledger.snapshot.version);
        return collectGarbage(session, nowMs - retentionMs);
      }),
    sweepOrphans: () => track(() => removeOldMarks(backend).then(() => sweepOrphans(session))),
    audit: () => ifOpen(() => audit(session)),
    backUp: () =>
      track(async () => {
        await mirror.sync();
        return session.backups.run();
      }),
    close() {
      closing ??= (async () => {
        await Promise.allSettled(running);
        await upkeep.close();
        await disconnect();
        await backend.kv.close();
      })();
      return closing;
    },
  };
}
