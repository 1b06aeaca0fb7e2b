import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { QueryError } from '#common';
import { limits, parseColumnDefinitions, parseExpression, parseStatement, printQuery, toByteString } from './index.ts';

function errorOf(text: string): QueryError | undefined {
  try {
    const statement = parseStatement(text);
    if (statement.kind === 'query') printQuery(statement.query);
    return undefined;
  } catch (error) {
    if (error instanceof QueryError) return error;
    throw error;
  }
}

test.each([
  ["SELECT * FROM viewIfPermitted(SELECT 1 ELSE null('a String'))", 'SELECT * FROM view(SELECT 1)'],
  ['SELECT 1::INT() UNSIGNED', 'SELECT 1::INT UNSIGNED'],
  ['SET param_table = numbers', "SET param_table = 'numbers'"],
  ['SELECT 1 SETTINGS max_threads = {n:UInt8}', "SELECT 1 SETTINGS max_threads = '2'"],
])('%s reads as %s', (text, plain) => {
  expect(parseStatement(text, new Map([['n', '2']]))).toEqual(parseStatement(plain));
});

describe("an INSERT's data", () => {
  test.each([
    ['INSERT INTO t FORMAT CSV\n', '\n1,2', 'CSV'],
    ['INSERT INTO t FORMAT CSV \t\r\n', ' 1', 'CSV'],
    ['insert into table d.t (a, b) settings x = 1 format RowBinary\n', "\xff'/*\0", 'RowBinary'],
    ['INSERT INTO t FORMAT JSONEachRow ', '{"a": "cut o', 'JSONEachRow'],
    ['INSERT INTO t FORMAT TSV', '', 'TSV'],
    ['INSERT INTO t VALUES\n\n ', "(1, 'cut o", 'Values'],
    ['INSERT INTO t (values, select) VALUES', '(1); SELECT 1', 'Values'],
  ])('follows %j', (header, data, format) => {
    expect(parseStatement(header + data)).toMatchObject({ source: { kind: 'data', format, offset: header.length } });
  });

  test('may be longer than the limit on SQL', () => {
    expect(errorOf(`INSERT INTO t FORMAT CSV\n'${'x'.repeat(4 * limits.queryBytesMax)}`)).toBeUndefined();
  });
});

describe('limits', () => {
  const padding = ' '.repeat(limits.queryBytesMax);

  test.each([`SELECT 1${padding}`, `INSERT INTO t SELECT 1${padding}`, `INSERT INTO t${padding}VALUES (1)`])(
    'long text %#',
    (text) =>
      expect(errorOf(text)).toMatchObject({ code: 62, message: expect.stringContaining('Max query size exceeded') }),
  );

  const nestings: readonly (readonly [string, string, string])[] = [
    ['(', '1', ')'],
    ['[', '1', ']'],
    ['f(', '1', ')'],
    ['', '1', '+1'],
    ['', 'a', '[1]'],
    ['', 'a', '::T'],
    ['', 'a', ' IS NULL'],
    ['NOT ', '1', ''],
    ['- ', 'a', ''],
    ['x -> ', '1', ''],
    ['1?1:', '1', ''],
    ['CASE WHEN ', '1', ' THEN 1 END'],
    ['CAST(', '1', ' AS T)'],
    ['INTERVAL ', '1', ' DAY'],
    ['(SELECT ', '1', ')'],
    ['* FROM (SELECT ', '1', ')'],
    ['1 UNION (SELECT ', '1', ')'],
    ['f() OVER (ORDER BY ', '1', ')'],
    ['* APPLY f(', '1', ')'],
    ['1 > ALL(', 'a', ')'],
    ['(EXPLAIN SELECT ', '1', ')'],
    ['(VALUES (', '1', '))'],
    ['(WITH a AS (SELECT ', '1', ') SELECT 1)'],
  ];

  test.each(nestings)('%j %j %j is printed or refused at every depth', (open, core, close) => {
    const nest = (depth: number) => `SELECT ${open.repeat(depth)}${core}${close.repeat(depth)}`;
    expect(errorOf(nest(80))).toBeUndefined();
    for (const depth of [120, 160, 245, 495])
      expect([undefined, 'TOO_DEEP_AST']).toContain(errorOf(nest(depth))?.codeName);
    expect(errorOf(nest(8000))?.codeName).toBe('TOO_DEEP_AST');
  });

  test.each(['', 'SELECT 1 FROM ', 'SELECT 1 SETTINGS a = '])('endless brackets after %j', (head) => {
    expect(errorOf(head + '('.repeat(50_000))?.codeName).toBe('TOO_DEEP_AST');
  });

  test('endless types and joins', () => {
    expect(errorOf(`SELECT a::${'Array('.repeat(9000)}`)?.codeName).toBe('TOO_DEEP_AST');
    expect(errorOf(`SELECT 1 FROM ${'(t, '.repeat(9000)}`)?.codeName).toBe('TOO_DEEP_AST');
  });

  test.each([' AND 1', ' OR 1', '||1', ',1', ' UNION SELECT 1'])('a long run of %j is flat', (item) => {
    expect(errorOf(`SELECT 1${item.repeat(Math.floor(260_000 / item.length))}`)).toBeUndefined();
  });

  test('BETWEEN cannot double a tree without end', () => {
    expect(errorOf(`SELECT a${' BETWEEN 1 AND 2'.repeat(60)}`)?.codeName).toBe('TOO_BIG_AST');
  });

  test.each(['interval - ', 'case - ', '(from - ', '(select '])('backtracking over %j ends', (item) => {
    expect(errorOf(`SELECT ${item.repeat(200)}1 +`)?.codeName).toBe('SYNTAX_ERROR');
  });
});

