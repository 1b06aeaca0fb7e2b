/** The flights workload: its data, its schemas and its queries. */
import { existsSync } from 'node:fs';
import { mkdir, rename } from 'node:fs/promises';
import { join } from 'node:path';
import type { Session } from 'chdb';
import { datasetPath } from '../services/cli/demo.ts';

export const realRows = 3_000_000;

export const clickhouseTable = (name: string) =>
  `CREATE TABLE ${name} (date DateTime, delay Int16, distance UInt16, origin LowCardinality(String),
    destination LowCardinality(String)) ENGINE = MergeTree ORDER BY date`;

export interface Files {
  readonly parquet: string;
  readonly csv: string;
}

/** Writes the real flights `copies` times, each half a year after the last, so that the dates keep advancing. */
export async function writeFlights(session: Session, directory: string, copies: number): Promise<Files> {
  await mkdir(directory, { recursive: true });
  const files = {
    parquet: join(directory, `flights-${copies}.parquet`),
    csv: join(directory, `flights-${copies}.csv`),
  };
  const copy = (index: number) => `SELECT toDateTime(assumeNotNull(date), 'UTC') + ${index * 182 * 86_400} AS date,
    toInt16(assumeNotNull(delay)) AS delay, toUInt16(assumeNotNull(distance)) AS distance,
    assumeNotNull(origin) AS origin, assumeNotNull(destination) AS destination FROM file('${datasetPath('flights-3m.parquet')}')`;
  const rows = `SELECT * FROM (${Array.from({ length: copies }, (_, index) => copy(index)).join(' UNION ALL ')}) ORDER BY date`;
  for (const [path, format] of [
    [files.parquet, 'Parquet'],
    [files.csv, 'CSV'],
  ] as const) {
    if (existsSync(path)) continue;
    await session.queryAsync(`${rows} INTO OUTFILE '${path}.new' TRUNCATE FORMAT ${format}`);
    await rename(`${path}.new`, path);
  }
  return files;
}

export interface BenchQuery {
  readonly name: string;
  readonly sql: string;
  /** Where DuckDB spells it differently. */
  readonly duckdb?: string;
}

export const queries: readonly BenchQuery[] = [
  { name: 'totals', sql: 'SELECT sum(distance), avg(delay), min(delay), max(delay) FROM flights' },
  { name: 'filtered count', sql: 'SELECT count(*) FROM flights WHERE delay > 60' },
  {
    name: 'two filters, sum of a product',
    sql: 'SELECT sum(delay * distance) FROM flights WHERE delay > 15 AND distance < 1000',
    duckdb: 'SELECT sum(delay::INTEGER * distance) FROM flights WHERE delay > 15 AND distance < 1000',
  },
  { name: 'one route', sql: "SELECT count(*), avg(delay) FROM flights WHERE origin = 'SFO' AND destination = 'LAX'" },
  {
    name: 'one week',
    sql: "SELECT count(*), avg(delay) FROM flights WHERE date >= '2001-03-05 00:00:00' AND date < '2001-03-12 00:00:00'",
  },
  {
    name: 'count by origin',
    sql: 'SELECT origin, count(*) AS n FROM flights GROUP BY origin ORDER BY n DESC, origin LIMIT 10',
  },
  {
    name: 'four aggregates by origin',
    sql: 'SELECT origin, count(*), avg(delay), max(delay), sum(distance) FROM flights GROUP BY origin ORDER BY origin',
  },
  {
    name: 'two keys',
    sql: 'SELECT origin, destination, count(*) AS n, sum(delay) FROM flights GROUP BY origin, destination ORDER BY n DESC, origin, destination LIMIT 20',
  },
  {
    name: 'by hour of day',
    sql: 'SELECT toHour(date) AS h, avg(delay) FROM flights GROUP BY h ORDER BY h',
    duckdb: 'SELECT hour(date) AS h, avg(delay) FROM flights GROUP BY h ORDER BY h',
  },
  {
    name: 'by day, three airports',
    sql: "SELECT toDate(date) AS d, count(*), sum(delay) FROM flights WHERE origin IN ('ORD', 'ATL', 'DFW') GROUP BY d ORDER BY d",
    duckdb:
      "SELECT date::DATE AS d, count(*), sum(delay) FROM flights WHERE origin IN ('ORD', 'ATL', 'DFW') GROUP BY d ORDER BY d",
  },
  {
    name: 'LIKE, by origin',
    sql: "SELECT origin, count(*) AS n FROM flights WHERE destination LIKE 'S%' GROUP BY origin ORDER BY n DESC, origin LIMIT 10",
  },
  {
    name: 'share late, HAVING',
    sql: 'SELECT origin, countIf(delay > 15) / count(*) AS late FROM flights GROUP BY origin HAVING count(*) > 10000 ORDER BY late DESC LIMIT 10',
    duckdb:
      'SELECT origin, count(*) FILTER (delay > 15) / count(*) AS late FROM flights GROUP BY origin HAVING count(*) > 10000 ORDER BY late DESC LIMIT 10',
  },
  {
    name: 'CASE as key',
    sql: "SELECT CASE WHEN delay <= 0 THEN 'early' WHEN delay < 30 AND distance > 500 THEN 'minor' ELSE 'late' END AS kind, count(*) FROM flights GROUP BY kind ORDER BY kind",
  },
  {
    name: 'distance bands',
    sql: 'SELECT intDiv(distance, 250) AS band, avg(delay), min(delay) FROM flights GROUP BY band ORDER BY band',
    duckdb: 'SELECT distance // 250 AS band, avg(delay), min(delay) FROM flights GROUP BY band ORDER BY band',
  },
  {
    name: 'float arithmetic',
    sql: 'SELECT avg(delay / distance), max(distance * 1.609) FROM flights WHERE distance > 100',
    duckdb: 'SELECT avg(delay / distance), max(distance * 1.609::DOUBLE) FROM flights WHERE distance > 100',
  },
  {
    name: 'distinct by origin',
    sql: 'SELECT origin, count(DISTINCT destination) AS n FROM flights GROUP BY origin ORDER BY n DESC, origin LIMIT 10',
  },
  { name: 'distinct times', sql: 'SELECT count(DISTINCT date) FROM flights' },
  {
    name: 'top rows',
    sql: 'SELECT date, origin, destination, delay FROM flights ORDER BY delay DESC, date, origin LIMIT 10',
  },
  {
    name: 'latest rows of one airport',
    sql: "SELECT date, destination, delay FROM flights WHERE origin = 'SEA' ORDER BY date DESC, destination, delay LIMIT 20",
  },
  {
    name: 'millions of groups',
    sql: 'SELECT origin, destination, toDate(date) AS d, sum(delay) AS total FROM flights GROUP BY origin, destination, d ORDER BY total DESC, origin, destination, d LIMIT 10',
    duckdb:
      'SELECT origin, destination, date::DATE AS d, sum(delay) AS total FROM flights GROUP BY origin, destination, d ORDER BY total DESC, origin, destination, d LIMIT 10',
  },
  {
    name: 'median',
    sql: "SELECT origin, quantileExactLow(0.5)(delay) FROM flights WHERE origin < 'C' GROUP BY origin ORDER BY origin",
    duckdb: "SELECT origin, quantile_disc(delay, 0.5) FROM flights WHERE origin < 'C' GROUP BY origin ORDER BY origin",
  },
];
