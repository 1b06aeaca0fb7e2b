import type { NewPart, TableSchema } from '#catalog';
import { rowsIn } from '#common';
import { definitionOf, engineOf, lacksColumn, storedColumns } from '#parts';

/** These engines drop rows in a merge, if anything, as DEDUPLICATE and CLEANUP do. The others compute new values. */
const onlyDrops = /^(Replacing|Collapsing|VersionedCollapsing)?MergeTree$/;

/** Whether a merge's result provably has exactly the rows and values of its inputs. */
export function keptEveryRow(
  schema: TableSchema,
  inputs: readonly NewPart[],
  [merged, another]: readonly NewPart[],
  appliesTtl: boolean,
): boolean {
  if (!merged || another || merged.rows !== rowsIn(inputs)) return false;
  const { columns, ttl = [] } = definitionOf(schema);
  const ttlSetsValues = columns.some((column) => column.ttl) || ttl.some(({ kind }) => kind === 'groupBy');
  // A default that is not frozen may give another value now than it did when the part was last read.
  const fillsIn = storedColumns(schema).some(
    (column) => typeof column.backfill !== 'object' && [...inputs, merged].some((part) => lacksColumn(part, column)),
  );
  return onlyDrops.test(engineOf(schema)?.local.name ?? '') && !(appliesTtl && ttlSetsValues) && !fillsIn;
}
