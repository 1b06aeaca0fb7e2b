import { invariant } from '#common';
import type { ColumnDefinition, Expr, Query, ShowFilter, SkipIndex, Statement, TableDefinition } from '../ast.ts';
import { quoteIdentifier, quoteString } from '../quote.ts';
import { checked, printIndexType, printLiteral, printSettings, printType, printWord } from './literals.ts';
import { clause, printExpr, printList, printQuery, printTableSource, words } from './queries.ts';

function printComment(comment: string | undefined): string | false {
  return comment !== undefined && `COMMENT ${quoteString(comment)}`;
}

function printColumn(column: ColumnDefinition): string {
  return words(
    quoteIdentifier(column.name),
    column.type !== undefined && printType(column.type),
    column.nullable !== undefined && (column.nullable ? 'NULL' : 'NOT NULL'),
    column.default && (clause(column.default.kind, column.default.expr) ?? column.default.kind),
    printComment(column.comment),
    !!column.codecs?.length && `CODEC(${column.codecs.map(printCodec).join(', ')})`,
    clause('TTL', column.ttl),
  );
}

/** Walks do not visit codecs, so nothing that could run may be printed in one. */
function printCodec(codec: Expr): string {
  if (codec.kind === 'identifier') return printWord(codec.path.join('.'));
  invariant(codec.kind === 'call', 'A codec must be a name or a call');
  const args = codec.args.map((arg) => {
    invariant(arg.kind === 'literal', "A codec's arguments must be literals");
    return printLiteral(arg);
  });
  return `${printWord(codec.name)}(${args.join(', ')})`;
}

function printIndex({ name, expr, type, granularity }: SkipIndex): string {
  return words(
    `INDEX ${quoteIdentifier(name)} ${printExpr(expr)} TYPE ${printIndexType(type)}`,
    granularity !== undefined && `GRANULARITY ${checked(String(granularity), /^\d+$/)}`,
  );
}

/** What follows the name in CREATE TABLE. */
export function printTableDefinition(definition: TableDefinition): string {
  const { engine, settings } = definition;
  const elements = [
    ...definition.columns.map(printColumn),
    ...definition.indexes.map(printIndex),
    ...definition.constraints.map(({ name, check }) => `CONSTRAINT ${quoteIdentifier(name)} CHECK ${printExpr(check)}`),
  ];
  return words(
    elements.length > 0 && `(${elements.join(', ')})`,
    engine && `ENGINE = ${printWord(engine.name)}${engine.args.length > 0 ? `(${printList(engine.args)})` : ''}`,
    clause('PARTITION BY', definition.partitionBy),
    clause('PRIMARY KEY', definition.primaryKey),
    clause('ORDER BY', definition.orderBy),
    clause('SAMPLE BY', definition.sampleBy),
    settings.length > 0 && `SETTINGS ${printSettings(settings)}`,
    printComment(definition.comment),
  );
}

/** An INSERT with data is printed up to its format's name. */
export function printStatement(statement: Statement): string {
  const settings = !!statement.settings?.length && `SETTINGS ${printSettings(statement.settings)}`;
  const format = statement.format !== undefined && `FORMAT ${printWord(statement.format)}`;
  if (statement.kind === 'insert') {
    const { table, columns, source } = statement;
    return words(
      `INSERT INTO ${printTableSource(table)}`,
      columns && `(${printList(columns)})`,
      settings,
      source.kind === 'data' ? `FORMAT ${printWord(source.format)}` : words(printQuery(source.query), format),
    );
  }
  // Straight after a query, the settings would be read as its own.
  const query = settings && !format ? (inner: Query) => `(${printQuery(inner)})` : printQuery;
  return words(printBody(statement, query), format, settings);
}

