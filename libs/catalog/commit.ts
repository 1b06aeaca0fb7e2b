import { present } from '#common';
import { append } from './append.ts';
import { Draft } from './draft.ts';
import { leaseIdOf } from './lease-names.ts';
import { whileAlive } from './leases.ts';
import type { Change, CommitOutcome } from './model.ts';
import { prepareRecord } from './record.ts';
import type { Session } from './session.ts';
import type { Verdict } from './state.ts';
import { tokenLifeMsMin, tokensOf, withDigests } from './tokens.ts';

export async function commit(session: Session, given: readonly Change[], retentionMs: number): Promise<CommitOutcome> {
  const { backend, mirror, leases } = session;
  const changes = withDigests(given);
  const meta = await mirror.sync();
  if (changes.length === 0) return { kind: 'committed', version: mirror.ledger.snapshot.version };
  // A trial keeps most conflicts out of the log, and any malformed change, which would stop every replay.
  const trial = mirror.ledger.judge(changes, 0);
  if (!(trial instanceof Draft)) return outcomeOf(trial, given);

  const alive = whileAlive(backend, new Set([...trial.uploadedKeys].flatMap((key) => leaseIdOf(key) ?? [])));
  const tokenLifeMs = tokensOf(changes).length > 0 ? Math.max(retentionMs, tokenLifeMsMin) : undefined;
  const record = await prepareRecord(backend, leases, { kind: 'commit', changes, tokenLifeMs });
  const appended = await append(backend, mirror, { ...record, expect: { ...record.expect, ...alive } }, meta);
  if (appended.kind === 'logged') return outcomeOf(appended.verdict, given);
  if (appended.kind === 'unknown') return appended;
  // The caller's next upload should not go under the same dead lease.
  await leases.renew().catch(() => {});
  return { kind: 'expired' };
}

function outcomeOf(verdict: Verdict, changes: readonly Change[]): CommitOutcome {
  if (verdict === null) return { kind: 'conflict' };
  if (typeof verdict === 'number') return { kind: 'committed', version: verdict };
  const all = tokensOf(changes);
  return { kind: 'duplicate', tokens: verdict.map((index) => present(all[index]).token) };
}
