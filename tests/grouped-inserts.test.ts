/** Small inserts that arrive together share statements of the kernel. Each must fare as it does alone. */
import { afterAll, beforeAll, expect, test } from 'vitest';
import { openOracle } from './support/oracle.ts';
import { randomOf, rounds, seed } from './support/random.ts';
import { startWarehouse, type Warehouse } from './support/warehouse.ts';

let house: Warehouse;
const oracle = openOracle();
beforeAll(async () => {
  house = await startWarehouse();
});
afterAll(async () => {
  oracle.close();
  await house.stop();
});

/** It changes nothing, and keeps an insert off the short way. */
const generalPath = { input_format_allow_errors_num: 0 };
const columns = `id UInt32, n Int64 DEFAULT id * 2, tags Array(String), note Nullable(String) DEFAULT 'none',
  stamp DateTime64(9) MATERIALIZED now64(9), CONSTRAINT lucky CHECK n != 13`;

interface Insert {
  readonly format: string;
  readonly body: string | Buffer;
}

type Spelling = (id: number) => string;
interface Format {
  readonly header?: string;
  readonly good: readonly Spelling[];
  /** Most are refused. The others mean something else beside a neighbour. */
  readonly odd: readonly Spelling[];
}

const csv = {
  good: [(id) => `${id},1,[],a\n`, (id) => `${id},,"['x']","b,""c"""\r\n`, (id) => `${id},-5,[],\\N\n`],
  odd: [
    (id) => `${id},1,[],no newline`,
    (id) => `${id},1,[],"open\n`,
    (id) => `${id},1,[],"two\nlines"\n`,
    (id) => `${id},1,[],"`,
    (id) => `${id},13,[],a\n`,
    (id) => `${id},1\n`,
    (id) => `${id},1,[],a\n\n`,
    (id) => `\ufeff${id},1,[],a\n`,
    (id) => `id,n,tags,note\n${id},1,[],a\n`,
    (id) => `${id},1,[],a\r${id},2,[],b\r`,
    () => 'closed"\n',
  ],
} satisfies Format;
const formats: Record<string, Format> = {
  Values: {
    good: [
      (id) => `(${id}, 9007199254740993, ['a'], 'it''s)')`,
      (id) => `(${id}, DEFAULT, [], NULL),`,
      (id) => `(${id}, -1, [], 'b') -- (`,
      (id) => `(${id}, 1 + 1, [], upper('c'))`,
    ],
    odd: [
      (id) => `(${id}, 1.5, [], '')`,
      (id) => `(${id}, '7', [], 8)`,
      (id) => `(${id}, 1e3 / 3, [], '')`,
      (id) => `(${id}, 13, [], '')`,
      (id) => `(${id}, 'x', [], '')`,
      (id) => `(${id}, 1, ['a')`,
      (id) => `(${id}, 1, [], 'open`,
      (id) => `(${id}, 1, [], '');`,
      (id) => `(${id}, 1, [], file('x'))`,
      () => "(], '')",
    ],
  },
  JSONEachRow: {
    good: [(id) => `{"id":${id}}\n`, (id) => `{"note":"é}\\n","id":${id},"n":3,"extra":[]}\r\n`],
    odd: [
      (id) => `{"id":${id},"n":4}`,
      (id) => `{"id":${id},"note":"open`,
      (id) => `{"id":${id},\n"n":5}`,
      (id) => `[{"id":${id}}]`,
      (id) => `{"id":${id}};`,
      (id) => `{"id":${id},"n":"x"}\n`,
      (id) => `{"id":${id},"n":13}\n`,
      (id) => `{"id":${id},"note ":"a"}\n`,
      (id) => `{"other":${id}}\n`,
      () => '"}\n',
    ],
  },
  JSONCompactEachRow: {
    good: [(id) => `[${id},1,["a"],null]\n`],
    odd: [(id) => `[${id},1,[]]\n`, (id) => `[${id},1,[],"a"]`, (id) => `[${id},1,[`],
  },
  CSV: csv,
  CSVWithNames: { ...csv, header: 'id,n,tags,note\n' },
  TSV: {
    good: [(id) => `${id}\t1\t['a']\tb\\tc\n`, (id) => `${id}\t\\N\t[]\t\\N\n`],
    odd: [
      (id) => `${id}\t1\t['open\n`,
      (id) => `${id}\t1\t[]\tescaped\\\n`,
      (id) => `${id}\t1\t[]\tescape\\`,
      (id) => `${id}\t1\t[]\tno newline`,
      (id) => `${id}\tx\t[]\t\n`,
      (id) => `${id}\t1\t[]\twindows\r\n`,
      () => "closed']\ta\n",
    ],
  },
};

