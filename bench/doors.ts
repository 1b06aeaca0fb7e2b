/** Small and large queries and inserts, through HTTP and TCP, beside embedded ClickHouse. */
import { rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Session } from 'chdb';
import { freeUrls } from '../services/cli/local/backing.ts';
import { TcpClient } from '../tests/clients/tcp-client.ts';
import { compressionClause, type Door, embeddedDoor, httpDoor, type Transfer, tcpDoor } from './door-clients.ts';
import { type Files, realRows } from './flights.ts';
import { checkAnswer, median, peakMegabytes, printTable, timed } from './measure.ts';
import { type Cubehouse, openClickHouse, type System, startCubehouse } from './systems.ts';

const runs = { smallQuery: 200, smallInsert: 50, large: 3 };
const streamedRows = 500_000_000;
const allFlights = 'SELECT * FROM flights';
const structure = 'date DateTime, delay Int16, distance UInt16, origin String, destination String';
const digest = 'SELECT count(), sum(cityHash64(toUInt32(date), delay, distance, origin, destination)) FROM';

const smallQueries = {
  'SELECT 1': 'SELECT 1',
  'ten rows': `${allFlights} WHERE date >= '2001-03-05 12:00:00' AND date < '2001-03-05 12:10:00' ORDER BY ALL LIMIT 10`,
  'ten rows of arrays':
    "SELECT date, [origin, destination] AS route FROM flights WHERE date = '2001-03-05 12:00:00' ORDER BY ALL LIMIT 10",
  'top ten origins': 'SELECT origin, count() AS n FROM flights GROUP BY origin ORDER BY n DESC, origin LIMIT 10',
};

interface Way extends Transfer {
  readonly name: string;
  readonly door: Door;
  /** What ClickHouse is asked for, where its files cannot have the same form. */
  readonly theirs?: Transfer;
}

const ignore = () => undefined;

class Bench {
  readonly rows: string[][] = [];
  readonly #session: Session;
  readonly #systems: readonly System[];
  readonly #embedded: ReturnType<typeof embeddedDoor>;
  readonly #directory: string;

  constructor(session: Session, cubehouse: Cubehouse, directory: string) {
    this.#session = session;
    this.#systems = [cubehouse, openClickHouse(session)];
    this.#embedded = embeddedDoor(session, directory);
    this.#directory = directory;
  }

  async load({ parquet }: Files): Promise<void> {
    for (const system of this.#systems) {
      await system.create('flights');
      await system.load('flights', parquet, 'Parquet');
      await system.settle();
    }
  }

  async smallQuery(label: string, sql: string, way: Way): Promise<void> {
    const answer = await this.#readBack(sql, way, (file) => `SELECT * FROM ${file})`);
    checkAnswer(label, answer, await this.#onEmbedded(sql));
    await this.#compare(label, runs.smallQuery, [
      () => way.door.read(sql, way, ignore),
      () => this.#embedded.readSmall(sql, way, ignore),
    ]);
  }

  async export(label: string, way: Way): Promise<void> {
    const answer = await this.#readBack(
      allFlights,
      way,
      (file) => `${digest} ${file}, '${structure}', '${way.encoding ?? 'none'}')`,
    );
    checkAnswer(label, answer, await this.#onEmbedded(`${digest} flights`));
    await this.#compare(label, runs.large, [
      () => way.door.read(allFlights, way, ignore),
      () => this.#embedded.read(allFlights, way.theirs ?? way, ignore),
    ]);
  }

  async insert(label: string, rows: number, count: number, way: Way): Promise<void> {
    const [ours, theirs] = [join(this.#directory, 'ours'), join(this.#directory, 'theirs')];
    for (const [path, transfer] of [
      [ours, way],
      [theirs, way.theirs ?? way],
    ] as const) {
      await this.#onEmbedded(
        `${allFlights} ORDER BY date LIMIT ${rows} INTO OUTFILE '${path}' TRUNCATE ${compressionClause(transfer)} FORMAT ${transfer.format} SETTINGS max_threads = 1`,
      );
    }
    for (const system of this.#systems) await system.create('loaded');
    await this.#compare(label, count, [
      () => way.door.insert('loaded', way, ours),
      () => this.#embedded.insert('loaded', way.theirs ?? way, theirs),
    ]);
    const [actual = '', expected = ''] = await Promise.all(
      this.#systems.map((system) => system.query({ name: label, sql: `${digest} loaded` })),
    );
    checkAnswer(label, actual, expected);
  }

  /** The two take turns, so that both meet the same noise. */
  async #compare(label: string, count: number, works: readonly (() => Promise<unknown>)[]): Promise<void> {
    const times = works.map((): number[] => []);
    for (let run = 0; run < count; run++) {
      for (const [index, work] of works.entries()) times[index]?.push((await timed(work)).ms);
    }
    const [ours = 0, theirs = 0] = times.map(median);
    const isWithin = ours <= Math.max(theirs * 1.2, theirs + 2);
    const shown = [ours, theirs].map((ms) => ms.toFixed(ms < 100 ? 2 : 0));
    this.rows.push([label, ...shown, `${(ours / theirs).toFixed(2)}x`, isWithin ? 'yes' : 'no']);
  }

  /** ClickHouse's reading of what came through the door. `query` gets the start of a call of `file`. */
  async #readBack(sql: string, way: Way, query: (file: string) => string): Promise<string> {
    const path = join(this.#directory, 'answer');
    const pieces: Uint8Array[] = [];
    await way.door.read(sql, way, (piece) => pieces.push(piece));
    await writeFile(path, Buffer.concat(pieces));
    return this.#onEmbedded(
      `${query(`file('${path}', ${way.format}`)} SETTINGS schema_inference_use_cache_for_file = 0`,
    ).finally(() => rm(path));
  }

  async #onEmbedded(sql: string): Promise<string> {
    return (await this.#session.queryAsync(sql, { format: 'TabSeparated' })).text();
  }
}

