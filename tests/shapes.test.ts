/** One plan serves all the queries of a shape. Whatever came before, each must get ClickHouse's answer or an error. */
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parseExpression } from '#sql';
import { plainConstant } from '../libs/planner/plain-constants.ts';
import { openOracle } from './support/oracle.ts';
import { randomOf, rounds, seed } from './support/random.ts';
import { startWarehouse } from './support/warehouse.ts';

const columns = `id UInt32, tiny UInt8, small Nullable(Int16), wide UInt64, signed Int64, real Float64, day Date,
  at DateTime, fine DateTime64(3), berlin DateTime('Europe/Berlin'), code LowCardinality(String), word Nullable(String),
  kind Enum8('a' = 1, 'ab' = 2)`;
const rows = (
  from: number,
  count: number,
) => `SELECT number, number % 256, if(number % 7 = 0, NULL, number % 601 - 300),
  [0, 5, 9007199254740993, 18446744073709551615][1 + intDiv(number, 3000) % 4], toInt64(number) - 20000,
  [nan, -0., 0.5, 5, -inf, 1e300][1 + intDiv(number, 5000) % 6], toDate('2024-02-20') + intDiv(number, 4000),
  toDateTime('2024-02-28 00:00:00') + number * 5 AS at, toDateTime64(at, 3) + number % 2 / 2, at,
  ['', 'a', 'ab', 'b%', 'xab', 'a\\xFFb', 'a\\nb', 'é'][1 + intDiv(number, 2500) % 8],
  if(number % 5 = 0, NULL, concat('a', toString(number % 400))), 1 + number % 2 FROM numbers(${from}, ${count})`;

const numbers = `0|1|5|-1|127|128|254|255|256|-300|-301|300|301|2047|2048|65535|65536|-20000|4294967296|9007199254740992
|9007199254740993|9223372036854775807|-9223372036854775808|18446744073709551615|18446744073709551616|0.5|5.|-0.|nan|inf
|-inf|1e300|true|NULL|'5'|'x'|toInt8(200)|toUInt64(5)|2 + 3|CAST(5, 'Int64')|CAST(300, 'UInt8')|intDiv(1, 0)`;
const times = `'2024-02-29'|'2024-02-30'|'2024-02-29 12:00:00'|'2024-02-29 12:00:00.5'|'2024-02-29 24:00:00'|'1970-01-01'|'soon'
|19782|1709208000|-1|toDate('2024-02-29')|toDate('2023-02-29')|toDate(19782)|toDate(1709208000)|toDate(0) - 1
|toDate('2024-03-01') - 1|toDate('2024-03-07') - INTERVAL 1 WEEK|toDate('2024-03-01') - INTERVAL 1 HOUR
|toDate('2024-01-31') + INTERVAL 1 MONTH|toDateTime(1709208000)|toDateTime(5)|toDateTime(4294967296)
|toDateTime('2024-02-29')|toDateTime('2024-02-29 12:00:00', 'UTC') + 5|toDateTime('2024-02-29 12:00:00', 'Asia/Tokyo')
|toDateTime(toDate('2024-02-29')) + INTERVAL -90 MINUTE|toDateTime(toDateTime(1709208000, 'UTC'))
|toDate(toDateTime(1709208000))|toDateTime64(1709208000, 3)|toDateTime64('2024-02-29 12:00:00', 6, 'UTC')
|toDateTime64(toDateTime(1709208000, 'UTC'), 0)|toDateTime64(1709208000.5, 3)|fromUnixTimestamp(1709208000)
|fromUnixTimestamp(19782)|fromUnixTimestamp64Milli(1709208005500)|toStartOfHour(toDateTime(1709208123, 'UTC'))
|toStartOfDay(toDateTime(1709208123))|toStartOfMinute(toDateTime(1709208123))|CAST('2024-02-29', 'Date')
|CAST(1709208000, 'DateTime')|CAST(toDateTime(1709208000), 'DateTime64(3)')|CAST(19782, 'DateTime(\\'UTC\\')')`;
const texts = `''|'a'|'ab'|'a1'|'a399'|'zz'|'%'|'%%'|'a%'|'%b'|'%ab%'|'a1%'|'%9'|'a_'|'a%b'|'b\\\\%'|'b%'|'é'|'%\\xFF%'|'a.'|NULL|5
|lower('AB')`;
const choices = (list: string) => list.split('|').map((text) => text.trim());
const families = [
  { constants: choices(numbers), operands: ['id', 'tiny', 'small', 'wide', 'signed', 'real', 'tiny + small'] },
  { constants: [...choices(times), 'now() - 5', 'today()'], operands: ['day', 'at', 'fine', 'berlin', 'toDate(at)'] },
  { constants: choices(texts), operands: ['code', 'word', 'kind', 'upper(code)'], more: ['LIKE', 'NOT LIKE'] },
];