async function randomInserts(random: ReturnType<typeof randomOf>, names: readonly string[], count: number) {
  const inserts: Insert[] = [];
  for (let id = 0; inserts.length < count; id += 10) {
    const format = random.pick(names);
    const isOdd = random.chance(25);
    if (format === 'Native') {
      const query = `SELECT toUInt32(${id} + number) AS id, ${isOdd ? random.pick([13, "'x'", 1]) : 'toInt64(1)'} AS n,
        ['a'] AS tags, toNullable('b') AS note FROM numbers(${1 + random.below(3)})`;
      const body = await oracle.query(query, format);
      inserts.push({ format, body: isOdd && random.chance(50) ? body.subarray(0, -1) : body });
      continue;
    }
    const { header = '', good, odd } = formats[format];
    const rows = random.some(isOdd ? 0 : 1, 2, () => random.pick(good));
    const body = [...rows, ...(isOdd ? [random.pick(odd)] : [])].map((row, index) => row(id + index)).join('');
    inserts.push({ format, body: header + body });
  }
  return inserts;
}

async function outcomeOf(database: string, { format, body }: Insert, settings = {}) {
  const { status, text, headers } = await house.request(`INSERT INTO t FORMAT ${format}`, {
    body,
    database,
    ...settings,
  });
  const rows = JSON.parse(headers.get('x-clickhouse-summary') ?? '{}').written_rows;
  return { format, body, status, text: text.replaceAll(database, ''), rows };
}

/** Returns the two databases, once each insert has had the same answer in both. */
async function insertBothWays(name: string, schema: readonly string[], inserts: readonly Insert[]) {
  const [alone, grouped] = [`alone_${name}`, `grouped_${name}`];
  for (const database of [alone, grouped]) {
    await house.query(`CREATE DATABASE ${database}`);
    for (const sql of schema) await house.query(sql, { database });
  }
  const expected = [];
  for (const insert of inserts) expected.push(await outcomeOf(alone, insert, generalPath));
  expect(await Promise.all(inserts.map((insert) => outcomeOf(grouped, insert)))).toEqual(expected);
  return { alone, grouped };
}

const contentsOf = (database: string, name = 't') =>
  house.query(`SELECT * FROM ${name} ORDER BY ALL`, { database, allow_suspicious_types_in_order_by: 1 });

const table = (clauses = '') => `CREATE TABLE t (${columns}) ENGINE = MergeTree ORDER BY id ${clauses}`;
const view = (query: string) => `CREATE MATERIALIZED VIEW v ENGINE = MergeTree ORDER BY () AS ${query}`;
const cases = [
  { name: 'a plain table', formats: ['Values'], schema: [table()] },
  { name: 'partitions', formats: ['CSV', 'CSVWithNames', 'TSV'], schema: [table('PARTITION BY id % 2')] },
  {
    name: 'a view of each row',
    formats: ['JSONEachRow', 'JSONCompactEachRow', 'Native'],
    schema: [
      table(),
      view('SELECT id, tag, intDiv(100, n - 5) AS m FROM t LEFT ARRAY JOIN tags AS tag WHERE id % 3 > 0'),
    ],
  },
  {
    name: 'a view of each insert',
    formats: ['Values', 'CSV'],
    schema: [table(), view('SELECT count() AS rows, min(id) AS first FROM t')],
    isApart: true,
  },
  {
    name: 'a default that numbers the rows',
    formats: ['JSONEachRow'],
    schema: [table().replace('id * 2', 'rowNumberInBlock()')],
    isApart: true,
  },
  {
    name: 'deduplication',
    formats: ['Values', 'JSONEachRow'],
    schema: [table('SETTINGS non_replicated_deduplication_window = 1000')],
    isRepeated: true,
  },
];

