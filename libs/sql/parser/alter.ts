/** ALTER TABLE, DELETE FROM and UPDATE. */
import type { StatementBody } from '../ast-statements.ts';
import type {
  AlterCommand,
  MutationCommand,
  PartitionCommand,
  PartitionName,
  Place,
  SchemaCommand,
} from '../ast-tables.ts';
import { type Cursor, notImplemented, type Parser } from './cursor.ts';
import { parseColumnName, refuseObject, skipCluster } from './ddl.ts';
import { parseAssignment, parseColumn, parseConstraint, parseIndex, parseProjection, parseTtl } from './definitions.ts';
import { parseSettings } from './literals.ts';
import { parseTableName } from './tables.ts';
import { parseAlterView } from './views.ts';

const columnProperties = ['DEFAULT', 'MATERIALIZED', 'ALIAS', 'CODEC', 'COMMENT', 'TTL'] as const;

/** What follows ALTER. */
export function parseAlter(p: Parser): StatementBody {
  p.accept('TEMPORARY');
  if (!p.accept('TABLE')) refuseObject(p, 'ALTER');
  const table = parseTableName(p);
  skipCluster(p);
  // A DELETE leaves no mask, and an UPDATE no patch.
  if (p.accept('APPLY', 'DELETED', 'MASK') || p.accept('APPLY', 'PATCHES'))
    return { kind: 'sync', table, ...inPartition(p) };
  const ofView = parseAlterView(p, table);
  if (ofView) return ofView;
  const { start } = p.token;
  const commands = p.list(parseEnclosedCommand);
  return { kind: 'alter', table, commands, text: p.text.slice(start, p.token.start).trim() };
}

/** What follows `DELETE FROM` or `UPDATE`. */
export function parseRowChange(p: Parser, verb: 'DELETE' | 'UPDATE'): StatementBody {
  const table = parseTableName(p);
  skipCluster(p);
  if (verb === 'UPDATE') p.expect('SET');
  const { start } = p.token;
  const commands = [parseMutation(p, verb)];
  return { kind: 'alter', table, commands, text: `${verb} ${p.text.slice(start, p.token.start).trim()}` };
}

/** What follows `CREATE INDEX` or `DROP INDEX`, which are ALTER by another name. */
export function parseIndexStatement(p: Parser, verb: 'CREATE' | 'DROP'): StatementBody {
  const isOptional = verb === 'CREATE' ? p.accept('IF', 'NOT', 'EXISTS') : p.accept('IF', 'EXISTS');
  const name = p.name();
  p.expect('ON');
  const table = parseTableName(p);
  skipCluster(p);
  const command: SchemaCommand =
    verb === 'CREATE'
      ? { kind: 'addIndex', isOptional, index: parseIndex(p, name) }
      : { kind: 'drop', element: 'INDEX', isOptional, name };
  return { kind: 'alter', table, commands: [command], text: p.text };
}

/** Reads PARTITION or PART and what it names, if it is there. */
export function acceptPartition(p: Parser): PartitionName | undefined {
  if (p.accept('PART')) return { part: p.string() };
  if (!p.accept('PARTITION')) return undefined;
  if (p.accept('ALL')) return 'ALL';
  return p.accept('ID') ? { id: p.string() } : { value: p.expression() };
}

const requirePartition = (p: Parser) => acceptPartition(p) ?? p.fail('PARTITION, PART');
const inPartition = (p: Parser) => (p.accept('IN') ? { partition: requirePartition(p) } : {});
const ifExists = (c: Cursor) => ({ isOptional: c.accept('IF', 'EXISTS') });

function acceptPlace(c: Cursor): { place?: Place } {
  if (c.accept('FIRST')) return { place: 'FIRST' };
  return c.accept('AFTER') ? { place: { after: parseColumnName(c) } } : {};
}

function parseEnclosedCommand(p: Parser): AlterCommand {
  const isEnclosed = p.accept('(');
  const command = parseCommand(p);
  if (isEnclosed) p.expect(')');
  return command;
}

function parseCommand(p: Parser): AlterCommand {
  if (p.token.kind !== 'word') p.fail('ADD, DROP, MODIFY, RENAME, UPDATE, DELETE');
  const verb = p.advance().key;
  return parseAfter(p, verb) ?? notImplemented(`ALTER TABLE ... ${verb} ${p.token.key}`.trim());
}

