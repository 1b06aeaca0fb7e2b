/** Which of the kernel's settings a client may change. */

const names = (text: string): ReadonlySet<string> => new Set(text.trim().split(/\s+/));

/** Of the settings whose value is free text, those that name no file, host or SQL. */
export const textSettings = names(`
  ignore_data_skipping_indices force_data_skipping_indices
  bool_true_representation bool_false_representation column_names_for_schema_inference
  format_csv_null_representation format_tsv_null_representation format_regexp
  format_json_object_each_row_column_for_object_name
  format_custom_field_delimiter format_custom_row_before_delimiter format_custom_row_after_delimiter
  format_custom_row_between_delimiter format_custom_result_before_delimiter format_custom_result_after_delimiter
  format_template_row_format format_template_resultset_format format_template_rows_between_delimiter
  input_format_orc_reader_time_zone_name input_format_mysql_dump_table_name
  output_format_pretty_grid_charset output_format_avro_codec output_format_avro_string_column_pattern
  output_format_orc_writer_time_zone_name output_format_sql_insert_table_name
`);

/** The kernel calls whatever function `count_distinct_implementation` names. */
export const distinctCounters = names('uniq uniqCombined uniqCombined64 uniqHLL12 uniqExact uniqTheta');

/** Numbers and switches that would change how the kernel reads our SQL, or undo a guard. */
export const refusedSettings =
  /^(dialect|implicit_|allow_introspection|allow_experimental_analyzer|enable_analyzer|input_format_values_(interpret|deduce)|into_outfile|allow_python|allow_experimental_(ai|eval|parallel)|enable_parallel_replicas|make_distributed_plan|use_query_condition_cache|allow_settings_after_format|engine_file_|storage_file_|trace_|jemalloc_|max_untracked_memory|memory_tracker_fault|memory_profiler|query_profiler)/;
