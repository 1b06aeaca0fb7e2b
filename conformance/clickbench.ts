/** ClickBench's queries over real rows of its table. */
import { readFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { Pair } from './pair.ts';
import type { Report } from './report.ts';
import type { Target } from './target.ts';

export async function runClickBench(target: Target, report: Report, folder: string, { data }: { data: string }) {
  const read = (name: string) => readFile(join(folder, 'clickhouse', name), 'latin1');
  await Pair.with(target, {}, async (pair) => {
    await pair.load('hits', await read('create.sql'), resolve(data), 'Parquet');
    await pair.compareAll(report, await read('queries.sql'));
  });
}
