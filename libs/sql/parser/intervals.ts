import type { Expr } from '../ast.ts';
import { call, integerLiteral } from '../build.ts';
import type { Parser } from './cursor.ts';
import { numberLiteral } from './literals.ts';

const abbreviations = {
  Nanosecond: ['NS'],
  Microsecond: ['MCS'],
  Millisecond: ['MS'],
  Second: ['SS', 'S'],
  Minute: ['MI', 'N'],
  Hour: ['HH', 'H'],
  Day: ['DD', 'D'],
  Week: ['WK', 'WW'],
  Month: ['MM', 'M'],
  Quarter: ['QQ', 'Q'],
  Year: ['YYYY', 'YY'],
};

/** From each spelling of a unit, in upper case, to its name in `toIntervalDay`. */
export const intervalUnits: ReadonlyMap<string, string> = new Map(
  Object.entries(abbreviations).flatMap(([unit, short]) => {
    const upper = unit.toUpperCase();
    return [upper, `${upper}S`, `SQL_TSI_${upper}`, ...short].map((word) => [word, unit] as const);
  }),
);

export function interval(unit: string, amount: Expr): Expr {
  return call(`toInterval${unit}`, amount);
}

/** Returns nothing if INTERVAL is just a column's name here. */
export function parseInterval(p: Parser): Expr | undefined {
  p.expect('INTERVAL');
  if (p.at('FROM') || p.at('AS') || p.at(',') || p.at(')')) return undefined;
  const spelled = p.token.kind === 'string' ? spelledInterval(p.token.value) : undefined;
  if (spelled) {
    p.advance();
    return spelled;
  }
  const amount = p.aliased();
  const unit = parseUnit(p);
  // TO also follows an interval in `WITH FILL FROM .. TO`.
  if (amount.kind !== 'literal' || amount.type !== 'string' || !p.at('TO') || !intervalUnits.has(p.peek(1).key)) {
    return interval(unit, amount);
  }
  p.advance();
  return rangeInterval(amount.value, unit, parseUnit(p)) ?? p.fail('a value for each field of the interval');
}

function parseUnit(p: Parser): string {
  const unit = intervalUnits.get(p.token.key) ?? p.fail('interval unit');
  p.advance();
  return unit;
}

/** `'1 day'` or `'1 day 2 hours'`. */
function spelledInterval(text: string): Expr | undefined {
  const term = /\s*(?:([+-])\s*)?(\d+(?:\.\d*)?)\s+(\w+)\s*/y;
  const args: Expr[] = [];
  while (term.lastIndex < text.length) {
    const [, sign, digits, word = ''] = term.exec(text) ?? [];
    const unit = intervalUnits.get(word.toUpperCase());
    const amount = digits && numberLiteral(digits, sign === '-');
    if (!unit || !amount) return undefined;
    args.push(interval(unit, amount));
  }
  return args.length > 1 ? { kind: 'call', name: 'tuple', args, bracketed: true } : args[0];
}

const fields = ['Year', 'Month', 'Day', 'Hour', 'Minute', 'Second'];

/** `'1 2:30' DAY TO MINUTE`. The sign applies to every field. */
function rangeInterval(text: string, from: string, to: string): Expr | undefined {
  const first = fields.indexOf(from);
  const units = fields.slice(first, fields.indexOf(to) + 1);
  const values = text.replace(/^[+-]/, '').split(/[-: ]/);
  if (first < 0 || units.length < 2 || (units.includes('Month') && units.includes('Day'))) return undefined;
  if (values.length !== units.length || !values.every((value) => /^\d{1,19}$/.test(value))) return undefined;
  const parts = units.map((unit, index) => interval(unit, integerLiteral(BigInt(values[index] ?? 0))));
  return {
    kind: 'call',
    name: 'tuple',
    bracketed: true,
    args: text.startsWith('-') ? parts.map((part) => call('negate', part)) : parts,
  };
}
