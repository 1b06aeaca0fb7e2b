import { QueryError } from '#common';
import type { ShowFilter, Statement, StatementBody, TableName } from '../ast.ts';
import { parseClusterStatement } from './cluster.ts';
import { type Cursor, type Draft, isName, notImplemented, type Parser } from './cursor.ts';
import { parseDefinition, parseStorage } from './definitions.ts';
import { parseSettings } from './literals.ts';
import { parseColumnReference } from './matchers.ts';
import { atQuery, parseExplain, parseQuery } from './queries.ts';
import { parseTableName, parseTableSource } from './tables.ts';

type Body<Kind extends StatementBody['kind']> = Draft<Extract<StatementBody, { kind: Kind }>>;

/** The first words of ClickHouse's statements that the tree has no node for. */
const otherStatements = new Set(
  `ALTER ATTACH BACKUP CHECK COPY DEALLOCATE DELETE DETACH EXCHANGE EXECUTE GRANT KILL MOVE PREPARE RENAME
   REPLACE RESTORE REVOKE SET SNAPSHOT START SYSTEM TRUNCATE UNDROP UPDATE USE WATCH`.split(/\s+/),
);

/** Words that only qualify the next one, as in MATERIALIZED VIEW. */
const qualifiers = new Set(['CREATE', 'LIVE', 'MATERIALIZED', 'NAMED', 'OR', 'REPLACE', 'ROW', 'TEMPORARY', 'WINDOW']);

/** Refuses the statement that starts with `verb`, naming its object from the words ahead. */
function refuseObject(c: Cursor, verb: string): never {
  if (c.token.kind !== 'word') c.fail('TABLE, DATABASE');
  const words = [verb];
  while (qualifiers.has(c.token.key) && words.length < 5) words.push(c.advance().key);
  notImplemented([...words, c.token.key].join(' ').trim());
}

function refuseCluster(c: Cursor): void {
  if (c.at('UUID')) notImplemented('UUID');
  if (c.at('ON', 'CLUSTER')) notImplemented('ON CLUSTER');
}

function denyFile(clause: string): never {
  throw new QueryError('ACCESS_DENIED', `${clause} is not allowed: SQL cannot reach the server's files`);
}

