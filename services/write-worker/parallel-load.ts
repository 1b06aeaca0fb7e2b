/**
 * FROM INFILE parses a block, then sorts and writes it, then parses the next. As a SELECT from the same file, the
 * kernel does these side by side, and still fills each block with neighbouring rows.
 */

import { settingsFrom } from '#kernel';
import { definitionOf, engineOf, keyElements, permissive } from '#parts';
import type { DataInsert, Destination } from '#planner';
import { printExpr, printType, quoteIdentifier } from '#sql';

/** Each writer holds a few copies of a block, so these bound the memory. The client's own settings may override them. */
export const parallelSettings = [
  ...permissive,
  ...settingsFrom({
    max_insert_threads: 2,
    min_insert_block_size_bytes: 64 << 20,
    parallelize_output_from_storages: 0,
    use_hive_partitioning: 0,
  }),
];

/** These mean the same to both statements. */
const neutralSettings =
  /^(input_format_(?!defaults_for_omitted_fields)|(output_)?format_|date_time_input_format$|(min|max)_insert_|max_(memory_usage|execution_time|threads|partitions_per_insert_block)$)/;

/** The insert's columns with their defaults. Nothing if the order of its blocks, or their bounds, could show. */
export function parallelStructure({ table, flow }: Destination, insert: DataInsert): string | undefined {
  const engine = engineOf(table.schema);
  if (engine?.family !== 'mergeTree' || engine.folds || flow?.reading || flow?.hashedColumns) return undefined;
  if (!insert.settings.every(({ name }) => neutralSettings.test(name))) return undefined;
  const { columns, orderBy, primaryKey } = definitionOf(table.schema);
  // People expect a table with no key to keep the order of its file.
  if (keyElements(orderBy ?? primaryKey).length === 0) return undefined;
  const fields: string[] = [];
  for (const name of insert.columns) {
    const { type, default: origin } = columns.find((column) => column.name === name) ?? {};
    if (!type || (origin && origin.kind !== 'DEFAULT')) return undefined;
    fields.push(
      `${quoteIdentifier(name)} ${printType(type)}${origin?.expr ? ` DEFAULT ${printExpr(origin.expr)}` : ''}`,
    );
  }
  return fields.join(', ');
}
