/** One system's pass over a workload: each query's first run in a new process, and then its warm runs. */
import { present } from '#common';
import { median } from '../measure.ts';
import type { Contestant, Run } from './contestants.ts';
import { lifetimePeakMegabytes, untilIdle } from './processes.ts';
import type { Query } from './workloads.ts';

export interface Timing {
  readonly first: Run;
  /** The median of the three runs after the first. */
  readonly earlyMs: number;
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

interface Repeats {
  readonly min: number;
  readonly max: number;
  /** Past `min`, they end after this long. */
  readonly ms: number;
}

/** ClickHouse compiles a query at its fourth run. Cubehouse builds what a join needs over its first dozen. */
const warmUps = { peer: { min: 1, max: 3, ms: 100 }, cubehouse: { min: 3, max: 14, ms: 1500 } };
const timedRuns = { min: 3, max: 15, ms: 100 };
/** A query that takes longer varies little, so fewer runs will do. */
const longMs = 400;

async function repeat(run: () => Promise<Run>, { min, max, ms }: Repeats): Promise<Run[]> {
  const runs: Run[] = [];
  for (let spentMs = 0; runs.length < min || (runs.length < max && spentMs < ms); spentMs += present(runs.at(-1)).ms)
    runs.push(await run());
  return runs;
}

const middleOf = (runs: readonly Run[]): Run => ({ ...present(runs.at(-1)), ms: median(runs.map(({ ms }) => ms)) });

async function timeQuery({ pid, run }: Contestant, query: Query, msToBeat = Number.POSITIVE_INFINITY): Promise<Timing> {
  const again = () => run(query);
  const first = await again();
  // Only Cubehouse names a route, and works on after it has answered.
  const settle = () => (first.route ? untilIdle(pid) : 0);
  let afterMs = await settle();
  const early = await repeat(again, first.route ? warmUps.cubehouse : warmUps.peer);
  afterMs += await settle();
  const [last, earlyMs] = [present(early.at(-1)), middleOf(early.slice(0, 3)).ms];
  if (early.every(({ ms }) => ms > 1.3 * msToBeat + 2)) return { first, earlyMs, warm: last, afterMs };
  const runs = await repeat(again, last.ms > longMs ? { ...timedRuns, min: 1 } : timedRuns);
  // Of two long runs, the faster counts.
  const warm = runs.length === 1 && last.ms < middleOf(runs).ms ? last : middleOf(runs);
  return { first, earlyMs, warm, afterMs };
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
