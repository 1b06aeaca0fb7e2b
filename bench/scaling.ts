/** Two read workers of one thread each against one, in a real cluster. */
import { join } from 'node:path';
import { memoize } from '#common';
import { type Files, queries } from './flights.ts';
import { checkAnswer, figure, geometricMean, median, printTable, timed } from './measure.ts';
import { startCubehouse } from './systems.ts';

/** One thread scans the usual table in a few milliseconds, which would measure little but the second stage. */
const loads = 10;
const warmUpRuns = 4;
const timedRuns = 5;

export async function benchScaling(files: Files, directory: string, only: RegExp): Promise<void> {
  const chosen = queries.filter(({ name }) => only.test(name));
  const answers = new Map<string, string>();
  async function timesWith(workers: number): Promise<number[]> {
    const command = ['cluster', '--read-workers', String(workers)];
    const cluster = await startCubehouse(join(directory, 'cluster'), command, { CUBEHOUSE_THREADS: '1' });
    try {
      if (workers === 1) {
        await cluster.create('flights');
        for (let load = 0; load < loads; load++) await cluster.load('flights', files.parquet, 'Parquet');
      }
      const medians: number[] = [];
      for (const query of chosen) {
        const times: number[] = [];
        for (let run = 0; run < warmUpRuns + timedRuns; run++) {
          const { ms, value } = await timed(() => cluster.query(query));
          checkAnswer(
            `${workers} workers, ${query.name},`,
            value,
            memoize(answers, query.name, () => value),
          );
          times.push(ms);
        }
        medians.push(median(times.slice(warmUpRuns)));
      }
      return medians;
    } finally {
      await cluster.close();
    }
  }

  const [one, two] = [await timesWith(1), await timesWith(2)];
  const speedUps = one.map((ms, index) => ms / (two[index] ?? Number.NaN));
  printTable(
    [`query, ${loads} times the rows, ms`, 'one worker', 'two workers', 'speed-up'],
    chosen.map(({ name }, index) => [
      name,
      figure(one[index] ?? 0),
      figure(two[index] ?? 0),
      `${speedUps[index]?.toFixed(2)}x`,
    ]),
  );
  const total = (times: readonly number[]) => times.reduce((sum, ms) => sum + ms, 0);
  console.log(
    `Geometric mean: ${geometricMean(speedUps).toFixed(2)}x. By total time: ${(total(one) / total(two)).toFixed(2)}x.`,
  );
}
