/** Durable inserts of one row each, from many clients and from one, beside embedded ClickHouse. */
import { join } from 'node:path';
import type { Session } from 'chdb';
import { present } from '#common';
import { httpRequest, runLoad, type Throughput } from './load.ts';
import { checkAnswer, figure, percentile, perSecond, printTable } from './measure.ts';
import { PeerProcess } from './peers.ts';
import { type Cubehouse, startCubehouse } from './systems.ts';

const clients = 64;
const seconds = { warmUp: 1, trial: 1, timed: 4, lone: 1 };
const rowsMax = 200_000;
const formats = ['Values', 'JSONEachRow', 'CSV'] as const;
type Format = (typeof formats)[number];

const definition = `(id UInt64, time DateTime, user UInt32, kind LowCardinality(String), page String, amount Float64)
  ENGINE = MergeTree ORDER BY (kind, time)`;
const durable = 'SETTINGS fsync_after_insert = 1, fsync_part_directory = 1';
const events = (count: number) => `SELECT number AS id, toDateTime(1700000000 + intDiv(number, 100), 'UTC') AS time,
  toUInt32(cityHash64(number) % 100000) AS user, ['view', 'click', 'buy'][1 + user % 3] AS kind,
  concat('/items/', hex(cityHash64(user))) AS page, user / 4 AS amount FROM numbers(${count})`;
const digest = (source: string) =>
  `SELECT count(), sum(cityHash64(id, toUInt32(time), user, kind, page, amount)) FROM ${source}`;
const anew = (settings = '') => ['DROP TABLE IF EXISTS events SYNC', `CREATE TABLE events ${definition} ${settings}`];

interface SetUp {
  readonly name: string;
  readonly settings: string;
  readonly sessions: number;
  /** Rows in each statement. */
  readonly rows: number;
}

const plain = (sessions: number): SetUp => ({
  name: `plain inserts, ${sessions} at a time`,
  settings: 'async_insert = 0, input_format_parallel_parsing = 0',
  sessions,
  rows: 1,
});
const asynchronous: SetUp = {
  name: `async_insert, ${clients} at a time`,
  settings: 'async_insert = 1, wait_for_async_insert = 1, async_insert_busy_timeout_max_ms = 10',
  sessions: clients,
  rows: 1,
};
const setUps = [plain(2), plain(4), plain(16), plain(clients), asynchronous];
/** Not a way to serve single rows, but the most that a queue of inserts in front of ClickHouse could reach. */
const batched: SetUp = { ...plain(1), name: `given ${clients} rows in each statement`, rows: clients };

class Bench {
  readonly #session: Session;
  readonly #format: Format;
  readonly #rows: readonly string[];

  constructor(session: Session, format: Format) {
    this.#session = session;
    this.#format = format;
    const text = session.query(`SELECT formatRowNoNewline('${format}', *) FROM (${events(rowsMax)})`, 'TSVRaw');
    this.#rows = text.trimEnd().split('\n');
  }

  async onCubehouse(cubehouse: Cubehouse, connections: number, seconds: number): Promise<Throughput> {
    for (const sql of anew()) await cubehouse.send(sql);
    const requests = this.#rows.map((row) =>
      this.#format === 'Values'
        ? httpRequest(`INSERT INTO events VALUES ${row}`, {})
        : httpRequest(`${row}\n`, { query: `INSERT INTO events FORMAT ${this.#format}` }),
    );
    const result = await runLoad({ url: cubehouse.url, requests, connections, seconds, isOnePass: true });
    if (result.errors > 0) throw new Error(`${result.errors} inserts failed`);
    this.#check('Cubehouse', await cubehouse.send(digest('events')), result.latenciesMs.length);
    return result;
  }

  async onPeer(peer: PeerProcess, setUp: SetUp, seconds: number): Promise<Throughput> {
    const { settings, sessions, rows } = setUp;
    const setup = `SET ${settings}`;
    const queries = Array.from({ length: Math.min(rowsMax / rows, 10_000 * seconds) }, (_, index) => {
      return `INSERT INTO events FORMAT ${this.#format} ${this.#rows.slice(index * rows, (index + 1) * rows).join('\n')}`;
    });
    await peer.ask({ setup, queries: anew(durable) });
    const done = await peer.ask({ setup, queries, timed: { sessions, seconds } });
    const { answers } = await peer.ask({ setup, queries: [digest('events'), 'DROP TABLE events SYNC'] });
    this.#check('ClickHouse', present(answers[0]).body, rows * done.latenciesMs.length);
    return { ...done, latenciesMs: done.latenciesMs.flatMap((ms) => Array<number>(rows).fill(ms)) };
  }

  /** Rows are sent in order and every answer is waited for, so the acknowledged ones are the first. */
  #check(system: string, stored: string, acknowledged: number): void {
    const expected = this.#session.query(digest(`(${events(acknowledged)})`), 'TabSeparated');
    checkAnswer(`${system}, after inserts in ${this.#format},`, stored, expected);
  }
}

const cells = (result: Throughput) => [
  perSecond(result).toFixed(0),
  ...[0.5, 0.9, 0.99, 1].map((level) => figure(percentile(result.latenciesMs, level))),
];

export async function benchInserts(session: Session, scratch: string): Promise<void> {
  const cubehouse = await startCubehouse(join(scratch, 'inserts'), ['serve'], { CUBEHOUSE_MERGES: undefined });
  const peer = new PeerProcess('ClickHouse', join(scratch, 'inserts-peer'));
  const rows: string[][] = [];
  try {
    for (const format of formats) {
      const bench = new Bench(session, format);
      const trials: { setUp: SetUp; rate: number }[] = [];
      for (const setUp of setUps)
        trials.push({ setUp, rate: perSecond(await bench.onPeer(peer, setUp, seconds.trial)) });
      const rates = trials.map(({ setUp, rate }) => `${setUp.name}: ${rate.toFixed(0)}`);
      console.log(`ClickHouse's trials with ${format}, in rows a second. ${rates.join('; ')}.`);
      const best = trials.reduce((a, b) => (b.rate > a.rate ? b : a)).setUp;

      const theirs = await bench.onPeer(peer, best, seconds.timed);
      const bound = await bench.onPeer(peer, batched, seconds.trial);
      const theirLone = await bench.onPeer(peer, plain(1), seconds.lone);
      await bench.onCubehouse(cubehouse, clients, seconds.warmUp);
      const ours = await bench.onCubehouse(cubehouse, clients, seconds.timed);
      const ourLone = await bench.onCubehouse(cubehouse, 1, seconds.lone);
      await cubehouse.send('DROP TABLE events');
      const ratio = (a: Throughput, b: Throughput) => `${(perSecond(a) / perSecond(b)).toFixed(2)}x`;
      rows.push(
        [`${format}: Cubehouse, ${clients} clients`, ...cells(ours), ratio(ours, theirs)],
        [`${format}: ClickHouse, ${best.name}`, ...cells(theirs), ''],
        [`${format}: ClickHouse, ${batched.name}`, ...cells(bound), ''],
        [`${format}: Cubehouse, one client`, ...cells(ourLone), ratio(ourLone, theirLone)],
        [`${format}: ClickHouse, one client`, ...cells(theirLone), ''],
      );
    }
  } finally {
    await peer.close();
    await cubehouse.close();
  }
  console.log(
    'Both sync each insert before they answer, and merge. Embedded ClickHouse has no HTTP, and no queue behind async_insert.',
  );
  printTable(['inserts of one row', 'rows/s', 'p50 ms', 'p90', 'p99', 'max', 'v ClickHouse'], rows);
}
