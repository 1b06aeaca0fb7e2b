import type { Aliased, Call, Identifier, Lambda, Matcher, Transformer } from '../ast.ts';
import { type Cursor, type Draft, isName, type Parser } from './cursor.ts';

/** `a.b.c`, with JSON's steps kept as the single names that ClickHouse makes of them. Stops before `.*` and `.1`. */
export function parsePath(c: Cursor): string[] {
  const path = [c.name()];
  while (c.at('.')) {
    const next = c.peek(1);
    if (next.key === ':' || next.key === '^' || next.key === '@') {
      c.advance(2);
      path.push(`${next.key}\`${c.name().replace(/[\\`]/g, '\\$&')}\``);
    } else if ((isName(next) && !c.at('.', 'COLUMNS', '(')) || c.atNameParameter(1)) {
      c.advance();
      path.push(c.name());
    } else {
      break;
    }
    let depth = 0;
    while (c.accept('[', ']')) depth++;
    if (depth > 0) path.push(`:\`${'Array('.repeat(depth)}JSON${')'.repeat(depth)}\``);
  }
  return path;
}

function parseIdentifier(c: Cursor): Identifier {
  return { kind: 'identifier', path: parsePath(c) };
}

/** From `*` or `COLUMNS(` on. */
export function parseMatcher(p: Parser, qualifier: readonly string[]): Matcher {
  const transformers: Transformer[] = [];
  const matcher: Draft<Matcher> = { kind: 'matcher', qualifier, transformers };
  if (p.accept('COLUMNS', '(')) {
    matcher.columns = p.token.kind === 'string' ? p.string() : p.list(parseIdentifier);
    p.expect(')');
  } else {
    p.expect('*');
    const like = p.acceptOneOf(['LIKE', 'ILIKE']);
    if (like) matcher.columns = (like === 'ILIKE' ? '(?i)' : '') + likeToRegexp(p.string());
  }
  p.enter();
  for (let next = acceptTransformer(p); next; next = acceptTransformer(p)) transformers.push(next);
  p.leave();
  return matcher;
}

function likeToRegexp(pattern: string): string {
  const body = pattern.replace(/\\[%_\\]|[%_\\^$.[\]|()?*+{}]/g, (piece: string, at: number) => {
    if (piece === '%') return at === 0 || at === pattern.length - 1 ? '' : '.*';
    if (piece === '_') return '.';
    if (piece.length === 1) return `\\${piece}`;
    return piece === '\\\\' ? piece : piece.charAt(1);
  });
  const endsOpen = pattern.replace(/\\[%_\\]/g, ' ').endsWith('%');
  return `${pattern.startsWith('%') ? '' : '^'}${body}${endsOpen ? '' : '$'}`;
}

/** A column, or a matcher of several, as in an INSERT's column list. */
export function parseColumnReference(p: Parser): Identifier | Matcher {
  if (p.at('*') || p.at('COLUMNS', '(')) return parseMatcher(p, []);
  const path = parsePath(p);
  return p.accept('.') ? parseMatcher(p, path) : { kind: 'identifier', path };
}

function acceptTransformer(p: Parser): Transformer | undefined {
  // `* EXCEPT (SELECT ..)` is a set operation.
  if (p.at('EXCEPT')) return p.attempt(parseExcept);
  if (p.accept('REPLACE')) {
    const strict = p.accept('STRICT');
    const items = p.at('(') ? p.parenthesizedList(parseReplacement) : [parseReplacement(p)];
    return { kind: 'replace', strict, items };
  }
  if (!p.accept('APPLY')) return undefined;
  if (!p.accept('(')) return { kind: 'apply', fn: parseApplied(p) };
  const fn = parseApplied(p);
  const apply: Transformer = p.accept(',') ? { kind: 'apply', fn, prefix: p.string() } : { kind: 'apply', fn };
  p.expect(')');
  return apply;
}

function parseExcept(p: Parser): Transformer | undefined {
  p.expect('EXCEPT');
  if (p.at('SELECT') || p.at('DISTINCT') || p.at('ALL', 'SELECT') || p.at('ALL', '(')) return undefined;
  const strict = p.accept('STRICT');
  const parenthesized = p.accept('(');
  const columns = p.token.kind === 'string' ? p.string() : parenthesized ? p.list(() => p.name()) : [p.name()];
  if (parenthesized) p.expect(')');
  return { kind: 'except', strict, columns };
}

function parseReplacement(p: Parser): Aliased {
  const expr = p.expression();
  p.expect('AS');
  return { kind: 'alias', expr, name: p.name() };
}

function parseApplied(p: Parser): Call | Lambda {
  if (p.at('(') || p.peek(1).key === '->' || p.at('LAMBDA', '(')) {
    const fn = p.expression();
    return fn.kind === 'lambda' ? fn : p.fail('lambda');
  }
  const name = p.name();
  if (!p.at('(') || p.accept('(', ')')) return { kind: 'call', name, args: [] };
  return { kind: 'call', name, args: [], parameters: p.parenthesizedList(() => p.aliased()) };
}
