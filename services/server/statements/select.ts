/** SELECT, DESCRIBE and EXPLAIN. */
import { present } from '#common';
import { tableScan } from '#parts';
import { bindQuery, type Fragment, inlineTable, isOn, pruneParts, selectAllFrom } from '#planner';
import type { Query, Statement, TableExpr } from '#sql';
import type { Context, Outcome } from '../context.ts';

export async function planFragment(query: Query, context: Context): Promise<Fragment> {
  const { kernel, constants, database, kernelSettings: settings } = context;
  const bound = bindQuery(query, context, kernel.vocabulary);
  const tables = await pruneParts(bound, { constants, vocabulary: kernel.vocabulary, settings });
  return { query: bound.query, tables, database, settings };
}

const usesEngine = ({ settings }: Context) => isOn(settings, 'use_compiled_engine', true);

export async function select(query: Query, context: Context): Promise<Outcome> {
  const { readWorker, format, signal } = context;
  const fragment = await planFragment(query, context);
  return {
    kind: 'rows',
    result: await readWorker.select(fragment, { format, useCompiledEngine: usesEngine(context) }, signal),
  };
}

/** Answers with rows that the server made itself, in the client's format. */
export function answerWith(
  structure: string,
  rows: readonly (readonly (string | number)[])[],
  context: Context,
): Promise<Outcome> {
  return select(selectAllFrom(inlineTable(structure, rows)), context);
}

export async function describe(source: TableExpr['source'], context: Context): Promise<Outcome> {
  const fragment = await planFragment(selectAllFrom(source), context);
  // A scalar subquery's value can decide a type, so a subquery keeps its parts.
  const tables = source.kind === 'table' ? fragment.tables.map((table) => tableScan(table, [])) : fragment.tables;
  return {
    kind: 'rows',
    result: await context.readWorker.describe({ ...fragment, tables }, context.format, context.signal),
  };
}

export async function explain(
  { mode = 'PLAN', options, query }: Statement & { kind: 'explain' },
  context: Context,
): Promise<Outcome> {
  const fragment = await planFragment(query, context);
  const stored = [...context.snapshot.databases.values()].flatMap(({ tables }) => [...tables.values()]);
  const reads = fragment.tables.map(({ id, parts }) => ({
    table: present(stored.find((table) => table.id === id)),
    parts: parts.length,
    rows: parts.reduce((sum, part) => sum + part.rows, 0),
  }));
  if (mode === 'ESTIMATE') {
    const rows = reads.map(({ table, parts, rows }) => [table.database, table.name, parts, rows]);
    return answerWith('database String, table String, parts UInt64, rows UInt64', rows, context);
  }
  const request = { mode, options, useCompiledEngine: usesEngine(context) };
  const lines = await context.readWorker.explain(fragment, request, context.signal);
  const pruning = reads.map(
    ({ table, parts, rows }) =>
      `Read ${table.database}.${table.name}: ${parts} of ${table.parts.length} parts, ${rows} rows`,
  );
  return answerWith(
    'explain String',
    [...lines, ...(mode === 'PLAN' ? pruning : [])].map((line) => [line]),
    context,
  );
}
