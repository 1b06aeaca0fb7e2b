/** From a query as written to the fragment that a worker can run. */
import { present, QueryError } from '#common';
import {
  awaitedSystemTable,
  type BoundQuery,
  bindQuery,
  type Fragment,
  findSetting,
  guardedQuery,
  pruneParts,
  settingText,
  statementSettings,
  visitDeep,
  withPartNames,
} from '#planner';
import type { Query } from '#sql';
import type { Context } from '../context.ts';
import { withSystemTables } from '../system/fill.ts';

export interface Planned {
  readonly bound: BoundQuery;
  readonly fragment: Fragment;
  /** Whether it reads a system table. */
  readonly isAboutSystem: boolean;
  /** Set if sharing it among workers would cost more than it saves. */
  readonly staysWhole?: boolean;
}

function refuseInnerSettings(query: Query, { settings }: Context): void {
  visitDeep(query, {
    select(select) {
      const inner = select.settings?.find(
        (it) => statementSettings.includes(it.name) && settingText(it) !== (findSetting(settings, it.name) ?? ''),
      );
      if (!inner) return;
      const message = `The setting ${inner.name} holds for a whole statement, so a subquery cannot set it`;
      throw new QueryError('BAD_ARGUMENTS', message);
    },
  });
}

function systemTablesIn(query: Query): { isAboutSystem: boolean; awaitsRows: boolean } {
  const found = { isAboutSystem: false, awaitsRows: false };
  visitDeep(query, {
    table({ source }) {
      found.awaitsRows ||= awaitedSystemTable(source) !== undefined;
      const isOfKernel = source.kind === 'table' && source.database === 'system';
      found.isAboutSystem ||= found.awaitsRows || (isOfKernel && !/^(numbers|zeros|primes|one)/.test(source.name));
    },
  });
  return found;
}

export const tableRead = ({ reads }: BoundQuery, id: string) =>
  present(reads.find(({ table }) => table.id === id)).table;

export function bind(query: Query, context: Context): BoundQuery {
  refuseInnerSettings(query, context);
  return bindQuery(query, context, context.kernel.vocabulary);
}

export async function plan(query: Query, context: Context): Promise<Planned> {
  return planBound(bind(query, context), context);
}

export async function planBound(unnamed: BoundQuery, context: Context): Promise<Planned> {
  const { kernel, constants, database, kernelSettings: settings } = context;
  const { vocabulary } = kernel;
  const tables = await pruneParts(unnamed, { constants, vocabulary, settings });
  const bound = { ...unnamed, query: withPartNames(unnamed.query, tables) };
  for (const { id, parts } of tables) context.onRead?.(tableRead(bound, id), parts);
  const { isAboutSystem, awaitsRows } = systemTablesIn(bound.query);
  const guarded = guardedQuery(bound, vocabulary, settings);
  const whole = awaitsRows ? await withSystemTables(guarded, context) : guarded;
  return { bound, fragment: { query: whole, tables, lookups: bound.lookups, database, settings }, isAboutSystem };
}

export const readsStoredRows = ({ tables, lookups = [] }: Fragment) => tables.length + lookups.length > 0;
