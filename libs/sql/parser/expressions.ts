/** Operators, by precedence climbing. */
import type { Expr } from '../ast.ts';
import { boolLiteral, call, stringLiteral } from '../build.ts';
import { isName, type Parser } from './cursor.ts';
import { acceptLiteral } from './literals.ts';
import { acceptOperand, lambdaParameters } from './operands.ts';
import { acceptQuantified } from './quantifiers.ts';
import { withAlias } from './special-forms.ts';
import { parseType } from './types.ts';

/** A higher level binds tighter. */
const level = {
  lambda: 1,
  ternary: 2,
  or: 3,
  and: 4,
  not: 5,
  is: 6,
  between: 7,
  comparison: 8,
  concat: 9,
  additive: 10,
  multiplicative: 11,
  timeZone: 12,
  postfix: 13,
} as const;

interface Operator {
  /** The tokens after the first. */
  readonly rest: readonly string[];
  readonly level: number;
  /** Reads what follows the operator. */
  readonly apply: (p: Parser, left: Expr) => Expr;
}

/** By first token. Among those that share it, the first match wins. */
const operators = new Map<string, Operator[]>();

function define(spelling: string, precedence: number, apply: Operator['apply']): void {
  const [first = '', ...rest] = spelling.split(' ');
  operators.set(first, [...(operators.get(first) ?? []), { rest, level: precedence, apply }]);
}

function defineBinary(precedence: number, names: Readonly<Record<string, string>>): void {
  for (const [spelling, name] of Object.entries(names)) {
    define(spelling, precedence, (p, left) => {
      const quantified = precedence <= level.comparison ? acceptQuantified(p, name, left) : undefined;
      if (quantified) return quantified;
      const args = [left, parseExpression(p, precedence + 1)];
      if (spelling.endsWith('LIKE') && p.at('ESCAPE') && p.peek(1).kind === 'string') {
        p.advance();
        args.push(stringLiteral(p.string()));
      }
      return { kind: 'call', name, args };
    });
  }
}

/** A run of the same operator is one call. */
function defineChain(key: string, precedence: number, name: string): void {
  define(key, precedence, (p, left) => {
    const args = [left];
    do args.push(parseExpression(p, precedence + 1));
    while (p.accept(key));
    return { kind: 'call', name, args };
  });
}

function between(join: string, low: string, high: string): Operator['apply'] {
  return (p, left) => {
    const first = call(low, left, parseExpression(p, level.between + 1));
    p.expect('AND');
    return call(join, first, call(high, left, parseExpression(p, level.between + 1)));
  };
}

define('->', level.lambda, (p, left) => {
  const parameters = lambdaParameters(left) ?? p.fail('names before the arrow');
  return { kind: 'lambda', parameters, body: parseExpression(p) };
});
define('?', level.ternary, (p, condition) => {
  const whenTrue = parseExpression(p, level.ternary);
  p.expect(':');
  return call('if', condition, whenTrue, parseExpression(p, level.ternary));
});
defineChain('OR', level.or, 'or');
defineChain('AND', level.and, 'and');
defineChain('||', level.concat, 'concat');
for (const word of ['NULL', 'UNKNOWN']) {
  define(`IS ${word}`, level.is, (_, left) => call('isNull', left));
  define(`IS NOT ${word}`, level.is, (_, left) => call('isNotNull', left));
}
for (const word of ['TRUE', 'FALSE']) {
  const value = boolLiteral(word === 'TRUE');
  define(`IS ${word}`, level.is, (_, left) => call('isNotDistinctFrom', left, value));
  define(`IS NOT ${word}`, level.is, (_, left) => call('isDistinctFrom', left, value));
}
defineBinary(level.is, { 'IS DISTINCT FROM': 'isDistinctFrom', 'IS NOT DISTINCT FROM': 'isNotDistinctFrom' });
define('BETWEEN', level.between, between('and', 'greaterOrEquals', 'lessOrEquals'));
define('NOT BETWEEN', level.between, between('or', 'less', 'greater'));
defineBinary(level.comparison, {
  '=': 'equals',
  '==': 'equals',
  '!=': 'notEquals',
  '<>': 'notEquals',
  '<=>': 'isNotDistinctFrom',
  '<': 'less',
  '<=': 'lessOrEquals',
  '>': 'greater',
  '>=': 'greaterOrEquals',
  LIKE: 'like',
  ILIKE: 'ilike',
  'NOT LIKE': 'notLike',
  'NOT ILIKE': 'notILike',
  REGEXP: 'match',
  IN: 'in',
  'NOT IN': 'notIn',
  'GLOBAL IN': 'globalIn',
  'GLOBAL NOT IN': 'globalNotIn',
});
defineBinary(level.additive, { '+': 'plus', '-': 'minus' });
defineBinary(level.multiplicative, { '*': 'multiply', '/': 'divide', '%': 'modulo', MOD: 'modulo', DIV: 'intDiv' });
defineBinary(level.timeZone, { 'AT TIME ZONE': 'toTimeZone' });
define('AT LOCAL', level.timeZone, (_, left) => call('toTimeZone', left, call('timeZone')));
define('::', level.postfix, (p, left) => call('CAST', left, stringLiteral(parseType(p, 'kernel'))));
define('.', level.postfix, (p, left) => call('tupleElement', left, parseElementKey(p)));
define('[', level.postfix, (p, left) => {
  const index = parseAliased(p, false);
  p.expect(']');
  return call('arrayElement', left, index);
});

function parseElementKey(p: Parser): Expr {
  if (isName(p.token)) return stringLiteral(p.name());
  const negative = p.accept('-');
  const index = acceptLiteral(p) ?? p.fail('the name or number of an element');
  return negative ? call('negate', index) : index;
}

function operatorAt(p: Parser): Operator | undefined {
  return operators.get(p.token.key)?.find(({ rest }) => rest.every((key, index) => p.peek(index + 1).key === key));
}

export function parseExpression(p: Parser, levelMin: number = level.lambda): Expr {
  p.enter();
  let left = (p.at('NOT') ? undefined : acceptOperand(p)) ?? parsePrefixed(p);
  for (let next = operatorAt(p); next && next.level >= levelMin; next = operatorAt(p)) {
    p.advance(next.rest.length + 1);
    left = next.apply(p, left);
  }
  p.leave();
  return left;
}

function parsePrefixed(p: Parser): Expr {
  if (p.accept('NOT')) return call('not', parseExpression(p, level.not));
  if (p.accept('-')) return call('negate', parseExpression(p, level.postfix));
  return p.accept('+') ? parseExpression(p, level.postfix) : p.fail('expression');
}

export function parseAliased(p: Parser, implicit: boolean): Expr {
  const expr = parseExpression(p);
  return expr.kind === 'matcher' ? expr : withAlias(expr, p.alias(implicit));
}
