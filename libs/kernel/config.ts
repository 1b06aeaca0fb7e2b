export interface KernelLimits {
  /** For all statements together. One that would pass it fails with MEMORY_LIMIT_EXCEEDED. */
  readonly memoryBytesMax: number;
  /** For one statement, unless it says otherwise. */
  readonly threads?: number;
}

const unlimited = 2 ** 31;

function xml(elements: object): string {
  const element = ([name, value]: [string, unknown]) =>
    `<${name}>${value instanceof Object ? xml(value) : value}</${name}>`;
  return Object.entries(elements).map(element).join('\n');
}

/** The room for decompressed blocks, which only a statement with `use_uncompressed_cache` fills. */
export const blockCacheBytes = ({ memoryBytesMax }: KernelLimits) => Math.floor(memoryBytesMax / 8);

/** The kernel's configuration file. */
export function serverConfig(limits: KernelLimits): string {
  const { memoryBytesMax } = limits;
  const clickhouse = {
    timezone: 'UTC',
    max_server_memory_usage: memoryBytesMax,
    mark_cache_size: Math.floor(memoryBytesMax / 16),
    uncompressed_cache_size: blockCacheBytes(limits),
    max_table_size_to_drop: 0,
    max_partition_size_to_drop: 0,
    merge_tree: {
      // The catalog owns the set of parts, so the kernel must never merge by itself or complain of their number.
      max_bytes_to_merge_at_max_space_in_pool: 0,
      max_bytes_to_merge_at_min_space_in_pool: 0,
      parts_to_delay_insert: unlimited,
      parts_to_throw_insert: unlimited,
      max_parts_in_total: unlimited,
      old_parts_lifetime: 0,
    },
  };
  return xml({ clickhouse });
}

/** Where a session differs from chDB's defaults. */
export const sessionSettings: Readonly<Record<string, string | number>> = {
  // chDB turns these on for use from a shell. A server has them off.
  allow_introspection_functions: 0,
  implicit_select: 0,
  storage_file_read_method: 'pread',
  // Data is evaluated as SQL only where we have checked it.
  input_format_values_interpret_expressions: 0,
  input_format_values_deduce_templates_of_expressions: 0,
  // Our printed SQL and its lists of parts are longer than what the client sent, which has limits of its own.
  max_query_size: 1 << 28,
  max_ast_elements: 10_000_000,
  max_expanded_ast_elements: 10_000_000,
  // An insert is complete when its statement returns.
  async_insert: 0,
  // A cache of partial results that we do not control.
  use_query_condition_cache: 0,
  output_format_pretty_color: 0,
};
