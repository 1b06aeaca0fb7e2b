import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Part } from '#catalog';
import { definitionOf, fitIndex, type LocalTable, planFitting, type TableScan, unpackPart } from '#parts';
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
  const { projections = [] } = definitionOf(schema);
  const missing = new Set<string>();
  const fillWith = (part: Part) => async (directory: string) => {
    signal.throwIfAborted();
    const index = fitIndex(await unpackPart(store, part, directory), part, schema);
    // Fitting also leaves out the times of expiry that an earlier TTL gave, so the kernel works them out again.
    if (index.changes || request.appliesTtl) (await planFitting(index, directory, staging.process)).apply(directory);
    for (const { name } of projections) if (!existsSync(join(directory, `${name}.proj`))) missing.add(name);
  };
  // The kernel merges in the order of attachment.
  await staging.attachAll(parts.map((part) => ({ part, fill: fillWith(part) })));
  const mutate = (command: string) =>
    staging.process.run(`ALTER TABLE ${staging.name} ${command} SETTINGS mutations_sync = 1`, { signal });
  // The kernel merges only parts that have the same projections.
  for (const name of missing) await mutate(`MATERIALIZE PROJECTION ${quoteIdentifier(name)}`);
  if (!request.assignments) return mergeAll(staging, signal, request);
  const list = request.assignments.map(({ column, expr }) => `${quoteIdentifier(column)} = ${printExpr(expr)}`);
  await mutate(`UPDATE ${list.join(', ')} WHERE 1`);
}
