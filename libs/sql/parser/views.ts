/** Statements that define views. */
import { QueryError } from '#common';
import type { Expr, Query, TableName } from '../ast.ts';
import type { ViewDefinition, ViewStatement } from '../ast-views.ts';
import { type Cursor, type Draft, notImplemented, type Parser } from './cursor.ts';
import { parseIfTaken, refuseObject, skipCluster } from './ddl.ts';
import { parseDefinition } from './definitions.ts';
import { parseDictionary } from './dictionaries.ts';
import { parseQuery } from './queries.ts';
import { parseTableName } from './tables.ts';

type Security = Draft<Pick<ViewDefinition, 'definer' | 'security'>>;

/** What follows `CREATE [OR REPLACE]`, for anything but a table or a database. */
export function parseCreateView(p: Parser, replaces: boolean): ViewStatement {
  const security: Security = {};
  acceptSecurity(p, security);
  const isMaterialized = p.accept('MATERIALIZED', 'VIEW');
  const object = isMaterialized ? 'VIEW' : p.acceptOneOf(['VIEW', 'DICTIONARY']);
  if (!object) refuseObject(p, replaces ? 'CREATE OR REPLACE' : 'CREATE');
  const creation = { ifTaken: parseIfTaken(p, replaces), table: parseTableName(p) };
  skipCluster(p);
  if (object === 'DICTIONARY') return { kind: 'createDictionary', ...creation, dictionary: parseDictionary(p) };

  if (p.at('REFRESH')) notImplemented('A refreshable materialized view');
  const to = isMaterialized && p.accept('TO') ? parseTableName(p) : undefined;
  const leadingNames = acceptNames(p);
  const definition = parseDefinition(p);
  const names = leadingNames ?? acceptNames(p);
  const populate = isMaterialized && p.accept('POPULATE');
  acceptSecurity(p, security);
  if (p.accept('COMMENT')) definition.comment = p.string();
  const hasStorage = definition.engine ?? definition.orderBy ?? definition.primaryKey ?? definition.partitionBy;
  if (hasStorage && !isMaterialized) p.fail('no ENGINE, since a view holds no rows');
  if (to && (hasStorage || populate)) p.fail('neither ENGINE nor POPULATE after TO');
  p.expect('AS');
  const query = parseQuery(p);
  if (p.accept('COMMENT')) definition.comment = p.string();
  const view = { query: names ? withNames(query, names) : query, definition, ...(to && { to }), ...security };
  return isMaterialized
    ? { kind: 'createMaterializedView', ...creation, view, populate }
    : { kind: 'createView', ...creation, view };
}

function acceptSecurity(c: Cursor, security: Security): void {
  for (;;) {
    if (c.accept('SQL', 'SECURITY')) security.security = c.expectOneOf(['DEFINER', 'INVOKER', 'NONE']);
    else if (c.accept('DEFINER')) {
      c.accept('=');
      security.definer = c.accept('CURRENT_USER') ? 'default' : c.token.kind === 'string' ? c.string() : c.name();
    } else return;
  }
}

function acceptNames(c: Cursor): string[] | undefined {
  const isList = c.at('(') && [',', ')'].includes(c.peek(2).key);
  return isList ? c.parenthesizedList(() => c.name()) : undefined;
}

/** `v (a, b) AS SELECT x, y` is `v AS SELECT x AS a, y AS b`. */
function withNames(query: Query, names: readonly string[]): Query {
  if (query.kind === 'setOperation') return { ...query, first: withNames(query.first, names) };
  if (query.columns.length !== names.length || query.columns.some(({ kind }) => kind === 'matcher')) {
    throw new QueryError('BAD_ARGUMENTS', 'A view that lists names needs one expression, and no *, for each of them');
  }
  const named = (expr: Expr, index: number): Expr => ({
    kind: 'alias',
    expr: expr.kind === 'alias' ? expr.expr : expr,
    name: names[index] ?? '',
  });
  return { ...query, columns: query.columns.map(named) };
}

/** What follows `ALTER TABLE name`, if it is about a view. */
export function parseAlterView(p: Parser, table: TableName): ViewStatement | undefined {
  return p.accept('MODIFY', 'QUERY') ? { kind: 'modifyQuery', table, query: parseQuery(p) } : undefined;
}
