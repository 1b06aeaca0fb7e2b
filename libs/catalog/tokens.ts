/** The deduplication tokens that tables have seen. When one is forgotten depends on the log alone. */
import { createHash } from 'node:crypto';
import { memoize, QueryError } from '#common';
import type { Change } from './model.ts';

export const tokensPerTableMax = 100_000;
export const tokenLifeMsMin = 86_400_000;

/** With the partitions that the token's commit wrote, and those of them that have been dropped since. */
export type TokenEntry = readonly [
  digest: string,
  expiresMs: number,
  written?: readonly string[],
  dropped?: readonly string[],
];
export type TableTokens = readonly [tableId: string, entries: readonly TokenEntry[]];

/** Every token is stored as 132 bits of its hash, whatever its length. */
export const digestOf = (token: string) => createHash('sha256').update(token).digest('base64url').slice(0, 22);

export function tokensOf(changes: readonly Change[]): { tableId: string; token: string }[] {
  return changes.flatMap((change) =>
    change.kind === 'changeParts'
      ? (change.deduplicationTokens ?? []).map((token) => ({ tableId: change.tableId, token }))
      : [],
  );
}

/** The changes as the log holds them. */
export function withDigests(changes: readonly Change[]): Change[] {
  const keys = tokensOf(changes).map(({ tableId, token }) => `${tableId} ${token}`);
  // No outcome fits: `committed` would store the rows twice, and `duplicate` would say that they are stored.
  if (new Set(keys).size < keys.length) {
    throw new QueryError('BAD_ARGUMENTS', 'A commit gives one table the same deduplication token twice');
  }
  return changes.map((change) =>
    change.kind === 'changeParts' && change.deduplicationTokens
      ? { ...change, deduplicationTokens: change.deduplicationTokens.map(digestOf) }
      : change,
  );
}

export class Tokens {
  /** By table id, then by digest, oldest first. */
  readonly #tables: Map<string, Map<string, TokenEntry>>;

  constructor(tables: readonly TableTokens[]) {
    this.#tables = new Map(
      tables.map(([tableId, entries]) => [tableId, new Map(entries.map((entry) => [entry[0], entry]))]),
    );
  }

  has(tableId: string, digest: string): boolean {
    const entry = this.#tables.get(tableId)?.get(digest);
    return entry !== undefined && !entry[3];
  }

  reopened(tableId: string, digest: string): readonly string[] | undefined {
    return this.#tables.get(tableId)?.get(digest)?.[3];
  }

  /** Rows that were dropped can be inserted again under the same token. */
  apply(change: Change, expiresMs: number): void {
    if (change.kind === 'dropParts' || change.kind === 'forgetInserts') {
      const { tableId, partitionId } = change;
      const seen = this.#tables.get(tableId);
      for (const [digest, expiresMs, written, dropped = []] of seen?.values() ?? []) {
        if (partitionId === undefined) seen?.delete(digest);
        else if (written?.includes(partitionId))
          seen?.set(digest, [digest, expiresMs, written, [...new Set([...dropped, partitionId])]]);
      }
    }
    if (change.kind !== 'changeParts' || !change.deduplicationTokens) return;
    const partitionIds = [...new Set(change.add.map((part) => part.partitionId))];
    const seen = memoize(this.#tables, change.tableId, () => new Map<string, TokenEntry>());
    for (const digest of change.deduplicationTokens) {
      const written = seen.get(digest)?.[2] ?? partitionIds;
      // The oldest stay first.
      seen.delete(digest);
      seen.set(digest, [digest, expiresMs, written]);
      if (seen.size > tokensPerTableMax) seen.delete(seen.keys().next().value ?? '');
    }
  }

  expire(timeMs: number): void {
    for (const [tableId, seen] of this.#tables) {
      for (const [digest, expiresMs] of seen.values()) {
        if (expiresMs >= timeMs) break;
        seen.delete(digest);
      }
      if (seen.size === 0) this.#tables.delete(tableId);
    }
  }

  forgetTable(tableId: string): void {
    this.#tables.delete(tableId);
  }

  list(): TableTokens[] {
    return [...this.#tables].map(([tableId, seen]) => [tableId, [...seen.values()]]);
  }
}
