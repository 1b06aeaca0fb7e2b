import { randomUUID } from 'node:crypto';
import type { Backend } from './backend.ts';
import { type CheckpointPointer, decodePointer, type RecordVerdict, writeCheckpoint } from './checkpoint.ts';
import { encode } from './format.ts';
import { recentCommits } from './history.ts';
import { operationsPerWriteMax } from './kv.ts';
import { prefixOf } from './lease-names.ts';
import { whileAlive } from './leases.ts';
import type { Ledger } from './ledger.ts';
import { writeLines } from './line-object.ts';
import { shortRecord } from './record.ts';
import type { Session } from './session.ts';

/** Uploads what ends the ledger's last era, and gives those objects and the puts that make the next one begin. */
export async function prepareFold(
  backend: Pick<Backend, 'store' | 'keys' | 'objects' | 'now'>,
  leaseId: string,
  { ledger, verdicts, revision }: { ledger: Ledger; verdicts: readonly RecordVerdict[]; revision: number },
): Promise<{ objectKeys: string[]; put: Record<string, string> }> {
  const { store, keys, objects } = backend;
  const [state, commits] = [ledger.capture(), recentCommits(ledger)];
  const { position, snapshot } = state;
  const name = `${position}-${randomUUID()}`;
  const checkpointKey = prefixOf(objects.checkpoints, leaseId) + name;
  const historyKey = prefixOf(objects.history, leaseId) + name;
  await writeCheckpoint(store, checkpointKey, { state, verdicts });
  await writeLines(store, historyKey, commits);

  const era = { position, version: snapshot.version, timeMs: snapshot.timeMs, checkpointKey, historyKey };
  const pointer = encode({ objectKey: checkpointKey, revision } satisfies CheckpointPointer);
  const { put } = shortRecord(backend, { kind: 'fold', era });
  return { objectKeys: [checkpointKey, historyKey], put: { ...put, [keys.checkpoint]: pointer } };
}

/**
 * Replaces the log so far with a checkpoint, if the backlog is still `backlogMin` once the mirror is current.
 * Safe to interrupt and to race: the pointer moves only to an object that is whole, and only forward.
 */
export async function fold({ backend, mirror, leases }: Session, backlogMin: number): Promise<void> {
  const { kv, store, keys, sameCatalog } = backend;
  const lease = await leases.current();
  const { checkpoint: previous } = await mirror.sync();
  if (mirror.backlog < backlogMin) return;

  const { ledger, revision } = mirror;
  const { objectKeys, put } = await prepareFold(backend, lease.id, {
    ledger,
    revision,
    verdicts: mirror.verdicts.recent(),
  });
  const expect = { ...sameCatalog, ...whileAlive(backend, [lease.id]), [keys.checkpoint]: previous?.revision ?? 0 };
  const written = await kv.write({ expect, put });
  if (written === undefined) return store.delete(objectKeys);
  await mirror.reach(written);

  // This also takes the records that an interrupted fold left behind.
  const folded = (await kv.read(keys.log)).entries.filter((entry) => entry.revision <= revision).map(({ key }) => key);
  while (folded.length > 0) await kv.write({ expect: sameCatalog, delete: folded.splice(0, operationsPerWriteMax) });
  // One checkpoint's worth of history stays, for watches that are a little behind.
  if (previous) await kv.compact(decodePointer(previous.value).revision);
}
