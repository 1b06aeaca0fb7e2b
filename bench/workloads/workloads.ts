/** The field's benchmarks: the data and the queries of each. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Session } from 'chdb';
import { present } from '#common';
import type { Table } from '../generate.ts';
import { writeHits } from '../hits/generate.ts';
import { writeFlatSsb, writeSsb } from '../ssb/generate.ts';
import { queries as ssbQueries } from '../ssb/queries.ts';
import { writeTpch } from '../tpch/generate.ts';
import { tpchQueriesPath, tpchSettings } from '../tpch/schema.ts';

export interface Sources {
  /** Where generated and loaded data is kept. */
  readonly home: string;
  /** A copy of ClickHouse/ClickBench, whose licence keeps its queries out of this repository. */
  readonly clickbench?: string;
  /** A Parquet file with real rows of ClickBench's table. */
  readonly sample?: string;
  readonly scale: number;
  readonly tpchScale: number;
  readonly hits: number;
}

export interface Dataset {
  /** Its files, and each system's own copy of it. */
  readonly folder: string;
  generate(session: Session): Promise<Table[]>;
}

export interface Query {
  readonly name: string;
  readonly sql: string;
  readonly duckdb?: string;
}

export interface Workload {
  readonly title: string;
  readonly queries: readonly Query[];
  /** For Cubehouse and ClickHouse alike. */
  readonly settings?: Readonly<Record<string, string>>;
  /** At a share of the full size. */
  dataset(share: number): Dataset;
}

function given(value: string | undefined, flag: string): string {
  if (value === undefined) throw new Error(`This workload needs ${flag}. See docs/performance.md.`);
  return value;
}

const read = ({ clickbench }: Sources, path: string) =>
  readFileSync(join(given(clickbench, '--clickbench'), path), 'utf8');

const linesOf = (text: string) =>
  text
    .trim()
    .split(/;?\n|;$/)
    .filter(Boolean);

type Write = (session: Session, home: string, size: number) => Promise<Table[]>;

const datasetOf =
  ({ home }: Sources, name: string, size: number, write: Write) =>
  (share: number) => ({
    folder: join(home, `${name}-${size * share}`),
    generate: (session: Session) => write(session, home, size * share),
  });

export const tpchDataset = (sources: Sources) => datasetOf(sources, 'tpch', sources.tpchScale, writeTpch);

function clickbench(sources: Sources): Workload {
  const create = /\((.*),\s*PRIMARY KEY (\(.*?\))/s.exec(read(sources, 'clickhouse/create.sql'));
  const [columns, key] = [present(create?.[1]), present(create?.[2])];
  const duckdb = linesOf(read(sources, 'duckdb/queries.sql'));
  return {
    title: `ClickBench, ${sources.hits / 1e6}M rows`,
    queries: linesOf(read(sources, 'clickhouse/queries.sql')).map((sql, index) => ({
      name: `Q${index}`,
      sql,
      duckdb: present(duckdb[index]),
    })),
    dataset: datasetOf(sources, 'hits', sources.hits, async (session, home, rows) => [
      {
        name: 'hits',
        columns,
        key,
        files: await writeHits(session, home, rows, given(sources.sample, '--sample'), columns),
      },
    ]),
  };
}

export const workloads = {
  'ssb-star': (sources) => ({
    title: `SSB star, scale ${sources.scale}`,
    queries: ssbQueries.map(({ name, star }) => ({ name, sql: star })),
    dataset: datasetOf(sources, 'ssb', sources.scale, writeSsb),
  }),
  'ssb-flat': (sources) => ({
    title: `SSB flat, scale ${sources.scale}`,
    queries: ssbQueries.map(({ name, flat, plainFlat }) => ({ name, sql: flat, duckdb: plainFlat })),
    dataset: datasetOf(sources, 'ssb-flat', sources.scale, writeFlatSsb),
  }),
  clickbench,
  tpch: (sources) => ({
    title: `TPC-H, scale ${sources.tpchScale}`,
    queries: linesOf(read(sources, tpchQueriesPath)).map((sql, index) => ({ name: `Q${index + 1}`, sql })),
    settings: tpchSettings,
    dataset: tpchDataset(sources),
  }),
} satisfies Record<string, (sources: Sources) => Workload>;
