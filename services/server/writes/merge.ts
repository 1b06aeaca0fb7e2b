import type { NewPart, Part, Snapshot, Table } from '#catalog';
import { memoize } from '#common';
import { definitionOf, expiriesOf, predates, tableScan } from '#parts';
import { type MergeRequest, wholeNumber } from '#planner';
import { place } from '../compute/placement.ts';
import { rowsToSplitMin } from '../compute/two-stage.ts';
import type { Storage } from '../context.ts';
import { commit, Overtaken, sameTable, sizeOf, withUploads } from './commit.ts';
import { isStopped } from './switches.ts';
import { type Write, write } from './write.ts';

export interface Merge extends Omit<Write, 'table'>, Omit<MergeRequest, 'appliesTtl'> {
  readonly table: Table;
  /** Of one partition, in commit order. The caller keeps them pinned. */
  readonly parts: readonly Part[];
}

/** Preloading only saves time, so it may not take much. */
const preloadMsMax = 30_000;
const ttlRestSeconds = 4 * 3600;

/** Has each read worker fetch what it will be given of the merged parts, before any query can ask for them. */
async function preload(
  { catalog, warehouses }: Storage,
  { table, parts, signal: given }: Merge,
  merged: readonly NewPart[],
): Promise<void> {
  const signal = AbortSignal.any([given, AbortSignal.timeout(preloadMsMax)]);
  const added = merged.map((part) => ({ ...part, version: table.dataVersion }));
  const [inputs, outputs] = [new Set(parts), new Set(added)];
  const after = [...table.parts.filter((part) => !inputs.has(part)), ...added];
  // A small table is read whole, by whichever worker is least busy.
  const isShared = sizeOf(after).rows >= rowsToSplitMin;
  const active = [...catalog.latest().warehouses.values()].filter(
    ({ role, suspended }) => role === 'read' && !suspended,
  );
  const loads = active.flatMap(({ name }) => {
    const { workers } = warehouses.get('read', name);
    const shares =
      isShared && workers.length > 1
        ? place(
            after,
            workers.map((worker) => worker.name),
          )
        : workers.map(() => ({ parts: added, slices: {} }));
    return workers.flatMap(({ api }, index) => {
      const own = shares[index]?.parts.filter((part) => outputs.has(part)) ?? [];
      return own.length > 0 ? api.preload({ ...tableScan(table, own), slices: shares[index]?.slices }, signal) : [];
    });
  });
  await Promise.allSettled(loads);
}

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

export async function merge(storage: Storage, job: Merge): Promise<void> {
  const { table, parts, signal } = job;
  const appliesTtl = expiriesOf(table.schema).length > 0 && !(await isStopped(storage.catalog, 'ttl-merges', table));
  const add = await writeMerged(storage, job, appliesTtl);
  await preload(storage, job, add);
  const remove = parts.map((part) => part.id);
  const decide = (snapshot: Snapshot) => {
    requireInputs(sameTable(table, snapshot), parts);
    return [{ kind: 'changeParts', tableId: table.id, schemaVersion: table.schemaVersion, add, remove } as const];
  };
  await withUploads(storage, (keep) => {
    keep(add);
    return commit({ ...storage, signal }, decide);
  });
}

/** A part that was detached and attached again has moved, and has another version. */
export function requireInputs(table: Table, inputs: readonly Part[]): void {
  const versions = new Map(table.parts.map(({ id, version }) => [id, version]));
  if (!inputs.every(({ id, version }) => versions.get(id) === version)) throw new Overtaken();
}

export function partitionsOf({ parts }: Table): Map<string, Part[]> {
  const partitions = new Map<string, Part[]>();
  for (const part of parts) memoize(partitions, part.partitionId, () => []).push(part);
  return partitions;
}
