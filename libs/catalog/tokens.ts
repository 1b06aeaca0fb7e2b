/** The deduplication tokens that tables have seen. When one is forgotten depends on the log alone. */
import { createHash } from 'node:crypto';
import { memoize, QueryError } from '#common';
import type { Change } from './model.ts';

export const tokensPerTableMax = 100_000;
export const tokenLifeMsMin = 86_400_000;

/** The partitions are those that the token's commit wrote. */
export type TokenEntry = readonly [digest: string, expiresMs: number, partitionIds?: readonly string[]];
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
    return this.#tables.get(tableId)?.has(digest) ?? false;
  }

  /** Rows that were dropped can be inserted again under the same token. */
  apply(change: Change, expiresMs: number): void {
    if (change.kind === 'dropParts') {
      const { tableId, partitionId } = change;
      const seen = this.#tables.get(tableId);
      for (const [digest, , partitionIds] of seen?.values() ?? []) {
        if (partitionId === undefined || partitionIds?.includes(partitionId)) seen?.delete(digest);
      }
    }
    if (change.kind !== 'changeParts' || !change.deduplicationTokens) return;
    const partitionIds = [...new Set(change.add.map((part) => part.partitionId))];
    const seen = memoize(this.#tables, change.tableId, () => new Map<string, TokenEntry>());
    for (const digest of change.deduplicationTokens) {
      seen.set(digest, [digest, expiresMs, partitionIds]);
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
