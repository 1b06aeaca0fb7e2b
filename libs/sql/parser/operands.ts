/** What operators apply to: literals, names, calls, brackets and subqueries. */
import type { Call, Expr, Lambda } from '../ast.ts';
import { call, stringLiteral } from '../build.ts';
import { type Draft, isName, notImplemented, type Parser } from './cursor.ts';
import { parseInterval } from './intervals.ts';
import { acceptLiteral } from './literals.ts';
import { parseMatcher, parsePath } from './matchers.ts';
import { parseCase, specialForms } from './special-forms.ts';
import { acceptTextCast } from './text-cast.ts';
import { parseType } from './types.ts';
import { parseWindowSpec } from './windows.ts';

export const subqueryWords: ReadonlySet<string> = new Set(['SELECT', 'WITH', 'FROM', 'EXPLAIN', 'VALUES']);
const operandSymbols = new Set(['(', '[', '{', '-', '+', '*', '@@']);

/** Returns nothing at a sign that belongs to no number, and at what starts no operand. */
export function acceptOperand(p: Parser): Expr | undefined {
  const { kind, key } = p.token;
  if (kind === 'word') return acceptLiteral(p) ?? acceptKeywordForm(p) ?? parseNamed(p);
  if (isName(p.token)) return parseNamed(p);
  const constant = acceptTextCast(p) ?? acceptLiteral(p);
  if (constant) return constant;
  switch (key) {
    case '(':
      return parseParenthesized(p);
    case '[': {
      p.advance();
      return { kind: 'call', name: 'array', args: parseArguments(p, ']'), bracketed: true };
    }
    case '*':
      return parseMatcher(p, []);
    case '{':
      return p.atNameParameter() && p.peek(5).key === '.' ? parseNamed(p) : parseParameter(p);
    case '@@':
      return parseGlobalVariable(p);
    default:
      return undefined;
  }
}

/** Each of these words is also a valid name. */
function acceptKeywordForm(p: Parser): Expr | undefined {
  const { key } = p.token;
  if (key === 'CASE') return p.attempt(parseCase);
  if (key === 'INTERVAL') return p.attempt(parseInterval);
  if (key === 'COLUMNS' && p.peek(1).key === '(') return parseMatcher(p, []);
  if ((key !== 'DATE' && key !== 'TIMESTAMP') || p.peek(1).kind !== 'string') return undefined;
  p.advance();
  return call(key === 'DATE' ? 'toDate' : 'toDateTime', stringLiteral(p.string()));
}

function parseParameter(p: Parser): Expr {
  p.expect('{');
  const name = p.name();
  p.expect(':');
  const type = parseType(p, 'sql');
  p.expect('}');
  return { kind: 'parameter', name, type };
}

function parseGlobalVariable(p: Parser): Expr {
  p.expect('@@');
  let name = p.name();
  // The scope in `@@session.x` is ignored.
  if (p.accept('.')) name = p.name();
  return { kind: 'alias', expr: call('globalVariable', stringLiteral(name)), name: `@@${name}` };
}

function parseNamed(p: Parser): Expr {
  const path = parsePath(p);
  if (p.at('(')) return parseCall(p, path.join('.'));
  if (p.at('.', '*') || p.at('.', 'COLUMNS', '(')) {
    p.advance();
    return parseMatcher(p, path);
  }
  if (path[0]?.startsWith('_a')) p.takenNames.add(path[0]);
  return { kind: 'identifier', path };
}

function parseSubquery(p: Parser): Expr {
  const query = p.subquery();
  p.expect(')');
  return { kind: 'subquery', query };
}

export function parseParenthesized(p: Parser): Expr {
  p.expect('(');
  const subquery = subqueryWords.has(p.token.key) ? p.attempt(parseSubquery) : undefined;
  if (subquery) return subquery;
  const args: Expr[] = [];
  if (!p.at(')')) {
    const first = p.aliased();
    if (p.accept(')')) return first;
    // Only now is `((SELECT 1) UNION ..)` known to be a query, and not `((SELECT 1) + ..)`.
    if (first.kind === 'subquery' && (p.at('UNION') || p.at('INTERSECT') || p.at('EXCEPT'))) {
      const query = p.subquery(first.query);
      p.expect(')');
      return { kind: 'subquery', query };
    }
    args.push(first);
    while (p.accept(',') && !p.at(')')) addArgument(p, args);
  }
  if (!p.accept(')')) p.fail("operator, ',', ')'");
  return { kind: 'call', name: 'tuple', args, bracketed: true };
}

