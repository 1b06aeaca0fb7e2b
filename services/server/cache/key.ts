/** All that decides a result, beside the catalog. */
import { memoize } from '#common';
import { liftConstants, settingsWithoutEffect } from '#planner';
import { type Expr, printExpr, printSettings, type Query, type Setting } from '#sql';
import type { Context } from '../context.ts';

const printed = new WeakMap<readonly Setting[], string>();
const matters = ({ name }: Setting) => name !== 'use_result_cache' && !settingsWithoutEffect.test(name);

function scopeOf(context: Context): string {
  const { snapshot, database, temporaryDatabase = '', format, settings } = context;
  // Sessions without temporary tables share their results.
  const hiding = snapshot.databases.has(temporaryDatabase) ? temporaryDatabase : '';
  const given = settings.length > 0 ? memoize(printed, settings, () => printSettings(settings.filter(matters))) : '';
  return JSON.stringify([database, hiding, format, given]);
}

export interface QueryKey {
  /** Equal only for queries of one scope that differ in nothing but their constants. */
  readonly shape: string;
  readonly constants: readonly Expr[];
  /** The constants, printed. */
  readonly values: readonly string[];
}

let last: { readonly query: Query; readonly context: Context; readonly key: QueryKey } | undefined;

/** The cache and then the cubes ask for the same key, which costs as much as parsing the query. */
export function keyOf(query: Query, context: Context): QueryKey {
  if (last?.query === query && last.context === context) return last.key;
  const { key, constants } = liftConstants(query);
  last = { query, context, key: { shape: scopeOf(context) + key, constants, values: constants.map(printExpr) } };
  return last.key;
}
