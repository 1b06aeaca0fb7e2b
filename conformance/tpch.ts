/** TPC-H's queries, as ClickBench's repository spells them, over the tables that dbgen writes. */
import { readFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { tpchQueriesPath, tpchSettings, tpchTables } from '../bench/tpch/schema.ts';
import { Pair } from './pair.ts';
import type { Report } from './report.ts';
import type { Target } from './target.ts';

const dbgenSettings = `SETTINGS format_csv_delimiter = '|', input_format_csv_trim_whitespaces = 0`;

export async function runTpch(target: Target, report: Report, folder: string, { data }: { data: string }) {
  await Pair.with(target, tpchSettings, async (pair) => {
    for (const [name, { columns, key }] of Object.entries(tpchTables)) {
      const create = `CREATE TABLE ${name} (${columns}) ENGINE = MergeTree ORDER BY ${key}`;
      await pair.load(name, create, resolve(data, `${name}.tbl*`), `CSV, '${columns}'`, dbgenSettings);
    }
    await pair.compareAll(report, await readFile(join(folder, tpchQueriesPath), 'latin1'));
  });
}
