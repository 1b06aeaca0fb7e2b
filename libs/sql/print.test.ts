import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import {
  asOperators,
  call,
  type Expr,
  fromByteString,
  identifier,
  parseExpression,
  parseStatement,
  parseTableDefinition,
  printExpr,
  printQuery,
  printSettings,
  printTableDefinition,
  queryAsOperators,
  quoteIdentifier,
  quoteString,
  type Select,
  stringLiteral,
  type TableDefinition,
  toByteString,
} from './index.ts';
import * as trees from './testing/trees.ts';

function checkRoundTrip<T>(arbitrary: fc.Arbitrary<T>, print: (tree: T) => string, parse: (text: string) => T): void {
  const property = fc.property(arbitrary, (tree) => {
    const text = print(tree);
    expect(text).toMatch(/^[ -~]*$/);
    expect(parse(text), text).toEqual(tree);
  });
  fc.assert(property, { seed: 1, numRuns: 500, endOnFailure: true });
}

describe('printing gives ASCII that parses to the same tree', () => {
  test('expressions', () => checkRoundTrip(trees.expr, printExpr, parseExpression));
  test('table definitions', () => checkRoundTrip(trees.definition, printTableDefinition, parseTableDefinition));
  test('queries', () => checkRoundTrip(trees.query, printQuery, (text) => parseStatement(text).query));
});

describe('operator notation', () => {
  test('parses to the same tree', () => {
    checkRoundTrip(trees.expr, (expr) => printExpr(asOperators(expr)), parseExpression);
    checkRoundTrip(
      trees.query,
      (query) => printQuery(queryAsOperators(query)),
      (text) => parseStatement(text).query,
    );
  });

  test.each([
    ['a + b * -c', 'a + (b * (-c))'],
    ['NOT a[i + 1] IS NULL OR t.1.2 IN (1, 2)', '(NOT (a[i + 1] IS NULL)) OR ((t.1).2 IN (1, 2))'],
    ['position(in(a, b), -(1))', 'position(`in`(a, b), negate(1))'],
  ])('%s', (written, printed) => {
    expect(printExpr(asOperators(parseExpression(written))).replace(/`(\w)`/g, '$1')).toBe(printed);
  });
});

test('spellings of one expression print the same', () => {
  const spellings = ['a+0x10*1.50', '(`a`) + /* why not */ 1_6 * 15e-1', 'plus("a", multiply(016, 1.5))'];
  for (const text of spellings) expect(printExpr(parseExpression(text))).toBe('plus(`a`, multiply(16, 1.5))');
});

test('quoting keeps every byte, and refuses what is not a byte', () => {
  expect(quoteString("it's \\ ` \n\xff")).toBe("'it\\'s \\\\ ` \\x0A\\xFF'");
  expect(quoteIdentifier("a`b'\0")).toBe("`a\\`b'\\x00`");
  expect(() => quoteString('\u0127')).toThrow('byte string');
  expect(toByteString('é😀')).toBe('\xc3\xa9\xf0\x9f\x98\x80');
  expect(fromByteString(toByteString('é😀'))).toBe('é😀');
});

describe('text that is not quoted is checked', () => {
  const payload = "file('x')";
  const table = { kind: 'table', name: 'file' } as const;
  const select: Select = { kind: 'select', columns: [identifier('a')] };
  const empty: TableDefinition = { columns: [], indexes: [], constraints: [], settings: [] };
  const file = call('file', stringLiteral('x'));

  test.each<Expr>([
    { kind: 'literal', type: 'integer', value: `1 + ${payload}` },
    { kind: 'literal', type: 'float', value: `1.\n+ ${payload}` },
    { kind: 'parameter', name: `a:UInt8} + ${payload} + {b`, type: 'UInt8' },
    { kind: 'parameter', name: 'a', type: `UInt8} + ${payload} + {b:UInt8` },
    { kind: 'subquery', query: { ...select, from: { source: table, sample: { size: `1, ${payload}` } } } },
  ])('expression %#', (expr) => expect(() => printExpr(expr)).toThrow());

  test.each<Partial<TableDefinition>>([
    { columns: [{ name: 'a', type: `String DEFAULT ${payload}` }] },
    { columns: [{ name: 'a', type: `DEFAULT(${payload})` }] },
    { columns: [{ name: 'a', type: 'String', codecs: [call('ZSTD', file)] }] },
    { indexes: [{ name: 'i', expr: identifier('a'), type: `text(preprocessor = ${payload})` }] },
    { indexes: [{ name: 'i', expr: identifier('a'), type: `set(${payload})` }] },
  ])('definition %#', (part) => expect(() => printTableDefinition({ ...empty, ...part })).toThrow());

  test('settings', () => {
    expect(() => printSettings([{ name: 'a', value: call('array', file) }])).toThrow();
    expect(printSettings([{ name: 'a = 1, b', value: stringLiteral('x') }])).toBe("`a = 1, b` = 'x'");
  });

  test('column aliases do not turn a table into a table function', () => {
    const text = printQuery({ ...select, from: { source: table, columnAliases: ['x'] } });
    expect(parseStatement(text)).toMatchObject({ query: { from: { source: table } } });
  });
});