function printBody(body: Exclude<Statement, { kind: 'insert' }>, query: (query: Query) => string): string {
  switch (body.kind) {
    case 'query':
      return query(body.query);
    case 'explain':
      return words('EXPLAIN', body.mode, printSettings(body.options), query(body.query));
    case 'createDatabase': {
      const engine = body.engine !== undefined && `ENGINE = ${printWord(body.engine)}`;
      return words(
        'CREATE DATABASE',
        body.ifNotExists && 'IF NOT EXISTS',
        quoteIdentifier(body.name),
        engine,
        printComment(body.comment),
      );
    }
    case 'createTable': {
      const head = words('CREATE TABLE', body.ifNotExists && 'IF NOT EXISTS', printTableSource(body.table));
      const definition = printTableDefinition(body.definition);
      if (body.as?.kind !== 'table')
        return words(head, definition, body.empty && 'EMPTY', body.as && `AS ${query(body.as)}`);
      const as = words(body.empty && 'EMPTY', `AS ${printTableSource(body.as)}`);
      return definition.startsWith('(') ? words(head, definition, as) : words(head, as, definition);
    }
    case 'dropDatabase':
      return words('DROP DATABASE', body.ifExists && 'IF EXISTS', quoteIdentifier(body.name));
    case 'dropTable':
      return words('DROP TABLE', body.ifExists && 'IF EXISTS', body.tables.map(printTableSource).join(', '));
    case 'optimize': {
      const { partition, deduplicate } = body;
      return words(
        `OPTIMIZE TABLE ${printTableSource(body.table)}`,
        partition && `PARTITION ${'id' in partition ? `ID ${quoteString(partition.id)}` : printExpr(partition.value)}`,
        body.final && 'FINAL',
        deduplicate && (deduplicate === 'ALL' ? 'DEDUPLICATE' : `DEDUPLICATE BY ${printList(deduplicate)}`),
      );
    }
    case 'showDatabases':
      return words('SHOW DATABASES', printShowFilter(body));
    case 'showTables': {
      const from = body.database !== undefined && `FROM ${quoteIdentifier(body.database)}`;
      return words('SHOW', body.full && 'FULL', 'TABLES', from, printShowFilter(body));
    }
    case 'showColumns':
      return words('SHOW', body.full && 'FULL', `COLUMNS FROM ${printTableSource(body.table)}`, printShowFilter(body));
    case 'showCreateTable':
      return `SHOW CREATE TABLE ${printTableSource(body.table)}`;
    case 'existsTable':
      return `EXISTS TABLE ${printTableSource(body.table)}`;
    case 'showCreateDatabase':
      return `SHOW CREATE DATABASE ${quoteIdentifier(body.name)}`;
    case 'existsDatabase':
      return `EXISTS DATABASE ${quoteIdentifier(body.name)}`;
    case 'undropTable':
      return `UNDROP TABLE ${printTableSource(body.table)}`;
    case 'createWarehouse': {
      const options = body.options.length > 0 && `SETTINGS ${printSettings(body.options)}`;
      return words('CREATE WAREHOUSE', body.ifNotExists && 'IF NOT EXISTS', quoteIdentifier(body.name), options);
    }
    case 'alterWarehouse': {
      const action =
        body.suspended === undefined
          ? `SETTINGS ${printSettings(body.changes)}`
          : body.suspended
            ? 'SUSPEND'
            : 'RESUME';
      return `ALTER WAREHOUSE ${quoteIdentifier(body.name)} ${action}`;
    }
    case 'dropWarehouse':
      return words('DROP WAREHOUSE', body.ifExists && 'IF EXISTS', quoteIdentifier(body.name));
    case 'showWarehouses':
      return 'SHOW WAREHOUSES';
    case 'showProcesses':
      return 'SHOW PROCESSLIST';
    case 'begin':
      return 'BEGIN TRANSACTION';
    case 'commit':
    case 'rollback':
      return body.kind.toUpperCase();
    case 'killQuery':
      return `KILL QUERY WHERE ${printExpr(body.where)} ${body.mode}`;
    case 'describe':
      return `DESCRIBE TABLE ${printTableSource(body.source)}`;
  }
}

function printShowFilter({ like, where, limit }: ShowFilter): string {
  return words(
    like && words(like.negated && 'NOT', like.caseInsensitive ? 'ILIKE' : 'LIKE', quoteString(like.pattern)),
    clause('WHERE', where),
    clause('LIMIT', limit),
  );
}
