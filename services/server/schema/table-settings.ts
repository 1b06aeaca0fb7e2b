/** A table's SETTINGS: each is honoured, cannot change a result, or is refused by name. */
import { QueryError } from '#common';
import { engineInfo, isLocalSetting } from '#parts';
import { refusal, settingText, wholeNumber } from '#planner';
import { type Engine, fromByteString, quoteString, type Setting } from '#sql';
import type { Context } from '../context.ts';

/** When on, these change what a table shows or accepts, in ways that Cubehouse does not have. */
const unsupported =
  /^(assign_part_uuids|table_readonly|table_disk|(max|min)_(rows|bytes)_to_keep|enable_replacing_merge_with_cleanup_for_min_age_to_force_merge)$/;
/** Those that the server reads. */
const counts = /^(merge_with_ttl_timeout|max_parts_in_total|\w+_deduplication_window(_seconds)?)$/;
const ofOtherEngines =
  /^(disk|storage_policy|persistent|compress|fsync_\w+|skip_unavailable_shards|(bytes|max_delay)_to_\w+_insert|background_insert_\w+|monitor_\w+|flush_on_detach|(max|min)_(rows|bytes)_to_keep|join_any_take_last_row|join_use_nulls)$/;

/** Splits off the query's settings, which ClickHouse takes among a table's and does not keep. */
export async function checkedSettings(
  engine: Engine,
  settings: readonly Setting[],
  { kernel }: Context,
): Promise<{ own: Setting[]; ofQuery: Setting[] }> {
  const isMergeTree = engineInfo(engine)?.family === 'mergeTree';
  const unsure = isMergeTree ? settings.filter((setting) => !isLocalSetting(setting)) : [];
  const sql = `SELECT name FROM system.merge_tree_settings WHERE name IN (${unsure.map(({ name }) => quoteString(name))})`;
  const known = unsure.length > 0 ? (await (await kernel.process()).rows(sql)).flat() : [];
  const isOwn = (setting: Setting) =>
    isMergeTree ? isLocalSetting(setting) || known.includes(setting.name) : ofOtherEngines.test(setting.name);
  for (const setting of settings) {
    const { name } = setting;
    if (!isOwn(setting) && !kernel.vocabulary.settings.has(name)) {
      throw new QueryError('UNKNOWN_SETTING', `Unknown setting '${fromByteString(name)}' for storage ${engine.name}`);
    }
    if (isOwn(setting) && counts.test(name)) wholeNumber([setting], name);
    const isOff = ['', '0'].includes(settingText(setting));
    if (isOwn(setting) && (name === 'share_nested_offsets' ? isOff : unsupported.test(name) && !isOff)) {
      throw refusal(`Table setting ${name}`);
    }
  }
  return { own: settings.filter(isOwn), ofQuery: settings.filter((setting) => !isOwn(setting)) };
}
