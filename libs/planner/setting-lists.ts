/** What becomes of each setting. One that is in no list goes to the kernel, unless its value is free text. */

const wordsOf = (text: string) => text.trim().split(/\s+/);
const names = (text: string): ReadonlySet<string> => new Set(wordsOf(text));
/** `*` stands for any run of characters. */
const patterns = (text: string) => new RegExp(`^(${wordsOf(text).join('|').replaceAll('*', '.*')})$`);

export interface OwnSetting {
  readonly type: 'Bool' | 'UInt64' | 'String';
  readonly value: string;
  readonly description: string;
}

/** Cubehouse's own. */
export const ownSettings: ReadonlyMap<string, OwnSetting> = new Map(
  Object.entries<OwnSetting>({
    use_compiled_engine: {
      type: 'Bool',
      value: '1',
      description: 'Runs the queries that it can on the compiled engine.',
    },
    use_cubes: { type: 'Bool', value: '1', description: 'Answers from cubes.' },
    use_result_cache: { type: 'Bool', value: '1', description: 'Reuses whole and partial results.' },
    warehouse: { type: 'String', value: '', description: 'The warehouse that runs a statement, if not the default.' },
    min_rows_to_split: { type: 'UInt64', value: '500000', description: 'A query of fewer rows runs on one worker.' },
    snapshot_version: { type: 'String', value: '', description: 'Reads the snapshot of this commit.' },
    snapshot_time: { type: 'String', value: '', description: 'Reads the last snapshot at or before this time.' },
  }),
);

/** The user's own names, which only `getSetting` reads. */
export const customSettings = patterns('SQL_* custom_*');

/** The server or the planner honours these, so the kernel must not. */
export const appliedSettings = names(`
  readonly allow_ddl create_if_not_exists insert_deduplication_token additional_table_filters final
  insert_deduplicate deduplicate_insert deduplicate_insert_select deduplicate_blocks_in_dependent_materialized_views
  ignore_materialized_views_with_dropped_target_table allow_materialized_view_with_bad_select
  log_queries log_comment log_query_settings log_queries_min_query_duration_ms
`);

/** The kernel may get these in another form than they were given. */
export const rewrittenSettings = names('limit offset session_timezone additional_result_filter');

/** These hold for a whole statement, so in a subquery they could only be ignored. */
export const statementSettings = ['warehouse', 'snapshot_version', 'snapshot_time', 'insert_deduplication_token'];

/** They shape or cut short what a SELECT returns, so they must not reach the queries by which we move rows. */
export const resultSettings = patterns(`
  additional_table_filters final limit offset extremes additional_result_filter max_result_* *_overflow_mode *_overflow_mode_leaf
  max_rows_to_* max_bytes_to_read* max_bytes_to_sort max_columns_to_read max_partitions_to_read
  force_primary_key force_index_by_date force_data_skipping_indices force_optimize_projection*
  empty_result_for_aggregation_* aggregate_functions_null_for_empty asterisk_include_*
`);