describe('errors', () => {
  test('say where, what and what was expected', () => {
    expect(errorOf(toByteString("SELECT a,\n  f(b 'é') FROM t"))?.message).toBe(
      "Syntax error: failed at position 17 ('é') (line 2, col 7): 'é') FROM t. Expected one of: operator, ',', ')'",
    );
  });

  test.each([
    ['', 'SYNTAX_ERROR', 'Empty query'],
    ['SELEC 1', 'SYNTAX_ERROR', 'position 1 (SELEC)'],
    ['SELECT 1; SELECT 2', 'SYNTAX_ERROR', 'multi-statements'],
    ["SELECT 'a", 'SYNTAX_ERROR', 'closing quote'],
    ['SELECT 1 /* /* */', 'SYNTAX_ERROR', 'end of the comment'],
    ['SELECT 1e999', 'SYNTAX_ERROR', 'Float64'],
    ['SELECT CASE WHEN a THEN b FROM t', 'SYNTAX_ERROR', '(FROM)'],
    ['SELECT (SELECT 1 FROM t WHERE)', 'SYNTAX_ERROR', 'Expected expression'],
    ['SELECT 1 FROM {t:Identifier}', 'UNKNOWN_QUERY_PARAMETER', '`t`'],
    ["SELECT * APPLY (f, 'a''b')", 'BAD_ARGUMENTS', 'prefix'],
    ['CREATE TABLE t (a Date, b Date) ORDER BY (a, b DESC)', 'NOT_IMPLEMENTED', 'DESC'],
    ['ALTER TABLE t FREEZE PARTITION 1', 'NOT_IMPLEMENTED', 'FREEZE'],
    ['SYSTEM SHUTDOWN', 'NOT_IMPLEMENTED', 'SYSTEM SHUTDOWN'],
    ['CREATE WINDOW VIEW v AS SELECT 1', 'NOT_IMPLEMENTED', 'CREATE WINDOW VIEW'],
    ['SELECT * FROM f(1, SETTINGS a = 1)', 'NOT_IMPLEMENTED', 'SETTINGS'],
  ])('%j', (text, codeName, message) => {
    expect(errorOf(text)).toMatchObject({ codeName, message: expect.stringContaining(message) });
  });

  test('any run of tokens is either refused as bad input or printed', () => {
    const token = fc.constantFrom(
      ...`( ) [ ] { } , . * - :: -> ? : = 1 .5 a 'b' \` $x$ @@ \xe2 AS FROM IN NOT ALL CASE INTERVAL DAY
      CAST OVER JOIN APPLY EXCEPT UNION SELECT WITH LIMIT BY SAMPLE SETTINGS`.split(/\s+/),
    );
    const property = fc.property(fc.array(token, { maxLength: 7 }), (tokens) => {
      expect(errorOf(`SELECT ${tokens.join(' ')}`)?.codeName).not.toBe('LOGICAL_ERROR');
    });
    fc.assert(property, { seed: 4, numRuns: 5000 });
  });
});

test('a parameter stays in an expression, and is replaced in a name', () => {
  expect(parseExpression('{ p : Array( UInt8 ) }')).toEqual({ kind: 'parameter', name: 'p', type: 'Array(UInt8)' });
  const statement = parseStatement('SELECT {t:Identifier}.a FROM d.{t:Identifier}', new Map([['t', 'x`y']]));
  expect(printQuery(statement.query)).toBe('SELECT `x\\`y`.`a` FROM `d`.`x\\`y`');
});

test('a structure string gives columns', () => {
  expect(parseColumnDefinitions("a UInt8, `b c` Enum('\xff'=1) DEFAULT 1")).toEqual([
    { name: 'a', type: 'UInt8' },
    { name: 'b c', type: "Enum('\\xFF' = 1)", default: { kind: 'DEFAULT', expr: parseExpression('1') } },
  ]);
});

test.for([
  [
    "CREATE WAREHOUSE IF NOT EXISTS etl SETTINGS role = 'write'",
    { kind: 'createWarehouse', name: 'etl', ifNotExists: true },
  ],
  ['ALTER WAREHOUSE etl MODIFY SETTING max_queued_queries = 5', { changes: [{ name: 'max_queued_queries' }] }],
  ['SUSPEND WAREHOUSE etl', { kind: 'alterWarehouse', suspended: true }],
  ['ALTER WAREHOUSE etl RESUME', { kind: 'alterWarehouse', suspended: false }],
  ['DROP WAREHOUSE IF EXISTS etl', { kind: 'dropWarehouse', ifExists: true }],
  ['START TRANSACTION', { kind: 'begin' }],
  ['rollback;', { kind: 'rollback' }],
  ['UNDROP TABLE db.t', { kind: 'undropTable', table: { database: 'db', name: 't' } }],
  ["KILL QUERY WHERE query_id = 'q' SYNC FORMAT CSV", { kind: 'killQuery', mode: 'SYNC', format: 'CSV' }],
])('reads %s', ([text, expected]) => {
  const statement = parseStatement(text);
  expect(statement).toMatchObject(expected);
});
