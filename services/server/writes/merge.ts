import type { NewPart, Part, Snapshot, Table } from '#catalog';
import { groupBy } from '#common';
import { definitionOf, expiriesOf, predates, tableScan } from '#parts';
import { type MergeRequest, wholeNumber } from '#planner';
import type { Storage } from '../context.ts';
import { commit, Overtaken, sameTable, withUploads } from './commit.ts';
import { keptEveryRow } from './kept-rows.ts';
import { preload } from './preload.ts';
import { isStopped } from './switches.ts';
import { type Write, write } from './write.ts';

export interface Merge extends Omit<Write, 'table'>, Omit<MergeRequest, 'appliesTtl'> {
  readonly table: Table;
  /** Of one partition, in commit order. The caller keeps them pinned. */
  readonly parts: readonly Part[];
}

const ttlRestSeconds = 4 * 3600;

/** Uploads the merged part, if any row is left. */
export async function writeMerged(storage: Storage, job: Merge, appliesTtl: boolean): Promise<NewPart[]> {
  const { table, parts, deduplicateBy, cleanup, signal } = job;
  const startedMs = Date.now();
  const merged = await write(storage, { ...job, table: tableScan(table, parts) }, (worker, to) =>
    worker.merge(to, { deduplicateBy, cleanup, appliesTtl }, signal),
  );
  if (!appliesTtl || !parts.some((part) => expiryOf(part, table) <= startedMs)) return merged;
  // Otherwise a part whose rows expire one by one would be written again for each.
  const restSeconds = wholeNumber(definitionOf(table.schema).settings, 'merge_with_ttl_timeout') ?? ttlRestSeconds;
  return merged.map((part) => ({
    ...part,
    expiresMs: part.expiresMs && Math.max(part.expiresMs, startedMs + 1000 * restSeconds),
  }));
}

/** When a merge is next due for the sake of TTL. */
export function expiryOf(part: Part, { schema }: Table): number {
  if (expiriesOf(schema).length === 0) return Number.POSITIVE_INFINITY;
  return predates(part, schema.ttlId) ? 0 : (part.expiresMs ?? Number.POSITIVE_INFINITY);
}

/** Returns what it committed. */
export async function merge(storage: Storage, job: Merge): Promise<NewPart[]> {
  const { table, parts, signal } = job;
  const appliesTtl = expiriesOf(table.schema).length > 0 && !(await isStopped(storage.catalog, 'ttl-merges', table));
  const merged = await writeMerged(storage, job, appliesTtl);
  await preload(storage, job, merged);
  const remove = parts.map((part) => part.id);
  const isSame = keptEveryRow(table.schema, parts, merged, appliesTtl);
  const add = isSame ? merged.map((part) => ({ ...part, mergedFrom: remove })) : merged;
  const decide = (snapshot: Snapshot) => {
    requireInputs(sameTable(table, snapshot), parts);
    return [{ kind: 'changeParts', tableId: table.id, schemaVersion: table.schemaVersion, add, remove } as const];
  };
  await withUploads(storage, (keep) => {
    keep(add);
    return commit({ ...storage, signal }, decide);
  });
  return add;
}

/** A part that was detached and attached again has moved, and has another version. */
export function requireInputs(table: Table, inputs: readonly Part[]): void {
  const versions = new Map(table.parts.map(({ id, version }) => [id, version]));
  if (!inputs.every(({ id, version }) => versions.get(id) === version)) throw new Overtaken();
}

export function partitionsOf({ parts }: Table): Map<string, Part[]> {
  return groupBy(parts, ({ partitionId }) => partitionId);
}
