/** All that decides a result, beside the query and the catalog. */
import { memoize } from '#common';
import { settingsWithoutEffect } from '#planner';
import { printSettings, type Setting } from '#sql';
import type { Context } from '../context.ts';

/** Users share a result only if this is equal. There is one user, who may see every row. */
const rightsOf = (_context: Context) => 'default';

const printed = new WeakMap<readonly Setting[], string>();
const matters = ({ name }: Setting) => name !== 'use_result_cache' && !settingsWithoutEffect.test(name);

export function scopeOf(context: Context): string {
  const { snapshot, database, temporaryDatabase = '', format, settings } = context;
  // Sessions without temporary tables share their results.
  const hiding = snapshot.databases.has(temporaryDatabase) ? temporaryDatabase : '';
  const given = settings.length > 0 ? memoize(printed, settings, () => printSettings(settings.filter(matters))) : '';
  return JSON.stringify([rightsOf(context), database, hiding, format, given]);
}
