import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { firstDifference, openOracle } from './support/oracle.ts';
import { randomOf, rounds, seed } from './support/random.ts';
import { startWarehouse } from './support/warehouse.ts';

const hash = (salt: number) => `cityHash64(number, ${salt})`;

/** Keys that are all different, come in runs, repeat at random, fill a range, and have one very common value. */
const columns = {
  id: ['UInt32', 'number'],
  unique: ['Int64', hash(1)],
  run: ['UInt64', 'cityHash64(intDiv(number, 3))'],
  repeated: ['Nullable(UInt64)', `if(${hash(2)} % 9 = 0, NULL, cityHash64(${hash(3)} % 120000))`],
  dense: ['Int32', `${hash(4)} % 200000 - 70000`],
  skewed: ['UInt32', `if(${hash(5)} % 3 = 0, 7, toUInt32(${hash(6)}))`],
  few: ['UInt8', `${hash(7)} % 40`],
  amount: ['Nullable(Int16)', `if(${hash(8)} % 4 = 0, NULL, ${hash(9)} % 2000 - 500)`],
  ratio: ['Float64', `if(${hash(10)} % 5000 = 0, nan, (${hash(11)} % 100000 - 300) / 8)`],
  price: ['Decimal(12, 2)', `${hash(12)} % 100000 / 4`],
  text: [
    'Nullable(String)',
    `if(number % 7 = 0, NULL, repeat(toString(${hash(14)} % 90000), ${hash(14)} % 90000 % 40))`,
  ],
  day: ['Date', 'intDiv(number, 5000)'],
  label: ['LowCardinality(String)', `concat('l', toString(${hash(13)} % 60000))`],
};
const structure = Object.entries(columns).map(([name, [type]]) => `${name} ${type}`);
const rows = `SELECT ${Object.values(columns).map(([, value]) => value)} FROM numbers(400000)`;

function randomQuery({ pick, some, chance, below }) {
  const large = () => pick(['unique', 'run', 'repeated', 'dense', 'skewed', 'ratio', 'label']);
  const keys = pick([
    [],
    ['few'],
    [large()],
    [large()],
    [large(), pick(['few', 'amount'])],
    ['dense', 'dense - 1', 'few', 'dense * few'],
  ]);
  const aggregate = () =>
    pick([
      'count()',
      'count()',
      'sum(amount)',
      'sum(few - 3)',
      'sum(unique)',
      'sumIf(price, few < 20)',
      'avg(amount)',
      'avgIf(price, few > 9)',
      'min(ratio)',
      'maxIf(dense, amount > 0)',
      'max(repeated)',
      'min(label)',
      'sum(few) / count()',
      'round(avg(few), 1)',
      pick(['stddevSamp(few)', 'varPop(amount)']),
      `quantileExactLowIf(${pick([0, 0.01, 0.5, 0.9, 1])})(${pick(['few', 'id', 'price'])}, amount != 7)`,
      `uniqExact(${large()})`,
      `uniqExactIf(${large()}, few > 5)`,
      'uniqExact(few)',
      'argMax(label, id)',
      'argMin(amount, unique / 2)',
      `medianExact(${pick(['amount', 'unique', 'ratio'])})`,
    ]);
  const values = [...keys, ...some(1, 3, aggregate)];
  const order = values.map((_, index) => ({ index, rank: below(100) })).sort((a, b) => a.rank - b.rank);
  const having = [
    'count() > 2',
    'sum(price) > 20000.5',
    'avg(amount) < 100 OR max(ratio) > 12000',
    'min(amount) IS NULL',
  ];
  return `SELECT ${values.map((value, index) => `${value} AS c${index}`)} FROM many
    ${pick(['', '', '', 'WHERE few != 3', 'WHERE few = 3 AND amount > 1000', "WHERE few < 30 AND label LIKE '%1'", 'WHERE toMonth(day) < 3 AND few IN (1, 5)'])}
    ${keys.length > 0 ? `GROUP BY ${keys}` : ''} ${chance(35) ? `HAVING ${pick(having)}` : ''}
    ORDER BY ${order.map(({ index }) => `c${index}${pick(['', ' DESC', ' DESC NULLS FIRST'])}`)}
    ${chance(92) ? `LIMIT ${1 + below(30)} OFFSET ${pick([0, 0, 3, 100, 3000])}` : ''}`;
}

let warehouse;
let oracle;

beforeAll(async () => {
  warehouse = await startWarehouse({ args: ['--threads', '2'] });
  oracle = openOracle();
  for (const [system, engine] of [
    [warehouse, 'MergeTree ORDER BY id'],
    [oracle, 'Memory'],
  ]) {
    await system.query(`CREATE TABLE many (${structure}) ENGINE = ${engine}`);
    await system.query(`INSERT INTO many ${rows}`);
  }
});

