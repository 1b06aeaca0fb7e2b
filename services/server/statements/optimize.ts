/** OPTIMIZE: merges the parts of each partition into one. */
import type { Part, Table } from '#catalog';
import { QueryError } from '#common';
import { definitionOf, engineOf, expiriesOf, predates, storedColumns } from '#parts';
import { isOn, requireTable } from '#planner';
import { fromByteString, type Statement } from '#sql';
import { partsNamed } from '../alter/partition-names.ts';
import { type Context, done, type Outcome } from '../context.ts';
import { snapshotUntil } from '../snapshots.ts';
import { currentTable, untilFirst } from '../writes/commit.ts';
import { merge, partitionsOf } from '../writes/merge.ts';
import { writeWarehouse } from '../writes/write.ts';
import { listedColumns } from './insert.ts';

type Optimize = Statement & { kind: 'optimize' };

/** Whether a merge of one part by itself could change it. */
function canGain(part: Part, { schema }: Table): boolean {
  const isUnfolded = engineOf(schema)?.folds === true && !part.isFolded;
  return isUnfolded || expiriesOf(schema).length > 0 || predates(part, schema.lastId);
}

export async function optimize(statement: Optimize, context: Context): Promise<Outcome> {
  const { catalog, client, signal } = context;
  const { deduplicate, cleanup, partition, final } = statement;
  const named = requireTable({ ...context, snapshot: catalog.latest() }, statement.table);
  const { engine } = definitionOf(named.schema);
  // A Buffer passes its rows on at once.
  if (engine?.name === 'Buffer') return done;
  if (engineOf(named.schema)?.family !== 'mergeTree' && (deduplicate || engineOf(named.schema)?.family !== 'log')) {
    throw new QueryError(
      'NOT_IMPLEMENTED',
      `OPTIMIZE is not supported by ${engine ? `engine ${engine.name}` : 'a view'}`,
    );
  }
  const skipsMerged = isOn(context.settings, 'optimize_skip_merged_partitions', false);
  const merged = new Set<string>();
  await untilFirst(async () => {
    const snapshot = await snapshotUntil(catalog, signal);
    const table = currentTable(named, snapshot);
    const deduplicateBy = deduplicate && listedColumns(table.schema, deduplicate === 'ALL' ? undefined : deduplicate);
    const unstored = deduplicateBy?.find((name) => !storedColumns(table.schema).some((column) => column.name === name));
    if (unstored)
      throw new QueryError(
        'NO_SUCH_COLUMN_IN_TABLE',
        `DEDUPLICATE BY takes stored columns, and not ${fromByteString(unstored)}`,
      );
    const isWanted = (parts: readonly Part[]) =>
      parts.length > 1 ||
      deduplicate ||
      cleanup ||
      ((final || partition) && (!skipsMerged || parts.some((part) => canGain(part, table))));
    for (const [id, parts] of partitionsOf({ ...table, parts: await partsNamed(partition, table, context) })) {
      if (merged.has(id) || !isWanted(parts)) continue;
      await merge(context, {
        warehouse: writeWarehouse(context),
        table,
        parts,
        deduplicateBy,
        cleanup,
        client,
        signal,
      });
      merged.add(id);
    }
  });
  if (merged.size === 0 && !final && isOn(context.settings, 'optimize_throw_if_noop', false)) {
    throw new QueryError('CANNOT_ASSIGN_OPTIMIZE', 'Cannot OPTIMIZE table: there is nothing to merge');
  }
  return done;
}