let warehouse;
let oracle;

beforeAll(async () => {
  warehouse = await startWarehouse();
  oracle = openOracle();
  await warehouse.query(`CREATE TABLE t (${columns}) ENGINE = MergeTree ORDER BY id`);
  await oracle.query(`CREATE TABLE t (${columns}) ENGINE = Memory`);
  for (const side of [warehouse, oracle]) await side.query(`INSERT INTO t ${rows(0, 70_001)}`);
});

afterAll(async () => {
  oracle.close();
  await warehouse.stop();
});

test('a constant that is evaluated without the kernel has its type and value', async () => {
  const known = [...choices(numbers), ...choices(times)].flatMap((sql) => {
    const constant = plainConstant(parseExpression(sql));
    return typeof constant?.value === 'bigint' ? { sql, ...constant } : [];
  });
  expect(known.length).toBeGreaterThan(45);
  for (const { sql, type, value } of known) {
    const stored = type.name.startsWith('DateTime64') ? `reinterpretAsInt64(${sql})` : `toInt128(${sql})`;
    expect(String(await oracle.query(`SELECT toTypeName(${sql}), ${stored}`, 'TSVRaw')), sql).toBe(
      `${type.name}\t${value}\n`,
    );
  }
});

test.for(families)('constants of every kind in one shape: $operands', { timeout: rounds(60_000) }, async (family) => {
  const { constants, operands, more = [] } = family;
  const random = randomOf(seed + operands.length);
  const constant = () => random.pick(constants);
  const list = () => {
    const alike = constants.filter((it) => /^(-?\d{1,9}|'[a-z]\w*'|'2024-02-29')$/.test(it));
    const kind = random.pick(alike).startsWith("'");
    const items = alike.filter((it) => it.startsWith("'") === kind);
    return `(${Array.from({ length: random.pick([1, 3, 4, 20]) }, () => random.pick([...items, ...items, constant()]))})`;
  };
  let compiled = 0;
  for (let shape = 0; shape < rounds(2 * operands.length); shape++) {
    const operand = operands[shape % operands.length];
    const operator = random.pick(['=', '!=', '<', '<=', '>', '>=', 'IN', 'NOT IN', ...more, ...more]);
    const condition = random.pick([
      () => `${operand} ${operator} ${operator.endsWith('IN') ? list() : constant()}`,
      () =>
        `NOT (${operand} ${operator} ${operator.endsWith('IN') ? list() : constant()}) AND id > ${random.pick([5, 66_000])}`,
      ...(more.length > 0
        ? []
        : [() => `${constant()} BETWEEN ${operand} AND ${constant()} OR ${constant()} > ${operand}`]),
    ]);
    for (let round = 0; round < 16; round++) {
      const sql = `SELECT count(), sum(id), countIf(tiny = 5) FROM t WHERE ${condition()}`;
      const actual = await warehouse.request(sql, { use_result_cache: '0' });
      if (actual.route !== 'compiled') continue;
      compiled++;
      expect.soft(actual.text, `seed ${seed}: ${sql}`).toBe(String(await oracle.query(sql).catch(String)));
    }
  }
  expect(compiled).toBeGreaterThan(12 * operands.length);
  expect(warehouse.output()).not.toContain('failed');
});

test.for([
  (least) =>
    `SELECT tiny, count() AS n FROM t GROUP BY tiny HAVING n > ${least} OR ${least} > avg(small) ORDER BY tiny`,
  (least) => `SELECT small FROM t WHERE id > 5 GROUP BY small HAVING ${least} BETWEEN small AND max(tiny) ORDER BY 1`,
  // The kernel finishes these two, for their size and for their order.
  (least) => `SELECT id, count() FROM t WHERE id < 30000 GROUP BY id HAVING sum(tiny) >= ${least} ORDER BY id DESC`,
  (least) => `SELECT tiny FROM t GROUP BY tiny HAVING count() > ${least} ORDER BY hex(sum(id)), tiny`,
])('each query has its own HAVING: %#', async (sqlOf) => {
  for (const sql of ['273', '254', '-1', '0.5', '254.5', 'nan', '18446744073709551615'].map(sqlOf)) {
    const { text, route } = await warehouse.request(sql, { use_result_cache: '0' });
    expect([text, route], sql).toEqual([String(await oracle.query(sql)), 'compiled']);
  }
});

