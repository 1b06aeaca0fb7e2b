/**
 * `1.10::T` and `[1, 2]::T` cast the text as written, not its value, so a Decimal loses no digits on the way.
 * This holds for a number, and for brackets with only numbers, strings and more brackets inside.
 */
import type { Expr } from '../ast.ts';
import { call, stringLiteral } from '../build.ts';
import type { Parser } from './cursor.ts';
import { parseType } from './types.ts';

export function acceptTextCast(p: Parser): Expr | undefined {
  const length = p.at('(') || p.at('[') ? bracketLength(p) : numberLength(p, 0);
  if (length === 0 || p.peek(length).key !== '::') return undefined;
  const text = p.text.slice(p.token.start, p.peek(length - 1).end);
  p.advance(length + 1);
  return call('CAST', stringLiteral(text), stringLiteral(parseType(p, 'kernel')));
}

function numberLength(p: Parser, ahead: number): number {
  const sign = p.peek(ahead).key === '-' ? 1 : 0;
  return p.peek(ahead + sign).kind === 'number' ? sign + 1 : 0;
}

/** Counts the tokens of the constant that opens here, or gives 0. One scan answers for the nested brackets too. */
function bracketLength(p: Parser): number {
  const lengths = p.constantLengths;
  const known = lengths.get(p.token.start);
  if (known !== undefined) return known;
  const open: number[] = [];
  let afterValue = false;
  for (let ahead = 0; ; ahead++) {
    const { kind, key, start } = p.peek(ahead);
    if (key === ')' || key === ']') {
      const first = open.pop() ?? 0;
      if (p.peek(ahead - 1).key === ',' || p.peek(first).key !== (key === ')' ? '(' : '[')) return 0;
      lengths.set(p.peek(first).start, ahead - first + 1);
      if (open.length === 0) return ahead + 1;
      afterValue = true;
    } else if (afterValue) {
      if (key !== ',') return 0;
      afterValue = false;
    } else if (key === '(' || key === '[') {
      open.push(ahead);
      lengths.set(start, 0);
    } else {
      const length = kind === 'string' ? 1 : numberLength(p, ahead);
      if (length === 0) return 0;
      ahead += length - 1;
      afterValue = true;
    }
  }
}