function parseAfter(p: Parser, verb: string): AlterCommand | undefined {
  switch (verb) {
    case 'ADD':
      return parseAdd(p);
    case 'MODIFY':
    case 'ALTER':
      return parseModify(p);
    case 'UPDATE':
    case 'DELETE':
      return parseMutation(p, verb);
    case 'DROP': {
      const element = p.acceptOneOf(['COLUMN', 'INDEX', 'PROJECTION', 'CONSTRAINT']);
      if (element) return { kind: 'drop', element, ...ifExists(p), name: parseColumnName(p) };
      return parsePartitionCommand(p, p.accept('DETACHED') ? 'DROP DETACHED' : verb);
    }
    case 'RENAME': {
      p.expect('COLUMN');
      const head = { ...ifExists(p), name: parseColumnName(p) };
      p.expect('TO');
      return { kind: 'renameColumn', ...head, to: parseColumnName(p) };
    }
    case 'COMMENT':
      p.expect('COLUMN');
      return { kind: 'commentColumn', ...ifExists(p), name: parseColumnName(p), comment: p.string() };
    case 'REMOVE':
      if (p.accept('SAMPLE', 'BY')) return { kind: 'remove', clause: 'SAMPLE BY' };
      return { kind: 'remove', clause: p.expectOneOf(['TTL']) };
    case 'RESET':
      p.expect('SETTING');
      return { kind: 'resetSettings', names: p.list(() => p.name()) };
    case 'CLEAR':
    case 'MATERIALIZE': {
      if (verb === 'MATERIALIZE' && p.accept('TTL')) return { kind: 'materializeTtl', ...inPartition(p) };
      const element = p.acceptOneOf(['COLUMN', 'INDEX', 'PROJECTION']);
      const kind = verb === 'CLEAR' ? 'clear' : 'materialize';
      return element && { kind, element, ...ifExists(p), name: parseColumnName(p), ...inPartition(p) };
    }
    default:
      return parsePartitionCommand(p, verb);
  }
}

function parseAdd(p: Parser): SchemaCommand | undefined {
  const element = p.acceptOneOf(['COLUMN', 'INDEX', 'PROJECTION', 'CONSTRAINT']);
  const isOptional = p.accept('IF', 'NOT', 'EXISTS');
  switch (element) {
    case 'COLUMN':
      return { kind: 'addColumn', isOptional, column: parseColumn(p), ...acceptPlace(p) };
    case 'INDEX':
      return { kind: 'addIndex', isOptional, index: parseIndex(p), ...acceptPlace(p) };
    case 'PROJECTION':
      return { kind: 'addProjection', isOptional, projection: parseProjection(p), ...acceptPlace(p) };
    default:
      return element && { kind: 'addConstraint', isOptional, constraint: parseConstraint(p) };
  }
}

function parseModify(p: Parser): SchemaCommand | undefined {
  if (p.accept('ORDER', 'BY')) return { kind: 'modifyKey', key: 'ORDER BY', expr: p.expression() };
  if (p.accept('SAMPLE', 'BY')) return { kind: 'modifyKey', key: 'SAMPLE BY', expr: p.expression() };
  if (p.accept('TTL')) return { kind: 'modifyTtl', ttl: parseTtl(p) };
  if (p.accept('SETTING')) return { kind: 'modifySettings', settings: parseSettings(p) };
  if (p.accept('COMMENT')) return { kind: 'modifyComment', comment: p.string() };
  if (!p.accept('COLUMN')) return undefined;
  const optional = ifExists(p);
  const name = parseColumnName(p);
  if (p.accept('REMOVE'))
    return { kind: 'removeProperty', ...optional, name, property: p.expectOneOf(columnProperties) };
  if (p.at('MODIFY', 'SETTING') || p.at('RESET', 'SETTING')) notImplemented('SETTINGS on a column');
  p.accept('TYPE');
  const column = p.at('FIRST') || p.at('AFTER') ? { name } : parseColumn(p, name);
  return { kind: 'modifyColumn', ...optional, column, ...acceptPlace(p) };
}

function parseMutation(p: Parser, verb: 'DELETE' | 'UPDATE'): MutationCommand {
  const assignments = verb === 'UPDATE' && p.list(parseAssignment);
  const scope = inPartition(p);
  p.expect('WHERE');
  const where = p.aliased();
  return assignments ? { kind: 'update', assignments, where, ...scope } : { kind: 'delete', where, ...scope };
}

function parsePartitionCommand(p: Parser, verb: string): PartitionCommand | undefined {
  if (!['DROP', 'DROP DETACHED', 'DETACH', 'ATTACH', 'REPLACE', 'MOVE'].includes(verb)) return undefined;
  const partition = acceptPartition(p);
  if (!partition) return undefined;
  if (verb === 'MOVE') {
    p.expect('TO');
    if (!p.accept('TABLE')) notImplemented(`ALTER TABLE ... MOVE ... TO ${p.token.key}`);
    return { kind: 'moveTo', partition, table: parseTableName(p) };
  }
  if (verb === 'REPLACE' || (verb === 'ATTACH' && p.at('FROM'))) {
    p.expect('FROM');
    return { kind: verb === 'ATTACH' ? 'attachFrom' : 'replaceFrom', partition, table: parseTableName(p) };
  }
  if (verb === 'DROP DETACHED') return { kind: 'dropDetached', partition };
  return {
    kind: verb === 'DROP' ? 'dropPartition' : verb === 'DETACH' ? 'detachPartition' : 'attachPartition',
    partition,
  };
}
