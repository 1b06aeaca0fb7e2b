import { refusal } from '#planner';
import { identifier, printQuery, type Select, type Statement } from '#sql';
import type { Context, Outcome } from '../context.ts';
import { plan, readsStoredRows } from './plan.ts';
import { answerWith } from './select.ts';

export async function killQuery(
  { where, mode }: Statement & { kind: 'killQuery' },
  context: Context,
): Promise<Outcome> {
  const { kernel, processes, signal } = context;
  const columns = ['query_id', 'user', 'query'].map((name) => identifier(name));
  const query: Select = {
    kind: 'select',
    columns,
    from: { source: { kind: 'table', database: 'system', name: 'processes' } },
    where,
  };
  const { fragment } = await plan(query, context);
  if (readsStoredRows(fragment)) throw refusal('A stored table in the condition of KILL QUERY');
  const matches = await (await kernel.process()).rows(printQuery(fragment.query), { signal });
  const victims = matches.filter(([queryId]) => queryId !== context.queryId);
  if (mode !== 'TEST')
    await processes.kill(
      victims.map(([queryId = '']) => queryId),
      mode === 'SYNC',
      signal,
    );
  const status = { SYNC: 'finished', ASYNC: 'waiting', TEST: 'unknown_status' }[mode];
  return answerWith(
    'kill_status String, query_id String, user String, query String',
    victims.map((row) => [status, ...row]),
    context,
  );
}
