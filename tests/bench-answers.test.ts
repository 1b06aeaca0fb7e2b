/** The benchmarks' judge takes any fall of the ties under a LIMIT, and nothing else. */
import { Session } from 'chdb';
import { afterAll, expect, test } from 'vitest';
import { isRightAnswer } from '../bench/workloads/answers.ts';

const session = new Session();
afterAll(() => session.close());
const judge = async (sql: string) => session.query(sql, 'TabSeparated');

/** Key 0 has three rows, and keys 1 to 4 have two each. */
const sql = 'SELECT number % 5 AS k, count() AS c, avg(number) / 3 FROM numbers(11) GROUP BY k ORDER BY c DESC LIMIT 3';
const row = (key: number, count = key === 0 ? 3 : 2) => `${key}\t${count}\t${(key === 0 ? 5 : key + 2.5) / 3}\n`;
const expected = row(0) + row(1) + row(2);

test.for([
  ['other tied rows', row(0) + row(4) + row(1), true],
  ['a float that differs in its last digits', expected.replace('1.6666666666666667', '1.66666666666667'), true],
  ['another float', expected.replace('1.6666666666666667', '1.6667'), false],
  ['rows out of order', row(1) + row(0) + row(2), false],
  ['tied rows in place of the first', row(3) + row(1) + row(2), false],
  ['a row twice', row(0) + row(4) + row(4), false],
  ['a row that does not exist', row(0) + row(1) + row(5), false],
  ['a wrong count', row(0) + row(1) + row(3, 1), false],
  ['too few rows', row(0) + row(1), false],
] as const)('%s', async ([, actual, isRight]) => {
  expect(await isRightAnswer(sql, actual, expected, judge)).toBe(isRight);
});
