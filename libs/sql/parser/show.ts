/** SHOW, EXISTS and DESCRIBE. */
import { QueryError } from '#common';
import type { TableName } from '../ast.ts';
import type { ShowFilter, ShownList, ShowStatement } from '../ast-session.ts';
import { fromByteString } from '../bytes.ts';
import { type Cursor, type Draft, isName, type Parser } from './cursor.ts';
import { isNamed, refuseObject } from './ddl.ts';
import { parseQuery } from './queries.ts';
import { parseTableName, parseTableSource } from './tables.ts';

export function parseShowStatement(p: Parser): ShowStatement | undefined {
  if (p.accept('SHOW')) return parseShow(p);
  if (p.accept('EXISTS')) return parseObject(p, 'EXISTS');
  return p.acceptOneOf(['DESCRIBE', 'DESC']) && parseDescribe(p);
}

const lists: readonly ShownList[] = [
  'DATABASES',
  'SETTINGS',
  'CHANGED SETTINGS',
  'FUNCTIONS',
  'ENGINES',
  'CLUSTERS',
  'PROCESSLIST',
  'WAREHOUSES',
  'USERS',
  'GRANTS',
  'ROLES',
  'CURRENT ROLES',
  'ENABLED ROLES',
];

function parseShow(p: Parser): ShowStatement {
  if (p.accept('CREATE') || ['TABLE', 'DATABASE', 'VIEW', 'DICTIONARY'].includes(p.token.key))
    return parseObject(p, 'SHOW CREATE');
  const nameOrText = () => (p.token.kind === 'string' ? p.string() : p.name());
  if (p.accept('SETTING')) return { kind: 'showSetting', name: nameOrText() };
  if (p.accept('CLUSTER')) return { kind: 'showCluster', name: nameOrText() };
  p.accept('EXTENDED');
  const full = p.accept('FULL');
  const list = lists.find((words) => p.accept(...(words.split(' ') as [string, string?])));
  if (list === 'SETTINGS' && p.at('PROFILES')) refuseObject(p, 'SHOW SETTINGS');
  if (list === 'GRANTS' && p.accept('FOR')) requireOwnUser(nameOrText());
  if (list) return { kind: 'showList', list, ...parseShowFilter(p) };

  const acceptDatabase = () => (p.acceptOneOf(['FROM', 'IN']) ? { database: p.name() } : {});
  const only = p.accept('TEMPORARY', 'TABLES') ? 'TEMPORARY' : p.acceptOneOf(['DICTIONARIES', 'CUBES']);
  if (only || p.accept('TABLES'))
    return { kind: 'showTables', full, ...(only && { only }), ...acceptDatabase(), ...parseShowFilter(p) };
  const isOfIndexes = p.acceptOneOf(['INDEX', 'INDEXES', 'INDICES', 'KEYS']);
  if (!isOfIndexes && !p.acceptOneOf(['COLUMNS', 'FIELDS'])) refuseObject(p, 'SHOW');
  p.expectOneOf(['FROM', 'IN']);
  const table: TableName = { ...parseTableName(p), ...acceptDatabase() };
  if (isOfIndexes) return { kind: 'showIndexes', table, ...parseShowFilter(p) };
  return { kind: 'showColumns', table, ...(full && { full }), ...parseShowFilter(p) };
}

function requireOwnUser(name: string): void {
  if (name !== 'default' && name.toUpperCase() !== 'CURRENT_USER')
    throw new QueryError('UNKNOWN_ROLE', `There is no user or role \`${fromByteString(name)}\``);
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

const otherObjects = new Set(['FUNCTION', 'POLICY', 'PROFILE', 'QUOTA', 'ROLE', 'ROW', 'SETTINGS', 'USER']);

function parseObject(c: Cursor, verb: 'SHOW CREATE' | 'EXISTS'): ShowStatement {
  const exists = verb === 'EXISTS';
  if (c.accept('DATABASE')) return { kind: exists ? 'existsDatabase' : 'showCreateDatabase', name: c.name() };
  if (otherObjects.has(c.token.key) && isName(c.peek(1))) refuseObject(c, verb);
  // Each of these words could also be the table's name.
  const only = isNamed(c, 1) ? c.acceptOneOf(['TEMPORARY', 'VIEW', 'DICTIONARY']) : undefined;
  if (only !== 'VIEW' && only !== 'DICTIONARY') c.accept('TABLE');
  return { kind: exists ? 'existsTable' : 'showCreateTable', table: parseTableName(c), ...(only && { only }) };
}

function parseDescribe(p: Parser): ShowStatement {
  if (p.at('FILESYSTEM', 'CACHE')) refuseObject(p, 'DESCRIBE');
  if (!p.accept('TEMPORARY', 'TABLE') && p.peek(1).kind !== 'end') p.accept('TABLE');
  if (p.at('SELECT') || p.at('WITH')) return { kind: 'describe', source: { kind: 'subquery', query: parseQuery(p) } };
  const source = parseTableSource(p);
  // Neither changes the description.
  p.alias(true);
  p.accept('FINAL');
  return { kind: 'describe', source };
}
