/** Statements that create, drop, rename and look after tables and databases. */
import type { IfTaken, ObjectKind, StatementBody } from '../ast-statements.ts';
import { acceptPartition, parseAlter, parseIndexStatement, parseRowChange } from './alter.ts';
import { type Cursor, type Draft, notImplemented, type Parser } from './cursor.ts';
import { parseIfTaken, refuseObject, skipCluster } from './ddl.ts';
import { parseDefinition, parseStorage } from './definitions.ts';
import { parseColumnReference } from './matchers.ts';
import { parseArguments } from './operands.ts';
import { atQuery, parseQuery } from './queries.ts';
import { parseTableName, parseTableSource } from './tables.ts';
import { parseCreateView } from './views.ts';

type Body<Kind extends StatementBody['kind']> = Draft<StatementBody & { kind: Kind }>;

const objectKinds: readonly ObjectKind[] = ['TABLE', 'VIEW', 'DICTIONARY'];

export function parseObjectStatement(p: Parser): StatementBody | undefined {
  if (p.accept('CREATE', 'INDEX')) return parseIndexStatement(p, 'CREATE');
  if (p.accept('DROP', 'INDEX')) return parseIndexStatement(p, 'DROP');
  if (p.accept('CREATE')) return parseCreate(p);
  if (p.accept('REPLACE', 'TABLE')) return parseCreateTable(p, 'replaceOnly');
  if (p.accept('REPLACE')) return parseCreateView(p, true);
  if (p.accept('ALTER')) return parseAlter(p);
  if (p.accept('DELETE', 'FROM')) return parseRowChange(p, 'DELETE');
  if (p.accept('UPDATE')) return parseRowChange(p, 'UPDATE');
  if (p.accept('DROP')) return parseDrop(p, 'DROP');
  if (p.accept('DETACH')) return parseDrop(p, 'DETACH');
  if (p.accept('TRUNCATE')) return parseDrop(p, 'TRUNCATE');
  if (p.accept('ATTACH')) return parseAttach(p);
  if (p.accept('RENAME')) return parseRename(p);
  if (p.accept('EXCHANGE')) return parseExchange(p);
  if (p.accept('OPTIMIZE')) return parseOptimize(p);
  if (p.accept('CHECK')) {
    if (!p.accept('TABLE')) refuseObject(p, 'CHECK');
    return { kind: 'checkTable', table: parseTableName(p), partition: acceptPartition(p) };
  }
  return p.accept('UNDROP', 'TABLE') ? onCluster(p, { kind: 'undropTable', table: parseTableName(p) }) : undefined;
}

function onCluster(c: Cursor, body: StatementBody): StatementBody {
  skipCluster(c);
  return body;
}

function parseCreate(p: Parser): StatementBody {
  if (p.accept('DATABASE')) return parseCreateDatabase(p);
  const replaces = p.accept('OR', 'REPLACE');
  if (p.accept('TEMPORARY', 'TABLE')) return { ...parseCreateTable(p, parseIfTaken(p, replaces)), isTemporary: true };
  return p.accept('TABLE') ? parseCreateTable(p, parseIfTaken(p, replaces)) : parseCreateView(p, replaces);
}

function parseCreateTable(p: Parser, ifTaken: IfTaken): Body<'createTable'> {
  const table = parseTableName(p);
  skipCluster(p);
  const definition = parseDefinition(p);
  const create: Body<'createTable'> = { kind: 'createTable', table, ifTaken, definition };
  if (p.at('CLONE', 'AS') && p.accept('CLONE')) create.clone = true;
  if (p.at('EMPTY', 'AS') && p.accept('EMPTY')) create.empty = true;
  if (!p.accept('AS')) return create;
  if (atQuery(p)) {
    create.as = parseQuery(p);
    if (p.accept('COMMENT')) definition.comment = p.string();
  } else {
    const source = parseTableSource(p);
    create.as = source.kind === 'subquery' ? source.query : source;
    parseStorage(p, definition);
  }
  return create;
}

