import { afterAll, beforeAll, expect, test } from 'vitest';
import { firstDifference, openOracle } from './support/oracle.ts';
import { randomOf, rounds, seed } from './support/random.ts';
import { startWarehouse } from './support/warehouse.ts';

/** Bytes that are no UTF-8, some that only look it, and text long enough to span several vectors. */
const wellFormed = ['a', 'b', 'ab', 'aa', 'é', 'я', '😀', '/', '\\n', 'http://www.example.com/path/', 'x'.repeat(15)];
const awkward = [
  '\\xff',
  '\\xd1',
  '\\x8f',
  '\\xc0\\x80',
  '\\xe0\\x80\\x80',
  '\\xed\\xa0\\x80',
  '\\xf4\\x90\\x80\\x80',
  '\\xf5',
  '\\0',
];
const atoms = [...wellFormed, ...awkward, '%', '_', '\\\\', ''];

const hash = (salt: number | string) => `cityHash64(number, ${salt})`;
const among = (salt: number | string, items: readonly string[]) =>
  `[${items.map((item) => `'${item}'`)}][1 + ${hash(salt)} % ${items.length}]`;
const joined = (salt: number, most: number) =>
  `arrayStringConcat(arrayMap(i -> ${among(`${salt} + i`, atoms)}, range(${hash(salt - 1)} % ${most + 1})))`;
const sometimesNull = (salt: number, value: string) => `if(${hash(salt)} % 5 = 0, NULL, ${value})`;

const uuids = [
  '00000000-0000-0000-0000-000000000000',
  '00000000-0000-0001-0000-000000000000',
  '01000000-0000-0000-0000-000000000000',
  '00000000-0000-0000-0100-000000000000',
  'FFFFFFFF-ffff-ffff-ffff-fffffffffffe',
];
const codes = ['', 'a', 'a\\0b', 'ab', 'abc', '\\xff', '\\0\\0a', '"/'];
const times = [
  '1969-12-31 23:59:59.25',
  '2024-03-01 00:00:00',
  '2024-03-01 00:00:00.5',
  '2024-03-01 00:00:00.501',
  '1900-01-01 00:00:00.001',
];

/** By column, the constants that it is compared with. */
const typed = {
  uuid: uuids,
  uuidMaybe: uuids,
  code: codes,
  codeLow: codes,
  codeMaybe: codes,
  kind: ['', 'b c', 'é/', 'z'],
  at: times,
};

const columns = {
  id: ['UInt32', 'number'],
  g: ['UInt8', `${hash(1)} % 7`],
  text: ['String', `concat(repeat('ab', 150000 * (number = 77)), ${joined(100, 7)})`],
  maybe: ['Nullable(String)', sometimesNull(2, joined(200, 4))],
  low: ['LowCardinality(String)', `concat('k', ${joined(300, 2)})`],
  lowMaybe: ['LowCardinality(Nullable(String))', sometimesNull(3, joined(400, 1))],
  late: ['Nullable(String)', `if(number < 30000, NULL, ${joined(500, 2)})`],
  uuid: ['UUID', `if(number % 2, toUUID(${among(4, uuids)}), reinterpretAsUUID(sipHash128(number % 5000)))`],
  uuidMaybe: ['LowCardinality(Nullable(UUID))', sometimesNull(5, among(6, uuids))],
  code: ['FixedString(3)', among(7, codes)],
  codeLow: ['LowCardinality(FixedString(4))', among(8, codes)],
  codeMaybe: ['Nullable(FixedString(3))', sometimesNull(9, among(10, codes))],
  kind: ["Enum16('z' = -300, '' = 0, 'é/' = 1, 'b c' = 2)", among(11, typed.kind)],
  at: ['DateTime64(3)', among(12, times)],
};

let warehouse;
let oracle;
let inserted = 0;

const onBoth = (sql: string) => Promise.all([warehouse.query(sql), oracle.query(sql)]);

async function insert(rows: number) {
  await onBoth(
    `INSERT INTO t SELECT ${Object.values(columns).map(([, value]) => value)} FROM numbers(${inserted}, ${rows})`,
  );
  inserted += rows;
}

beforeAll(async () => {
  [warehouse, oracle] = [await startWarehouse({ args: ['--threads', '2'] }), openOracle()];
  const definitions = Object.entries(columns).map(([name, [type]]) => `${name} ${type}`);
  await onBoth(`CREATE TABLE t (${definitions}) ENGINE = MergeTree ORDER BY id`);
});

afterAll(async () => {
  oracle.close();
  await warehouse.stop();
});

