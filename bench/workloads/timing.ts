/** One system's pass over a workload: each query's first run in a new process, and then its warm runs. */
import { median } from '../measure.ts';
import type { Contestant, Run } from './contestants.ts';
import { lifetimePeakMegabytes, untilIdle } from './processes.ts';
import type { Query } from './workloads.ts';

export interface Timing {
  readonly first: Run;
  /** The last of the warm runs, with their median time. */
  readonly warm: Run;
  /** How long the system went on working after it had answered. */
  readonly afterMs: number;
}

export interface Pass {
  /** One for each query. */
  readonly timings: readonly Timing[];
  readonly peakMegabytes: number;
  /** The same again, with a peer's columns decompressed in memory. */
  readonly inMemory?: Pass;
}

/** A long query varies little, and needs no warming up beyond its first run. */
const warmRuns = { min: 3, max: 15, msWanted: 150, longMs: 1000 };

async function timeQuery({ pid, run }: Contestant, query: Query, msToBeat = Number.POSITIVE_INFINITY): Promise<Timing> {
  const first = await run(query);
  // Only Cubehouse, which names a route, loads columns after a query.
  const settle = () => (first.route ? untilIdle(pid) : 0);
  let afterMs = await settle();
  let last = await run(query);
  afterMs += await settle();
  if (last.ms > 1.2 * msToBeat + 2) return { first, warm: last, afterMs };
  const times = last.ms > warmRuns.longMs && afterMs === 0 ? [last.ms] : [];
  const isEnough = () =>
    times.length >= warmRuns.max ||
    (times.length > 0 && times.every((ms) => ms > warmRuns.longMs)) ||
    (times.length >= warmRuns.min && times.reduce((sum, ms) => sum + ms) >= warmRuns.msWanted);
  while (!isEnough()) {
    last = await run(query);
    times.push(last.ms);
  }
  return { first, warm: { ...last, ms: median(times) }, afterMs };
}

async function timeAll(contestant: Contestant, queries: readonly Query[], toBeat?: Pass): Promise<Pass> {
  const timings = [];
  for (const [at, query] of queries.entries())
    timings.push(await timeQuery(contestant, query, toBeat?.timings[at]?.warm.ms));
  return { timings, peakMegabytes: lifetimePeakMegabytes(contestant.pid) };
}

/** Closes the contestant. */
export async function timePass(contestant: Contestant, queries: readonly Query[], triesMemory: boolean): Promise<Pass> {
  try {
    const pass = await timeAll(contestant, queries);
    if (!triesMemory || !contestant.holdInMemory) return pass;
    await contestant.holdInMemory();
    return { ...pass, inMemory: await timeAll(contestant, queries, pass) };
  } finally {
    await contestant.close();
  }
}
