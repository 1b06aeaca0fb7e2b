/** A large insert into a plain table is loaded by another statement of the kernel, which must read it the same way. */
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
const generalPath = { max_block_size: 65_409 };
const sometimes = (value: string) => `if(number % 3 = 0, NULL, ${value})`;

/** A name, its definition, and what the data has for it. */
const columns = [
  ['n', 'Int64 DEFAULT id * 2 + unlisted', sometimes('toInt64(number)')],
  ['note', "Nullable(String) DEFAULT 'it''s'", sometimes("'a,\"b\\n'")],
  ['`a b\\``', 'LowCardinality(UInt8)', 'toUInt8(number)'],
  ['_file', 'String', 'toString(number)'],
  ['_path', "String DEFAULT concat('p', toString(id))", sometimes("'x'")],
  ['`pair.left`', 'Array(UInt8)', '[1, 2]'],
  ['kind', "Enum8('a' = 1, 'é' = 2) DEFAULT 'é'", sometimes("'a'")],
  ['at', "DateTime('Asia/Tokyo')", "toDateTime(1700000000 + number, 'UTC')"],
  ['price', 'Decimal(9, 2)', 'number / 4'],
  ['point', 'Tuple(x UInt8, y String)', "CAST((1, 'b'), 'Tuple(x UInt8, y String)')"],
  ['tags', 'Map(String, UInt8)', "map('k', 1)"],
  ['doc', 'JSON', `CAST('{"a":1}', 'JSON')`],
  ['small', 'UInt8', "if(number = 1500, 'x', '1')"],
] as const;
const formats = ['CSV', 'CSVWithNames', 'TSV', 'JSONEachRow', 'Native', 'Parquet'];

test('blocks written side by side hold what blocks written in turn do', async () => {
  const random = randomOf(seed);
  let loaded = 0;
  for (let round = 0; round < rounds(6); round++) {
    const format = formats[round % formats.length];
    const chosen = columns.filter(() => random.chance(30));
    const given = chosen.filter(() => /^[CT]SV$/.test(format) || random.chance(80));
    const body = await oracle.query(
      `SELECT toUInt32(number) AS id, hex(randomString(600)) AS padding
       ${given.map(([name, , value]) => `, ${value} AS ${name}`).join('')} FROM numbers(2000)`,
      format,
    );
    expect(body.length).toBeGreaterThan(1 << 20);
    const definitions = chosen.map(([name, definition]) => `, ${name} ${definition}`).join('');
    const list = ['id', 'padding', ...chosen.map(([name]) => name)].join(', ');

    const outcomeWith = async (settings: object) => {
      await house.query(
        `CREATE OR REPLACE TABLE t (id UInt32, padding String, unlisted UInt8 DEFAULT 7${definitions})
         ENGINE = MergeTree ORDER BY id`,
        { allow_suspicious_low_cardinality_types: 1 },
      );
      const { status, text } = await house.request(`INSERT INTO t (${list}) FORMAT ${format}`, {
        body,
        min_insert_block_size_rows: 500,
        ...settings,
      });
      return {
        status,
        text,
        rows: await house.query('SELECT * REPLACE cityHash64(padding) AS padding FROM t ORDER BY id'),
      };
    };
    const expected = await outcomeWith(generalPath);
    expect(await outcomeWith({}), `${format}${definitions}`).toEqual(expected);
    if (expected.status === 200) loaded++;
  }
  expect(loaded).toBeGreaterThan(rounds(1));
});

test('a default that numbers the rows counts through all the blocks', async () => {
  await house.query(
    'CREATE TABLE numbered (id UInt32, line UInt64 DEFAULT rowNumberInAllBlocks()) ENGINE = MergeTree ORDER BY id',
  );
  const body = await oracle.query('SELECT number FROM numbers(300000)', 'CSV');
  const blocks = { min_insert_block_size_rows: 20_000, max_insert_block_size: 20_000 };
  await house.query('INSERT INTO numbered (id) FORMAT CSV', { body, ...blocks });
  expect(await house.query('SELECT countIf(line = id) FROM numbered')).toBe('300000\n');
});

test('a table with no key keeps the order of its file', async () => {
  const body = await oracle.query('SELECT number FROM numbers(400000)');
  await house.query('CREATE TABLE unsorted (n UInt32) ENGINE = MergeTree ORDER BY ()');
  await house.query('INSERT INTO unsorted FORMAT TSV', {
    body,
    min_insert_block_size_rows: 5000,
    max_insert_block_size: 5000,
  });
  await house.query('OPTIMIZE TABLE unsorted FINAL');
  expect(await house.query('SELECT countIf(n != _part_offset) FROM unsorted')).toBe('0\n');
});
