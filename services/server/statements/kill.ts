import { refusal } from '#planner';
import { type Expr, identifier, printQuery, type Select, type Statement } from '#sql';
import type { Context, Outcome } from '../context.ts';
import { plan, readsStoredRows } from './plan.ts';
import { answerWith } from './select.ts';

type Kill = Statement & { kind: 'killQuery' | 'killJob' };

const statuses = { SYNC: 'finished', ASYNC: 'waiting', TEST: 'unknown_status' };

async function matching(name: string, columns: readonly string[], where: Expr, context: Context): Promise<string[][]> {
  const query: Select = {
    kind: 'select',
    columns: columns.map((column) => identifier(column)),
    from: { source: { kind: 'table', database: 'system', name } },
    where,
  };
  const { fragment } = await plan(query, context);
  if (readsStoredRows(fragment)) throw refusal('A stored table in the condition of KILL');
  return (await context.kernel.process()).rows(printQuery(fragment.query), { signal: context.signal });
}

function report({ mode }: Kill, columns: readonly string[], victims: readonly string[][], context: Context) {
  const structure = ['kill_status', ...columns].map((name) => `${name} String`).join(', ');
  const rows = victims.map((row) => [statuses[mode], ...row]);
  return answerWith(structure, rows, context);
}

const idsOf = (rows: readonly string[][]) => rows.map(([id = '']) => id);

export async function killQuery(statement: Kill, context: Context): Promise<Outcome> {
  const { where, mode } = statement;
  const columns = ['query_id', 'user', 'query'];
  const victims = (await matching('processes', columns, where, context)).filter(([id]) => id !== context.queryId);
  if (mode !== 'TEST') await context.processes.kill(idsOf(victims), mode === 'SYNC', context.signal);
  return report(statement, columns, victims, context);
}

export async function killJob(statement: Kill, context: Context): Promise<Outcome> {
  const { where, mode } = statement;
  const columns = ['job_id', 'kind', 'database', 'name'];
  const matches = await matching('jobs', [...columns, 'state'], where, context);
  const victims = matches.filter((row) => row.at(-1) === 'running').map((row) => row.slice(0, -1));
  const cancellation = { ids: idsOf(victims), by: 'KILL JOB', waits: mode === 'SYNC' };
  if (mode !== 'TEST') await context.jobs.cancel(cancellation, context.signal);
  return report(statement, columns, victims, context);
}
