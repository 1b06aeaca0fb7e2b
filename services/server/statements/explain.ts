import { present, rowsIn } from '#common';
import { Declined, orReason, unguardedOf } from '#planner';
import { type Statement, toByteString } from '#sql';
import { canShare, enterWarehouse, usesEngine } from '../compute/run.ts';
import { planTwoStages } from '../compute/two-stage.ts';
import type { Context, Outcome } from '../context.ts';
import { explainCubes } from '../cubes/route-explain.ts';
import { plan, tableRead } from './plan.ts';
import { answerWith } from './select.ts';

export async function explain(
  { mode = 'PLAN', options, query }: Statement & { kind: 'explain' },
  context: Context,
): Promise<Outcome> {
  const cubes = mode === 'PLAN' ? await explainCubes(query, context) : { lines: [] };
  const planned = cubes.planned ?? (await plan(query, context));
  const { bound, fragment } = planned;
  const reads = fragment.tables.map(({ id, parts }) => ({
    table: tableRead(bound, id),
    parts: parts.length,
    rows: rowsIn(parts),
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
  const explained = shares[0]?.fragment ?? fragment;
  const request = { mode, options, useCompiledEngine: usesEngine(context), unguarded: unguardedOf(explained.query) };
  const attempt = { key: fragment.tables[0]?.id ?? '', preferred: shares[0]?.worker, signal };
  const lines = await warehouse.onWorker(attempt, (worker) => worker.explain(explained, request, signal));
  if (cubes.planned) lines.splice(0, 1, 'Route: cube', ...cubes.lines, present(lines[0]).replace('Route', 'Engine'));
  else lines.push(...cubes.lines);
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
