/** First reads from a distant store: Cubehouse with an empty cache, and ClickHouse on the same rows as Parquet. */
import { once } from 'node:events';
import { createReadStream } from 'node:fs';
import { rm } from 'node:fs/promises';
import { type AddressInfo, connect, createServer, type Server } from 'node:net';
import { join } from 'node:path';
import type { Session } from 'chdb';
import { openStore } from '#vfs';
import { bucket, freeUrls, minioAt } from '../services/cli/local/backing.ts';
import { programNamed, startBacking } from './backing.ts';
import type { Files } from './flights.ts';
import { checkAnswer, figure, median, printTable, timed } from './measure.ts';
import { type Cubehouse, startCubehouse } from './systems.ts';

const latencyMs = 30;
const timedRuns = 3;
const [accessKey, secretKey] = ['bench-access-key', 'bench-secret-key'];

const queries = {
  'one column': 'SELECT sum(distance) FROM flights',
  'three columns': 'SELECT origin, avg(delay), sum(distance) FROM flights GROUP BY origin ORDER BY origin',
  'one week': `SELECT origin, avg(delay) FROM flights
    WHERE date >= '2001-03-05 00:00:00' AND date < '2001-03-12 00:00:00' GROUP BY origin ORDER BY origin`,
};

const structure = 'date DateTime, delay Int16, distance UInt16, origin String, destination String';
const noCaches = 'use_parquet_metadata_cache = 0, use_cache_for_count_from_files = 0, enable_filesystem_cache = 0';

async function listen(server: Server): Promise<number> {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return (server.address() as AddressInfo).port;
}

async function startMinio(directory: string) {
  const [url = ''] = await freeUrls(1);
  const launch = minioAt(
    { program: programNamed('minio'), directory, url },
    { AWS_ACCESS_KEY_ID: accessKey, AWS_SECRET_ACCESS_KEY: secretKey },
  );
  return { port: Number(new URL(url).port), child: await startBacking(launch, directory) };
}

/** Delays all that clients send, and counts their reads. */
async function startProxy(port: number) {
  const traffic = { requests: 0, bytes: 0 };
  const server = createServer({ noDelay: true }, (client) => {
    const upstream = connect({ host: '127.0.0.1', port, noDelay: true });
    client.on('data', (chunk) => {
      if (/^(GET|HEAD) /.test(chunk.toString('latin1', 0, 5))) traffic.requests++;
      setTimeout(() => upstream.write(chunk), latencyMs);
    });
    upstream.on('data', (chunk) => {
      traffic.bytes += chunk.length;
    });
    // ClickHouse keeps its connections open, which must not keep the benchmark running.
    upstream.pipe(client.unref());
    client.on('error', () => undefined).on('close', () => upstream.destroy());
    upstream.on('error', () => client.destroy());
  });
  const url = `http://127.0.0.1:${await listen(server)}`;
  return {
    url,
    async measure(work: () => Promise<string>) {
      Object.assign(traffic, { requests: 0, bytes: 0 });
      return { ...(await timed(work)), ...traffic };
    },
    close: () => server.close(),
  };
}

/** `directory` is scratch space. Nothing else should be running. */
export async function benchCold(session: Session, files: Files, directory: string): Promise<void> {
  const minio = await startMinio(join(directory, 'minio'));
  const proxy = await startProxy(minio.port);
  const cache = join(directory, 'cache');
  const original = process.env;
  process.env = {
    ...original,
    AWS_ACCESS_KEY_ID: accessKey,
    AWS_SECRET_ACCESS_KEY: secretKey,
    AWS_EC2_METADATA_DISABLED: 'true',
    CUBEHOUSE_STORAGE: `s3://${bucket}/house`,
    CUBEHOUSE_S3_ENDPOINT: proxy.url,
    CUBEHOUSE_CACHE_DIR: cache,
  };

  async function withColdCubehouse<T>(use: (cubehouse: Cubehouse) => Promise<T>): Promise<T> {
    await rm(cache, { recursive: true, force: true });
    const cubehouse = await startCubehouse(join(directory, 'cubehouse'));
    return use(cubehouse).finally(cubehouse.close);
  }

  const onCubehouse = (sql: string) =>
    withColdCubehouse(async (cubehouse) => {
      // Another table warms the process and its connections.
      for (const engine of [0, 1])
        await cubehouse.send(`${sql.replace('flights', 'rehearsal')} SETTINGS use_compiled_engine = ${engine}`);
      return proxy.measure(() => cubehouse.send(sql));
    });

  function onClickHouse(sql: string) {
    const source = `s3('${proxy.url}/${bucket}/lake/flights.parquet', '${accessKey}', '${secretKey}', Parquet, '${structure}')`;
    const statement = `${sql.replace('flights', source)} SETTINGS ${noCaches}`;
    return proxy.measure(async () => (await session.queryAsync(statement, { format: 'TabSeparated' })).text());
  }

  try {
    const lake = await openStore(`s3://${bucket}/lake`, { s3Endpoint: proxy.url });
    await lake.put('flights.parquet', createReadStream(files.parquet)).finally(() => lake.close());
    await withColdCubehouse(async (cubehouse) => {
      await cubehouse.create('flights');
      await cubehouse.load('flights', files.parquet, 'Parquet');
      await cubehouse.settle();
      await cubehouse.create('rehearsal');
      await cubehouse.send('INSERT INTO rehearsal SELECT * FROM flights ORDER BY date LIMIT 2000000');
    });

    const rows: string[][] = [];
    for (const [name, sql] of Object.entries(queries)) {
      const { value: expected } = await onClickHouse(sql);
      const systems = { ClickHouse: () => onClickHouse(sql), Cubehouse: () => onCubehouse(sql) };
      for (const [system, run] of Object.entries(systems)) {
        const runs = [];
        while (runs.length < timedRuns) runs.push(await run());
        for (const { value } of runs) checkAnswer(`${system}, ${name},`, value, expected);
        const [ms, requests, bytes] = [
          runs.map((r) => r.ms),
          runs.map((r) => r.requests),
          runs.map((r) => r.bytes / 1e6),
        ];
        rows.push([`${name}: ${system}`, figure(median(ms)), String(median(requests)), figure(median(bytes))]);
      }
    }
    printTable([`cold, with ${latencyMs} ms added to S3`, 'ms', 'requests', 'MB'], rows);
  } finally {
    process.env = original;
    proxy.close();
    await minio.child.stop();
  }
}
