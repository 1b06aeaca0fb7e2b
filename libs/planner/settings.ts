/** Sorts a query's settings into ours, the kernel's, and those that are refused. */
import { QueryError } from '#common';
import type { Vocabulary } from '#kernel';
import { fromByteString, printExpr, type Setting } from '#sql';
import { refusal } from './allow-lists.ts';
import { distinctCounters, refusedSettings, textSettings } from './setting-lists.ts';

const switches = ['use_compiled_engine', 'use_cubes', 'use_result_cache', 'readonly'];
const ownSettings = new Set([
  ...switches,
  'warehouse',
  'snapshot_version',
  'snapshot_time',
  'min_rows_to_split',
  'insert_deduplication_token',
]);

/** About transport, logging, replicas and caches that we do not have. None of them can change a result. */
const withoutEffect =
  /^(async_insert|wait_for_async_insert|insert_quorum|insert_distributed_|distributed_foreground_insert|select_sequential_consistency|mutations_sync|alter_sync|database_atomic_wait|log_(comment|queries|query_|formatted|profile|processors)|send_(logs|progress|profile|timeout)|receive_timeout|http_(headers_progress|zlib|write_exception|response_buffer|wait_end|native)|enable_http_compression|add_http_cors_header|cancel_http_readonly|use_query_cache|query_cache_|enable_(reads_from|writes_to)_query_cache|max_(query_size|parser_|ast_|expanded_ast))/;

export function settingText({ value }: Setting): string {
  if (value === undefined) return '';
  if (value.kind === 'call' || value.type === 'null') return printExpr(value);
  return value.type === 'bool' ? String(Number(value.value)) : value.value;
}

/** The last value given for a setting. */
export function findSetting(settings: readonly Setting[], name: string): string | undefined {
  const setting = settings.findLast((candidate) => candidate.name === name);
  return setting?.value === undefined ? undefined : settingText(setting);
}

export function isOn(settings: readonly Setting[], name: string, byDefault: boolean): boolean {
  const text = findSetting(settings, name)?.toLowerCase();
  if (text === undefined) return byDefault;
  if (!/^(\d+|true|false)$/.test(text)) {
    throw new QueryError('BAD_ARGUMENTS', `Setting ${name} takes 0 or 1, not '${fromByteString(text)}'`);
  }
  return text !== 'false' && Number(text) !== 0;
}

export function wholeNumber(settings: readonly Setting[], name: string): number | undefined {
  const text = findSetting(settings, name);
  if (text === undefined || /^\d{1,15}$/.test(text)) return text === undefined ? undefined : Number(text);
  throw new QueryError('BAD_ARGUMENTS', `Setting ${name} takes a whole number, not '${fromByteString(text)}'`);
}

/** These hold for a whole statement, so in a subquery they could only be ignored. */
export const statementSettings = ['warehouse', 'snapshot_version', 'snapshot_time', 'insert_deduplication_token'];

/** Checks every setting, and returns those that the kernel should see. */
export function kernelSettings(settings: readonly Setting[], vocabulary: Vocabulary): Setting[] {
  return settings.filter((setting) => {
    const { name } = setting;
    if (ownSettings.has(name)) {
      if (switches.includes(name)) isOn([setting], name, true);
      return false;
    }
    const known = vocabulary.settings.get(name);
    if (!known) throw new QueryError('UNKNOWN_SETTING', `Unknown setting '${fromByteString(name)}'`);
    if (withoutEffect.test(name)) return false;
    if (name === 'count_distinct_implementation' && distinctCounters.has(settingText(setting))) return true;
    const isFreeText = ['String', 'URI', 'Map'].includes(known.type);
    if (!refusedSettings.test(name) && (!isFreeText || textSettings.has(name))) return true;
    if (settingText(setting) === known.value) return false;
    throw refusal(`Setting ${name}`);
  });
}
