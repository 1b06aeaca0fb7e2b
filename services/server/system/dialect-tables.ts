/** The kernel's own system tables, corrected to say what holds for a client of Cubehouse. */
import { memoize, memoizeAsync } from '#common';
import type { Vocabulary } from '#kernel';
import { engineInfo } from '#parts';
import {
  customSettings,
  findSetting,
  inlineTable,
  ownerOf,
  ownSettings,
  resultSettings,
  rewrittenSettings,
  selectAllFrom,
  settingState,
  shownDefaults,
  tableFunctions,
} from '#planner';
import { call, type Expr, identifier, integerLiteral, type Select, type Setting, stringLiteral } from '#sql';
import { isLocked, readOnlyLevel } from '../statement-settings.ts';
import type { Reading, SystemTable } from './table.ts';

const kernelTable = (name: string) => selectAllFrom({ kind: 'table', database: 'system', name });
const textArray = (texts: readonly string[]): Expr => ({
  ...call('array', ...texts.map(stringLiteral)),
  bracketed: true,
});
const name = identifier('name');
const isNamed = (names: readonly string[]) => call('has', textArray(names), name);

const fixedByVocabulary = new WeakMap<Vocabulary, string[]>();
const fixedSettings = (vocabulary: Vocabulary) =>
  memoize(fixedByVocabulary, vocabulary, () =>
    [...vocabulary.settings.keys()].filter((setting) => ownerOf(setting, vocabulary) === 'fixed'),
  );

/** The kernel's table runs under the client's settings, so it has the values of those that it sees. */
function clickHouseSettings(settings: readonly Setting[], vocabulary: Vocabulary): Select {
  const given = settings.map((setting) => setting.name);
  const isUnseen = (setting: string) =>
    ownerOf(setting, vocabulary) !== 'kernel' || rewrittenSettings.has(setting) || resultSettings.test(setting);
  const corrected = [...new Set([...shownDefaults.keys(), ...given.filter(isUnseen)])];
  const values = corrected.map((setting) => settingState(settings, setting, vocabulary).value);
  const locked = [...fixedSettings(vocabulary), ...given.filter((setting) => isLocked(setting, settings))];
  const isOlder = call('and', identifier('changed'), call('not', isNamed([...corrected, ...locked])));
  const replaced = {
    value: call('transform', name, textArray(corrected), textArray(values), identifier('value')),
    changed: findSetting(settings, 'compatibility') ? call('or', isNamed(given), isOlder) : isNamed(given),
    readonly: readOnlyLevel(settings) === 1 ? integerLiteral(1) : isNamed(locked),
  };
  const items = Object.entries(replaced).map(([column, expr]) => ({ kind: 'alias', name: column, expr }) as const);
  const transformers = [{ kind: 'replace', strict: false, items } as const];
  return { ...kernelTable('settings'), columns: [{ kind: 'matcher', qualifier: [], transformers }] };
}

function otherSettings(settings: readonly Setting[], vocabulary: Vocabulary): Select {
  const custom = settings.map((setting) => setting.name).filter((setting) => customSettings.test(setting));
  const rows = [...ownSettings.keys(), ...custom].map((setting) => {
    const { type, value } = settingState(settings, setting, vocabulary);
    const { description = '', value: usual = '' } = ownSettings.get(setting) ?? {};
    const isChanged = findSetting(settings, setting) !== undefined;
    const limits = [undefined, undefined, []];
    const status = [usual, '', false, 'Production'];
    return [setting, value, isChanged, description, ...limits, isLocked(setting, settings), type, ...status];
  });
  const structure = `name String, value String, changed UInt8, description String, min Nullable(String),
    max Nullable(String), disallowed_values Array(String), readonly UInt8, type String, \`default\` String,
    alias_for String, is_obsolete UInt8, tier Enum8('Production' = 0)`;
  return selectAllFrom(inlineTable(structure, rows));
}

async function readSettings({ context: { settings, kernel } }: Reading): ReturnType<SystemTable['read']> {
  const first = clickHouseSettings(settings, kernel.vocabulary);
  const rest = [{ operator: 'UNION', mode: 'ALL', query: otherSettings(settings, kernel.vocabulary) } as const];
  return { kind: 'subquery', query: { kind: 'setOperation', first, rest } };
}

/** The rows of the kernel's table whose names a client may use. */
function onlyAllowed(table: string, isAllowed: (name: string) => boolean): SystemTable {
  const allowed = new WeakMap<Vocabulary, Promise<string[]>>();
  return {
    async read({ context: { kernel } }) {
      const names = await memoizeAsync(allowed, kernel.vocabulary, async () => {
        const rows = await (await kernel.process()).rows(`SELECT name FROM system.${table}`);
        return rows.flat().filter(isAllowed);
      });
      return { kind: 'subquery', query: { ...kernelTable(table), where: isNamed(names) } };
    },
  };
}

export const dialectTables: Readonly<Record<string, SystemTable>> = {
  settings: { read: readSettings },
  table_engines: onlyAllowed(
    'table_engines',
    (engine) => /^(View|MaterializedView|Dictionary)$/.test(engine) || !!engineInfo({ name: engine, args: [] }),
  ),
  table_functions: onlyAllowed('table_functions', (callee) => tableFunctions.has(callee.toLowerCase())),
  database_engines: onlyAllowed('database_engines', (engine) => engine === 'Atomic'),
};
