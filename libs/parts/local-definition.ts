/** How one of our tables is defined in the kernel. */
import type { TableSchema } from '#catalog';
import { integerLiteral, type Setting, stringLiteral, type TableDefinition } from '#sql';
import { asMergeTree } from './engines.ts';
import { backfilledColumns } from './evolution.ts';
import { maskLookups } from './lookup-defaults.ts';
import { definitionOf } from './schema.ts';

export interface LocalPurpose {
  /** It holds stored rows, so a missing column has its backfill, and no constraint applies. Otherwise it takes new ones. */
  readonly isStored?: boolean;
  /** OPTIMIZE removes what has expired. */
  readonly appliesTtl?: boolean;
}

/** These shape a part, or say what is accepted. The other table settings govern storage and merges, which are ours. */
const localSettings =
  /^((min_)?index_granularity(_bytes)?|enable_mixed_granularity_parts|min_(bytes|rows)_for_wide_part|(min|max)_compress_block_size|merge_max_block_size|max_partitions_to_read|deduplicate_merge_projection_mode|default_compression_codec|ratio_of_defaults_for_sparse_serialization|ttl_only_drop_parts|add_implicit_sign_column_constraint_for_collapsing_engine|allow_(nullable_key|suspicious_indices|floating_point_partition_key|summing_columns_in_partition_or_order_key|coalescing_columns_in_partition_or_order_key|experimental_replacing_merge_with_cleanup|dimensions_outside_sorting_key|tuple_element_aggregation))$/;

export const isLocalSetting = ({ name }: Pick<Setting, 'name'>) => localSettings.test(name);

const numbered = (values: Record<string, number>) =>
  Object.entries(values).map(([name, value]) => ({ name, value: integerLiteral(value) }));

/** The stored definition has passed the checks that its author left on, and already has its final types. */
export const permissive = numbered({
  allow_suspicious_low_cardinality_types: 1,
  allow_suspicious_fixed_string_types: 1,
  allow_suspicious_variant_types: 1,
  allow_suspicious_primary_key: 1,
  allow_suspicious_codecs: 1,
  allow_suspicious_ttl_expressions: 1,
  allow_experimental_codecs: 1,
  allow_experimental_nullable_tuple_type: 1,
  allow_minmax_index_for_json: 1,
  flatten_nested: 0,
});

const fixed = [
  // Marks that we can read, in blocks that the kernel checks: a hole or damage in plain ones would go unnoticed.
  ...numbered({ compress_marks: 1, compress_primary_key: 1 }),
  { name: 'marks_compression_codec', value: stringLiteral('NONE') },
  ...numbered({ max_number_of_merges_with_ttl_in_pool: 0 }),
];

export function localDefinition(schema: TableSchema, { isStored, appliesTtl }: LocalPurpose): TableDefinition {
  const definition = asMergeTree(definitionOf(schema));
  const columns = (isStored ? backfilledColumns(schema) : definition.columns).map(maskLookups);
  return {
    ...definition,
    columns: appliesTtl ? columns : columns.map((column) => ({ ...column, ttl: undefined })),
    constraints: isStored ? [] : definition.constraints,
    ttl: appliesTtl ? definition.ttl?.filter(({ kind }) => kind !== 'move') : undefined,
    settings: [
      ...definition.settings.filter((it) => isLocalSetting(it) && (isStored || it.name !== 'max_partitions_to_read')),
      ...fixed,
      ...permissive,
    ],
  };
}
