/** One embedded ClickHouse, on the folder that its argument names. It does each order that it is sent, and answers. */
import { Session } from 'chdb';
import { present } from '#common';
import type { Reply, Throughput } from '../load.ts';
import { Sample } from './sample.ts';

export interface Order {
  readonly settings: string;
  readonly queries: readonly string[];
  /** Without it, each query runs once and all answers are given. */
  readonly timed?: { readonly sessions: number; readonly seconds: number };
}

export interface Done extends Throughput {
  readonly answers: readonly Pick<Reply, 'request' | 'body'>[];
}

const format = 'TabSeparated';
const sessions: Session[] = [];

function sessionsWith(settings: string, count: number): Session[] {
  while (sessions.length < count) sessions.push(new Session(process.argv[2]));
  const chosen = sessions.slice(0, count);
  for (const session of chosen) session.query(`SET session_timezone = 'UTC', ${settings}`);
  return chosen;
}

async function carryOut({ settings, queries, timed }: Order): Promise<Done> {
  if (!timed) {
    const session = present(sessionsWith(settings, 1)[0]);
    const answers = queries.map((sql, request) => ({ request, body: session.query(sql, format) }));
    return { answers, latenciesMs: [], seconds: 0 };
  }
  const chosen = sessionsWith(settings, timed.sessions);
  const [sample, latenciesMs] = [new Sample<Done['answers'][number]>(), [] as number[]];
  const startedAt = performance.now();
  let sent = 0;
  async function keepBusy(session: Session, endsAt: number) {
    for (let now = startedAt; now < endsAt; now = performance.now()) {
      const request = sent++ % queries.length;
      const sql = present(queries[request]);
      // A single session need not pay for a hop to another thread.
      const body = chosen.length > 1 ? (await session.queryAsync(sql, { format })).text() : session.query(sql, format);
      latenciesMs.push(performance.now() - now);
      sample.offer({ request, body });
    }
  }
  await Promise.all(chosen.map((session) => keepBusy(session, startedAt + 1000 * timed.seconds)));
  return { answers: sample.kept, latenciesMs, seconds: (performance.now() - startedAt) / 1000 };
}

process.on('message', (order: Order) => carryOut(order).then((done) => process.send?.(done)));
process.on('disconnect', () => {
  for (const session of sessions) session.close();
});
