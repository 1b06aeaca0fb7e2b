import type { NewPart, Part, Table } from '#catalog';
import { eitherSignal, rowsIn } from '#common';
import { tableScan } from '#parts';
import { place } from '../compute/placement.ts';
import { rowsToSplitMin } from '../compute/two-stage.ts';
import type { Storage } from '../context.ts';

/** Preloading only saves time, so it may not take much. */
const preloadMsMax = 30_000;

/** Has each read worker fetch what it will be given of what replaces `parts`, before any query can ask for them. */
export async function preload(
  { catalog, warehouses }: Storage,
  {
    table,
    parts,
    signal: given,
  }: { readonly table: Table; readonly parts: readonly Part[]; readonly signal: AbortSignal },
  merged: readonly NewPart[],
): Promise<void> {
  const signal = eitherSignal(given, AbortSignal.timeout(preloadMsMax));
  const added = merged.map((part) => ({ ...part, version: table.dataVersion }));
  const [inputs, outputs] = [new Set(parts), new Set(added)];
  const after = [...table.parts.filter((part) => !inputs.has(part)), ...added];
  // A small table is read whole, by whichever worker is least busy.
  const isShared = rowsIn(after) >= rowsToSplitMin;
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
