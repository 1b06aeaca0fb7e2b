/** ClickHouse itself is the oracle: it must make the same of a statement and of what we print for it. */
import { readFileSync } from 'node:fs';
import { Session } from 'chdb';
import fc from 'fast-check';
import { afterAll, expect, test } from 'vitest';
import {
  call,
  type Expr,
  identifier,
  parseStatement,
  printExpr,
  printQuery,
  printSchemaCommand,
  printTableDefinition,
  quoteIdentifier,
  quoteString,
  stringLiteral,
  toByteString,
} from './index.ts';
import * as trees from './testing/trees.ts';

const session = new Session();
afterAll(() => session.cleanup());
session.query(
  "CREATE TABLE t ENGINE = Memory AS SELECT number + 1 AS a, 'x' || a AS s, toDate(a * 400) AS d FROM numbers(3)",
);

const run = (sql: string) => session.query(sql, 'TSVWithNamesAndTypes');
const rows = (sql: string) => session.query(sql, 'TSVRaw').trimEnd().split('\n');

function reprint(sql: string): string {
  const statement = parseStatement(toByteString(sql));
  if (statement.kind === 'createTable') return `CREATE TABLE u ${printTableDefinition(statement.definition)}`;
  if (statement.kind === 'alter') return `ALTER TABLE u ${statement.commands.map(printSchemaCommand).join(', ')}`;
  return printQuery(statement.query);
}

/** EXPLAIN AST leaves out modifiers. The kernel's formatter keeps them, and reprinting evens out its operators. */
function viewsOf(sql: string): string[] {
  const formatted = rows(`SELECT formatQuerySingleLine(${quoteString(toByteString(sql))})`).join('\n');
  return [run(`EXPLAIN AST ${sql}`), reprint(formatted)];
}

const [runnable = [], parsable = []] = readFileSync(new URL('testing/statements.sql', import.meta.url), 'utf8')
  .split(/^--.*\n/m)
  .slice(1)
  .map((section) => section.trimEnd().split('\n'));

test.each(runnable)('same tree, names and rows: %s', (sql) => {
  expect(viewsOf(reprint(sql))).toEqual(viewsOf(sql));
  expect(run(reprint(sql))).toBe(run(sql));
});

test.each(parsable)('same tree: %s', (sql) => expect(viewsOf(reprint(sql))).toEqual(viewsOf(sql)));

test('OFFSET after DISTINCT ON, which has no spelling after LIMIT BY', () => {
  const sql = 'SELECT DISTINCT ON (s) a FROM t ORDER BY a OFFSET 1';
  expect(run(reprint(sql))).toBe(run(sql));
});

test('the deepest trees that the kernel takes are still taken once printed', () => {
  for (const sql of [`SELECT 1${' + 1'.repeat(495)}`, `${'SELECT * FROM ('.repeat(95)}SELECT 1${')'.repeat(95)}`]) {
    expect(run(`EXPLAIN AST ${reprint(sql)}`)).toBe(run(`EXPLAIN AST ${sql}`));
  }
});

test('any bytes stay one string or one name', () => {
  const property = fc.property(trees.bytes, trees.name, (value, name) => {
    const inner = `SELECT ${printExpr({ kind: 'alias', expr: stringLiteral(value), name })}`;
    const hex = Buffer.from(value, 'latin1').toString('hex').toUpperCase();
    expect(rows(`SELECT hex(${printExpr(identifier(name))}) FROM (${inner})`)).toEqual([hex]);
  });
  fc.assert(property, { seed: 5, numRuns: 100 });
});

const keywords = rows("SELECT DISTINCT arrayJoin(extractAll(keyword, '[A-Za-z_]+')) FROM system.keywords");

/** A query that calls `word` wherever a keyword could start instead. */
function callsEverywhere(word: string): string {
  const f = call(word, identifier('a'));
  const orderBy = [{ expr: f, descending: false }];
  const frame = { unit: 'ROWS', start: { kind: 'preceding', offset: f }, end: { kind: 'current' } } as const;
  const tuple: Expr = { ...call('tuple', f, f), bracketed: true };
  const windowed: Expr = { ...call('g', f), over: { partitionBy: [f], orderBy, frame } };
  return printQuery({
    kind: 'select',
    with: [f],
    columns: [f, f, tuple, windowed, ...['trim', 'extract', 'dateDiff'].map((name) => call(name, f, f))],
    from: { source: { kind: 'tableFunction', name: word, args: [identifier('a'), f] } },
    groupBy: { kind: 'keys', keys: [f] },
    limitBy: { count: f, by: [f] },
  });
}

test('no keyword acts as one where it names a function', () => {
  // These have a syntax of their own, quoted or not.
  for (const word of keywords.filter((keyword) => !/^(?:CAST|EXISTS|SUBSTRING|VIEW)$/i.test(keyword))) {
    const sql = callsEverywhere(word);
    const quoted = callsEverywhere('?').replaceAll('`?`', quoteIdentifier(word));
    if (sql !== quoted) expect(run(`EXPLAIN AST ${sql}`), word).toBe(run(`EXPLAIN AST ${quoted}`));
  }
});

test("a type's element names are spelled as the kernel spells them, since column names show it", () => {
  const sql = `SELECT a::Tuple(${keywords.map((word) => `\`${word}\` Int8`).join(', ')})`;
  expect(run(`EXPLAIN AST ${reprint(sql)}`).split(', ')).toEqual(run(`EXPLAIN AST ${sql}`).split(', '));
});