afterAll(async () => {
  oracle.close();
  await warehouse.stop();
});

async function expectSame(sql: string, route = 'compiled', settings = {}) {
  const [actual, expected] = await Promise.all([warehouse.request(sql, settings), oracle.query(sql)]);
  expect.soft(firstDifference(actual.text, expected.toString()), `seed ${seed}: ${sql}`).toBeUndefined();
  expect.soft(actual.route, sql).toBe(route);
}

const linesOf = (text: string | Buffer) => text.toString().split('\n').slice(0, -1);

test('many groups on several threads are those of ClickHouse', { timeout: rounds(120_000) }, async () => {
  const random = randomOf(seed);
  for (let round = 0; round < rounds(50); round++) await expectSame(randomQuery(random));
  expect(warehouse.output()).not.toContain('failed');
});

test.for(['run', 'repeated, few', 'dense'])('without an order, LIMIT gives whole groups of %s', async (keys) => {
  const sql = `SELECT ${keys}, count(), sum(amount), uniqExact(few) FROM many GROUP BY ${keys}`;
  const all = new Set(linesOf(await oracle.query(sql)));
  for (const limit of [5, 20_000]) {
    const { text, route } = await warehouse.request(`${sql} LIMIT ${limit} OFFSET 2`);
    expect(route).toBe('compiled');
    expect(new Set(linesOf(text).filter((line) => all.has(line))).size).toBe(limit);
  }
});

test.for(['TSV', 'Native'])(
  'large results in %s are those of ClickHouse',
  { timeout: rounds(60_000) },
  async (format) => {
    const random = randomOf(seed + format.length);
    const values = ['count()', 'sum(price)', 'sum(amount) * 2', 'avgIf(few, few > 30)', 'min(ratio)', 'any(few < 99)'];
    for (let round = 0; round < rounds(3); round++) {
      const keys = random.pick(['run', 'repeated', 'dense, dense + 1', 'text', 'label, amount', 'toFloat32(ratio)']);
      const sql = `SELECT ${keys}, ${random.some(2, 3, () => random.pick(values)).map((value, at) => `${value} AS c${at}`)}
      FROM many WHERE id < 100000 GROUP BY ${keys} ${random.pick(['', 'HAVING sum(few) > 9'])}`;
      const { bytes, route } = await warehouse.request(sql, { default_format: format });
      await writeFile(join(warehouse.data, 'result'), bytes);
      const actual =
        format === 'TSV'
          ? bytes
          : await oracle.query(`SELECT * FROM file('${join(warehouse.data, 'result')}', Native)`);
      const [ours, theirs] = [actual, await oracle.query(sql)].map((text) => linesOf(text).sort().join('\n'));
      expect.soft(firstDifference(ours, theirs), `seed ${seed}: ${sql}`).toBeUndefined();
      expect.soft(route, sql).toBe('compiled');
    }
  },
);

test('groups that tie at the limit leave the sorted values as they are', async () => {
  await expectSame('SELECT count() AS c FROM many GROUP BY repeated ORDER BY c DESC LIMIT 500');
  await expectSame('SELECT count() AS c FROM many GROUP BY unique ORDER BY c LIMIT 7 OFFSET 100');
  await expectSame('SELECT sum(few) AS c FROM many GROUP BY run ORDER BY c LIMIT 900 OFFSET 5000');
  await expectSame('SELECT run FROM many WHERE id < 300 GROUP BY run ORDER BY run LIMIT 9 OFFSET 101');
});

test('the rows before a limit count the groups that met HAVING', async () => {
  const groups = 'SELECT run FROM many GROUP BY run HAVING sum(few) > 60';
  const answer = JSON.parse(await warehouse.query(`${groups} ORDER BY run LIMIT 1 FORMAT JSON`));
  expect(answer.rows_before_limit_at_least).toBe(Number(await oracle.query(`SELECT count() FROM (${groups})`)));
});

test('rows that would not fit in memory are compacted to their groups', async () => {
  for (const system of [warehouse, oracle]) {
    await system.query('CREATE TABLE long (k UInt64) ENGINE = MergeTree ORDER BY tuple()');
    await system.query(`INSERT INTO long SELECT cityHash64(${hash(1)} % 100000) FROM numbers(2000000)`);
  }
  for (const sql of [
    'SELECT k, count() AS c FROM long GROUP BY k ORDER BY c DESC, k LIMIT 9',
    'SELECT uniqExact(k) FROM long',
  ]) {
    await warehouse.query(sql);
    await expectSame(sql, 'compiled', { max_memory_usage: 16_000_000 });
  }
});
