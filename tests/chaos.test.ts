/**
 * Real faults on real processes. Each fault strikes once, or with MINUTES again and again.
 * SEED fixes the schedule and the clients' choices, though not how they interleave.
 */
import { expect, onTestFinished, test } from 'vitest';
import { Client, definitionOf, totalsQuery } from './chaos/clients.ts';
import { type Fault, faultsOf } from './chaos/faults.ts';
import { brokenGuarantees } from './chaos/guarantees.ts';
import { History, tables } from './chaos/history.ts';
import { startRig } from './chaos/rig.ts';
import { canCluster, eventually } from './support/cluster.ts';
import { randomOf, seed } from './support/random.ts';

const runMs = Number(process.env.MINUTES ?? 0) * 60_000;
const actions = ['insert', 'insert', 'insert', 'transact', 'transact', 'read', 'read'] as const;

/** Every fault in each round, alone or with one of another target. */
function* scheduleOf(faults: readonly Fault[], random: ReturnType<typeof randomOf>): Generator<Fault[]> {
  const endMs = Date.now() + runMs;
  do {
    const left = [...faults];
    while (left.length > 0) {
      const [first] = left.splice(random.below(left.length), 1);
      const others = left.filter(({ target }) => target !== first.target);
      const second = others.length > 0 && random.chance(80) ? left.splice(left.indexOf(random.pick(others)), 1) : [];
      yield [first, ...second];
    }
  } while (Date.now() < endMs);
}

function tally(names: readonly string[]): Record<string, number> {
  const counts = {};
  for (const name of names.toSorted()) counts[name] = (counts[name] ?? 0) + 1;
  return counts;
}

test.skipIf(!canCluster)(`a cluster keeps its promises (seed ${seed})`, { timeout: runMs + 400_000 }, async () => {
  const rig = await startRig();
  const { cluster, processes } = rig;
  const servers = processes.server;
  for (const table of tables) await servers[0].query(definitionOf(table));

  const history = new History();
  const stopping = new AbortController();
  onTestFinished(() => stopping.abort());
  const clients = actions.map((action, index) =>
    new Client(history, servers, seed * 100 + index).repeat(action, stopping.signal),
  );
  const injected: string[] = [];
  for (const faults of scheduleOf(faultsOf(rig, randomOf(seed * 100 + 99)), randomOf(seed))) {
    const names = faults.map(({ name }) => name);
    if (runMs > 0) console.log(names.join(', with '));
    await Promise.all(faults.map((fault) => fault.inject()));
    injected.push(...names);
    const [writes, reads] = [history.acknowledged.length, history.reads.length];
    await eventually(() => {
      expect(history.acknowledged.length, `writes after ${names}`).toBeGreaterThan(writes + 3);
      expect(history.reads.length, `reads after ${names}`).toBeGreaterThan(reads + 1);
    }, 60_000);
  }
  const done = () => tally([...history.acknowledged, ...history.reads].map(({ kind }) => kind));
  await eventually(
    () => expect(Object.keys(done()), 'four kinds of insert, five of read, and transactions').toHaveLength(10),
    60_000,
  );
  stopping.abort();
  await Promise.all(clients);

  const last = new Client(history, servers, seed);
  for (const server of [0, 1]) {
    await eventually(async () => expect(await last.readFrom(server, tables, 0, false, server === 0)).toBe(true));
  }
  expect(brokenGuarantees(history)).toEqual({});

  const merges = rig.serverLogs().match(/"msg":"merged"/g)?.length;
  console.log({ faults: injected.length, merges, ...tally(history.writes.map(({ fate }) => fate)), ...done() });
  expect(merges).toBeGreaterThan(0);
  const explain = `EXPLAIN ${totalsQuery(['left'], 0)} SETTINGS min_rows_to_split = 0`;
  await eventually(async () => expect(await servers[0].query(explain)).toContain('Stages: two'));

  // The servers still run, so this does not count on their leases ending.
  await eventually(async () => {
    const live = Number(await servers[0].query('SELECT count() FROM system.parts'));
    expect((await cluster.storedParts()).length, 'nothing leaks').toBe(live);
    for (const server of servers)
      expect(await server.metric(/^cubehouse_queue_statements/), 'no place is held').toBe(0);
  }, 60_000);
  const { status, output } = cluster.maintain('check');
  expect([status, output], 'no live object is deleted').toEqual([0, expect.stringMatching(/^Checked .* no damage/)]);
});
