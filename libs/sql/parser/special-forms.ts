/** Functions with a syntax of their own. Each becomes the calls that ClickHouse makes of it, which name the column. */
import type { Expr } from '../ast.ts';
import { call, integerLiteral, nullLiteral, stringLiteral } from '../build.ts';
import type { Parser } from './cursor.ts';
import { interval, intervalUnits } from './intervals.ts';
import { parseType } from './types.ts';

/** Reads what stands between the parentheses. */
type Form = (p: Parser) => Expr;

export function withAlias(expr: Expr, name: string | undefined): Expr {
  if (name === undefined) return expr;
  return { kind: 'alias', expr: expr.kind === 'alias' ? expr.expr : expr, name };
}

/** Unlike those of plain calls, these arguments may have an alias without AS. */
function argument(p: Parser): Expr {
  const expr = p.expression();
  return p.at('FOR') || p.at('PLACING') ? expr : withAlias(expr, p.alias(true));
}

function plainCall(p: Parser, name: string): Expr {
  return { kind: 'call', name, args: p.at(')') ? [] : p.list(argument) };
}

/** Arguments split by commas or by the given keywords, as in `substring(s FROM 1 FOR 2)`. */
function keywordCall(name: string, keywords: readonly string[]): Form {
  return (p) => {
    const args = p.at(')') ? [] : [argument(p)];
    for (const keyword of keywords) {
      if (!p.accept(',') && !p.accept(keyword)) break;
      args.push(argument(p));
    }
    return { kind: 'call', name, args };
  };
}

function cast(p: Parser): Expr {
  let value = p.expression();
  if (!p.at('AS') || p.peek(2).key === 'AS' || p.peek(2).key === ',') value = withAlias(value, p.alias(true));
  if (p.accept(',')) return call('CAST', value, argument(p));
  p.expect('AS');
  return call('CAST', value, stringLiteral(parseType(p, 'kernel')));
}

function position(p: Parser): Expr {
  const args = p.list(argument);
  const [only] = args;
  if (args.length === 1 && only?.kind === 'call' && only.name === 'in') {
    return { kind: 'call', name: 'position', args: only.args.toReversed() };
  }
  return { kind: 'call', name: 'position', args };
}

const trimSides = new Map([
  ['BOTH', 'trimBoth'],
  ['LEADING', 'trimLeft'],
  ['TRAILING', 'trimRight'],
]);

function trim(p: Parser): Expr {
  const name = trimSides.get(p.token.key);
  if (!name) return plainCall(p, 'trimBoth');
  p.advance();
  if (p.accept('FROM')) return call(name, argument(p));
  const characters = argument(p);
  p.expect('FROM');
  const text = argument(p);
  return characters.kind === 'literal' && characters.type === 'string' && characters.value === ''
    ? text
    : call(name, text, characters);
}

const yearOf = (date: Expr) => call('__toYearCalendarOnly', date);
const seconds = (count: number) => call('toInt64', integerLiteral(count));

/** Centuries and millennia count from one, and start in a year that ends in 1. */
function era(date: Expr, years: number): Expr {
  const one = integerLiteral(1);
  return call('plus', call('intDiv', call('minus', yearOf(date), one), integerLiteral(years)), one);
}

const dateParts = new Map<string, (date: Expr) => Expr>([
  ['EPOCH', (date) => call('toUnixTimestamp', date)],
  ['DOW', (date) => call('toDayOfWeek', date, integerLiteral(2))],
  ['DOY', (date) => call('toDayOfYear', date)],
  ['ISODOW', (date) => call('toDayOfWeek', date)],
  ['ISOYEAR', (date) => call('toISOYear', date)],
  ['DECADE', (date) => call('intDiv', yearOf(date), integerLiteral(10))],
  ['CENTURY', (date) => era(date, 100)],
  ['MILLENNIUM', (date) => era(date, 1000)],
  ['TIMEZONE_HOUR', (date) => call('intDiv', call('timezoneOffset', date), seconds(3600))],
  [
    'TIMEZONE_MINUTE',
    (date) => call('intDiv', call('modulo', call('timezoneOffset', date), seconds(3600)), seconds(60)),
  ],
]);
for (const [word, unit] of intervalUnits) {
  const name = unit === 'Day' ? 'toDayOfMonth' : unit === 'Week' ? 'toISOWeek' : `to${unit}`;
  dateParts.set(word, (date) => call(name, date));
}

function extract(p: Parser): Expr {
  const part = dateParts.get(p.token.key);
  if (!part || p.peek(1).key !== 'FROM') return plainCall(p, 'extract');
  p.advance(2);
  return part(argument(p));
}

function datePart(p: Parser): Expr {
  const part = p.token.kind === 'string' && dateParts.get(p.token.value.toUpperCase());
  if (!part) p.fail('the name of a part of a date, as a string');
  p.advance();
  p.expect(',');
  return part(argument(p));
}

function acceptUnitArgument(p: Parser): string | undefined {
  const unit = p.peek(1).key === ',' ? intervalUnits.get(p.token.key) : undefined;
  if (unit) p.advance(2);
  return unit;
}

function dateShift(name: 'plus' | 'minus'): Form {
  return (p) => {
    const unit = acceptUnitArgument(p);
    if (!unit) return plainCall(p, name);
    const amount = argument(p);
    p.expect(',');
    return call(name, argument(p), interval(unit, amount));
  };
}

function dateDiff(p: Parser): Expr {
  const unit = acceptUnitArgument(p);
  if (!unit) return plainCall(p, 'dateDiff');
  return { kind: 'call', name: 'dateDiff', args: [stringLiteral(unit.toLowerCase()), ...p.list(argument)] };
}

function dateSpellings(verb: string, form: Form): [string, Form][] {
  return ['DATE', 'DATE_', 'TIMESTAMP', 'TIMESTAMP_'].map((prefix) => [prefix + verb, form]);
}

/** By name in upper case. Quoting the name does not turn a form into a plain call. */
export const specialForms: ReadonlyMap<string, Form> = new Map<string, Form>([
  ['CAST', cast],
  ['EXISTS', (p) => call('exists', { kind: 'subquery', query: p.subquery() })],
  ['EXTRACT', extract],
  ['DATEPART', datePart],
  ['DATE_PART', datePart],
  ['POSITION', position],
  ['SUBSTRING', keywordCall('substring', ['FROM', 'FOR'])],
  ['OVERLAY', keywordCall('overlay', ['PLACING', 'FROM', 'FOR'])],
  ['OVERLAYUTF8', keywordCall('overlayUTF8', ['PLACING', 'FROM', 'FOR'])],
  ['TRIM', trim],
  ['LTRIM', (p) => plainCall(p, 'trimLeft')],
  ['RTRIM', (p) => plainCall(p, 'trimRight')],
  ...dateSpellings('ADD', dateShift('plus')),
  ...dateSpellings('SUB', dateShift('minus')),
  ...dateSpellings('DIFF', dateDiff),
]);

export function parseCase(p: Parser): Expr {
  p.expect('CASE');
  const args = p.at('WHEN') ? [] : [p.aliased()];
  const name = args.length === 0 ? 'multiIf' : 'caseWithExpression';
  do {
    p.expect('WHEN');
    args.push(p.aliased());
    p.expect('THEN');
    args.push(p.aliased());
  } while (p.at('WHEN'));
  args.push(p.accept('ELSE') ? p.aliased() : nullLiteral);
  if (!p.accept('END')) p.fail('WHEN, ELSE, END');
  return { kind: 'call', name, args };
}
