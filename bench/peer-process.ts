/** One embedded peer: its arguments are its name and its data. It does each order that it is sent, and answers. */
import { mkdirSync, writeFileSync } from 'node:fs';
import { totalmem } from 'node:os';
import { join } from 'node:path';
import { present } from '#common';
import type { Done, Order, PeerName } from './peers.ts';
import { Sample } from './sample.ts';

/** Gives a way to get the result as tab-separated text, which is not timed. */
type Run = (sql: string, isAlone: boolean) => Promise<() => string>;

interface Embedded {
  connect(): Promise<Run>;
  close(): void;
}

const escapes: Record<string, string> = { '\t': 't', '\n': 'n', '\r': 'r', '\0': '0', '\b': 'b', '\f': 'f' };
const escaped = (cell: unknown) => String(cell).replace(/[\t\n\r\0\b\f\\']/g, (it) => `\\${escapes[it] ?? it}`);

/** Only the one that is named is imported, so that the other's library does not count as its memory. */
const peers: Record<PeerName, (path: string) => Promise<Embedded>> = {
  async ClickHouse(path) {
    const { Session } = await import('chdb');
    const format = 'TabSeparated';
    // Embedded, it has no room for decompressed blocks unless it is given some. Only `use_uncompressed_cache` fills it.
    const config = join(path, 'bench.xml');
    mkdirSync(path, { recursive: true });
    writeFileSync(
      config,
      `<clickhouse><uncompressed_cache_size>${Math.floor(totalmem() / 4)}</uncompressed_cache_size></clickhouse>`,
    );
    const sessions: InstanceType<typeof Session>[] = [];
    return {
      async connect() {
        const session = new Session(path, { connectionArgs: [`--config-file=${config}`] });
        sessions.push(session);
        session.query(`SET session_timezone = 'UTC'`);
        return async (sql, isAlone) => {
          // A single session need not pay for a hop to another thread.
          const body = isAlone ? session.query(sql, format) : (await session.queryAsync(sql, { format })).text();
          return () => body;
        };
      },
      close() {
        for (const session of sessions) session.close();
      },
    };
  },
  async DuckDB(path) {
    const { DuckDBInstance } = await import('@duckdb/node-api');
    const instance = await DuckDBInstance.create(path, { autoinstall_known_extensions: 'false' });
    return {
      async connect() {
        const connection = await instance.connect();
        await connection.run(`SET TimeZone = 'UTC'`);
        return async (sql) => {
          const result = await connection.runAndReadAll(sql);
          return () => ''.concat(...result.getRows().map((row) => `${row.map(escaped).join('\t')}\n`));
        };
      },
      close: () => instance.closeSync(),
    };
  },
};

const opening = peers[process.argv[2] as PeerName](present(process.argv[3]));
const sessions: Run[] = [];

async function sessionsWith(setup: string | undefined, count: number): Promise<Run[]> {
  while (sessions.length < count) sessions.push(await (await opening).connect());
  const chosen = sessions.slice(0, count);
  if (setup) for (const run of chosen) await run(setup, true);
  return chosen;
}

async function carryOut({ setup, queries, timed }: Order): Promise<Done> {
  const chosen = await sessionsWith(setup, timed?.sessions ?? 1);
  const results: { request: number; text(): string }[] = [];
  const [sample, latenciesMs] = [new Sample<(typeof results)[number]>(), [] as number[]];
  const startedAt = performance.now();
  let sent = 0;
  const goesOn = (now: number) => (timed ? now < startedAt + 1000 * timed.seconds : sent < queries.length);
  async function keepBusy(run: Run) {
    for (let now = performance.now(); goesOn(now); now = performance.now()) {
      const request = sent++ % queries.length;
      const text = await run(present(queries[request]), chosen.length === 1);
      latenciesMs.push(performance.now() - now);
      if (timed) sample.offer({ request, text });
      else results.push({ request, text });
    }
  }
  await Promise.all(chosen.map(keepBusy));
  const seconds = (performance.now() - startedAt) / 1000;
  const answers = (timed ? sample.kept : results).map(({ request, text }) => ({ request, body: text() }));
  return { answers, latenciesMs, seconds };
}

process.on('message', (order: Order) =>
  carryOut(order).then(
    (done) => process.send?.(done),
    (error) => process.send?.(String(error)),
  ),
);
process.on('disconnect', async () => (await opening).close());
