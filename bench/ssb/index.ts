/** The Star Schema Benchmark, cube against scan: Cubehouse reads cubes, and ClickHouse reads the rows. */
import { join } from 'node:path';
import type { Session } from 'chdb';
import { present } from '#common';
import { checkAnswer, figure, geometricMean, median, printTable, timed } from '../measure.ts';
import { buildCube, type Cubehouse, startCubehouse } from '../systems.ts';
import { cubes } from './cubes.ts';
import { writeSsb } from './generate.ts';
import { loadClickHouse, loadCubehouse } from './load.ts';
import { queries, type SsbQuery } from './queries.ts';

interface Options {
  /** Where generated data is kept. */
  readonly home: string;
  readonly scratch: string;
  readonly scale: number;
  readonly only: RegExp;
}

interface Runs {
  readonly warmUp: number;
  readonly timed: number;
}

const runsOn = { cube: { warmUp: 50, timed: 101 }, flat: { warmUp: 2, timed: 5 }, star: { warmUp: 1, timed: 3 } };

/** The median time of each piece of work. They take turns, so that all meet the same noise. */
async function mediansOf(runs: Runs, works: readonly (() => Promise<unknown>)[]): Promise<number[]> {
  const times = works.map((): number[] => []);
  for (let run = 0; run < runs.warmUp + runs.timed; run++) {
    for (const [index, work] of works.entries()) times[index]?.push((await timed(work)).ms);
  }
  return times.map((all) => median(all.slice(runs.warmUp)));
}

/** At a small scale, the narrowest query can find no rows. */
function check(label: string, actual: string, expected: string): void {
  if (actual !== expected) checkAnswer(label, actual, expected);
}

async function buildCubes(cubehouse: Cubehouse, scale: number): Promise<void> {
  const numbers = async (sql: string) => (await cubehouse.send(sql)).trim().split('\t').map(Number);
  const [tableRows = 0, tableBytes = 0] = await numbers(
    `SELECT sumIf(rows, table = 'lineorder'), sum(bytes_on_disk) FROM system.parts`,
  );
  const line = (name: string, [rows = 0, bytes = 0, ms]: readonly number[]) => [
    name,
    rows.toLocaleString('en-US'),
    figure(bytes / 1e6),
    `${((100 * bytes) / tableBytes).toFixed(1)}%`,
    ms === undefined ? '' : figure(ms / 1000),
  ];
  const built = new Map<string, number[]>();
  for (const [name, definition] of Object.entries(cubes)) {
    const ms = await buildCube(cubehouse, name, definition);
    built.set(name, [
      ...(await numbers(`SELECT sum(rows), sum(bytes) FROM system.cuboids WHERE cube = '${name}'`)),
      ms,
    ]);
  }
  const totals = [...built.values()].reduce((sums, own) => sums.map((sum, index) => sum + present(own[index])));
  printTable(
    [`scale ${scale}`, 'rows', 'MB', 'of the tables', 'build, s'],
    [
      line('the tables', [tableRows, tableBytes]),
      ...[...built].map(([name, figures]) => line(`cube ${name}`, figures)),
      line('all cubes', totals),
    ],
  );
}

export async function benchSsb(session: Session, { home, scratch, scale, only }: Options): Promise<void> {
  const scan = async (sql: string) => (await session.queryAsync(sql, { format: 'TabSeparated' })).text();
  const chosen = queries.filter(({ name }) => only.test(name));
  const servers: Cubehouse[] = [];

  /** Gives a way to put a query to the cubes of that scale, which checks the answer and its route. */
  async function prepare(factor: number, database: string) {
    const files = await writeSsb(session, home, factor);
    await loadClickHouse(session, database, files);
    const answers = new Map<SsbQuery, string>();
    for (const query of chosen) answers.set(query, await scan(query.star));
    const cubehouse = await startCubehouse(join(scratch, database));
    servers.push(cubehouse);
    await loadCubehouse(cubehouse, files);
    await buildCubes(cubehouse, factor);
    return async (query: SsbQuery) => {
      const answer = await cubehouse.send(query.star);
      check(`Cubehouse, ${query.name} at scale ${factor},`, answer, present(answers.get(query)));
      if (cubehouse.route() !== 'cube') throw new Error(`${query.name} took the route ${cubehouse.route()}, not cube`);
      return answer;
    };
  }

  try {
    const asks = [await prepare(scale / 10, 'ssb_tenth'), await prepare(scale, 'ssb')] as const;
    const results = [];
    for (const query of chosen) {
      const { ms: first, value: answer } = await timed(() => asks[1](query));
      const [tenth = 0, cube = 0] = await mediansOf(
        runsOn.cube,
        asks.map((ask) => () => ask(query)),
      );
      const scanMs = async (form: 'star' | 'flat') => {
        const work = async () => check(`ClickHouse, ${query.name} ${form},`, await scan(query[form]), answer);
        return present((await mediansOf(runsOn[form], [work]))[0]);
      };
      const [star, flat] = [await scanMs('star'), await scanMs('flat')];
      const figures = [cube, star, flat, Math.min(star, flat) / cube, star / cube, tenth, cube / tenth, first];
      results.push({ name: query.name, figures });
    }
    const ratioColumns = [3, 4, 6];
    const shown = (figures: readonly number[]) =>
      figures.map(
        (value, column) =>
          value.toFixed(value < 10 ? 2 : value < 100 ? 1 : 0) + (ratioColumns.includes(column) ? 'x' : ''),
      );
    const header = [
      'cube',
      'star scan',
      'flat scan',
      'v better scan',
      'v star scan',
      'cube, a tenth of the rows',
      'cost of 10x the rows',
      'cube, first run',
    ];
    const all = results.map(({ figures }) => figures);
    const means = header.map((_, column) => geometricMean(all.map((figures) => present(figures[column]))));
    console.log(
      'Cube against scan: Cubehouse answers the star queries from cubes, through HTTP, with the result cache off. ' +
        'ClickHouse is embedded and scans the rows, with no pre-aggregate.',
    );
    printTable(
      [`scale ${scale}, median ms`, ...header],
      [...results.map(({ name, figures }) => [name, ...shown(figures)]), ['geometric mean', ...shown(means)]],
    );
  } finally {
    for (const server of servers) await server.close();
    await session.queryAsync('USE default');
  }
}
