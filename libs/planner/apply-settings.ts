/** Writes into a query the settings that the kernel does not see. */
import type { Vocabulary } from '#kernel';
import {
  boolLiteral,
  call,
  type Expr,
  integerLiteral,
  mapChildren,
  mapSelect,
  printExpr,
  type Query,
  type Select,
  type Setting,
  stringLiteral,
} from '#sql';
import { customSettings, rewrittenSettings } from './setting-lists.ts';
import { findSetting, ownerOf, settingState } from './settings.ts';
import { type FilterScope, withTableFilters } from './table-filters.ts';

export interface SettingsScope extends FilterScope {
  readonly vocabulary: Vocabulary;
}

/** What a call of `getSetting` gives, unless the kernel knows it better. */
function settingRead(expr: Expr, { settings, vocabulary }: SettingsScope): Expr | undefined {
  const [argument] = expr.kind === 'call' && /^getSetting(OrDefault)?$/.test(expr.name) ? expr.args : [];
  if (argument?.kind !== 'literal' || argument.type !== 'string') return undefined;
  const name = argument.value;
  if (ownerOf(name, vocabulary) !== 'server' && !rewrittenSettings.has(name)) return undefined;
  if (customSettings.test(name)) return settings.findLast((setting) => setting.name === name)?.value;
  const { type, value } = settingState(settings, name, vocabulary);
  if (type === 'Bool') return boolLiteral(value === '1');
  return type !== 'String' && /^-?\d+$/.test(value) ? integerLiteral(BigInt(value)) : stringLiteral(value);
}

function withSettingsRead(select: Select, scope: SettingsScope): Select {
  const read = (expr: Expr): Expr => {
    const value = settingRead(expr, scope);
    if (!value) return mapChildren(expr, read);
    // In ORDER BY or GROUP BY, a bare number would be a column's position.
    return value.kind === 'literal' && value.type === 'integer' ? call('least', value) : value;
  };
  const changed = mapSelect(select, { expr: read });
  if (changed === select) return select;
  const keepName = (written: Expr, index: number): Expr => {
    const expr = changed.columns[index] ?? written;
    return settingRead(written, scope) ? { kind: 'alias', expr, name: printExpr(written) } : expr;
  };
  return { ...changed, columns: select.columns.map(keepName) };
}

/** Handles one SELECT, and not its subqueries. Returns the same object if there is nothing to do. */
export function applySettings(select: Select, scope: SettingsScope): Select {
  return withSettingsRead(withTableFilters(select, scope), scope);
}

const rowSettings = ['limit', 'offset'];
const withoutRowSettings = (settings: readonly Setting[]) => settings.filter(({ name }) => !rowSettings.includes(name));

/** Moves `limit` and `offset` into the clauses of a plain SELECT, since shortcuts decline under those settings. */
export function foldLimitSettings(query: Query, outer: readonly Setting[]): [Query, readonly Setting[]] {
  if (query.kind !== 'select' || query.withTies) return [query, outer];
  const settings = [...outer, ...(query.settings ?? [])];
  const given = rowSettings.map((name) => findSetting(settings, name));
  if (given.every((text) => text === undefined)) return [query, outer];
  const written = [query.limit, query.offset].map((expr) => expr && printExpr(expr));
  const texts = [...given, ...written];
  if (texts.some((text) => text !== undefined && !/^\d{1,15}$/.test(text))) return [query, outer];
  const [limit = 0, offset = 0, ownLimit = Infinity, ownOffset = 0] = texts.map((text) => (text ? +text : undefined));
  const count = Math.min(limit || Infinity, Math.max(ownLimit - offset, 0));
  const folded = {
    ...query,
    limit: count < Infinity ? integerLiteral(count) : undefined,
    offset: ownOffset + offset > 0 ? integerLiteral(ownOffset + offset) : undefined,
    settings: withoutRowSettings(query.settings ?? []),
  };
  return [folded, withoutRowSettings(outer)];
}