async function benchStreaming(pid: number, doors: Readonly<Record<string, Door>>): Promise<void> {
  console.log(`At rest: ${await peakMegabytes(pid, async () => undefined)} MB resident, server and kernel together.`);
  for (const [name, door] of Object.entries(doors)) {
    let bytes = 0;
    const count = ({ length }: Uint8Array) => {
      bytes += length;
    };
    const peak = await peakMegabytes(pid, () =>
      door.read(`SELECT number FROM numbers(${streamedRows})`, { format: 'Native' }, count),
    );
    if (bytes < 8 * streamedRows) throw new Error(`${name} gave only ${bytes} bytes`);
    console.log(`A result of ${(bytes / 1e9).toFixed(1)} GB through ${name}: at most ${peak} MB.`);
  }
}

export async function benchDoors(session: Session, files: Files, directory: string, only: RegExp): Promise<void> {
  const { host, port } = new URL((await freeUrls(1)).join());
  const cubehouse = await startCubehouse(join(directory, 'doors'), ['serve', '--tcp-port', port]);
  const http = httpDoor(cubehouse.url);
  try {
    const tcp = tcpDoor(await TcpClient.connect(host));
    const compressed = tcpDoor(await TcpClient.connect(host, { codec: { method: 'lz4' } }));
    const overHttp = (format: string, encoding?: Transfer['encoding']): Way => ({
      name: ['HTTP', format, encoding].filter(Boolean).join(' '),
      door: http,
      format,
      encoding,
    });
    const plainTcp: Way = { name: 'TCP', door: tcp, format: 'Native' };
    const lz4Tcp: Way = {
      name: 'TCP lz4',
      door: compressed,
      format: 'Native',
      theirs: { format: 'Native', encoding: 'lz4' },
    };
    const large = [
      overHttp('CSV'),
      overHttp('CSV', 'gzip'),
      overHttp('JSONEachRow'),
      overHttp('RowBinary'),
      overHttp('Parquet'),
      overHttp('Native'),
      overHttp('Native', 'lz4'),
      plainTcp,
      lz4Tcp,
    ];

    if (only.test('memory')) await benchStreaming(cubehouse.pid, { HTTP: http, TCP: tcp });
    const bench = new Bench(session, cubehouse, directory);
    await bench.load(files);
    async function each(kind: string, ways: readonly Way[], measure: (label: string, way: Way) => Promise<void>) {
      for (const way of ways) if (only.test(`${kind}, ${way.name}`)) await measure(`${kind}, ${way.name}`, way);
    }
    for (const [name, sql] of Object.entries(smallQueries)) {
      await each(name, [overHttp('TSVWithNamesAndTypes'), lz4Tcp], (label, way) => bench.smallQuery(label, sql, way));
    }
    await each('insert ten rows', [overHttp('JSONEachRow'), lz4Tcp], (label, way) =>
      bench.insert(label, 10, runs.smallInsert, way),
    );
    await each('export', large, (label, way) => bench.export(label, way));
    await each('load', large, (label, way) => bench.insert(label, realRows, runs.large, way));
    console.log(
      `Exports and loads are of ${realRows.toLocaleString('en-US')} flights. ClickHouse is embedded: its times hold no network and no client, and it does not sync its inserts to disk.`,
    );
    printTable(['median, ms', 'Cubehouse', 'ClickHouse', 'ratio', 'within 20% or 2 ms'], bench.rows);
  } finally {
    http.close();
    await cubehouse.close();
  }
}
