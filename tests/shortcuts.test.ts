/** Queries whose meaning lies outside their expressions: in names, positions, settings or storage. */
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startWarehouse, type Warehouse } from './support/warehouse.ts';

let server: Warehouse;

beforeAll(async () => {
  server = await startWarehouse();
  await server.query('CREATE TABLE t (id UInt64, k UInt8, n Nullable(UInt8)) ENGINE = MergeTree ORDER BY id');
  await server.query('INSERT INTO t SELECT number, number % 2, nullIf(number, 2) FROM numbers(40)');
});

afterAll(() => server?.stop());

const quoted = 'SETTINGS output_format_json_quote_64bit_integers = 1';

test.for([
  ['SELECT id FROM (SELECT * REPLACE (id + 100 AS id) FROM t WHERE id = 105)', '105\n'],
  ['SELECT k, 3 AS c, -sum(id) FROM t GROUP BY k ORDER BY c, toString(k)', '0\t3\t-380\n1\t3\t-400\n'],
  ['SELECT k, 7 FROM t GROUP BY k ORDER BY 2, toString(k)', '0\t7\n1\t7\n'],
  ['SELECT k, id FROM t ORDER BY true, id DESC LIMIT 1', '0\t38\n'],
  ['SELECT id FROM t ORDER BY (1 AS first) DESC LIMIT 1', '39\n'],
  ["SELECT formatRowNoNewline('JSONEachRow', id) FROM t ORDER BY id LIMIT 1", '{"id":0}\n'],
  ["SELECT max(formatRowNoNewline('JSONEachRow', k + 1 AS next)) FROM t", '{"next":2}\n'],
  ['SELECT sum(assumeNotNull(n)) FROM t', '780\n'],
  ["SELECT uniqExact(arrayReduce('groupArraySample(1)', range(k + 1000))[1]) > 2 FROM t", '1\n'],
  [`SELECT max(toJSONString(id)) FROM t ${quoted}`, '"9"\n'],
  [`SELECT count() FROM t WHERE id > 60 - 10 * length(toJSONString(toUInt64(5))) ${quoted}`, '9\n'],
  ['SELECT max(dynamicType(toString(k)::Dynamic)) FROM t SETTINGS cast_string_to_dynamic_use_inference = 1', 'Int64\n'],
])('%s', async ([sql, expected]) => {
  expect(await server.query(sql)).toBe(expected);
});

test('settings about JSON leave other queries on the compiled engine', async () => {
  expect(await server.request(`SELECT count() FROM t WHERE k = 1 ${quoted}`)).toMatchObject({ route: 'compiled' });
});

test.for([
  ['max_block_size = 0', 'BAD_ARGUMENTS'],
  ["join_algorithm = 'nested'", 'UNKNOWN_JOIN'],
  ["max_threads = 'many'", 'CANNOT_PARSE_INPUT_ASSERTION_FAILED'],
])('refuses %s, which the compiled engine has no use for', async ([setting, error]) => {
  await expect(server.query(`SELECT count() FROM t SETTINGS ${setting}`)).rejects.toThrow(error);
});
