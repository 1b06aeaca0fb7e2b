import { localDatabase } from '#parts';
import type { Query, Setting } from '#sql';
import { visitDeep } from './deep.ts';
import type { Fragment } from './fragments.ts';

const settingsIn = ({ query, settings }: Fragment) => [
  ...settings,
  ...((query.kind === 'select' && query.settings) || []),
];

/** A query within the fragment's, with only the tables that it names. */
export function fragmentFor(query: Query, whole: Fragment, settings: readonly Setting[] = settingsIn(whole)): Fragment {
  const databases = new Set<string | undefined>();
  visitDeep(query, { table: ({ source }) => source.kind === 'table' && databases.add(source.database) });
  return { ...whole, query, settings, tables: whole.tables.filter((table) => databases.has(localDatabase(table))) };
}
