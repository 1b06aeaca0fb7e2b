/** What CREATE TABLE says of a table: its columns, indexes, engine and keys. */
import type { Expr } from '../ast.ts';
import type {
  Assignment,
  ColumnDefinition,
  Constraint,
  Engine,
  Projection,
  SkipIndex,
  TableDefinition,
  TtlRule,
} from '../ast-tables.ts';
import { call, identifier } from '../build.ts';
import { type Cursor, type Draft, notImplemented, type Parser } from './cursor.ts';
import { parseColumnName } from './ddl.ts';
import { acceptLiteral, parseSettings } from './literals.ts';
import { parseArguments } from './operands.ts';
import { parseSelect } from './select.ts';
import { atType, parseIndexType, parseType } from './types.ts';

export function parseDefinition(p: Parser): Draft<TableDefinition> {
  const definition: Draft<TableDefinition> = { columns: [], indexes: [], constraints: [], settings: [] };
  if (p.accept('(')) parseElements(p, definition);
  parseStorage(p, definition);
  return definition;
}

function parseElements(p: Parser, definition: Draft<TableDefinition>): void {
  const columns: ColumnDefinition[] = [];
  const indexes: SkipIndex[] = [];
  const constraints: Constraint[] = [];
  const projections: Projection[] = [];
  const keyColumns: Expr[] = [];
  do {
    if (p.accept('PROJECTION')) projections.push(parseProjection(p));
    else if (p.at('FOREIGN', 'KEY')) skipForeignKey(p);
    else if (p.accept('INDEX')) indexes.push(parseIndex(p));
    else if (p.accept('CONSTRAINT')) constraints.push(parseConstraint(p));
    else if (p.accept('PRIMARY', 'KEY')) setKey(p, definition, 'primaryKey');
    else {
      const column = parseColumn(p);
      columns.push(column);
      if (p.accept('PRIMARY', 'KEY')) keyColumns.push(identifier(column.name));
    }
  } while (p.accept(',') && !p.at(')'));
  if (keyColumns.length > 0) {
    if (definition.primaryKey) p.fail('only one primary key');
    definition.primaryKey = { kind: 'call', name: 'tuple', args: keyColumns };
  }
  if (!p.accept(')')) p.fail("',', ')'");
  Object.assign(definition, { columns, indexes, constraints }, projections.length > 0 && { projections });
}

/** ClickHouse reads it and forgets it, too. */
function skipForeignKey(c: Cursor): void {
  c.advance(2);
  c.parenthesizedList(parseColumnName);
  c.expect('REFERENCES');
  parseColumnName(c);
  c.parenthesizedList(parseColumnName);
  while (c.accept('ON')) {
    c.expectOneOf(['DELETE', 'UPDATE']);
    if (c.acceptOneOf(['SET', 'NO'])) c.expectOneOf(['NULL', 'DEFAULT', 'ACTION']);
    else c.expectOneOf(['RESTRICT', 'CASCADE']);
  }
}

const wordsAfterDefault = new Set([',', ')', 'CODEC', 'COMMENT', 'PRIMARY', 'TTL', 'FIRST', 'AFTER']);

/** `modified` is the name that MODIFY COLUMN has read, after which all is optional. */
export function parseColumn(p: Parser, modified?: string): ColumnDefinition {
  const column: Draft<ColumnDefinition> = { name: modified ?? parseColumnName(p) };
  if (atType(p)) column.type = parseType(p, 'sql');
  acceptNullability(p, column);
  const kind = p.acceptOneOf(['DEFAULT', 'MATERIALIZED', 'ALIAS', 'EPHEMERAL']);
  if (kind === 'EPHEMERAL' && column.type && (p.atEnd() || wordsAfterDefault.has(p.token.key)))
    column.default = { kind };
  else if (kind) column.default = { kind, expr: p.expression() };
  else if (!column.type && modified === undefined) p.fail('data type, DEFAULT, MATERIALIZED, ALIAS, EPHEMERAL');
  acceptNullability(p, column);
  if (p.accept('COMMENT')) column.comment = p.string();
  if (p.accept('CODEC')) column.codecs = p.parenthesizedList(parseCodec);
  if (p.accept('STATISTICS')) column.statistics = p.parenthesizedList(() => p.name());
  if (p.accept('TTL')) column.ttl = p.expression();
  if (p.at('AUTO_INCREMENT') || p.at('COLLATE') || p.at('SETTINGS', '(')) notImplemented(`${p.token.key} on a column`);
  return column;
}

function acceptNullability(c: Cursor, column: Draft<ColumnDefinition>): void {
  if (column.nullable !== undefined) return;
  if (c.accept('NULL')) column.nullable = true;
  else if (c.accept('NOT', 'NULL')) column.nullable = false;
}

function parseCodec(c: Cursor): Expr {
  const name = c.name();
  if (!c.at('(')) return identifier(name);
  if (c.accept('(', ')')) return call(name);
  return { kind: 'call', name, args: c.parenthesizedList(() => acceptLiteral(c) ?? c.fail('literal')) };
}

