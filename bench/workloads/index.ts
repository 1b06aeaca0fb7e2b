/** The field's benchmarks. The systems take turns, each newly started and alone on the machine. */
import { writeFile } from 'node:fs/promises';
import type { Session } from 'chdb';
import { present } from '#common';
import { isRightAnswer, type Judge } from './answers.ts';
import { type ChartRow, drawChart } from './chart.ts';
import { enter } from './contestants.ts';
import { type Kept, keep, systemNames } from './kept.ts';
import { benchLookups } from './lookups.ts';
import { type Passes, printQueries, printSummary, type Result, speedUps } from './report.ts';
import { timePass } from './timing.ts';
import { type Sources, tpchDataset, type Workload, workloads } from './workloads.ts';

export const workloadNames = [...(Object.keys(workloads) as (keyof typeof workloads)[]), 'lookups'] as const;

export interface WorkloadOptions extends Sources {
  readonly workloads: readonly (typeof workloadNames)[number][];
  readonly growth: boolean;
  readonly engine: boolean;
  /** The path of an SVG file to write. */
  readonly chart?: string;
}

/** DuckDB divides decimals as floats, where ClickHouse cuts the quotient short. */
const tolerances = { Cubehouse: 1e-9, DuckDB: 1e-2 };

/** A wrong answer of ours fails the run. The peers differ in places, such as in whether a sum wraps around. */
async function checkAnswers({ queries, settings }: Workload, dataset: Kept, passes: Passes): Promise<void> {
  const clickhouse = await enter('ClickHouse', dataset, settings);
  const judge: Judge = async (sql) => (await clickhouse.run({ name: 'check', sql })).body;
  try {
    for (const [at, { name, sql }] of queries.entries()) {
      const expected = present(passes.ClickHouse.timings[at]).warm.body;
      for (const system of ['Cubehouse', 'DuckDB'] as const) {
        const { first, warm } = present(passes[system].timings[at]);
        for (const body of new Set(system === 'Cubehouse' ? [first.body, warm.body] : [warm.body])) {
          if (await isRightAnswer(sql, body, expected, judge, tolerances[system])) continue;
          console.log(`${system}'s answer to ${name} differs from ClickHouse's on ${dataset.folder}.`);
          if (system === 'Cubehouse') process.exitCode = 1;
        }
      }
    }
  } finally {
    await clickhouse.close();
  }
}

export async function benchWorkloads(session: Session, scratch: string, only: RegExp, options: WorkloadOptions) {
  async function race(workload: Workload, share: number): Promise<Passes> {
    const dataset = await keep(session, workload.dataset(share));
    const own = { use_compiled_engine: options.engine ? '1' : '0' };
    const entries = [];
    for (const system of systemNames)
      entries.push([
        system,
        await timePass(await enter(system, dataset, workload.settings, own), workload.queries, share === 1),
      ]);
    const passes = Object.fromEntries(entries);
    await checkAnswers(workload, dataset, passes);
    return passes;
  }

  const chosen = options.workloads.flatMap((name) => (name === 'lookups' ? [] : workloads[name](options)));
  const results: Result[] = [];
  for (const whole of chosen) {
    const workload = { ...whole, queries: whole.queries.filter(({ name }) => only.test(name)) };
    const [title, names] = [workload.title, workload.queries.map(({ name }) => name)];
    const result = { title, names, full: await race(workload, 1) };
    printQueries(result);
    results.push(options.growth ? { ...result, tenth: await race(workload, 0.1) } : result);
  }
  const rows: ChartRow[] = results.map(({ title, full }) => ({
    title,
    speedUps: { ClickHouse: speedUps(full, 'ClickHouse'), DuckDB: speedUps(full, 'DuckDB') },
  }));
  if (results.length > 0) printSummary(results);
  if (options.workloads.includes('lookups'))
    rows.push(await benchLookups(await keep(session, tpchDataset(options)(1)), scratch));
  if (options.chart) await writeFile(options.chart, drawChart(rows));
}
