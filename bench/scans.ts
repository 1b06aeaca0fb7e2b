import { present } from '#common';
import { queries } from './flights.ts';
import { checkAnswer, figure, geometricMean, median, printTable, timed } from './measure.ts';
import type { Cubehouse, System } from './systems.ts';

interface Timing {
  readonly first: number;
  readonly warm: number;
}

const warmUpRuns = 3;
const timedRuns = 9;

/** Times each query on each system in turn, and checks every answer against ClickHouse's. */
export async function benchScans(
  cubehouse: Cubehouse,
  clickhouse: System,
  duckdb: System,
  only: RegExp,
): Promise<void> {
  const results: { name: string; route: string; ours: Timing; theirs: Timing; duck: Timing }[] = [];
  for (const query of queries.filter(({ name }) => only.test(name))) {
    let expected: string | undefined;
    const measure = async (system: System) => {
      const times: number[] = [];
      for (let run = 0; run < warmUpRuns + timedRuns; run++) {
        const { ms, value } = await timed(() => system.query(query));
        expected ??= value;
        checkAnswer(`${system.name}, ${query.name},`, value, expected);
        times.push(ms);
      }
      return { first: present(times[0]), warm: median(times.slice(warmUpRuns)) };
    };
    const theirs = await measure(clickhouse);
    const ours = await measure(cubehouse);
    results.push({ name: query.name, route: cubehouse.route(), ours, theirs, duck: await measure(duckdb) });
  }

  const speedUps = (peer: 'theirs' | 'duck') => results.map((result) => result[peer].warm / result.ours.warm);
  const times = (factor: number | undefined) => `${factor?.toFixed(2)}x`;
  printTable(
    [
      'query, warm ms',
      'route',
      'Cubehouse',
      'ClickHouse',
      'DuckDB',
      'v ClickHouse',
      'v DuckDB',
      'first: Cubehouse',
      'ClickHouse',
      'DuckDB',
    ],
    results.map(({ name, route, ours, theirs, duck }, index) => [
      name,
      route,
      ...[ours.warm, theirs.warm, duck.warm].map(figure),
      times(speedUps('theirs')[index]),
      times(speedUps('duck')[index]),
      ...[ours.first, theirs.first, duck.first].map(figure),
    ]),
  );
  console.log(
    `Geometric mean: ${times(geometricMean(speedUps('theirs')))} ClickHouse, ${times(geometricMean(speedUps('duck')))} DuckDB.`,
  );
  console.log(`Worst against ClickHouse: ${times(Math.min(...speedUps('theirs')))}.`);
}
