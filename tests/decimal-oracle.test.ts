import { afterAll, beforeAll, expect, test } from 'vitest';
import { firstDifference, openOracle } from './support/oracle.ts';
import { randomOf, rounds, seed } from './support/random.ts';
import { startWarehouse } from './support/warehouse.ts';

const upTo = (salt: number, bound: number | string) => `toInt64(cityHash64(number, ${salt}) % ${bound})`;
const columns = `id UInt32, g UInt8, n Int16, f Float64, rate Decimal(9, 2), price Decimal(15, 2),
  fine Nullable(Decimal(18, 6)), vast Decimal(18, 0), wide Decimal(38, 4)`;
const rows = `SELECT number, number % 7, ${upTo(1, 200)} - 50, (${upTo(2, 80)} - 9) / 8, toDecimal64(${upTo(3, 120)} - 10, 2) / 100,
  toDecimal64(${upTo(4, 10_000_000)} - 1000, 2) / 100, if(number % 9 = 0, NULL, toDecimal64(${upTo(5, 90_000)} - 500, 6) / 7000),
  ${upTo(6, '999999999999999999')} - 1000, toDecimal128(${upTo(7, '999999999999')} - 5000, 4) / 10000 FROM numbers(3001)`;

let warehouse;
let oracle;

beforeAll(async () => {
  [warehouse, oracle] = [await startWarehouse(), openOracle()];
  for (const system of [warehouse, oracle]) {
    await system.query(`CREATE TABLE money (${columns}) ENGINE = MergeTree ORDER BY id`);
    await system.query(`INSERT INTO money ${rows}`);
  }
});

afterAll(async () => {
  oracle.close();
  await warehouse.stop();
});

function queryOf({ pick, oneOf, chance, some }) {
  const column = () => pick(['rate', 'price', 'fine', 'rate', 'price', 'vast', 'wide']);
  const constant = () => pick(['1', '-3', '24', '100000000000', 'toDecimal32(0.05, 2)', "toDecimal64('1.005', 3)"]);
  const decimal = (depth: number) =>
    depth === 0
      ? column()
      : oneOf(
          column,
          () =>
            `(${decimal(depth - 1)} ${pick(['+', '-', '*'])} ${oneOf(
              constant,
              () => decimal(depth - 1),
              () => 'n',
            )})`,
          () => `(${constant()} - ${decimal(depth - 1)})`,
          () => `if(${condition(depth - 1)}, ${decimal(depth - 1)}, ${pick(['0', 'NULL', 'rate', 'n'])})`,
        );
  const condition = (depth: number) => {
    const other = oneOf(constant, column, () => pick(['0.05', '0.07', '0.055', '1.1', '-0.', 'f', 'n', "'0.5'"]));
    return `${decimal(depth)} ${pick(['=', '!=', '<', '<=', '>', '>='])} ${other}`;
  };
  const aggregate = () => `${pick(['sum', 'sum', 'avg', 'min', 'max', 'uniqExact'])}(${decimal(2)})`;
  const value = () =>
    oneOf(
      aggregate,
      aggregate,
      () =>
        `sum(${decimal(1)}) ${pick(['/', '*', '+'])} ${pick(['7.', '0.0001', '3', 'count()', 'sum(rate)', 'min(rate)'])}`,
      () => `max(${decimal(0)} ${pick(['*', '-', '/'])} ${pick(['0.2', '3'])})`,
    );
  const key = pick(['g', 'rate', 'rate * 3']);
  const where = chance(70) ? `WHERE ${condition(1)}` : '';
  if (chance(25)) return `SELECT ${some(1, 2, value)} FROM money ${where}`;
  const having = chance(30) ? `HAVING sum(price) > ${pick(['300', '1e6', '2500000.5', 'sum(fine)'])}` : '';
  return `SELECT ${key} AS k, ${some(1, 2, value)} FROM money ${where} GROUP BY k ${having} ORDER BY k`;
}

test('a wide decimal whose values are narrow is summed by the engine', async () => {
  const sql = 'SELECT g, sum(wide), avg(wide) FROM money GROUP BY g ORDER BY g';
  const { text, route } = await warehouse.request(sql);
  expect([route, text]).toEqual(['compiled', String(await oracle.query(sql))]);
});

test('decimals give the answers and the overflows of ClickHouse', { timeout: rounds(60_000) }, async () => {
  const random = randomOf(seed);
  let compiled = 0;
  for (let round = 0; round < rounds(100); round++) {
    const [sql, format] = [queryOf(random), random.pick(['TSVWithNamesAndTypes', 'JSONEachRow', 'Values'])];
    const [actual, expected] = await Promise.all([
      warehouse.request(sql, { default_format: format }),
      oracle.query(sql, format).then(String, () => 'fails'),
    ]);
    // The kernel moves constants out of sums, which spares it some overflows that the oracle reports.
    if (actual.route !== 'compiled') continue;
    expect.soft(firstDifference(actual.text, expected), `seed ${seed}: ${sql}`).toBeUndefined();
    compiled++;
  }
  expect(compiled).toBeGreaterThan(rounds(45));
});
