/**
 * Claims by which statements keep out of each other's way. They only save work: a commit guards what it depends on
 * whether or not its claim still holds.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import type { Catalog, Table } from '#catalog';

/** `altering` holds off merges and other ALTERs. `committing` holds off the commits of inserts, for a moment. */
export type Lock = 'altering' | 'committing';

const pollMs = 5;

const nameOf = (lock: Lock, { id }: Table) => `${lock}/${id}`;

export function isLocked(catalog: Catalog, lock: Lock, table: Table): boolean {
  const name = nameOf(lock, table);
  return catalog.claims().some((claim) => claim.name === name);
}

export async function untilUnlocked(catalog: Catalog, lock: Lock, table: Table, signal?: AbortSignal): Promise<void> {
  while (isLocked(catalog, lock, table)) await sleep(pollMs, undefined, { signal });
}

export async function whileLocked<T>(
  { catalog, signal }: { readonly catalog: Catalog; readonly signal: AbortSignal },
  lock: Lock,
  table: Table,
  work: () => Promise<T>,
): Promise<T> {
  for (; ; await sleep(pollMs, undefined, { signal })) {
    await untilUnlocked(catalog, lock, table, signal);
    const claim = await catalog.claim(nameOf(lock, table));
    if (claim) return work().finally(() => claim.release());
  }
}