test.each(cases.map((it, index) => ({ ...it, index })))(
  'grouped inserts fare as lone ones do: $name',
  async ({ index, formats: names, schema, isApart, isRepeated }) => {
    const random = randomOf(seed + 1000 * index);
    for (let round = 0; round < rounds(1); round++) {
      const inserts = await randomInserts(random, names, isApart ? 10 : 30);
      const { alone, grouped } = await insertBothWays(`${index}_${round}`, schema, inserts);
      // The hash of an insert is the same in a bundle as on the general path.
      if (isRepeated) await Promise.all(inserts.map((insert) => outcomeOf(grouped, insert, generalPath)));

      for (const name of schema.length > 1 ? ['t', 'v'] : ['t'])
        expect(await contentsOf(grouped, name)).toBe(await contentsOf(alone, name));
      // One statement reads the clock once.
      const statements = async (database: string) =>
        Number(await house.query('SELECT uniqExact(stamp) FROM t', { database }));
      expect((await statements(grouped)) < (await statements(alone))).toBe(!isApart);
    }
  },
);

/** Some are cut short, which tempts a reader of fixed widths to take what follows. */
const awkwardValues = {
  DateTime: ['2020-01-02 03:04:05', '2020-01-02', '2020-01-0', '1700000000', '12', '0', '', '2020-01-02T03:04:05Z'],
  Date: ['2020-01-02', '2020-1-2', '20200102', '2020-01-', '7', ''],
  UUID: ['61f0c404-5cb3-11e7-907b-a6006ad3dba0', '61f0c4045cb311e7907ba6006ad3dba0', '61f0c404-5cb3-11e7-907b-a6', ''],
  Bool: ['true', 't', 'tru', 'no', '1', '2', ''],
  'Nullable(Float64)': ['1e3', '1e', 'nan', 'n', 'NULL', 'NU', '-', '.5', ''],
  'FixedString(2)': ['a', 'ab', 'abc', '\\x4', '\\', ''],
};
const spellings: Record<string, (id: number, value: string) => string> = {
  Values: (id, value) => `(${id},${/^[\d.e]+$/.test(value) ? value : `'${value}'`})`,
  JSONEachRow: (id, value) => `{"id":${id},"value":${/^\d+$/.test(value) ? value : `"${value}"`}}`,
  CSV: (id, value) => `${id},${value}\n`,
  TSV: (id, value) => `${id}\t${value}\n`,
};

test('a value is read the same at the end of the data as before the rows of another insert', async () => {
  const random = randomOf(seed);
  for (let round = 0; round < rounds(4); round++) {
    const [type, values] = random.pick(Object.entries(awkwardValues));
    const [format, spell] = random.pick(Object.entries(spellings));
    const inserts = [...values, ...values].map((value, id) => ({ format, body: spell(id, value) }));
    const definition = `CREATE TABLE t (id UInt8, value ${type}) ENGINE = MergeTree ORDER BY id`;
    const { alone, grouped } = await insertBothWays(`values_${round}`, [definition], inserts);
    expect(await contentsOf(grouped), `${type} in ${format}`).toBe(await contentsOf(alone));
  }
});

/** Each first value leaves a pattern by which the kernel would misread one of the others. */
const patterns = {
  Int128: ['1.5', '18446744073709551617', "'7'", '-1', '1 + 1'],
  Date32: ['0', 'NULL', "'2020-01-02'", 'toDate(5)'],
  Date: ['+5', '1700000000', "'2020-01-02 03:04:05'"],
  'Nullable(Date32)': ['0', 'NULL', "'2020-01-02'"],
  String: ['toTypeName(1)', 'toTypeName(NULL)', "['1']", '[NULL]', 'toString(rowNumberInBlock())', '8'],
  'Tuple(Array(Decimal(18, 2)), String)': ['([1], 1)', "([0.29], 'a')"],
  Dynamic: ['1', 'true', "[1,'a']"],
  JSON: [`'{"a":"2020-01-02 03:04:05","b":[1.5]}'`, `'{"a":"2020-01-02","b":[9007199254740993]}'`],
};

test.each(Object.entries(patterns))(
  'VALUES of %s are not read by the patterns of other inserts',
  async (type, values) => {
    const inserts = [...values, ...values.flatMap((value) => [value, value]), ...values].map((value, id) => ({
      format: 'Values',
      body: `(${id}, ${value})`,
    }));
    const definition = `CREATE TABLE t (id UInt8, value ${type}) ENGINE = MergeTree ORDER BY id`;
    const { alone, grouped } = await insertBothWays(type.replace(/\W/g, ''), [definition], inserts);
    expect(await contentsOf(grouped)).toBe(await contentsOf(alone));
  },
);
