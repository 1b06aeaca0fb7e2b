import { fitIndex, type LocalTable, planFitting, type TableScan, unpackPart } from '#parts';
import type { MergeRequest } from '#planner';
import { printExpr, quoteIdentifier } from '#sql';
import type { ObjectStore } from '#vfs';
import { columnList } from './load-data.ts';

/** Leaves one part for each partition. */
export async function mergeAll(
  { process, name }: LocalTable,
  signal: AbortSignal,
  { deduplicateBy, cleanup }: MergeRequest = {},
): Promise<void> {
  const clauses = [deduplicateBy && `DEDUPLICATE BY ${columnList(deduplicateBy)}`, cleanup && 'CLEANUP'];
  await process.run(
    `OPTIMIZE TABLE ${name} FINAL ${clauses.filter(Boolean).join(' ')} SETTINGS optimize_throw_if_noop = 1`,
    { signal },
  );
}

export async function mergeParts(
  staging: LocalTable,
  store: ObjectStore,
  { parts, schema }: TableScan,
  request: MergeRequest,
  signal: AbortSignal,
): Promise<void> {
  // One at a time, because the kernel merges in the order of attachment.
  for (const part of parts) {
    signal.throwIfAborted();
    await staging.attach(part, async (directory) => {
      const index = fitIndex(await unpackPart(store, part, directory), part, schema);
      // Fitting also leaves out the times of expiry that an earlier TTL gave, so the kernel works them out again.
      if (index.changes || request.appliesTtl) (await planFitting(index, directory, staging.process)).apply(directory);
    });
  }
  if (!request.assignments) return mergeAll(staging, signal, request);
  const list = request.assignments.map(({ column, expr }) => `${quoteIdentifier(column)} = ${printExpr(expr)}`);
  await staging.process.run(
    `ALTER TABLE ${staging.name} UPDATE ${list.join(', ')} WHERE 1 SETTINGS mutations_sync = 1`,
    { signal },
  );
}
