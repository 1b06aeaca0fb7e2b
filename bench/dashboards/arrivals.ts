/** Small inserts at a steady pace, and the check of answers that were given meanwhile. */
import { setTimeout as sleep } from 'node:timers/promises';
import { present } from '#common';
import { randomOf } from '../../tests/support/random.ts';
import type { Reply } from '../load.ts';
import { isSameAnswer } from '../measure.ts';
import type { Cubehouse } from '../systems.ts';
import type { Domain, Query } from './panels.ts';
import type { Peer } from './peer.ts';
import { rawRows } from './sources.ts';
import { timeText } from './time.ts';

interface Insert {
  readonly id: number;
  readonly rows: readonly string[];
  readonly sentAt: number;
  readonly acknowledgedAt: number;
}

export const insertsPerSecond = 10;
export const rowsPerInsert = 100;

/** Does not wait for one insert before it sends the next. The rows are of the hour after the domain's end. */
export async function insertSteadily(cubehouse: Cubehouse, domain: Domain, seconds: number): Promise<Insert[]> {
  const { below, pick } = randomOf(1);
  async function insert(id: number): Promise<Insert> {
    const rows = Array.from({ length: rowsPerInsert }, () => {
      const [origin, destination] = pick(domain.routes);
      return `('${timeText(domain.end + below(3600))}', ${below(200) - 20}, ${100 + below(2000)}, '${origin}', '${destination}')`;
    });
    await sleep((1000 * id) / insertsPerSecond);
    const sentAt = performance.now();
    await cubehouse.send(`INSERT INTO flights VALUES ${rows.join(', ')}`);
    return { id, rows, sentAt, acknowledgedAt: performance.now() };
  }
  return Promise.all(Array.from({ length: Math.ceil(seconds * insertsPerSecond) }, (_, id) => insert(id)));
}

/** Which of the inserts that were under way a query can have seen. The likely sets come first. */
function* setsOf(open: readonly Insert[]): Generator<readonly Insert[]> {
  const byAcknowledgement = open.toSorted((a, b) => a.acknowledgedAt - b.acknowledgedAt);
  for (let count = 0; count <= open.length; count++) yield byAcknowledgement.slice(0, count);
  // Acknowledgements that left together can have been read in any order.
  const window = 6;
  for (let count = 0; count === 0 || count + window <= open.length; count++) {
    const next = byAcknowledgement.slice(count, count + window);
    for (let mask = 1; mask < 2 ** next.length; mask++)
      yield [...byAcknowledgement.slice(0, count), ...next.filter((_, place) => mask & (1 << place))];
  }
}

/** An answer must hold every insert acknowledged before it was asked for, and of those under way all or nothing. */
export async function checkAmidInserts(
  peer: Peer,
  inserts: readonly Insert[],
  queries: readonly Query[],
  replies: readonly Reply[],
): Promise<void> {
  await peer.query('CREATE TABLE arrivals ENGINE = Memory AS SELECT toUInt32(0) AS id, * FROM flights LIMIT 0');
  const values = inserts.flatMap(({ id, rows }) => rows.map((row) => `(${id}, ${row.slice(1)}`));
  await peer.query(`INSERT INTO arrivals VALUES ${values.join(', ')}`);
  const answerWith = (query: Query, seen: readonly Insert[]) => {
    const ids = `[${seen.map(({ id }) => id)}]`;
    return peer.query(
      query(rawRows(`(SELECT * FROM flights UNION ALL SELECT * EXCEPT id FROM arrivals WHERE has(${ids}, id))`)),
    );
  };

  async function check({ request, body, sentAt, receivedAt }: Reply): Promise<void> {
    const query = present(queries[request]);
    const certain = inserts.filter(({ acknowledgedAt }) => acknowledgedAt < sentAt);
    const open = inserts.filter((insert) => insert.sentAt < receivedAt && !certain.includes(insert));
    for (const set of setsOf(open)) if (isSameAnswer(body, await answerWith(query, [...certain, ...set]))) return;
    throw new Error(
      `Cubehouse gave a wrong answer to ${query(rawRows())}, after ${certain.length} inserts and amid ${open.length}:\n${body}`,
    );
  }
  for (const reply of replies) await check(reply);
}
