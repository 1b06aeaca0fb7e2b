/** Queries a second for rows by their sort key, in TPC-H's two large tables. The keys come in a random order. */
import { cp } from 'node:fs/promises';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { present } from '#common';
import { httpRequest, type Reply, runLoad } from '../load.ts';
import { perSecond, printTable } from '../measure.ts';
import { askAll, type Done, PeerProcess } from '../peers.ts';
import { Sample } from '../sample.ts';
import { duckdbInMemory } from '../tables.ts';
import { isRightAnswer, type Judge } from './answers.ts';
import type { ChartRow } from './chart.ts';
import { clickhouseSetup, noShortcuts, serveKept } from './contestants.ts';
import { type Kept, pathOf, systemNames } from './kept.ts';
import { untilIdle } from './processes.ts';
import { ratio } from './report.ts';

const kinds = [
  { name: 'an order', text: 'SELECT * FROM orders WHERE o_orderkey =' },
  {
    name: "an order's lines",
    text: 'SELECT l_linenumber, l_partkey, l_quantity, l_extendedprice, l_shipdate FROM lineitem WHERE l_orderkey =',
  },
];
const clientCounts = [1, 16];
const keyCount = 100_000;
const answersChecked = 20;
const seconds = { trial: 0.4, timed: 2 };
const cores = availableParallelism();

type Attempt = (queries: readonly string[], seconds: number) => Promise<Done>;

/** The ways in which a system can serve that many clients. */
type Setups = (clients: number) => readonly Attempt[];

const inProcesses =
  (peers: readonly PeerProcess[], sessions: number, setup: string): Attempt =>
  (queries, seconds) =>
    askAll(peers, { setup, queries, timed: { sessions, seconds } }, answersChecked);

/** Each of these spares a small query some planning or unpacking, or may. */
const clickhouseSettings = ['0', '1'].flatMap((analyzer) =>
  ['0', '1'].map((prewhere) =>
    clickhouseSetup({
      max_threads: '1',
      use_uncompressed_cache: '1',
      enable_analyzer: analyzer,
      optimize_move_to_prewhere: prewhere,
    }),
  ),
);

const overHttp =
  (url: string, connections: number): Attempt =>
  async (queries, seconds) => {
    const sample = new Sample<Reply>();
    const requests = queries.map((sql) => httpRequest(sql, noShortcuts));
    const result = await runLoad({ url, requests, connections, seconds, onReply: (reply) => sample.offer(reply) });
    if (result.errors > 0) throw new Error(`${result.errors} lookups failed`);
    return { ...result, answers: sample.kept.slice(0, answersChecked) };
  };

/** Short trials choose the setup, and warm the system up. They go through the keys from the other end. */
async function bestRate(
  attempts: readonly Attempt[],
  queries: readonly string[],
  settle: () => Promise<unknown>,
  judge: Judge,
) {
  const rates: number[] = [];
  for (const attempt of attempts) rates.push(perSecond(await attempt(queries.toReversed(), seconds.trial)));
  const best = present(attempts[rates.indexOf(Math.max(...rates))]);
  await settle();
  await best(queries.toReversed(), seconds.trial);
  const done = await best(queries, seconds.timed);
  for (const { request, body } of done.answers) {
    const sql = present(queries[request]);
    if (body === '' || !(await isRightAnswer(sql, body, await judge(sql), judge)))
      throw new Error(`A wrong answer to ${sql}: ${body}`);
  }
  return perSecond(done);
}

export async function benchLookups(dataset: Kept, scratch: string): Promise<ChartRow> {
  // A process has its folder to itself.
  const copies = Array.from({ length: cores - 1 }, (_, index) => join(scratch, `lookups-${index}`));
  for (const copy of copies) await cp(pathOf(dataset, 'ClickHouse'), copy, { recursive: true, verbatimSymlinks: true });
  const clickhouses = [pathOf(dataset, 'ClickHouse'), ...copies].map((path) => new PeerProcess('ClickHouse', path));
  const duckdb = new PeerProcess('DuckDB', pathOf(dataset, 'DuckDB'));
  const cubehouse = await serveKept(dataset);
  const judge: Judge = async (sql) => {
    const { answers } = await present(clickhouses[0]).ask({ setup: 'SET enable_analyzer = 1', queries: [sql] });
    return present(answers[0]).body;
  };
  const setups: Record<(typeof systemNames)[number], Setups> = {
    Cubehouse: (clients) => [overHttp(cubehouse.url, clients)],
    ClickHouse: (clients) =>
      clickhouseSettings.flatMap((setup) =>
        clients === 1
          ? inProcesses(clickhouses.slice(0, 1), 1, setup)
          : [1, 2].map((sessions) => inProcesses(clickhouses, sessions, setup)),
      ),
    DuckDB: (clients) =>
      (clients === 1 ? [1] : [cores, clients]).flatMap((sessions) =>
        [1, cores].map((threads) => inProcesses([duckdb], sessions, `USE hot; SET threads = ${threads}`)),
      ),
  };
  try {
    const indexes = [
      'CREATE INDEX by_order ON hot.orders (o_orderkey)',
      'CREATE INDEX by_line ON hot.lineitem (l_orderkey)',
    ];
    await duckdb.ask({ queries: [...duckdbInMemory(dataset.tables), ...indexes] });
    const keys = (await judge(`SELECT o_orderkey FROM orders ORDER BY intHash64(o_orderkey) LIMIT ${keyCount}`))
      .trim()
      .split('\n');
    const rows = [];
    for (const { name, text } of kinds) {
      const queries = keys.map((key) => `${text} ${key}`);
      for (const clients of clientCounts) {
        const rates = [];
        for (const system of systemNames)
          rates.push(await bestRate(setups[system](clients), queries, () => untilIdle(cubehouse.pid), judge));
        const [ours = 0, clickhouse = 0, duck = 0] = rates;
        rows.push({ label: `${name}, ${clients} at once`, rates, ClickHouse: ours / clickhouse, DuckDB: ours / duck });
      }
    }
    printTable(
      ['lookups a second', ...systemNames, 'v ClickHouse', 'v DuckDB'],
      rows.map((row) => [
        row.label,
        ...row.rates.map((rate) => rate.toFixed(0)),
        ratio(row.ClickHouse),
        ratio(row.DuckDB),
      ]),
    );
    const speedUps = { ClickHouse: rows.map((row) => row.ClickHouse), DuckDB: rows.map((row) => row.DuckDB) };
    return { title: 'Lookups by sort key', speedUps };
  } finally {
    await Promise.all([cubehouse, duckdb, ...clickhouses].map((system) => system.close()));
  }
}