/** From after the opening bracket to after the closing one. */
export function parseArguments(p: Parser, close: ')' | ']'): Expr[] {
  const args: Expr[] = [];
  if (p.accept(close)) return args;
  do addArgument(p, args);
  while (p.accept(','));
  if (!p.accept(close)) p.fail(`operator, ',', '${close}'`);
  return args;
}

function addArgument(p: Parser, args: Expr[]): void {
  if (p.at('SETTINGS') && p.peek(2).key === '=' && isName(p.peek(1))) notImplemented('SETTINGS among arguments');
  // In `f(x, y -> x + y, ..)`, the names before the arrow are all parameters.
  const earlier = args.length > 0 && isName(p.token) && p.peek(1).key === '->' ? namesOf(args) : undefined;
  const arg = p.aliased();
  if (!earlier || arg.kind !== 'lambda') args.push(arg);
  else args.splice(0, args.length, { ...arg, parameters: [...earlier, ...arg.parameters] });
}

function namesOf(exprs: readonly Expr[]): string[] | undefined {
  // From the end, so that a list of many lambdas is not scanned once for each.
  if (exprs.findLast((expr) => expr.kind !== 'identifier')) return undefined;
  return exprs.flatMap((expr) => (expr.kind === 'identifier' ? expr.path.join('.') : []));
}

/** The parameters that `head` declares, if it can stand before an arrow. */
export function lambdaParameters(head: Expr): string[] | undefined {
  return namesOf(head.kind === 'call' && head.name === 'tuple' ? head.args : [head]);
}

function acceptQuantifier(p: Parser): boolean {
  if (!p.at('DISTINCT') && !p.at('ALL')) return false;
  const next = p.peek(1);
  if (next.kind === 'symbol' ? !operandSymbols.has(next.key) : next.key === 'AS') return false;
  return p.advance().key === 'DISTINCT';
}

function parseCall(p: Parser, name: string): Expr {
  p.expect('(');
  const upper = name.toUpperCase();
  const form = specialForms.get(upper);
  if (form) {
    const expr = form(p);
    p.expect(')');
    return expr;
  }
  if (upper === 'VIEW' && (p.at('SELECT') || p.at('WITH') || p.at('('))) return call(name, parseSubquery(p));
  let distinct = acceptQuantifier(p);
  const node: Draft<Call> = { kind: 'call', name, args: parseArguments(p, ')') };
  if (p.accept('(')) {
    node.parameters = node.args;
    distinct = acceptQuantifier(p) || distinct;
    node.args = parseArguments(p, ')');
  }
  if (distinct) node.name += 'Distinct';
  parseCallModifiers(p, node);
  return asLambda(node) ?? node;
}

function parseCallModifiers(p: Parser, node: Draft<Call>): void {
  if (p.accept('FILTER', '(', 'WHERE')) {
    const isAsterisk = (arg: Expr) => arg.kind === 'matcher' && arg.qualifier.length === 0 && arg.columns === undefined;
    const kept = node.name.toLowerCase() === 'count' ? node.args.filter((arg) => !isAsterisk(arg)) : node.args;
    node.name += 'If';
    node.args = [...kept, p.aliased()];
    p.expect(')');
  }
  if (p.accept('RESPECT', 'NULLS')) node.nulls = 'RESPECT';
  else if (p.accept('IGNORE', 'NULLS')) node.nulls = 'IGNORE';
  if (p.accept('OVER')) node.over = p.at('(') ? parseWindowSpec(p) : p.name();
}

/** `lambda(tuple(x), ..)` binds names just as an arrow does, so it must not pass for a plain call. */
function asLambda({ name, args, parameters: callParameters, over }: Call): Lambda | undefined {
  if (name !== 'lambda' || args.length !== 2 || callParameters || over) return undefined;
  const [head, body] = args;
  const parameters = head?.kind === 'call' ? lambdaParameters(head) : undefined;
  return parameters && body ? { kind: 'lambda', parameters, body } : undefined;
}
