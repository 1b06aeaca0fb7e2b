import type { Call, Literal, Setting } from '../ast.ts';
import { boolLiteral, floatLiteral, integerLiteral, nullLiteral, stringLiteral } from '../build.ts';
import { unescapeText } from '../escaped-text.ts';
import { type Cursor, isName, notImplemented } from './cursor.ts';

/** The value of a number token, or nothing if it is too large for a Float64. */
export function numberLiteral(written: string, negative: boolean): Literal | undefined {
  if (/^[1-9]\d{0,17}$/.test(written)) {
    return { kind: 'literal', type: 'integer', value: negative ? `-${written}` : written };
  }
  const text = written.replaceAll('_', '').toLowerCase();
  const magnitude = text.startsWith('0x') ? hexValue(text) : Number(text);
  if (!Number.isFinite(magnitude)) return undefined;
  if (/^(?:\d+|0x[\da-f]+|0b[01]+)$/.test(text)) return integerLiteral(negative ? -BigInt(text) : BigInt(text));
  return floatLiteral(negative ? -magnitude : magnitude);
}

function hexValue(text: string): number {
  const [mantissa = '', exponent = '0'] = text.split('p');
  const [whole = '', fraction = ''] = mantissa.split('.');
  const scale = Number(exponent) - 4 * fraction.length;
  // In two steps, since the scale alone may be out of range when the result is not.
  const half = Math.trunc(scale / 2);
  return Number(whole + fraction) * 2 ** half * 2 ** (scale - half);
}

/** A single literal, with its sign. */
export function acceptLiteral(c: Cursor): Literal | undefined {
  if (c.token.kind === 'string') return stringLiteral(c.advance().value);
  if (c.accept('NULL')) return nullLiteral;
  if (c.at('TRUE') || c.at('FALSE')) return boolLiteral(c.advance().key === 'TRUE');
  const negative = c.at('-');
  const sign = negative || c.at('+') ? 1 : 0;
  const { kind, key, value } = c.peek(sign);
  let literal: Literal;
  if (kind === 'number') literal = numberLiteral(value, negative) ?? c.fail('a number in the range of Float64');
  else if (key === 'INF' || key === 'INFINITY') literal = floatLiteral(negative ? -Infinity : Infinity);
  else if (key === 'NAN') literal = floatLiteral(Number.NaN);
  else return undefined;
  c.advance(sign + 1);
  return literal;
}

const collections = new Map([
  ['[', { name: 'array', close: ']' }],
  ['(', { name: 'tuple', close: ')' }],
  ['{', { name: 'map', close: '}' }],
]);

/** A literal, or an array, tuple or map of them. */
export function parseConstant(c: Cursor): Literal | Call {
  const collection = collections.get(c.token.key);
  if (!collection) {
    const literal = acceptLiteral(c);
    if (!literal && isName(c.token) && c.peek(1).key === ':') notImplemented('A query parameter in this position');
    return literal ?? c.fail('literal');
  }
  const { name, close } = collection;
  c.enter();
  c.advance();
  const entry = () => {
    const key = parseConstant(c);
    if (name !== 'map') return [key];
    c.expect(':');
    return [key, parseConstant(c)];
  };
  const args = c.at(close) ? [] : c.list(entry).flat();
  c.expect(close);
  c.leave();
  return name === 'map' ? { kind: 'call', name, args } : { kind: 'call', name, args, bracketed: true };
}

export function parseSettings(c: Cursor): Setting[] {
  return c.list(parseSetting);
}

function parseSetting(c: Cursor): Setting {
  let name = c.name();
  while (c.accept('.')) name += `.${c.name()}`;
  if (!c.accept('=')) return { name, value: boolLiteral(true) };
  if (c.accept('DEFAULT')) return { name, value: undefined };
  if (c.at('DISK', '(')) notImplemented('A custom disk');
  // A parameter of the type Identifier may be set to a bare name.
  if (name.startsWith('param_') && isName(c.token)) return { name, value: acceptLiteral(c) ?? stringLiteral(c.name()) };
  const isMapKey = /^(NULL|TRUE|FALSE|INF|INFINITY|NAN)$/.test(c.peek(1).key);
  if (!c.at('{') || !isName(c.peek(1)) || isMapKey || c.peek(2).key !== ':') return { name, value: parseConstant(c) };
  // The setting's own type decides how the text is read.
  return { name, value: stringLiteral(unescapeText(c.parameterValue(() => skipType(c)))) };
}

function skipType(c: Cursor): void {
  while (!c.at('}') && !c.atEnd() && c.token.kind !== 'error') c.advance();
}
