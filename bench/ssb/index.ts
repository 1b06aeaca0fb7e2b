/** The Star Schema Benchmark, cube against scan: Cubehouse reads cubes, and ClickHouse reads the rows. */
import { join } from 'node:path';
import type { Session } from 'chdb';
import { present } from '#common';
import { httpRequest, type Reply, runLoad } from '../load.ts';
import { checkAnswer, figure, geometricMean, median, printTable, timed } from '../measure.ts';
import { buildCube, type Cubehouse, startCubehouse } from '../systems.ts';
import { clickhouseLoad, loadCubehouse } from '../tables.ts';
import { cubes } from './cubes.ts';
import { writeFlatSsb, writeSsb } from './generate.ts';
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

/** The two scales take turns, so that both meet the same noise. The first round warms them up. */
const onCubes = { rounds: 4, runs: 250 };
const runsOn = { flat: { warmUp: 2, timed: 5 }, star: { warmUp: 1, timed: 3 } };

async function medianOf(runs: Runs, work: () => Promise<unknown>): Promise<number> {
  const times: number[] = [];
  for (let run = 0; run < runs.warmUp + runs.timed; run++) times.push((await timed(work)).ms);
  return median(times.slice(runs.warmUp));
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
    const tables = await writeSsb(session, home, factor);
    const both = [...tables, ...(await writeFlatSsb(session, home, factor))];
    for (const sql of [`CREATE DATABASE ${database}`, `USE ${database}`, ...both.flatMap(clickhouseLoad)])
      await scan(sql);
    const answers = new Map<SsbQuery, string>();
    for (const query of chosen) answers.set(query, await scan(query.star));
    const cubehouse = await startCubehouse(join(scratch, database));
    servers.push(cubehouse);
    await loadCubehouse(cubehouse, tables);
    await buildCubes(cubehouse, factor);
    // Node's own HTTP client would take longer than the query.
    return async (query: SsbQuery, runs: number) => {
      const replies: Reply[] = [];
      const requests = new Array<Buffer>(runs).fill(httpRequest(query.star, { use_result_cache: '0' }));
      const load = { url: cubehouse.url, requests, connections: 1, seconds: 60, isOnePass: true };
      const { latenciesMs } = await runLoad({ ...load, onReply: (reply) => replies.push(reply) });
      const answer = present(answers.get(query));
      for (const { body, route } of replies) {
        check(`Cubehouse, ${query.name} at scale ${factor},`, body, answer);
        if (route !== 'cube') throw new Error(`${query.name} took the route ${route}, not cube`);
      }
      return { latenciesMs, answer };
    };
  }

  try {
    const asks = [await prepare(scale / 10, 'ssb_tenth'), await prepare(scale, 'ssb')] as const;
    const firsts = [];
    for (const query of chosen) firsts.push(await asks[1](query, 1));
    // The first queries would otherwise pay for warming up the server's own code.
    for (const query of chosen) for (const ask of asks) await ask(query, onCubes.runs);
    const results = [];
    for (const [place, query] of chosen.entries()) {
      const {
        latenciesMs: [first = 0],
        answer,
      } = present(firsts[place]);
      const times = asks.map((): number[] => []);
      for (let round = 0; round < onCubes.rounds; round++) {
        for (const [index, ask] of asks.entries()) {
          const { latenciesMs } = await ask(query, onCubes.runs);
          if (round > 0) times[index]?.push(...latenciesMs);
        }
      }
      const [tenth = 0, cube = 0] = times.map(median);
      const scanMs = async (form: 'star' | 'flat') => {
        const work = async () => check(`ClickHouse, ${query.name} ${form},`, await scan(query[form]), answer);
        return medianOf(runsOn[form], work);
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
