/** Statements that define views and dictionaries. */
import type { TableName } from '../ast.ts';
import type { ViewStatement } from '../ast-views.ts';
import type { Parser } from './cursor.ts';
import { refuseObject } from './ddl.ts';
import { parseQuery } from './queries.ts';

/** What follows `CREATE [OR REPLACE]`, for anything but a table or a database. */
export function parseCreateView(p: Parser, replaces: boolean): ViewStatement {
  return refuseObject(p, replaces ? 'CREATE OR REPLACE' : 'CREATE');
}

/** What follows `ALTER TABLE name`, if it is about a view. */
export function parseAlterView(p: Parser, table: TableName): ViewStatement | undefined {
  return p.accept('MODIFY', 'QUERY') ? { kind: 'modifyQuery', table, query: parseQuery(p) } : undefined;
}
