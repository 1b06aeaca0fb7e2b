import { integerLiteral, type Setting, stringLiteral } from '#sql';
import { withoutQuoted } from '#wire';

export function settingsFrom(values: Readonly<Record<string, string | number>>): Setting[] {
  return Object.entries(values).map(([name, value]) => ({
    name,
    value: typeof value === 'string' ? stringLiteral(value) : integerLiteral(value),
  }));
}

/** Whether SQL that we printed gives a setting anywhere. `values` is a pattern. */
export function givesSetting(sql: string, name: string, values = '\\w*'): boolean {
  if (!sql.includes(name)) return false;
  const words = withoutQuoted(sql.replace(/ = '(\w+)'/g, ' = $1'));
  return new RegExp(`\\b${name} = (${values})(?!\\w)`, 'i').test(words);
}