test('a cube takes the HAVING of each query', async () => {
  await warehouse.query('CREATE CUBE c AS SELECT code, tiny > 5 AS large, count() FROM t GROUP BY code, large');
  await warehouse.query('SYSTEM SYNC CUBE c');
  for (const least of [5, 8000, 9000, 0.5, 5]) {
    const sql = `SELECT code, count() FROM t GROUP BY code HAVING count() > ${least} ORDER BY code`;
    const { bytes, route } = await warehouse.request(sql, { use_result_cache: '0' });
    expect([bytes, route], sql).toEqual([await oracle.query(sql), 'cube']);
  }
  await warehouse.query('DROP CUBE c');
});

test('one plan groups few rows and many by a wide key', async () => {
  for (const last of [3000, 70_000, 0, 16_383, 16_385, 3000]) {
    const sql = `SELECT small + 50 * tiny AS k, count(), sum(tiny), uniqExact(code) FROM t WHERE id <= ${last} AND tiny = 7
      GROUP BY k ORDER BY k`;
    const { text, route } = await warehouse.request(sql, { use_result_cache: '0' });
    expect([text, route]).toEqual([String(await oracle.query(sql)), 'compiled']);
  }
});

test('a plan follows its table as it grows, and reads only the stripes that it needs', async () => {
  for (const from of [100_000, 200_000]) {
    for (const side of [warehouse, oracle]) await side.query(`INSERT INTO t ${rows(from, 3000)}`);
    for (const id of [0, 2048, 65_530, 70_000, from + 2999, 300_000]) {
      const sql = `SELECT code, count() FROM t WHERE id BETWEEN ${id - 9} AND ${id + 9} AND word LIKE 'a${id % 3}%'
        GROUP BY code ORDER BY code`;
      const { text, route, headers } = await warehouse.request(sql, { use_result_cache: '0' });
      expect([text, route]).toEqual([String(await oracle.query(sql)), 'compiled']);
      expect(Number(JSON.parse(headers.get('x-clickhouse-summary')).read_rows)).toBeLessThanOrEqual(4096);
    }
  }
});

test.for([
  ['Date', '2024-02-29'],
  ['DateTime', '2024-02-29 12:00:01'],
  ['DateTime', '2024-02-29'],
  ['Array(String)', "['a','', 'b,c']"],
  ['Int8', '-128'],
])('a parameter of the type %s is named and read as by ClickHouse', async ([type, value]) => {
  const sql = `SELECT {p:${type}}`;
  await oracle.query(`SET param_p = $$${value}$$`);
  const format = 'TSVWithNamesAndTypes';
  expect(await warehouse.query(sql, { param_p: value, default_format: format })).toBe(
    String(await oracle.query(sql, format)),
  );
});

test('queries that arrive together get the same answers from the second thread, also after an insert', async () => {
  const { below, pick } = randomOf(seed);
  const range = () => `id BETWEEN ${below(40_000)} AND ${40_000 + below(40_000)}`;
  const shapes = [
    () => `SELECT code, count(), sum(small), avg(tiny) FROM t WHERE ${range()} GROUP BY code ORDER BY code`,
    () =>
      `SELECT toHour(at) AS h, max(wide) FROM t WHERE code IN ('${pick(['a', 'new', 'é'])}', 'ab') GROUP BY h HAVING h > ${below(24)} ORDER BY h`,
    () => `SELECT id, word FROM t WHERE ${range()} ORDER BY id DESC LIMIT 3`,
    () =>
      `SELECT upper(word) AS w, uniqExact(tiny) FROM t WHERE signed < ${below(3000) - 20_000} GROUP BY w ORDER BY w LIMIT 5`,
    // The second thread can do none of these.
    () => `SELECT min(word) FROM t WHERE ${range()}`,
    () => `SELECT kind, count() FROM t WHERE ${range()} GROUP BY kind ORDER BY kind`,
    () => `SELECT count() FROM t WHERE word LIKE 'a${below(40)}%'`,
  ];
  const finished = async () =>
    Number(/deputy_queries_total (\d+)/.exec(await (await fetch(`${warehouse.url}/metrics`)).text())[1]);
  for (const insert of ['', "INSERT INTO t (id, code, word) VALUES (70500, 'new', 'newer')"]) {
    if (insert) await Promise.all([warehouse.query(insert), oracle.query(insert)]);
    const cases = [];
    for (const [index, sql] of [...shapes, ...shapes, ...shapes, ...shapes].map((shape) => shape()).entries()) {
      const format = index < 2 * shapes.length ? 'TSV' : 'CSVWithNames';
      cases.push({ sql, format, expected: await oracle.query(sql, format) });
    }
    const check = async ({ sql, format, expected }) =>
      expect((await warehouse.request(sql, { default_format: format })).bytes, sql).toEqual(expected);
    const before = await finished();
    for (let round = 0; round < 100 && (await finished()) < before + 100; round++)
      await Promise.all([...cases, ...cases].map(check));
    expect(await finished()).toBeGreaterThanOrEqual(before + 100);
  }
});
