import type { NewPart, Part, Snapshot, Table } from '#catalog';
import { memoize } from '#common';
import { tableScan } from '#parts';
import { place } from '../compute/placement.ts';
import { rowsToSplitMin } from '../compute/two-stage.ts';
import type { Storage } from '../context.ts';
import { commit, sameTable, sizeOf } from './commit.ts';
import { type Write, write } from './write.ts';

/** Another merge replaced an input first. */
export class Overtaken extends Error {}

export interface Merge extends Omit<Write, 'table'> {
  readonly table: Table;
  /** Of one partition, in commit order. The caller keeps them pinned. */
  readonly parts: readonly Part[];
  readonly deduplicateBy?: readonly string[];
}

/** Preloading only saves time, so it may not take much. */
const preloadMsMax = 30_000;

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

export async function merge(storage: Storage, job: Merge): Promise<void> {
  const { table, parts, deduplicateBy, signal } = job;
  const add = await write(storage, { ...job, table: tableScan(table, parts) }, (worker, to) =>
    worker.merge(to, { deduplicateBy }, signal),
  );
  await preload(storage, job, add);
  const remove = parts.map((part) => part.id);
  const decide = (snapshot: Snapshot) => {
    const current = new Set(sameTable(table, snapshot).parts.map((part) => part.id));
    if (!remove.every((id) => current.has(id))) throw new Overtaken();
    return [{ kind: 'changeParts', tableId: table.id, schemaVersion: table.schemaVersion, add, remove } as const];
  };
  await commit({ ...storage, signal }, decide, add);
}

export function partitionsOf({ parts }: Table): Map<string, Part[]> {
  const partitions = new Map<string, Part[]>();
  for (const part of parts) memoize(partitions, part.partitionId, () => []).push(part);
  return partitions;
}