export function parseIndex(p: Parser, name = p.name()): SkipIndex {
  const expr = p.expression();
  p.expect('TYPE');
  const type = parseIndexType(p);
  if (!p.accept('GRANULARITY')) return { name, expr, type };
  const granularity = p.token.kind === 'number' ? Number(p.token.value) : Number.NaN;
  if (!Number.isSafeInteger(granularity)) p.fail('whole number');
  p.advance();
  return { name, expr, type, granularity };
}

export function parseConstraint(p: Parser): Constraint {
  const name = p.name();
  const isAssumed = p.expectOneOf(['CHECK', 'ASSUME']) === 'ASSUME';
  return { name, check: p.expression(), ...(isAssumed && { isAssumed }) };
}

export function parseProjection(p: Parser): Projection {
  const name = p.name();
  if (p.at('INDEX')) notImplemented('PROJECTION ... INDEX');
  p.expect('(');
  const query = parseSelect(p);
  if (query.from) p.fail('a projection without FROM');
  p.expect(')');
  return { name, query };
}

export function parseAssignment(p: Parser): Assignment {
  const column = parseColumnName(p);
  p.expect('=');
  return { column, expr: p.expression() };
}

const alterVerbs = new Set('ADD DROP MODIFY RENAME COMMENT MATERIALIZE CLEAR REMOVE RESET'.split(' '));

/** Passes a comma, unless it starts ALTER's next command. */
const continues = (c: Cursor) => !(alterVerbs.has(c.peek(1).key) && c.peek(2).kind === 'word') && c.accept(',');

export function parseTtl(p: Parser): TtlRule[] {
  const rules = [parseTtlRule(p)];
  while (continues(p)) rules.push(parseTtlRule(p));
  return rules;
}

function parseTtlRule(p: Parser): TtlRule {
  const expr = p.expression();
  if (p.accept('TO')) {
    const to = p.expectOneOf(['DISK', 'VOLUME']);
    p.accept('IF', 'EXISTS');
    return { kind: 'move', expr, to, name: p.string() };
  }
  if (p.accept('RECOMPRESS', 'CODEC')) return { kind: 'recompress', expr, codecs: p.parenthesizedList(parseCodec) };
  if (p.accept('GROUP', 'BY')) {
    const keys = p.list(() => p.expression());
    const set = p.accept('SET') ? [parseAssignment(p)] : [];
    while (set.length > 0 && p.peek(2).key === '=' && p.accept(',')) set.push(parseAssignment(p));
    return { kind: 'groupBy', expr, keys, set };
  }
  p.accept('DELETE');
  return { kind: 'delete', expr, ...(p.accept('WHERE') && { where: p.expression() }) };
}

/** What follows ENGINE. */
export function parseEngine(p: Parser): Engine {
  p.accept('=');
  return { name: p.name(), args: p.accept('(') ? parseArguments(p, ')') : [] };
}

function setKey(
  p: Parser,
  definition: Draft<TableDefinition>,
  key: 'partitionBy' | 'primaryKey' | 'orderBy' | 'sampleBy',
): void {
  if (definition[key]) p.fail('each key only once');
  if (key === 'orderBy' && hasSortDirection(p)) notImplemented('ASC or DESC in a sorting key');
  definition[key] = p.expression();
  if (p.at('DESC')) notImplemented('ASC or DESC in a sorting key');
  p.accept('ASC');
}

/** Looks for `(a, b DESC)`, which is no expression. */
function hasSortDirection(c: Cursor): boolean {
  let depth = 0;
  for (let ahead = 0; c.peek(ahead).kind !== 'end'; ahead++) {
    const { key } = c.peek(ahead);
    depth += key === '(' ? 1 : key === ')' ? -1 : 0;
    if (depth <= 0) break;
    if (depth === 1 && (key === 'ASC' || key === 'DESC') && !['(', ','].includes(c.peek(ahead - 1).key)) return true;
  }
  return false;
}

/** The clauses after the column list, in any order. */
export function parseStorage(p: Parser, definition: Draft<TableDefinition>): void {
  for (;;) {
    if (!definition.engine && p.accept('ENGINE')) definition.engine = parseEngine(p);
    else if (p.accept('PARTITION', 'BY')) setKey(p, definition, 'partitionBy');
    else if (p.accept('PRIMARY', 'KEY')) setKey(p, definition, 'primaryKey');
    else if (p.accept('ORDER', 'BY')) setKey(p, definition, 'orderBy');
    else if (p.accept('SAMPLE', 'BY')) setKey(p, definition, 'sampleBy');
    else if (!definition.ttl && p.accept('TTL')) definition.ttl = parseTtl(p);
    else if (p.at('UNIQUE', 'KEY')) notImplemented('UNIQUE KEY');
    else if (definition.settings.length === 0 && p.accept('SETTINGS')) definition.settings = parseSettings(p);
    else break;
  }
  // Settings after the comment belong to the statement.
  if (p.accept('COMMENT')) definition.comment = p.string();
}