function parseCreateDatabase(p: Parser): StatementBody {
  const ifNotExists = p.accept('IF', 'NOT', 'EXISTS');
  const create: Body<'createDatabase'> = { kind: 'createDatabase', name: p.name(), ifNotExists };
  skipCluster(p);
  if (p.accept('ENGINE')) {
    p.accept('=');
    create.engine = p.name();
    // They say where a replicated database keeps its metadata. Engines that need theirs are refused by name.
    if (p.accept('(')) parseArguments(p, ')');
  }
  if (p.accept('COMMENT')) create.comment = p.string();
  return create;
}

function parseDrop(c: Cursor, verb: 'DROP' | 'DETACH' | 'TRUNCATE'): StatementBody {
  const isDatabase = verb === 'TRUNCATE' && (c.accept('ALL', 'TABLES', 'FROM') || c.accept('TABLES', 'FROM'));
  const body =
    isDatabase || (verb === 'DROP' && c.accept('DATABASE'))
      ? ({
          kind: isDatabase ? 'truncateDatabase' : 'dropDatabase',
          ifExists: c.accept('IF', 'EXISTS'),
          name: c.name(),
        } as const)
      : parseDropTables(c, verb);
  skipCluster(c);
  c.accept('PERMANENTLY');
  // Every drop is synchronous.
  if (!c.accept('SYNC')) c.accept('NO', 'DELAY');
  return body;
}

function parseDropTables(c: Cursor, verb: 'DROP' | 'DETACH' | 'TRUNCATE'): StatementBody {
  const isTemporary = c.accept('TEMPORARY');
  const isImplied = verb === 'TRUNCATE' && !c.at('DATABASE');
  const object = c.acceptOneOf(objectKinds) ?? (isImplied ? 'TABLE' : refuseObject(c, verb));
  const [ifExists, ifEmpty] = [c.accept('IF', 'EXISTS'), c.accept('IF', 'EMPTY')];
  return {
    kind: verb === 'DROP' ? 'dropTable' : verb === 'DETACH' ? 'detachTable' : 'truncate',
    object,
    tables: c.list(parseTableName),
    ifExists,
    ...(isTemporary && { isTemporary }),
    ...(ifEmpty && { ifEmpty }),
  };
}

function parseAttach(c: Cursor): StatementBody {
  c.accept('MATERIALIZED');
  if (!c.acceptOneOf(objectKinds)) refuseObject(c, 'ATTACH');
  const ifNotExists = c.accept('IF', 'NOT', 'EXISTS');
  const attach = onCluster(c, { kind: 'attachTable', table: parseTableName(c), ifNotExists });
  if (c.at('(') || c.at('FROM') || c.at('ENGINE')) notImplemented('ATTACH TABLE with a definition');
  return attach;
}

function parseRename(c: Cursor): StatementBody {
  if (c.accept('DATABASE')) {
    const name = c.name();
    c.expect('TO');
    return onCluster(c, { kind: 'renameDatabase', name, to: c.name() });
  }
  const ofCubes = c.accept('CUBE');
  if (!ofCubes && !c.acceptOneOf(objectKinds)) refuseObject(c, 'RENAME');
  return onCluster(c, { kind: 'rename', pairs: c.list(() => parsePair(c, 'TO')), ...(ofCubes && { ofCubes }) });
}

function parseExchange(c: Cursor): StatementBody {
  c.expectOneOf(['TABLES', 'DICTIONARIES']);
  return onCluster(c, { kind: 'exchange', pairs: c.list(() => parsePair(c, 'AND')) });
}

function parsePair(c: Cursor, between: 'TO' | 'AND') {
  const ifExists = c.accept('IF', 'EXISTS');
  const from = parseTableName(c);
  c.expect(between);
  return { from, to: parseTableName(c), ifExists };
}

function parseOptimize(p: Parser): StatementBody {
  p.expect('TABLE');
  const optimize: Body<'optimize'> = { kind: 'optimize', table: parseTableName(p), final: false };
  skipCluster(p);
  optimize.partition = acceptPartition(p);
  optimize.final = p.accept('FINAL') || p.accept('FORCE');
  if (p.accept('DEDUPLICATE')) optimize.deduplicate = p.accept('BY') ? p.list(parseColumnReference) : 'ALL';
  if (p.accept('CLEANUP')) optimize.cleanup = true;
  if (p.at('DRY', 'RUN')) notImplemented('OPTIMIZE ... DRY RUN');
  return optimize;
}
