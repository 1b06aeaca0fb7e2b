/** Loads three million US flights and their airports, from the package vega-datasets, as any client would. */
import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import progress from 'cli-progress';

const tables = [
  {
    name: 'flights',
    definition: `(date DateTime, delay Int16, distance UInt16, origin LowCardinality(String),
      destination LowCardinality(String)) ENGINE = MergeTree ORDER BY date`,
    file: 'flights-3m.parquet',
    format: 'Parquet',
  },
  {
    name: 'airports',
    definition: `(iata String, name String, city String, state LowCardinality(String), country LowCardinality(String),
      latitude Float64, longitude Float64) ENGINE = MergeTree ORDER BY iata`,
    file: 'airports.csv',
    format: 'CSVWithNames',
  },
];

const demoQuery =
  'SELECT origin, count() AS flights, round(avg(delay), 1) AS delay FROM flights GROUP BY origin ORDER BY flights DESC LIMIT 5 FORMAT PrettyCompact';

export function datasetPath(file: string): string {
  return join(dirname(createRequire(import.meta.url).resolve('vega-datasets')), '..', 'data', file);
}

/** A table that already has rows is left alone. */
async function loadDemo(url: string, password: string): Promise<void> {
  const send = async (sql: string, body?: AsyncIterable<Uint8Array>) => {
    const headers = { Authorization: `Basic ${Buffer.from(`default:${password}`).toString('base64')}` };
    const request = { method: 'POST', headers, body, duplex: 'half' } as RequestInit;
    const response = await fetch(`${url}/?${new URLSearchParams({ query: sql })}`, request);
    const text = await response.text();
    if (!response.ok) throw new Error(`The demo could not be loaded: ${text}`);
    return text.trim();
  };
  for (const { name, definition, file, format } of tables) {
    await send(`CREATE TABLE IF NOT EXISTS ${name} ${definition}`);
    const count = () => send(`SELECT count() FROM ${name}`);
    if ((await count()) === '0') {
      const path = datasetPath(file);
      const bar = new progress.SingleBar(
        { format: `Loading ${name} {bar} {percentage}%`, noTTYOutput: true, stream: process.stdout },
        progress.Presets.shades_classic,
      );
      bar.start((await stat(path)).size, 0);
      const chunks = createReadStream(path).map((chunk: Buffer) => {
        bar.increment(chunk.length);
        return chunk;
      });
      await send(`INSERT INTO ${name} FORMAT ${format}`, chunks).finally(() => bar.stop());
    }
    console.log(`${name}: ${Number(await count()).toLocaleString('en-US')} rows`);
  }
}

/** Loads the demo if it is wanted, and prints a first query to try. */
export async function greet(url: string, password: string, wantsDemo = false): Promise<void> {
  if (wantsDemo) await loadDemo(url, password);
  console.log(`Try:\n  curl ${url} -d "${wantsDemo ? demoQuery : 'SELECT version()'}"`);
}
