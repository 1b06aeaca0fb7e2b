/** SELECT, DESCRIBE and EXPLAIN. */
import { onceAborted, present, QueryError } from '#common';
import { streamQuery } from '#kernel';
import { tableScan } from '#parts';
import {
  awaitedSystemTable,
  type BoundQuery,
  bindQuery,
  Declined,
  type Fragment,
  findSetting,
  foldLimitSettings,
  guardedQuery,
  type InlineValue,
  inlineTable,
  isOn,
  orReason,
  pruneParts,
  type QueryResult,
  type ReadWorker,
  selectAllFrom,
  settingText,
  statementSettings,
  unlessDeclined,
  visitDeep,
  withPartNames,
} from '#planner';
import { printQuery, printTableSource, type Query, type Statement, type TableExpr, toByteString } from '#sql';
import { primed } from '../compute/primed.ts';
import { planTwoStages, runTwoStages } from '../compute/two-stage.ts';
import type { Warehouse } from '../compute/warehouse.ts';
import type { Context, Outcome } from '../context.ts';
import { withSystemTables } from '../system/fill.ts';
import { describeFromCatalog } from './describe.ts';

interface Planned {
  readonly bound: BoundQuery;
  readonly fragment: Fragment;
  /** Whether it reads a system table. */
  readonly isAboutSystem: boolean;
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

const tableRead = ({ reads }: BoundQuery, id: string) => present(reads.find(({ table }) => table.id === id)).table;

export async function plan(query: Query, context: Context): Promise<Planned> {
  const { kernel, constants, database, kernelSettings: settings } = context;
  const { vocabulary } = kernel;
  refuseInnerSettings(query, context);
  const unnamed = bindQuery(query, context, vocabulary);
  const tables = await pruneParts(unnamed, { constants, vocabulary, settings });
  const bound = { ...unnamed, query: withPartNames(unnamed.query, tables) };
  for (const { id, parts } of tables) context.onRead?.(tableRead(bound, id), parts);
  const { isAboutSystem, awaitsRows } = systemTablesIn(bound.query);
  const guarded = guardedQuery(bound, vocabulary);
  const whole = awaitsRows ? await withSystemTables(guarded, context) : guarded;
  return { bound, fragment: { query: whole, tables, lookups: bound.lookups, database, settings }, isAboutSystem };
}

export const readsStoredRows = ({ tables, lookups = [] }: Fragment) => tables.length + lookups.length > 0;

const usesEngine = ({ settings }: Context) => isOn(settings, 'use_compiled_engine', true);

export async function onOwnKernel(
  sql: string,
  { kernel, format, kernelSettings: settings, database, signal }: Context,
): Promise<Outcome> {
  const body = streamQuery(await kernel.process(), { sql, format, settings }, { database, signal });
  return { kind: 'rows', result: { route: 'kernel', body } };
}

/** The state of the cluster can be read when a warehouse is full, and a server with no workers yet can be pinged. */
function needsNoWorker({ fragment, isAboutSystem }: Planned, { warehouses, settings }: Context): boolean {
  if (readsStoredRows(fragment)) return false;
  return (
    isAboutSystem ||
    (findSetting(settings, 'warehouse') === undefined && warehouses.get('read', 'default').workers.length === 0)
  );
}

/** The place in the queue is held until the statement is over. */
async function enterWarehouse({ warehouses, settings, client, signal }: Context): Promise<Warehouse<'read'>> {
  const warehouse = warehouses.choose('read', findSetting(settings, 'warehouse'));
  onceAborted(signal, await warehouse.enter(client, signal));
  return warehouse;
}

/** A split starts from the bound query, which holds neither the rows of system tables nor dictionaries. */
const canShare = ({ isAboutSystem, bound }: Planned, { workers }: Warehouse<'read'>) =>
  workers.length > 1 && !isAboutSystem && bound.lookups.length === 0;

function onOneWorker(
  warehouse: Warehouse<'read'>,
  { tables }: Fragment,
  { signal }: Context,
  work: (worker: ReadWorker) => Promise<QueryResult>,
) {
  return warehouse.onWorker({ key: tables[0]?.id ?? '', signal }, async (worker) => primed(await work(worker), signal));
}

export async function select(written: Query, given: Context): Promise<Outcome> {
  const [query, kernelSettings] = foldLimitSettings(written, given.kernelSettings);
  const context = { ...given, kernelSettings };
  const planned = await plan(query, context);
  const { bound, fragment } = planned;
  if (needsNoWorker(planned, context)) return onOwnKernel(printQuery(fragment.query), context);
  const warehouse = await enterWarehouse(context);
  const options = { format: context.format, useCompiledEngine: usesEngine(context) };
  const inTwoStages = async () =>
    runTwoStages(await planTwoStages(bound, fragment, warehouse, context), warehouse, options, context);
  const shared = canShare(planned, warehouse) ? await unlessDeclined(inTwoStages()) : undefined;
  const result =
    shared ??
    (await onOneWorker(warehouse, fragment, context, (worker) => worker.select(fragment, options, context.signal)));
  return { kind: 'rows', result };
}

/** Answers with rows that the server made itself, in the client's format. */
export function answerWith(
  structure: string,
  rows: readonly (readonly InlineValue[])[],
  context: Context,
): Promise<Outcome> {
  return onOwnKernel(printQuery(selectAllFrom(inlineTable(structure, rows))), context);
}

export async function describe(source: TableExpr['source'], context: Context): Promise<Outcome> {
  const fromCatalog = source.kind === 'table' && (await describeFromCatalog(source, context));
  if (fromCatalog) return { kind: 'rows', result: fromCatalog };
  const planned = await plan(selectAllFrom(source), context);
  const { query, tables } = planned.fragment;
  if (!readsStoredRows(planned.fragment) && query.kind === 'select') {
    return onOwnKernel(`DESCRIBE TABLE ${printTableSource(present(query.from).source)}`, context);
  }
  // A scalar subquery's value can decide a type, so a subquery keeps its parts.
  const fragment = {
    ...planned.fragment,
    tables: source.kind === 'table' ? tables.map((table) => tableScan(table, [])) : tables,
  };
  const work = (worker: ReadWorker) => worker.describe(fragment, context.format, context.signal);
  return { kind: 'rows', result: await onOneWorker(await enterWarehouse(context), fragment, context, work) };
}

export async function explain(
  { mode = 'PLAN', options, query }: Statement & { kind: 'explain' },
  context: Context,
): Promise<Outcome> {
  const planned = await plan(query, context);
  const { bound, fragment } = planned;
  const reads = fragment.tables.map(({ id, parts }) => ({
    table: tableRead(bound, id),
    parts: parts.length,
    rows: parts.reduce((sum, part) => sum + part.rows, 0),
  }));
  if (mode === 'ESTIMATE') {
    const rows = reads.map(({ table, parts, rows }) => [table.database, table.name, parts, rows]);
    return answerWith('database String, table String, parts UInt64, rows UInt64', rows, context);
  }

  const { signal } = context;
  const warehouse = await enterWarehouse(context);
  const isShared = mode === 'PLAN' && canShare(planned, warehouse);
  const stages = isShared ? await orReason(planTwoStages(bound, fragment, warehouse, context)) : undefined;
  const shares = stages instanceof Declined ? [] : (stages?.shares ?? []);
  const request = { mode, options, useCompiledEngine: usesEngine(context) };
  const attempt = { key: fragment.tables[0]?.id ?? '', preferred: shares[0]?.worker, signal };
  const lines = await warehouse.onWorker(attempt, (worker) =>
    worker.explain(shares[0]?.fragment ?? fragment, request, signal),
  );
  if (stages instanceof Declined) lines.push(`Stages: one, because ${toByteString(stages.message)}`);
  else if (stages) lines.push(`Stages: two, the first on ${shares.length} of ${warehouse.workers.length} workers`);
  for (const { table, parts, rows } of mode === 'PLAN' ? reads : []) {
    lines.push(`Read ${table.database}.${table.name}: ${parts} of ${table.parts.length} parts, ${rows} rows`);
  }
  return answerWith(
    'explain String',
    lines.map((line) => [line]),
    context,
  );
}
