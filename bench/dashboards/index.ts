/** Many small queries at once: Cubehouse on a cube, and ClickHouse on what its user would make by hand. */
import { join } from 'node:path';
import { present } from '#common';
import type { Files } from '../flights.ts';
import { httpRequest, type Reply, runLoad, type Throughput } from '../load.ts';
import { figure, percentile, perSecond, printTable } from '../measure.ts';
import { Sample } from '../sample.ts';
import { buildCube, type Cubehouse, startCubehouse } from '../systems.ts';
import { checkAmidInserts, insertSteadily, insertsPerSecond, rowsPerInsert } from './arrivals.ts';
import { type Domain, drawQueries, type Mix, type Query } from './panels.ts';
import { describeSetup, Peer, type Setup } from './peer.ts';
import { cubes, projections, raw, rollups, type Source } from './sources.ts';

interface Section {
  readonly label: string;
  readonly mix: Mix;
  readonly connections: number;
  readonly isCluster?: boolean;
  readonly hasInserts?: boolean;
  /** A few queries are repeated, and both systems cache results. */
  readonly isCached?: boolean;
  /** A shared machine's speed drifts, so the two systems take this many turns. */
  readonly turns?: number;
}

/** In the order in which they run. Inserts change the table, so they are the last on their server. */
export const sections = {
  single: { label: 'one process', mix: 'dashboard', connections: 32, turns: 5 },
  crowd: { label: 'one process', mix: 'dashboard', connections: 1000 },
  grafana: { label: 'ranges that cut through hours', mix: 'grafana', connections: 32 },
  cache: { label: 'result cache on, every query a repeat', mix: 'dashboard', connections: 32, isCached: true },
  states: { label: 'distinct counts and percentiles', mix: 'states', connections: 32 },
  inserts: { label: 'during inserts', mix: 'dashboard', connections: 1000, hasInserts: true },
  cluster: { label: 'cluster', mix: 'dashboard', connections: 32, isCluster: true },
} satisfies Record<string, Section>;

export interface DashboardOptions {
  readonly seconds: number;
  readonly sections: readonly string[];
}

/** Enough are drawn for these rates. Beyond them queries repeat, which the table shows. */
const ratesMax = { cubehouse: 20_000, clickhouse: 3000 };
const cachedQueries = 140;
const firstPassSecondsMax = 60;
const checkedAmidInsertsMax = 100;
/** As shares of the timed run. */
const [warmUpShare, trialShare] = [0.5, 0.125];

const sourcesFor: Record<Mix, readonly Source[]> = {
  dashboard: [projections, ...rollups],
  grafana: [raw, ...rollups],
  states: [projections, ...rollups],
};

async function domainOf(peer: Peer): Promise<Domain> {
  const rows = async (sql: string) => (await peer.query(sql)).trim().split('\n');
  const routes = await rows('SELECT DISTINCT origin, destination FROM flights ORDER BY ALL');
  const [start = 0, end = 0] = await rows(
    'SELECT toUInt32(arrayJoin([toStartOfDay(min(date)), toStartOfDay(max(date)) + INTERVAL 1 DAY])) FROM flights',
  ).then((lines) => lines.map(Number));
  return { routes: routes.map((line) => line.split('\t') as [string, string]), start, end };
}

const latencies = ({ latenciesMs }: Throughput) =>
  [0.5, 0.99, 1].map((level) => figure(percentile(latenciesMs, level)));

class Bench {
  readonly #peer: Peer;
  readonly #domain: Domain;
  readonly #seconds: number;
  readonly #ours: string[][] = [];
  readonly #theirs: string[][] = [];
  readonly #trials: string[][] = [];
  readonly #peerSetups = new Map<string, Setup>();
  #seed = 0;

  constructor(peer: Peer, domain: Domain, seconds: number) {
    this.#peer = peer;
    this.#domain = domain;
    this.#seconds = seconds;
  }