function queryOf({ pick, oneOf, chance, some, below }) {
  const column = () => pick(['text', 'text', 'maybe', 'low', 'lowMaybe', 'late']);
  const text = () => `'${some(0, 2, () => pick(atoms)).join('')}'`;
  const piece = () => some(0, 2, () => pick([...wellFormed, 'k', '\\\\%', '\\\\_', '\\\\\\\\'])).join('');
  const pattern = () => `'${pick(['', '%', '%'])}${some(1, 3, piece).join('%')}${pick(['', '%', '%'])}'`;
  const string = () =>
    oneOf(
      column,
      column,
      () => `substring(${column()}, ${1 + below(2)}, 3)`,
      () => `if(g < 3, ${column()}, ${pick([text(), 'NULL'])})`,
      () => `multiIf(g = 1, ${text()}, g = 2, ${text()}, ${oneOf(column, text)})`,
    );
  const number = () =>
    oneOf(
      () => `length(${column()})`,
      () => `position(${column()}, ${text()})`,
      () => `lengthUTF8(${column()})`,
    );
  const condition = () =>
    oneOf(
      () => `${column()} ${pick(['LIKE', 'LIKE', 'NOT LIKE'])} ${pattern()}`,
      () => `${column()} LIKE ${pattern()}`,
      () => `${string()} LIKE ${pick([pattern(), "'a_%'"])}`,
      () => `${pick(['startsWith', 'endsWith'])}(${column()}, ${text()})`,
      () => `${pick(['empty', 'notEmpty'])}(${column()})`,
      () => `${string()} ${pick(['=', '!=', '<'])} ${text()}`,
      () => `${column()} ${pick(['IN', 'NOT IN'])} (${some(1, 30, text)})`,
      () => `${number()} > ${below(4)}`,
    );
  const aggregate = () =>
    oneOf(
      () => `${pick(['min', 'max', 'uniqExact'])}(${string()})`,
      () => `countIf(${condition()})`,
      () => `sum(${number()})`,
    );
  const where = chance(75) ? `WHERE ${some(1, 2, condition).join(pick([' AND ', ' OR ']))}` : '';
  const [direction, limit] = [pick(['', 'DESC']), `LIMIT ${1 + below(30)} OFFSET ${pick([0, 0, 700])}`];
  return oneOf(
    () => `SELECT count(), ${some(1, 3, aggregate)} FROM t ${where}`,
    () => `SELECT ${string()} AS k, count() AS n, ${aggregate()} FROM t ${where}
      GROUP BY k ORDER BY ${pick(['', 'n DESC,'])} k ${direction} ${limit}`,
    () => `SELECT id, ${column()} FROM t ${where} ORDER BY ${string()} ${direction}, id ${limit}`,
  );
}

function typedQueryOf({ pick, oneOf, chance, some }) {
  const column = () => pick(Object.keys(typed));
  const condition = (name = column()) => {
    const constant = () => `'${pick(typed[name])}'`;
    return oneOf(
      () => `${name} ${pick(['=', '=', '!=', '<', '>='])} ${constant()}`,
      () => `${name} = CAST(${constant()} AS ${columns[name][0]})`,
      () => `${name} ${pick(['IN', 'NOT IN'])} (${some(1, pick([3, 20]), constant)})`,
    );
  };
  const value = () =>
    oneOf(column, column, () =>
      pick([
        'toDate32(at)',
        'length(code)',
        'hex(codeMaybe)',
        'reverse(codeLow)',
        'toString(kind)',
        'toString(uuid)',
        'if(g < 3, code, NULL)',
      ]),
    );
  const aggregate = () =>
    oneOf(
      () => `uniqExact(${value()})`,
      () => `${pick(['min', 'max'])}If(${pick(['uuid', 'uuidMaybe', 'code', 'codeLow', 'at'])}, ${condition()})`,
    );
  const where = chance(75)
    ? `WHERE ${oneOf(condition, condition, () => pick(["code LIKE 'a%'", "codeLow LIKE '%b'", "codeMaybe = 'abcde'", `uuid = toUUID('${pick(uuids)}')`]))}`
    : '';
  const having = (name = column()) =>
    `SELECT ${name}, count() FROM t GROUP BY 1 HAVING ${condition(name)} OR count() = 7 ORDER BY 1 LIMIT 9`;
  return oneOf(
    having,
    () => `SELECT ${value()} AS k, ${aggregate()} FROM t ${where} GROUP BY k ORDER BY k ${pick(['', 'DESC'])} LIMIT 20`,
    () => `SELECT id, ${some(1, 2, column)} FROM t ${where} ORDER BY ${value()} ${pick(['', 'DESC'])}, id LIMIT 20`,
  );
}

async function check(sql: string, format = 'TSVWithNamesAndTypes') {
  const [actual, expected] = await Promise.all([
    warehouse.request(sql, { default_format: format }),
    oracle.query(sql, format),
  ]);
  const difference = firstDifference(actual.bytes.toString('latin1'), expected.toString('latin1'));
  expect.soft([difference, actual.route], `seed ${seed}: ${sql}`).toEqual([undefined, 'compiled']);
}

test('strings give the answers of ClickHouse while their dictionaries grow', { timeout: rounds(120_000) }, async () => {
  const random = randomOf(seed);
  const recurring = random.some(rounds(12), rounds(12), () => queryOf(random));
  for (const rows of [5, 20_000, 40_000, 30]) {
    await insert(rows);
    for (const sql of [...recurring, ...random.some(rounds(16), rounds(16), () => queryOf(random))])
      await check(sql, random.pick(['TSVWithNamesAndTypes', 'JSONEachRow', 'CSV', 'RowBinary']));
  }
});

test('UUID, FixedString, Enum and DateTime64 give the answers of ClickHouse', {
  timeout: rounds(120_000),
}, async () => {
  const random = randomOf(seed);
  await insert(3000);
  for (let round = 0; round < rounds(70); round++)
    await check(
      typedQueryOf(random),
      random.pick(['TSVWithNamesAndTypes', 'JSONEachRow', 'CSV', 'RowBinary', 'Values']),
    );
});

test('many groups with fixed widths and extremes of strings are written as ClickHouse does', async () => {
  await insert(3000);
  const values = ['uuid', 'uuidMaybe', 'code', 'codeMaybe', 'text', 'maybe', 'late', "if(g < 3, 'b', 'a')"];
  const aggregates = values.flatMap((value) => [`min(${value})`, `max(${value})`, `argMax(${value}, id)`]);
  await check(`SELECT intDiv(id, 9) AS k, ${aggregates} FROM t GROUP BY k ORDER BY k`, 'RowBinary');
  await check('SELECT uuid, codeMaybe, count() FROM t GROUP BY 1, 2 ORDER BY 1, 2', 'RowBinary');
  await check('SELECT max(concat(low, toString(id))) AS m FROM t GROUP BY id ORDER BY m DESC LIMIT 5 OFFSET 70');
});