/** About transport, logs, profilers, replicas, queues and caches that we do not have. None can change a result. */
export const settingsWithoutEffect = patterns(`
  async_insert* wait_for_async_insert* insert_quorum* insert_distributed_* insert_keeper_* keeper_*_retr* keeper_retry_*
  distributed_foreground_insert distributed_background_* distributed_directory_* distributed_ddl_* distributed_cache_*
  distributed_aggregation_memory_efficient distributed_product_mode distributed_connections_* max_distributed_*
  select_sequential_consistency update_sequential_consistency *_sync database_atomic_wait_* implicit_transaction
  replication_wait_* wait_changes_become_visible_* lock_acquire_timeout fsync_metadata checksum_on_read
  load_balancing* prefer_localhost_replica skip_unavailable_shards optimize_skip_unused_shards* use_hedged_requests
  max_replica_delay_* fallback_to_stale_replicas_* parallel_distributed_insert_select
  enable_parallel_replicas allow_experimental_parallel_reading_from_replicas max_parallel_replicas
  cluster_for_parallel_replicas automatic_parallel_replicas_* make_distributed_plan distributed_plan_*
  log_* send_logs_* send_progress_* send_profile_events opentelemetry_* trace_* metrics_perf_events_* jemalloc_*
  query_profiler_* memory_profiler_* max_untracked_memory query_metric_log_interval calculate_text_stack_trace
  send_timeout receive_timeout receive_data_timeout_ms connect_timeout* connection* tcp_keep_alive_timeout poll_interval
  idle_connection_timeout interactive_delay network_* apply_settings_from_server send_table_structure_on_insert_*
  http_headers_* http_zlib_* http_write_exception_* http_response_buffer_size http_wait_end_of_query http_native_*
  http_*_timeout enable_http_compression add_http_cors_header cancel_http_readonly_* enable_parallel_blocks_marshalling
  use_query_cache query_cache_* enable_reads_from_query_cache enable_writes_to_query_cache use_query_condition_cache*
  use_uncompressed_cache *filesystem_cache* *_read_method function_implementation temporary_files_codec
  use_client_time_zone partial_result_on_first_cancel workload queue_max_wait_ms max_concurrent_queries_* max_sessions_for_user replace_running_query* os_thread*
  max_query_size max_parser_* max_ast_* max_expanded_ast_elements
  input_format_values_interpret_expressions input_format_values_deduce_templates_of_expressions
  engine_file_* preferred_optimize_projection_name exclude_materialize_skip_indexes_on_insert default_view_definer
`);

/** Of the settings whose value is free text, those that name no file, host or SQL. */
export const textSettings = names(`
  compatibility ignore_data_skipping_indices force_data_skipping_indices force_optimize_projection_name
  bool_true_representation bool_false_representation column_names_for_schema_inference
  format_csv_null_representation format_tsv_null_representation format_regexp
  format_json_object_each_row_column_for_object_name
  format_custom_field_delimiter format_custom_row_before_delimiter format_custom_row_after_delimiter
  format_custom_row_between_delimiter format_custom_result_before_delimiter format_custom_result_after_delimiter
  format_template_row_format format_template_resultset_format format_template_rows_between_delimiter
  input_format_orc_reader_time_zone_name input_format_mysql_dump_table_name
  output_format_pretty_grid_charset output_format_avro_codec output_format_avro_string_column_pattern
  output_format_orc_writer_time_zone_name output_format_sql_insert_table_name output_format_image_terminal_mode
`);

/** The kernel calls whatever function `count_distinct_implementation` names. */
export const distinctCounters = names('uniq uniqCombined uniqCombined64 uniqHLL12 uniqExact uniqTheta');

/** They would change how the kernel reads our SQL, undo a guard, inject faults, or ask for what we cannot do. */
export const refusedSettings = patterns(`
  dialect implicit_* allow_introspection_functions allow_experimental_analyzer enable_analyzer into_outfile_*
  allow_python_* allow_experimental_ai_* allow_experimental_eval_* allow_settings_after_format_*
  allow_get_client_http_header dynamic_disk_* cloud_mode enable_streaming_queries
  ast_fuzzer_* *_fault_probability *_injection_probability ignore_drop_queries_probability discard_query_data
  sleep_in_* sleep_after_* unknown_packet_in_send_data merge_tree_storage_snapshot_sleep_ms
  show_create_query_identifier_* show_table_uuid_*
  check_referential_table_dependencies alter_partition_verbose_result
  apply_deleted_mask apply_patch_parts parallel_replicas_count parallel_replica_offset
`);

/** An older `compatibility` would change these refused settings too. */
export const keptUnderCompatibility = { enable_analyzer: '1', allow_settings_after_format_in_insert: '0' };

/** Where the kernel's own value is part of our plumbing, and not what holds for a client. */
export const shownDefaults: ReadonlyMap<string, string> = new Map(
  Object.entries({
    log_comment: '',
    max_query_size: '262144',
    input_format_values_interpret_expressions: '1',
    input_format_values_deduce_templates_of_expressions: '1',
  }),
);
