/** `x > ALL (subquery)` and `x = SOME (array)`, rewritten as ClickHouse rewrites them. */
import type { Expr, Matcher, Query, Select, Subquery, TableExpr } from '../ast.ts';
import { call, identifier } from '../build.ts';
import type { Parser } from './cursor.ts';
import { parseParenthesized, subqueryWords } from './operands.ts';

export const asterisk: Matcher = { kind: 'matcher', qualifier: [], transformers: [] };

export function selectFrom(source: TableExpr['source'], column: Expr = asterisk): Select {
  return { kind: 'select', columns: [column], from: { source } };
}

const comparisons = new Set(['equals', 'notEquals', 'less', 'lessOrEquals', 'greater', 'greaterOrEquals']);

/** Reads the right side of `operator`, if it is quantified, and returns the whole comparison. */
export function acceptQuantified(p: Parser, operator: string, left: Expr): Expr | undefined {
  const { key } = p.token;
  if ((key !== 'ANY' && key !== 'ALL' && key !== 'SOME') || p.peek(1).key !== '(') return undefined;
  if (/^(?:in|notIn|globalIn|globalNotIn)$/.test(operator)) return undefined;
  // Before anything but a subquery, `any` is the aggregate function.
  if (key === 'ANY' && !subqueryFollows(p)) return undefined;
  p.advance();
  const right = parseParenthesized(p);
  if (right.kind === 'subquery' && comparisons.has(operator)) return overSubquery(operator, left, right, key === 'ALL');
  return key === 'ANY' ? call(operator, left, call('any', right)) : overArray(p, operator, left, right, key === 'ALL');
}

function subqueryFollows(p: Parser): boolean {
  let ahead = 1;
  while (p.peek(ahead).key === '(') ahead++;
  return subqueryWords.has(p.peek(ahead).key) && p.peek(ahead + 1).key !== ')';
}

function overSubquery(operator: string, left: Expr, right: Subquery, all: boolean): Expr {
  const reduced = (aggregate: string): Expr => {
    const query: Query = selectFrom(right, call(aggregate, asterisk));
    return { kind: 'subquery', query };
  };
  if (operator === 'equals') return call('in', left, all ? reduced('singleValueOrNull') : right);
  if (operator === 'notEquals') return call('notIn', left, all ? right : reduced('singleValueOrNull'));
  return call(operator, left, reduced(operator.startsWith('greater') === all ? 'max' : 'min'));
}

function overArray(p: Parser, operator: string, left: Expr, array: Expr, all: boolean): Expr {
  if (operator === 'equals' && !all) return call('has', array, left);
  if (operator === 'notEquals' && all) return call('not', call('has', array, left));
  const candidate = () => `_a${p.generatedNameIndex || ''}`;
  while (p.takenNames.has(candidate())) p.generatedNameIndex++;
  const body = call(operator, left, identifier(candidate()));
  return call(all ? 'arrayAll' : 'arrayExists', { kind: 'lambda', parameters: [candidate()], body }, array);
}
