/** SELECT and DESCRIBE. */
import { present } from '#common';
import { tableScan } from '#parts';
import { foldLimitSettings, type InlineValue, inlineTable, type ReadWorker, selectAllFrom } from '#planner';
import { printQuery, printTableSource, type Query, type TableExpr, update } from '#sql';
import { enterWarehouse, onOneWorker, ownKernelResult, runPlanned } from '../compute/run.ts';
import type { Context, Outcome } from '../context.ts';
import { fromCubes } from '../cubes/route.ts';
import { describeFromCatalog } from './describe.ts';
import { plan, readsStoredRows } from './plan.ts';

export async function onOwnKernel(sql: string, context: Context): Promise<Outcome> {
  return { kind: 'rows', result: await ownKernelResult(sql, context) };
}

const fromRows = async (query: Query, context: Context) => runPlanned(await plan(query, context), context);

export async function select(written: Query, given: Context): Promise<Outcome> {
  const [query, kernelSettings] = foldLimitSettings(written, given.kernelSettings);
  const context = update(given, { kernelSettings });
  const compute = async (refresh = fromRows) => (await fromCubes(query, context)) ?? refresh(query, context);
  return { kind: 'rows', result: await context.results.answer(query, context, compute) };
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
