/**
 * Puts a record in the log exactly once. A write lands only while the fence stands where its sender saw it. After a
 * lost reply the sender moves the fence, so the write has landed by then or never will, and the log says which.
 */
import { ConstantBackoff, handleAll, retry } from 'cockatiel';
import { QueryError } from '#common';
import type { Backend } from './backend.ts';
import type { Meta, Mirror } from './mirror.ts';
import type { PreparedRecord } from './record.ts';
import type { Verdict } from './state.ts';

const lostWritesMax = 3;
/** A write is sent again only when another's lost reply has moved the fence. */
const sendsMax = 100;
/** Two attempts, each with a read that itself waits for etcd to come back. */
const patiently = retry(handleAll, { maxAttempts: 1, backoff: new ConstantBackoff(100) });

export type Appended =
  | { readonly kind: 'logged'; readonly verdict: Verdict }
  /** What the record expects does not hold. It is not in the log, and never will be. */
  | { readonly kind: 'refused' }
  | { readonly kind: 'unknown'; readonly cause: unknown };

/** Rejects only if the record is not in the log and never will be. */
export function append(backend: Backend, mirror: Mirror, record: PreparedRecord, meta: Meta): Promise<Appended> {
  const { kv, keys, sameCatalog } = backend;
  return mirror.verdicts.during(record.id, async (sighting): Promise<Appended> => {
    const logged = () =>
      sighting.verdict === undefined ? undefined : ({ kind: 'logged', verdict: sighting.verdict } as const);
    let { fenceRevision } = meta;
    for (let sends = 0, lostWrites = 0; sends < sendsMax; sends++) {
      const sentFence = fenceRevision;
      const fenced = { ...sameCatalog, [keys.fence]: sentFence };
      const reply = await kv.write({ expect: { ...fenced, ...record.expect }, put: record.put }).then(
        (revision) => ({ revision }),
        (error: unknown) => ({ error }),
      );
      if ('revision' in reply && reply.revision === undefined) {
        ({ fenceRevision } = await mirror.sync());
        if (fenceRevision === sentFence) return { kind: 'refused' };
        continue;
      }

      try {
        await patiently.execute(async () => {
          if (logged()) return;
          if ('revision' in reply && reply.revision !== undefined) return mirror.reach(reply.revision);
          await mirror.sync();
          if (logged()) return;
          // If this is turned away, someone else has moved the fence, which serves as well.
          await kv.write({ expect: fenced, put: { [keys.fence]: '' } });
          ({ fenceRevision } = await mirror.sync());
        });
      } catch (cause) {
        return logged() ?? { kind: 'unknown', cause };
      }
      const outcome = logged();
      if (outcome) return outcome;
      if (sighting.mayBeMissed || !('error' in reply)) {
        return { kind: 'unknown', cause: new Error('This process fell too far behind the catalog to find its commit') };
      }
      if (++lostWrites === lostWritesMax) throw reply.error;
    }
    throw new QueryError('NETWORK_ERROR', `The catalog turned a commit away ${sendsMax} times; nothing was committed`);
  });
}
