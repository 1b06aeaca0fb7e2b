/**
 * Puts a record in the log exactly once. A write lands only while the fence stands where its sender saw it. After a
 * lost reply the sender moves the fence, so the write has landed by then or never will, and the log says which.
 */
import { ExponentialBackoff, handleAll, noJitterGenerator, retry } from 'cockatiel';
import { QueryError } from '#common';
import type { Backend } from './backend.ts';
import type { Meta, Mirror } from './mirror.ts';
import type { CommitOutcome } from './model.ts';
import type { PreparedRecord } from './record.ts';
import type { Sighting } from './verdicts.ts';

const lostWritesMax = 3;
/** A write is turned away only when another's lost reply has moved the fence. */
const sendsMax = 100;
/** Waits 3 s in all, which outlasts the election of a leader in etcd. */
const patiently = retry(handleAll, {
  maxAttempts: 6,
  backoff: new ExponentialBackoff({ initialDelay: 50, generator: noJitterGenerator }),
});

/** Rejects only if the record is not in the log and never will be. */
export function append(backend: Backend, mirror: Mirror, record: PreparedRecord, meta: Meta): Promise<CommitOutcome> {
  const { kv, keys } = backend;
  return mirror.verdicts.during(record.id, async (sighting) => {
    let { fenceRevision } = meta;
    for (let sends = 0, lostWrites = 0; sends < sendsMax; sends++) {
      const expect = { [keys.identity]: meta.identityRevision, [keys.fence]: fenceRevision };
      const reply = await kv.write({ expect, put: record.put }).then(
        (revision) => ({ revision }),
        (error: unknown) => ({ error }),
      );
      if ('revision' in reply && reply.revision === undefined) {
        ({ fenceRevision } = await mirror.sync());
        continue;
      }

      try {
        await patiently.execute(async () => {
          if (outcomeOf(sighting)) return;
          if ('revision' in reply && reply.revision !== undefined) return mirror.reach(reply.revision);
          // If this is turned away, someone else has moved the fence, which serves as well.
          await kv.write({ expect, put: { [keys.fence]: '' } });
          ({ fenceRevision } = await mirror.sync());
        });
      } catch (cause) {
        return outcomeOf(sighting) ?? { kind: 'unknown', cause };
      }
      const outcome = outcomeOf(sighting);
      if (outcome) return outcome;
      if (sighting.mayBeMissed || !('error' in reply)) {
        return { kind: 'unknown', cause: new Error('This process fell too far behind the catalog to find its commit') };
      }
      if (++lostWrites === lostWritesMax) throw reply.error;
    }
    throw new QueryError('NETWORK_ERROR', `The catalog turned a commit away ${sendsMax} times; nothing was committed`);
  });
}

function outcomeOf({ version }: Sighting): CommitOutcome | undefined {
  if (version === undefined) return undefined;
  return version === null ? { kind: 'conflict' } : { kind: 'committed', version };
}
