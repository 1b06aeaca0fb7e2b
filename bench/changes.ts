/** DDL, mutations, FINAL and views, beside ClickHouse. Both have the table `flights`, merged into one part. */
import { checkAnswer, figure, median, printTable, timed } from './measure.ts';
import type { System } from './systems.ts';

interface Change {
  readonly name: string;
  readonly setUp?: readonly string[];
  readonly sql: string;
  /** Its answer shows that the statement did its work. Without it, the statement's own answer does. */
  readonly check?: string;
}

const runs = 3;
const sync = 'SETTINGS mutations_sync = 2';
const digest = 'SELECT count(), sum(delay), sum(cityHash64(toString(distance))) FROM t';
const small = ['CREATE TABLE t ENGINE = MergeTree ORDER BY date AS SELECT * FROM flights ORDER BY ALL LIMIT 1000'];
const large = ['CREATE TABLE t CLONE AS flights'];
const byMonth = [
  'CREATE TABLE t ENGINE = MergeTree PARTITION BY toYYYYMM(date) ORDER BY date AS SELECT * FROM flights',
  'OPTIMIZE TABLE t FINAL',
];
const replacing = [
  'CREATE TABLE t ENGINE = ReplacingMergeTree ORDER BY id AS SELECT number AS id, number % 100 AS delay FROM numbers(10000000)',
  'OPTIMIZE TABLE t FINAL',
  'INSERT INTO t SELECT number * 100, 0 FROM numbers(100000)',
  'SELECT sum(delay) FROM t FINAL',
];
const viewed = [
  'CREATE TABLE t AS flights',
  'CREATE MATERIALIZED VIEW v ENGINE = SummingMergeTree ORDER BY origin AS SELECT origin, count() AS n FROM t GROUP BY origin',
];
const oneFlight = "date = '2001-01-01 00:01:00' AND origin = 'LAS'";

function inBothSizes(name: string, sql: string, check = digest): Change[] {
  return [
    { name: `${name}, 1,000 rows`, setUp: small, sql, check },
    { name: `${name}, all rows in one part`, setUp: large, sql, check },
  ];
}

const changes: readonly Change[] = [
  { name: 'CREATE TABLE', sql: 'CREATE TABLE t AS flights', check: digest },
  ...inBothSizes('ADD COLUMN', 'ALTER TABLE t ADD COLUMN seats UInt16 DEFAULT 9', 'SELECT sum(seats) FROM t'),
  ...inBothSizes('RENAME COLUMN', 'ALTER TABLE t RENAME COLUMN delay TO late', 'SELECT sum(late) FROM t'),
  ...inBothSizes('MODIFY COLUMN to a wider type', 'ALTER TABLE t MODIFY COLUMN delay Int32'),
  ...inBothSizes('MODIFY COLUMN to String', 'ALTER TABLE t MODIFY COLUMN distance String'),
  ...inBothSizes('UPDATE', `ALTER TABLE t UPDATE delay = 0 WHERE origin = 'LAS' ${sync}`),
  ...inBothSizes('ALTER DELETE', `ALTER TABLE t DELETE WHERE origin = 'LAS' ${sync}`),
  ...inBothSizes('DELETE FROM', "DELETE FROM t WHERE origin = 'LAS'"),
  {
    name: 'DELETE FROM, one row among monthly parts',
    setUp: byMonth,
    sql: `DELETE FROM t WHERE ${oneFlight}`,
    check: digest,
  },
  { name: 'DROP PARTITION', setUp: byMonth, sql: 'ALTER TABLE t DROP PARTITION 200102', check: digest },
  {
    name: 'REPLACE PARTITION',
    setUp: ['CREATE TABLE t AS flights'],
    sql: 'ALTER TABLE t REPLACE PARTITION tuple() FROM flights',
    check: digest,
  },
  { name: 'TRUNCATE', setUp: large, sql: 'TRUNCATE TABLE t', check: digest },
  { name: 'FINAL, sum of 10,000,000 rows', setUp: replacing, sql: 'SELECT sum(delay) FROM t FINAL' },
  { name: 'FINAL, one key', setUp: replacing, sql: 'SELECT delay FROM t FINAL WHERE id = 4200' },
  {
    name: 'insert of one row, with a view',
    setUp: viewed,
    sql: "INSERT INTO t SETTINGS async_insert = 0 VALUES (0, 1, 2, 'A', 'B')",
    check: 'SELECT sum(n) FROM v',
  },
  {
    name: 'insert of all rows, with a view',
    setUp: viewed,
    sql: 'INSERT INTO t SELECT * FROM flights',
    check: 'SELECT sum(n) FROM v',
  },
  {
    name: 'system.columns',
    setUp: small,
    sql: "SELECT name, type FROM system.columns WHERE table = 't' ORDER BY name",
  },
];

export async function benchChanges(cubehouse: System, clickhouse: System, only: RegExp): Promise<void> {
  const rows: string[][] = [];
  for (const { name, setUp = [], sql, check } of changes.filter((change) => only.test(change.name))) {
    const times: [number[], number[]] = [[], []];
    for (let run = 0; run < runs; run++) {
      const answers: string[] = [];
      for (const [index, system] of [cubehouse, clickhouse].entries()) {
        const ask = (text: string) => system.query({ name, sql: text });
        for (const step of setUp) await ask(step);
        const { ms, value } = await timed(() => ask(sql));
        times[index]?.push(ms);
        answers.push(check ? await ask(check) : value);
        for (const table of ['v', 't']) await ask(`DROP TABLE IF EXISTS ${table} SYNC`);
      }
      checkAnswer(name, answers[0] ?? '', answers[1] ?? '');
    }
    const [ours = 0, theirs = 0] = times.map(median);
    rows.push([name, figure(ours), figure(theirs), `${(ours / theirs).toFixed(2)}x`]);
  }
  printTable(['statement, ms', 'Cubehouse', 'ClickHouse', 'time v ClickHouse'], rows);
}
