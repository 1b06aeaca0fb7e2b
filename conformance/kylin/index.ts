/** Apache Kylin's sample cube over its sample data, beside plain ClickHouse, which has no cubes. */
import { readFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { Pair } from '../pair.ts';
import { assertSame, type Report } from '../report.ts';
import { cubeRoutes } from '../routes.ts';
import type { Target } from '../target.ts';
import { cubes } from './model.ts';
import { approximateQueries, exactQueries, rawQueries } from './queries.ts';

const queries = Object.entries({ ...exactQueries, ...approximateQueries, ...rawQueries });

const approximationErrorMax = 0.02;

/** In the sample, every sale has exactly one match in each lookup table. These end that. */
const newSales = `INSERT INTO KYLIN_SALES VALUES (20000, '2015-01-01', 'ABIN', 88750, 0, 11, 12.5, 1, 10000001, 10000002, 'ADMIN', 'Beijing', 'ITEM-A'),
    (20001, '2012-01-05', 'Auction', 1, 0, 11, NULL, 1, 77, 10000002, 'ADMIN', NULL, NULL),
    (20002, '2012-01-06', 'Auction', 88750, 0, 11, 7.25, 1, 10000001, NULL, 'ADMIN', 'Beijing', 'ITEM-B')`;
const changes = [
  'ALTER TABLE KYLIN_SALES DELETE WHERE TRANS_ID % 7 = 0 SETTINGS mutations_sync = 2',
  `ALTER TABLE KYLIN_COUNTRY DELETE WHERE COUNTRY = 'FR' SETTINGS mutations_sync = 2`,
  `ALTER TABLE KYLIN_CAL_DT UPDATE WEEK_BEG_DT = MONTH_BEG_DT WHERE CAL_DT < '2012-03-01' SETTINGS mutations_sync = 2`,
  `INSERT INTO KYLIN_ACCOUNT VALUES (10000349, 2, 2, 'DE', 'twice')`,
];

const sorted = (text: string) => text.split('\n').sort().join('\n');

/** `actual`, with ClickHouse's figure wherever its own is near enough. */
function snapped(actual: string, expected: string): string {
  const fraction = /\d+\.\d+/g;
  const figures = expected.match(fraction) ?? [];
  return actual.replace(fraction, (own) => {
    const theirs = figures.shift() ?? '';
    return Math.abs(Number(own) / Number(theirs) - 1) <= approximationErrorMax ? theirs : own;
  });
}

/** Gives the names of the queries that no cube served. */
async function compareAll(pair: Pair, report: Report, stage: string): Promise<string[]> {
  const served = new Set<string>();
  for (const [name, sql] of queries) {
    await report.check(`${name}, ${stage}`, async () => {
      const expected = sorted(await pair.plain(sql));
      for (const [way, settings] of Object.entries(cubeRoutes)) {
        const { text, route } = await pair.onCubehouse(sql, settings);
        assertSame(name in approximateQueries ? snapped(sorted(text), expected) : sorted(text), expected, `${way}: `);
        if (route === 'cube') served.add(name);
      }
    });
  }
  const beyond = Object.keys(rawQueries).length;
  console.log(`A cube served ${served.size} of ${queries.length} queries ${stage}. ${beyond} need what no cube holds.`);
  return queries.flatMap(([name]) => (served.has(name) ? [] : name));
}

async function printReasons(pair: Pair, names: readonly string[]): Promise<void> {
  for (const [name, sql] of queries.filter(([name]) => names.includes(name))) {
    const { text } = await pair.onCubehouse(`EXPLAIN ${sql} FORMAT TSVRaw`, cubeRoutes.cube);
    console.log([`  ${name}`, ...[...text.matchAll(/^Cube \w+\.(.*)/gm)].map(([, line]) => line)].join('\n    '));
  }
}

export async function runKylin(target: Target, report: Report, folder: string): Promise<void> {
  const creates = (await readFile(join(folder, 'create.clickhouse.sql'), 'latin1'))
    .trim()
    .split(/;\s*/)
    .filter(Boolean);
  await Pair.with(target, {}, async (pair) => {
    for (const create of creates) {
      const [, table = '', columns] = /^CREATE TABLE (\w+) \((.*)\) ENGINE/s.exec(create) ?? [];
      await pair.load(table, create, resolve(folder, 'data', `DEFAULT.${table}.csv`), `CSV, '${columns}'`);
    }
    const synchronize = async () => {
      for (const name of Object.keys(cubes)) await pair.onCubehouse(`SYSTEM SYNC CUBE ${name}`);
    };
    for (const [name, definition] of Object.entries(cubes)) await pair.onCubehouse(`CREATE CUBE ${name} ${definition}`);
    await synchronize();
    const unserved = await compareAll(pair, report, 'on the sample');
    await printReasons(pair, unserved);
    await pair.onBoth(newSales);
    await compareAll(pair, report, 'right after an insert');
    for (const sql of changes) await pair.onBoth(sql);
    await compareAll(pair, report, 'right after a delete and changes of lookup tables');
    await synchronize();
    const later = await compareAll(pair, report, 'once those are built');
    await printReasons(
      pair,
      later.filter((name) => !unserved.includes(name)),
    );
  });
}
