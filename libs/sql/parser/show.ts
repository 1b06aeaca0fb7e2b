/** SHOW, EXISTS and DESCRIBE. */
import type { TableName } from '../ast.ts';
import type { ShowFilter, ShowStatement } from '../ast-session.ts';
import { type Cursor, type Draft, isName, type Parser } from './cursor.ts';
import { refuseObject } from './ddl.ts';
import { parseQuery } from './queries.ts';
import { parseTableName, parseTableSource } from './tables.ts';

export function parseShowStatement(p: Parser): ShowStatement | undefined {
  if (p.accept('SHOW')) return parseShow(p);
  if (p.accept('EXISTS')) return parseObject(p, 'EXISTS');
  return p.acceptOneOf(['DESCRIBE', 'DESC']) && parseDescribe(p);
}

function parseShow(p: Parser): ShowStatement {
  if (p.accept('WAREHOUSES')) return { kind: 'showWarehouses' };
  if (p.accept('PROCESSLIST')) return { kind: 'showProcesses' };
  if (p.accept('CREATE') || p.at('TABLE') || p.at('DATABASE')) return parseObject(p, 'SHOW CREATE');
  if (p.accept('DATABASES')) return { kind: 'showDatabases', ...parseShowFilter(p) };
  p.accept('EXTENDED');
  const full = p.accept('FULL');
  const acceptDatabase = () => (p.acceptOneOf(['FROM', 'IN']) ? { database: p.name() } : {});
  if (p.accept('TABLES')) return { kind: 'showTables', full, ...acceptDatabase(), ...parseShowFilter(p) };
  if (!p.acceptOneOf(['COLUMNS', 'FIELDS'])) refuseObject(p, 'SHOW');
  p.expectOneOf(['FROM', 'IN']);
  const table: TableName = { ...parseTableName(p), ...acceptDatabase() };
  return { kind: 'showColumns', table, ...(full && { full }), ...parseShowFilter(p) };
}

function parseShowFilter(p: Parser): ShowFilter {
  const filter: Draft<ShowFilter> = {};
  const negated = p.accept('NOT');
  if (negated || p.at('LIKE') || p.at('ILIKE')) {
    const caseInsensitive = p.expectOneOf(['LIKE', 'ILIKE']) === 'ILIKE';
    filter.like = { pattern: p.string(), negated, caseInsensitive };
  } else if (p.accept('WHERE')) {
    filter.where = p.aliased();
  }
  if (p.accept('LIMIT')) filter.limit = p.aliased();
  return filter;
}

const otherObjects = new Set([
  'DICTIONARY',
  'POLICY',
  'PROFILE',
  'QUOTA',
  'ROLE',
  'ROW',
  'SETTINGS',
  'TEMPORARY',
  'USER',
  'VIEW',
]);

function parseObject(c: Cursor, verb: 'SHOW CREATE' | 'EXISTS'): ShowStatement {
  const exists = verb === 'EXISTS';
  if (c.accept('DATABASE')) return { kind: exists ? 'existsDatabase' : 'showCreateDatabase', name: c.name() };
  if (otherObjects.has(c.token.key) && isName(c.peek(1))) refuseObject(c, verb);
  c.accept('TABLE');
  return { kind: exists ? 'existsTable' : 'showCreateTable', table: parseTableName(c) };
}

function parseDescribe(p: Parser): ShowStatement {
  if (p.at('FILESYSTEM', 'CACHE') || p.at('TEMPORARY', 'TABLE')) refuseObject(p, 'DESCRIBE');
  if (p.peek(1).kind !== 'end') p.accept('TABLE');
  if (p.at('SELECT') || p.at('WITH')) return { kind: 'describe', source: { kind: 'subquery', query: parseQuery(p) } };
  const source = parseTableSource(p);
  // Neither changes the description.
  p.alias(true);
  p.accept('FINAL');
  return { kind: 'describe', source };
}
