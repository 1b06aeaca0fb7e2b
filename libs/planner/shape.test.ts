import { expect, test } from 'vitest';
import { present } from '#common';
import { parseStatement, printExpr, printQuery, type Query, type Select } from '#sql';
import { liftConstants, withConstants } from './shape.ts';

const parse = (sql: string) => (parseStatement(sql) as { query: Query }).query;
const keyOf = (sql: string) => liftConstants(parse(sql)).key;

test('queries of one shape turn into each other, and keep the rest of their nodes', () => {
  const sql = (a: string, b: string, c: string) =>
    `WITH w AS (SELECT x FROM t PREWHERE x LIKE ${a}) SELECT 1, NULL FROM (SELECT * FROM w WHERE NOT x IN ${b})
     WHERE x = NULL OR ${c} BETWEEN x AND y OR x IN (SELECT x FROM t WHERE ${a} < x)`;
  const [first, second] = [parse(sql("'a%'", '(1, NULL)', 'now() - 5')), parse(sql("'b'", '(3)', "toDate('x')"))];
  const [from, to] = [liftConstants(first), liftConstants(second)];
  expect(from.key).toBe(to.key);
  expect(from.constants.map(printExpr)).toEqual(["'a%'", '(1, NULL)', 'minus(now(), 5)', "'a%'"]);
  const swapped = withConstants(first, new Map(from.constants.map((it, at) => [it, present(to.constants[at])])));
  expect(printQuery(swapped)).toBe(printQuery(second));
  expect((swapped as Select).columns).toBe((first as Select).columns);
});

test.each([
  ['SELECT x = 1 FROM t', 'SELECT x = 2 FROM t'],
  ['SELECT (SELECT 1 FROM t WHERE x = 1)', 'SELECT (SELECT 1 FROM t WHERE x = 2)'],
  ['SELECT a FROM t WHERE (x = 1) AS a', 'SELECT a FROM t WHERE (x = 2) AS a'],
  ['SELECT a FROM t WHERE x = (1 AS a)', 'SELECT a FROM t WHERE x = (2 AS a)'],
  ['SELECT x FROM t WHERE x = 1', "SELECT x FROM t WHERE x = file('a')"],
  ['SELECT x FROM t WHERE x = 1', 'SELECT x FROM t WHERE x = toDate(y)'],
  ['SELECT x FROM t WHERE 5 BETWEEN x AND y', 'SELECT x FROM t WHERE 5 >= x AND 6 <= y'],
])('%s has another shape than %s', (a, b) => {
  expect(keyOf(a)).not.toBe(keyOf(b));
});
