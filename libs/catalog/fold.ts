import { randomUUID } from 'node:crypto';
import type { Backend } from './backend.ts';
import { type CheckpointPointer, decodePointer, writeCheckpoint } from './checkpoint.ts';
import { encode } from './format.ts';
import { operationsPerWriteMax } from './kv.ts';
import type { Mirror } from './mirror.ts';
import { prepareRecord } from './record.ts';

/**
 * Replaces the log so far with a checkpoint, if the backlog is still `backlogMin` once the mirror is current.
 * Safe to interrupt and to race: the pointer moves only to an object that is whole, and only forward.
 */
export async function fold(backend: Backend, mirror: Mirror, backlogMin: number, now: () => number): Promise<void> {
  const { kv, store, keys, objects } = backend;
  const { identityRevision, checkpoint: previous } = await mirror.sync();
  if (mirror.backlog < backlogMin) return;

  const { revision, ...checkpoint } = mirror.capture();
  const { position } = checkpoint.state;
  // Padded, so that the bucket alone shows which checkpoint is the last.
  const objectKey = `${objects.checkpoints}${String(position).padStart(16, '0')}-${randomUUID()}`;
  await writeCheckpoint(store, objectKey, checkpoint);

  const record = await prepareRecord(backend, { kind: 'fold', objectKey, position }, now());
  const written = await kv.write({
    expect: { [keys.identity]: identityRevision, [keys.checkpoint]: previous?.revision ?? 0 },
    put: { ...record.put, [keys.checkpoint]: encode({ objectKey, revision } satisfies CheckpointPointer) },
  });
  if (written === undefined) return store.delete([objectKey]);
  await mirror.reach(written);

  // This also takes the records that an interrupted fold left behind.
  const folded = (await kv.read(keys.log)).entries.filter((entry) => entry.revision <= revision).map(({ key }) => key);
  while (folded.length > 0) await kv.write({ delete: folded.splice(0, operationsPerWriteMax) });
  // One checkpoint's worth of history stays, for watches that are a little behind.
  if (previous) await kv.compact(decodePointer(previous.value).revision);
}
