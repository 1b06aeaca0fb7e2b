/** Set operations, and the forms that may stand for a query. */
import type { Query, SetOperation } from '../ast.ts';
import type { StatementBody } from '../ast-statements.ts';
import { stringLiteral } from '../build.ts';
import { printSettings } from '../printer/literals.ts';
import { isName, notImplemented, type Parser } from './cursor.ts';
import { parseSettings } from './literals.ts';
import { parseArguments } from './operands.ts';
import { selectFrom } from './quantifiers.ts';
import { parseSelect } from './select.ts';

const setOperators = ['UNION', 'INTERSECT', 'EXCEPT'] as const;

export function atQuery(p: Parser): boolean {
  return p.at('SELECT') || p.at('WITH') || p.at('FROM') || p.at('(');
}

/** `parenthesized` is the first member, where the caller has already read it. */
export function parseQuery(p: Parser, parenthesized?: Query): Query {
  p.enter();
  const first = parenthesized ? enclose(parenthesized) : parseMember(p);
  const rest: SetOperation['rest'][number][] = [];
  for (let operator = p.acceptOneOf(setOperators); operator; operator = p.acceptOneOf(setOperators)) {
    const mode = p.acceptOneOf(['ALL', 'DISTINCT']);
    const query = parseMember(p);
    rest.push(mode ? { operator, mode, query } : { operator, query });
  }
  p.leave();
  if (rest.length > 0) return { kind: 'setOperation', first, rest };
  return first.kind === 'setOperation' && first.rest.length === 0 ? first.first : first;
}

function parseMember(p: Parser): Query {
  if (!p.accept('(')) return parseSelect(p);
  const query = parseSubquery(p);
  p.expect(')');
  return enclose(query);
}

/** A member's WITH and SETTINGS reach the rest of its chain, unless parentheses keep them in. */
function enclose(query: Query): Query {
  return query.kind === 'select' && (query.with || query.settings)
    ? { kind: 'setOperation', first: query, rest: [] }
    : query;
}

export function parseSubquery(p: Parser): Query {
  if (p.at('EXPLAIN')) {
    const { mode, options, query } = parseExplain(p);
    const kind = mode === undefined || mode === 'PLAN' ? 'EXPLAIN' : `EXPLAIN ${mode}`;
    const args = [stringLiteral(kind), stringLiteral(printSettings(options)), { kind: 'subquery', query } as const];
    return selectFrom({ kind: 'tableFunction', name: 'viewExplain', args });
  }
  if (!p.accept('VALUES')) return parseQuery(p);
  const rows = p.list(() => {
    p.expect('(');
    const args = parseArguments(p, ')');
    return args.length === 1 && args[0] ? args[0] : ({ kind: 'call', name: 'tuple', args, bracketed: true } as const);
  });
  return selectFrom({ kind: 'tableFunction', name: 'SQLStandardValues', args: rows });
}

export function parseExplain(p: Parser): Extract<StatementBody, { kind: 'explain' }> {
  p.expect('EXPLAIN');
  const atOption = () => isName(p.token) && p.peek(1).key === '=';
  let mode: Extract<StatementBody, { kind: 'explain' }>['mode'];
  if (p.accept('QUERY', 'TREE')) mode = 'QUERY TREE';
  else if (!atOption()) mode = p.acceptOneOf(['AST', 'SYNTAX', 'PLAN', 'PIPELINE', 'ESTIMATE']);
  const options = atOption() ? parseSettings(p) : [];
  if (otherExplainWords.has(p.token.key)) notImplemented(`EXPLAIN ${p.token.key}`);
  const query = parseQuery(p);
  return mode ? { kind: 'explain', mode, options, query } : { kind: 'explain', options, query };
}

const otherExplainWords = new Set(
  'ALTER ANALYZE CREATE CURRENT DELETE DESC DESCRIBE DROP EXPLAIN INSERT OPTIMIZE SET SHOW SYSTEM TABLE UPDATE WHATIF'.split(
    ' ',
  ),
);
