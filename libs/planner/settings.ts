/** Sorts settings into ours, the kernel's, and those that are refused. */
import { QueryError } from '#common';
import type { Vocabulary } from '#kernel';
import {
  type Expr,
  fromByteString,
  integerLiteral,
  parseColumnDefinitions,
  parseExpression,
  printExpr,
  printType,
  quoteIdentifier,
  type Setting,
  stringLiteral,
} from '#sql';
import { refusal } from './allow-lists.ts';
import { checkStandalone } from './check-call.ts';
import {
  appliedSettings,
  customSettings,
  distinctCounters,
  keptUnderCompatibility,
  ownSettings,
  refusedSettings,
  settingsWithoutEffect,
  shownDefaults,
  textSettings,
} from './setting-lists.ts';

export function settingText({ value }: Setting): string {
  if (value === undefined) return '';
  if (value.kind === 'call' || value.type === 'null') return printExpr(value);
  return value.type === 'bool' ? String(Number(value.value)) : value.value;
}

/** The last value given for a setting. */
export function findSetting(settings: readonly Setting[], name: string): string | undefined {
  for (let index = settings.length - 1; index >= 0; index--) {
    const setting = settings[index] as Setting;
    if (setting.name === name) return setting.value === undefined ? undefined : settingText(setting);
  }
  return undefined;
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

/** Runs `read` on a setting's value, and names the setting in its error. */
export function readingSetting<T>(name: string, read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw error instanceof QueryError ? error.reworded(`In the setting ${name}: ${error.message}`) : error;
  }
}

/** `server` is also for those that have no effect. A client cannot change a `fixed` one. */
export type SettingOwner = 'server' | 'kernel' | 'fixed';

const checkedText = new Set(['count_distinct_implementation', 'additional_result_filter', 'schema_inference_hints']);

/** Undefined if there is no such setting. */
export function ownerOf(name: string, vocabulary: Vocabulary): SettingOwner | undefined {
  if (ownSettings.has(name) || appliedSettings.has(name) || customSettings.test(name)) return 'server';
  const known = vocabulary.settings.get(name);
  if (!known) return undefined;
  if (settingsWithoutEffect.test(name)) return 'server';
  const isFreeText = ['String', 'URI', 'Map'].includes(known.type) && !textSettings.has(name) && !checkedText.has(name);
  return isFreeText || refusedSettings.test(name) ? 'fixed' : 'kernel';
}

/** A setting's type, and its value as `system.settings` shows it. Only the kernel can spell its own changed ones. */
export function settingState(
  settings: readonly Setting[],
  name: string,
  vocabulary: Vocabulary,
): { type: string; value: string } {
  const { type = 'Custom', value = '' } = ownSettings.get(name) ?? vocabulary.settings.get(name) ?? {};
  const given = findSetting(settings, name);
  if (given === undefined) return { type, value: shownDefaults.get(name) ?? value };
  return { type, value: type === 'Bool' ? String(Number(isOn(settings, name, false))) : given };
}

/** Whether the setting would leave things as `settings` have them. */
export function changesNothing(setting: Setting, settings: readonly Setting[], vocabulary: Vocabulary): boolean {
  const [before, after] = [settings, [setting]].map((list) => settingState(list, setting.name, vocabulary).value);
  return before === after;
}

function checkedResultFilter(text: string, vocabulary: Vocabulary): Expr {
  return readingSetting('additional_result_filter', () => checkStandalone(parseExpression(text), vocabulary));
}

function checkedStructure(text: string): string {
  const columns = parseColumnDefinitions(text).map(({ name, type, ...rest }) => {
    if (type !== undefined && Object.keys(rest).length === 0) return `${quoteIdentifier(name)} ${printType(type)}`;
    throw new QueryError('BAD_ARGUMENTS', 'A column takes only a name and a type');
  });
  return columns.join(', ');
}

function forKernel(setting: Setting, vocabulary: Vocabulary): Setting[] {
  const { name } = setting;
  const text = settingText(setting);
  if (text === '') return [setting];
  switch (name) {
    case 'count_distinct_implementation':
      if (!distinctCounters.has(text)) throw refusal(`Setting ${name}`);
      return [setting];
    case 'additional_result_filter':
      return [{ name, value: stringLiteral(printExpr(checkedResultFilter(text, vocabulary))) }];
    // Unlike others, the kernel does not always take these as text, which is how a URL gives them.
    case 'limit':
    case 'offset':
      return [/^\d{1,19}$/.test(text) ? { name, value: integerLiteral(BigInt(text)) } : setting];
    case 'schema_inference_hints':
      return [{ name, value: stringLiteral(readingSetting(name, () => checkedStructure(text))) }];
    // Nothing here limits a drop, so these can only be lifted.
    case 'max_table_size_to_drop':
    case 'max_partition_size_to_drop':
      if (text === '0' || Number(text) >= Number(vocabulary.settings.get(name)?.value)) return [];
      throw refusal(`Lowering the setting ${name}`);
    case 'compatibility': {
      const kept = Object.entries(keptUnderCompatibility);
      return [setting, ...kept.map(([name, value]) => ({ name, value: stringLiteral(value) }))];
    }
    default:
      return [setting];
  }
}

/** Checks every setting, and returns those that the kernel should see. */
export function kernelSettings(settings: readonly Setting[], vocabulary: Vocabulary): Setting[] {
  return settings.flatMap((setting) => {
    const { name } = setting;
    const owner = ownerOf(name, vocabulary);
    if (!owner) throw new QueryError('UNKNOWN_SETTING', `Unknown setting '${fromByteString(name)}'`);
    if (owner === 'kernel') return forKernel(setting, vocabulary);
    if (owner === 'fixed' && !changesNothing(setting, [], vocabulary)) throw refusal(`Setting ${name}`);
    const { type } = settingState([setting], name, vocabulary);
    if (type === 'UInt64' && ownSettings.has(name)) wholeNumber([setting], name);
    if (name === 'readonly') isOn([setting], name, false);
    return [];
  });
}