  async measure(cubehouse: Cubehouse, section: Section): Promise<void> {
    const peerRate = section.hasInserts ? undefined : await this.#peerRate(section);
    const { connections, isCached, hasInserts } = section;
    const prepare = (seconds: number) => {
      const queries = this.#draw(section, seconds * ratesMax.cubehouse);
      const requests = queries.map((query) => httpRequest(query(raw), { use_result_cache: isCached ? '1' : '0' }));
      return { url: cubehouse.url, connections, seconds, requests, queries };
    };
    const load = prepare(this.#seconds);
    const warmUp = prepare(warmUpShare * this.#seconds);
    // Each shape is compiled, each column loaded and each repeated result cached, however long that takes.
    const requests = warmUp.requests.slice(0, cachedQueries);
    await runLoad({ ...warmUp, requests, connections: 2, seconds: firstPassSecondsMax, isOnePass: true });
    await runLoad(warmUp);

    const [sample, route] = [new Sample<Reply>(), isCached ? 'cache' : 'cube'];
    const faults: Reply[] = [];
    function onReply(reply: Reply) {
      if (reply.status === 200) sample.offer(reply);
      if (reply.status !== 200 || reply.route !== route) faults.push(reply);
    }
    const [result, inserts] = await Promise.all([
      runLoad({ ...load, onReply }),
      hasInserts ? insertSteadily(cubehouse, this.#domain, this.#seconds) : [],
    ]);

    const label = `${section.label}, ${connections.toLocaleString('en-US')} connections`;
    const checked = hasInserts ? sample.kept.slice(0, checkedAmidInsertsMax) : sample.kept;
    if (hasInserts) {
      await checkAmidInserts(this.#peer, inserts, load.queries, checked);
      const waits = inserts.map(({ sentAt, acknowledgedAt }) => acknowledgedAt - sentAt);
      console.log(
        `${insertsPerSecond} inserts a second of ${rowsPerInsert} rows, all within every query's range, with merges on: ` +
          `acknowledged in ${figure(percentile(waits, 0.5))} ms by the median, and ${figure(percentile(waits, 1))} ms at most.`,
      );
    } else await this.#peer.check('Cubehouse', load.queries, checked);
    const [fault] = faults;
    if (fault) {
      process.exitCode = 1;
      console.log(
        `FAIL ${label}: status ${fault.status}, route ${fault.route}, for ${load.queries[fault.request]?.(raw)}`,
      );
      if (fault.status !== 200) console.log(fault.body);
    }

    const sent = result.latenciesMs.length + result.errors;
    const distinct = new Set(load.requests.slice(0, sent).map(String)).size;
    const percent = (share: number) => `${(100 * share).toFixed(0)}%`;
    this.#ours.push([
      label,
      perSecond(result).toFixed(0),
      peerRate?.toFixed(0) ?? '',
      peerRate ? `${(perSecond(result) / peerRate).toFixed(1)}x` : '',
      ...latencies(result),
      ...[result.errors, faults.length - result.errors, checked.length].map(String),
      ...[1 - distinct / sent, result.ownCpu].map(percent),
    ]);
  }

  print(): void {
    const times = ['p50 ms', 'p99', 'max'];
    printTable(
      [
        'Cubehouse, through HTTP',
        'queries/s',
        "ClickHouse's",
        'v ClickHouse',
        ...times,
        'errors',
        'other route',
        'checked',
        'repeats',
        "client's CPU",
      ],
      this.#ours,
    );
    if (this.#theirs.length === 0) return;
    console.log('ClickHouse is embedded, so it pays for no network and no client. Its queries are rewritten by hand.');
    printTable(['ClickHouse at its best', 'queries/s', ...times, 'setup'], this.#theirs);
    if (this.#trials.length > 0)
      printTable(["ClickHouse's short trials on the dashboard mix", 'queries/s'], this.#trials);
  }

  /** No two runs get the same filter values, unless repeats are their point. */
  #draw({ mix, isCached, hasInserts }: Section, count: number): Query[] {
    if (isCached) return drawQueries(mix, this.#domain, 0, cachedQueries);
    const domain = { ...this.#domain, ...(hasInserts && { through: this.#domain.end }) };
    return drawQueries(mix, domain, ++this.#seed, Math.ceil(count));
  }

  async #peerRate(section: Section): Promise<number> {
    const { mix, isCached = false } = section;
    const name = isCached ? 'cached results' : mix;
    const draw = (seconds: number) => this.#draw(section, seconds * ratesMax.clickhouse);
    const cached = (setup: Setup) =>
      isCached ? { ...setup, settings: { ...setup.settings, use_query_cache: 1 } } : setup;
    const runWarm = async (setup: Setup, seconds: number, queries = draw(seconds)) => {
      await this.#peer.run(cached(setup), draw(seconds), seconds * warmUpShare);
      return this.#peer.run(cached(setup), queries, seconds);
    };
    const known = this.#peerSetups.get(name);
    const best = known ?? (await this.#tune(name, mix, (setup) => runWarm(setup, trialShare * this.#seconds)));
    const queries = draw(this.#seconds);
    const result = await runWarm(best, this.#seconds, queries);
    await this.#peer.check('ClickHouse', queries, result.answers);
    if (!known)
      this.#theirs.push([name, perSecond(result).toFixed(0), ...latencies(result), describeSetup(cached(best))]);
    return perSecond(result);
  }

  async #tune(name: string, mix: Mix, trial: Parameters<Peer['tune']>[1]): Promise<Setup> {
    const trials = await this.#peer.tune(sourcesFor[mix], trial, this.#peerSetups.get('dashboard'));
    if (name === 'dashboard')
      this.#trials.push(...trials.map(({ setup, rate }) => [describeSetup(setup), rate.toFixed(0)]));
    const { setup } = present(trials[0]);
    this.#peerSetups.set(name, setup);
    return setup;
  }
}

async function addCube(cubehouse: Cubehouse, name: keyof typeof cubes): Promise<void> {
  console.log(`The cube ${name} was built in ${figure((await buildCube(cubehouse, name, cubes[name])) / 1000)} s.`);
}

export async function benchDashboards(files: Files, directory: string, options: DashboardOptions): Promise<void> {
  const chosen = Object.entries<Section>(sections).flatMap(([name, it]) => (options.sections.includes(name) ? it : []));
  const peer = await Peer.open(directory, files.parquet);
  try {
    const bench = new Bench(peer, await domainOf(peer), options.seconds);
    for (const command of ['serve', 'cluster']) {
      const own = chosen.filter(({ isCluster = false }) => isCluster === (command === 'cluster'));
      if (own.length === 0) continue;
      // Every default stands, merges too. A cluster is etcd, MinIO, a server, two read workers and a write worker.
      const cubehouse = await startCubehouse(join(directory, `dashboards-${command}`), [command], {
        CUBEHOUSE_MERGES: undefined,
      });
      try {
        await cubehouse.create('flights');
        await cubehouse.load('flights', files.parquet, 'Parquet');
        await cubehouse.settle();
        await addCube(cubehouse, 'traffic');
        for (const section of own) {
          if (section.mix === 'states') await addCube(cubehouse, 'spread');
          for (let turn = 0; turn < (section.turns ?? 1); turn++) await bench.measure(cubehouse, section);
          if (section.mix === 'states') await cubehouse.send('DROP CUBE spread');
        }
      } finally {
        await cubehouse.close();
      }
    }
    bench.print();
  } finally {
    await peer.close();
  }
}