export function parseStatement(p: Parser): Statement {
  const statement: Draft<Statement> = p.at('INSERT') ? parseInsert(p) : parseBody(p);
  if (statement.kind === 'insert' && statement.source.kind === 'data') return statement;
  for (;;) {
    if (p.at('INTO', 'OUTFILE')) denyFile('INTO OUTFILE');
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
  const ofCluster = parseClusterStatement(p);
  if (ofCluster) return ofCluster;
  if (p.accept('CREATE')) return parseCreate(p);
  if (p.accept('DROP')) return parseDrop(p);
  if (p.accept('OPTIMIZE')) return parseOptimize(p);
  if (p.accept('SHOW')) return parseShow(p);
  if (p.accept('EXISTS')) return parseObject(p, 'EXISTS');
  if (p.accept('DESCRIBE') || p.accept('DESC')) return parseDescribe(p);
  if (otherStatements.has(p.token.key)) notImplemented(p.token.key);
  if (p.token.kind === 'end') throw new QueryError('SYNTAX_ERROR', 'Empty query');
  return p.fail('SELECT, INSERT, CREATE, DROP, OPTIMIZE, SHOW, EXISTS, DESCRIBE, EXPLAIN');
}

function parseInsert(p: Parser): Statement {
  p.expect('INSERT');
  p.expect('INTO');
  p.accept('TABLE');
  if (p.at('FUNCTION')) notImplemented('INSERT INTO FUNCTION');
  const head: Draft<Omit<Body<'insert'>, 'source'> & Pick<Statement, 'settings'>> = {
    kind: 'insert',
    table: parseTableName(p),
  };
  if (p.at('(') && !atParenthesizedQuery(p)) {
    p.advance();
    const columns = [parseColumnReference(p)];
    while (p.accept(',') && !p.at(')')) columns.push(parseColumnReference(p));
    p.expect(')');
    head.columns = columns;
  }
  if (p.at('FROM', 'INFILE')) denyFile('FROM INFILE');
  if (p.accept('SETTINGS')) head.settings = parseSettings(p);
  if (atQuery(p)) return { ...head, source: { kind: 'query', query: parseQuery(p) } };
  const values = p.at('VALUES');
  if (!values && !p.accept('FORMAT')) p.fail('VALUES, FORMAT, SELECT');
  if (!isName(p.token)) p.fail('format name');
  // The cursor stays on this token, since advancing would read the data.
  const blanks = values ? /[ \t-\r]*/y : /[ \t\f]*\r?\n?/y;
  blanks.lastIndex = p.token.end;
  blanks.test(p.text);
  return { ...head, source: { kind: 'data', format: values ? 'Values' : p.token.value, offset: blanks.lastIndex } };
}

function atParenthesizedQuery(c: Cursor): boolean {
  if (c.at('(', '(')) return true;
  return (c.at('(', 'SELECT') || c.at('(', 'WITH')) && c.peek(2).key !== ',' && c.peek(2).key !== ')';
}

function parseCreate(p: Parser): StatementBody {
  if (p.accept('DATABASE')) return parseCreateDatabase(p);
  if (!p.accept('TABLE')) refuseObject(p, 'CREATE');
  const ifNotExists = p.accept('IF', 'NOT', 'EXISTS');
  const table = parseTableName(p);
  refuseCluster(p);
  const definition = parseDefinition(p);
  const create: Body<'createTable'> = { kind: 'createTable', table, ifNotExists, definition };
  if (p.at('CLONE', 'AS')) notImplemented('CLONE AS');
  if (p.at('EMPTY', 'AS') && p.accept('EMPTY')) create.empty = true;
  if (!p.accept('AS')) return create;
  if (atQuery(p)) {
    create.as = parseQuery(p);
    if (p.accept('COMMENT')) definition.comment = p.string();
  } else {
    create.as = parseTableName(p);
    if (p.at('(')) notImplemented('CREATE TABLE ... AS a table function');
    parseStorage(p, definition);
  }
  return create;
}

function parseCreateDatabase(c: Cursor): StatementBody {
  const ifNotExists = c.accept('IF', 'NOT', 'EXISTS');
  const create: Body<'createDatabase'> = { kind: 'createDatabase', name: c.name(), ifNotExists };
  refuseCluster(c);
  if (c.accept('ENGINE')) {
    c.accept('=');
    create.engine = c.name();
    if (!c.accept('(', ')') && c.at('(')) notImplemented('A database engine with arguments');
  }
  if (c.accept('COMMENT')) create.comment = c.string();
  return create;
}

function parseDrop(c: Cursor): StatementBody {
  const object = c.acceptOneOf(['TABLE', 'DATABASE']) ?? refuseObject(c, 'DROP');
  const ifExists = c.accept('IF', 'EXISTS');
  if (c.at('IF', 'EMPTY')) notImplemented('DROP ... IF EMPTY');
  const drop: StatementBody =
    object === 'TABLE'
      ? { kind: 'dropTable', tables: c.list(parseTableName), ifExists }
      : { kind: 'dropDatabase', name: c.name(), ifExists };
  refuseCluster(c);
  // Every drop is synchronous.
  if (!c.accept('SYNC')) c.accept('NO', 'DELAY');
  return drop;
}

function parseOptimize(p: Parser): StatementBody {
  p.expect('TABLE');
  const optimize: Body<'optimize'> = { kind: 'optimize', table: parseTableName(p), final: false };
  refuseCluster(p);
  if (p.accept('PARTITION') && !p.accept('ALL')) {
    optimize.partition = p.accept('ID') ? { id: p.string() } : { value: p.expression() };
  }
  optimize.final = p.accept('FINAL') || p.accept('FORCE');
  if (p.accept('DEDUPLICATE')) optimize.deduplicate = p.accept('BY') ? p.list(parseColumnReference) : 'ALL';
  if (p.at('CLEANUP') || p.at('DRY', 'RUN')) notImplemented(`OPTIMIZE ... ${p.at('DRY') ? 'DRY RUN' : 'CLEANUP'}`);
  return optimize;
}

function parseShow(p: Parser): StatementBody {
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

function parseObject(c: Cursor, verb: 'SHOW CREATE' | 'EXISTS'): StatementBody {
  const exists = verb === 'EXISTS';
  if (c.accept('DATABASE')) return { kind: exists ? 'existsDatabase' : 'showCreateDatabase', name: c.name() };
  if (otherObjects.has(c.token.key) && isName(c.peek(1))) refuseObject(c, verb);
  c.accept('TABLE');
  return { kind: exists ? 'existsTable' : 'showCreateTable', table: parseTableName(c) };
}

function parseDescribe(p: Parser): StatementBody {
  if (p.at('FILESYSTEM', 'CACHE') || p.at('TEMPORARY', 'TABLE')) refuseObject(p, 'DESCRIBE');
  if (p.peek(1).kind !== 'end') p.accept('TABLE');
  if (p.at('SELECT') || p.at('WITH')) return { kind: 'describe', source: { kind: 'subquery', query: parseQuery(p) } };
  const source = parseTableSource(p);
  // Neither changes the description.
  p.alias(true);
  p.accept('FINAL');
  return { kind: 'describe', source };
}
