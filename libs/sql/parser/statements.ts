import { QueryError } from '#common';
import type { Query, TableExpr } from '../ast.ts';
import type { Statement, StatementBody } from '../ast-statements.ts';
import { parseClusterStatement } from './cluster.ts';
import { parseCubeStatement } from './cubes.ts';
import { type Cursor, type Draft, isName, notImplemented, type Parser } from './cursor.ts';
import { parseSettings } from './literals.ts';
import { parseColumnReference } from './matchers.ts';
import { parseObjectStatement } from './objects.ts';
import { atQuery, parseExplain, parseQuery } from './queries.ts';
import { parseSessionStatement } from './session.ts';
import { parseShowStatement } from './show.ts';
import { parseSystem } from './system.ts';
import { parseTableName, parseTableSource } from './tables.ts';

type Insert = Extract<Statement, { kind: 'insert' }>;

/** The first words of ClickHouse's statements that the tree has no node for. */
const otherStatements = new Set(
  'BACKUP COPY DEALLOCATE EXECUTE GRANT KILL MOVE PREPARE RESTORE REVOKE SNAPSHOT WATCH'.split(' '),
);

function acceptFile(c: Cursor, verb: 'INTO' | 'FROM'): Statement['clientFile'] {
  if (!c.accept(verb, verb === 'INTO' ? 'OUTFILE' : 'INFILE')) return undefined;
  c.string();
  while (c.acceptOneOf(['APPEND', 'TRUNCATE']) || c.accept('AND', 'STDOUT'));
  if (c.accept('COMPRESSION')) c.string();
  if (c.accept('LEVEL')) c.advance();
  return verb === 'INTO' ? 'INTO OUTFILE' : 'FROM INFILE';
}

export function parseStatement(p: Parser): Statement {
  const statement: Draft<Statement> = p.at('INSERT') ? parseInsert(p) : parseBody(p);
  if (statement.kind === 'insert' && statement.source.kind === 'data') return statement;
  for (;;) {
    if (p.at('INTO', 'OUTFILE')) statement.clientFile = acceptFile(p, 'INTO');
    else if (p.at('PARALLEL', 'WITH')) notImplemented('PARALLEL WITH');
    else if (statement.format === undefined && p.accept('FORMAT')) statement.format = p.name();
    else if (!statement.settings && p.accept('SETTINGS')) statement.settings = parseSettings(p);
    else break;
  }
  if (statement.kind === 'insert' && statement.format && !p.atEnd())
    notImplemented('INSERT ... SELECT with inline data');
  if (!p.atEnd()) p.fail('end of query');
  while (p.at(';')) p.advance();
  if (p.token.kind !== 'end') p.fail('end of query (multi-statements are not allowed)');
  return statement;
}

function parseBody(p: Parser): StatementBody {
  if (atQuery(p)) return { kind: 'query', query: parseQuery(p) };
  if (p.at('EXPLAIN')) return parseExplain(p);
  const aboutCube = parseCubeStatement(p);
  if (aboutCube) return aboutCube;
  if (p.accept('SYSTEM')) return parseSystem(p);
  const body = parseSessionStatement(p) ?? parseShowStatement(p) ?? parseClusterStatement(p) ?? parseObjectStatement(p);
  if (body) return body;
  if (otherStatements.has(p.token.key)) notImplemented(p.token.key);
  if (p.token.kind === 'end') throw new QueryError('SYNTAX_ERROR', 'Empty query');
  return p.fail('SELECT, INSERT, CREATE, ALTER, DROP, SET, OPTIMIZE, SHOW, EXISTS, DESCRIBE, EXPLAIN');
}

function parseInsert(p: Parser): Statement {
  p.expect('INSERT');
  p.expect('INTO');
  p.accept('TABLE');
  const target = p.accept('FUNCTION') ? parseTableSource(p) : parseTableName(p);
  if (target.kind === 'subquery') p.fail('table function');
  const head: Draft<Omit<Insert, 'source'>> =
    target.kind === 'table'
      ? { kind: 'insert', table: target }
      : { kind: 'insert', table: { kind: 'table', name: target.name }, into: target };
  if (p.at('(') && !atParenthesizedQuery(p)) {
    p.advance();
    const columns = [parseColumnReference(p)];
    while (p.accept(',') && !p.at(')')) columns.push(parseColumnReference(p));
    p.expect(')');
    head.columns = columns;
  }
  if (p.at('FROM', 'INFILE')) head.clientFile = acceptFile(p, 'FROM');
  if (p.accept('SETTINGS')) head.settings = parseSettings(p);
  const query = atQuery(p) ? parseQuery(p) : undefined;
  if (query && !readsInput(query)) return { ...head, source: { kind: 'query', query } };
  const data = { kind: 'data', ...(query && { query }) } as const;
  if ((head.clientFile || query) && p.atEnd())
    return { ...head, source: { ...data, format: 'Native', offset: p.text.length } };
  const values = p.at('VALUES');
  if (!values && !p.accept('FORMAT')) p.fail('VALUES, FORMAT, SELECT');
  if (!isName(p.token)) p.fail('format name');
  // The cursor stays on this token, since advancing would read the data.
  const blanks = values ? /[ \t-\r]*/y : /[ \t\f]*\r?\n?/y;
  blanks.lastIndex = p.token.end;
  blanks.test(p.text);
  return { ...head, source: { ...data, format: values ? 'Values' : p.token.value, offset: blanks.lastIndex } };
}

function readsInput(query: Query): boolean {
  if (query.kind === 'setOperation') return [query.first, ...query.rest.map((it) => it.query)].some(readsInput);
  const tables = [query.from, ...(query.joins ?? []).map((join) => (join.kind === 'join' ? join.table : undefined))];
  const isInput = ({ source }: TableExpr) =>
    source.kind === 'subquery'
      ? readsInput(source.query)
      : source.kind === 'tableFunction' && /^input$/i.test(source.name);
  return (
    tables.some((table) => table && isInput(table)) ||
    (query.with ?? []).some((item) => item.kind === 'commonTable' && readsInput(item.query))
  );
}

function atParenthesizedQuery(c: Cursor): boolean {
  if (c.at('(', '(')) return true;
  return (c.at('(', 'SELECT') || c.at('(', 'WITH')) && c.peek(2).key !== ',' && c.peek(2).key !== ')';
}
