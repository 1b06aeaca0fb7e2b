/** SHOW and EXISTS, as queries over the system tables. */
import { QueryError } from '#common';
import { keyElements } from '#parts';
import {
  displayName,
  inlineTable,
  isCube,
  isSystemDatabase,
  isTemporaryDatabase,
  refuseCube,
  requireDatabase,
  requireTable,
  selectAllFrom,
} from '#planner';
import {
  allOf,
  call,
  type Expr,
  fromByteString,
  identifier,
  parseStatement,
  printType,
  quoteIdentifier,
  quoteString,
  type Select,
  type ShowFilter,
  type ShownList,
  type ShowStatement,
  type Statement,
  stringLiteral,
} from '#sql';
import type { Context, Outcome } from '../context.ts';
import { findRelation } from '../system/registry.ts';
import { createStatement, engineName, type Relation, relationOf, writtenOf } from '../system/relations.ts';
import { engineOfDatabase } from '../system/schema-tables.ts';
import { answerWith, onOwnKernel, select } from './select.ts';

export type Show = Statement & { kind: Exclude<ShowStatement['kind'], 'describe'> };

/** Each query, and the column that LIKE tests. */
const lists: Readonly<Record<ShownList, readonly [sql: string, column: string]>> = {
  DATABASES: ['SELECT name FROM system.databases ORDER BY name', 'name'],
  SETTINGS: ['SELECT name, type, value FROM system.settings ORDER BY name, type, value', 'name'],
  'CHANGED SETTINGS': [
    'SELECT name, type, value FROM system.settings WHERE changed ORDER BY name, type, value',
    'name',
  ],
  FUNCTIONS: ['SELECT * FROM system.functions', 'name'],
  ENGINES: ['SELECT * FROM system.table_engines ORDER BY name', 'name'],
  CLUSTERS: ['SELECT DISTINCT cluster FROM system.clusters ORDER BY cluster', 'cluster'],
  PROCESSLIST: ['SELECT * FROM system.processes ORDER BY elapsed DESC', 'query'],
  WAREHOUSES: ['SELECT * FROM system.warehouses ORDER BY name', 'name'],
  USERS: ['SELECT name FROM system.users ORDER BY name', 'name'],
  GRANTS: [
    "SELECT 'GRANT ' || access_type || ' ON *.* TO ' || assumeNotNull(user_name) AS GRANTS FROM system.grants",
    'GRANTS',
  ],
  ROLES: ['SELECT name FROM system.roles ORDER BY name', 'name'],
  'CURRENT ROLES': ['SELECT * FROM system.current_roles', 'role_name'],
  'ENABLED ROLES': ['SELECT * FROM system.enabled_roles', 'role_name'],
};

function parseSelect(sql: string): Select {
  return (parseStatement(sql) as Statement & { kind: 'query' }).query as Select;
}

function filtered(query: Select, column: string, { like, where, limit }: ShowFilter): Select {
  const matches =
    like && call(like.caseInsensitive ? 'ilike' : 'like', identifier(column), stringLiteral(like.pattern));
  const conditions = [query.where, like?.negated && matches ? call('not', matches) : matches, where];
  const given = conditions.filter((condition): condition is Expr => condition !== undefined);
  return { ...query, where: allOf(given), limit };
}

function tablesQuery({ only, full, ...statement }: Show & { kind: 'showTables' }, context: Context): string {
  if (only === 'TEMPORARY' && statement.database !== undefined)
    throw new QueryError('SYNTAX_ERROR', 'FROM and TEMPORARY cannot be used together in SHOW TABLES');
  const database = only === 'TEMPORARY' ? '' : (statement.database ?? context.database);
  if (only !== 'TEMPORARY' && !isSystemDatabase(database)) requireDatabase(context.snapshot, database);
  const kind = only === 'DICTIONARIES' ? "AND engine = 'Dictionary'" : '';
  return `SELECT name${full ? ', engine' : ''} FROM system.tables WHERE database = ${quoteString(database)} ${kind} ORDER BY name`;
}

function cubesQuery({ database }: Show & { kind: 'showTables' }, context: Context): Select {
  const name = database ?? context.database;
  const cubes = isSystemDatabase(name)
    ? []
    : [...requireDatabase(context.snapshot, name).tables.values()].filter(isCube);
  const rows = cubes.map((cube) => [cube.name]);
  return { ...parseSelect('SELECT name ORDER BY name'), from: { source: inlineTable('name String', rows) } };
}

function columnsQuery({ database, name }: Relation, full: boolean): string {
  return `SELECT name AS field, type, if(match(type, '^(LowCardinality\\\\()?Nullable'), 'YES', 'NO') AS \`null\`,
      arrayStringConcat(arrayFilter((_, is) -> is, ['PRI', 'SOR'], [is_in_primary_key, is_in_sorting_key]), ' ') AS key,
      if(default_kind = 'EPHEMERAL', NULL, nullIf(default_expression, '')) AS \`default\`, '' AS extra
      ${full ? ", NULL AS collation, comment, '' AS privileges" : ''}
    FROM system.columns WHERE database = ${quoteString(database)} AND \`table\` = ${quoteString(name)} ORDER BY field`;
}

function indexesQuery(relation: Relation): Select {
  const { definition, text } = writtenOf(relation);
  const key = keyElements(definition.primaryKey ?? definition.orderBy);
  const rows = [
    ...key.map((element, index) => ['PRIMARY', index + 1, text(element), 'A', 'PRIMARY', '']),
    ...definition.indexes.map(({ name, type, expr }) => {
      return [name, 1, '', undefined, type.replace(/\(.*/s, '').toUpperCase(), keyElements(expr).map(text).join(', ')];
    }),
  ];
  const source = inlineTable(
    'key_name String, seq_in_index UInt64, pk_col String, collation Nullable(String), index_type String, expression String',
    rows,
  );
  const query = parseSelect(`SELECT ${quoteString(relation.name)} AS \`table\`, 1 AS non_unique, key_name, seq_in_index,
      pk_col, collation, 0 AS cardinality, NULL AS sub_part, NULL AS packed, NULL AS \`null\`, index_type, '' AS comment,
      '' AS index_comment, 'YES' AS visible, expression ORDER BY index_type, expression, seq_in_index`);
  return { ...query, from: selectAllFrom(source).from };
}

const statementText = (sql: string, context: Context) =>
  onOwnKernel(`SELECT formatQuery(${quoteString(sql)}) AS statement`, context);

function hasKind({ database, table }: Relation, only: (Show & { kind: 'existsTable' })['only']): boolean {
  if (only === 'TEMPORARY') return database === '';
  const kind = table?.schema.kind ?? '';
  return only === undefined || (only === 'VIEW' ? /view/i.test(kind) : kind === 'dictionary');
}

async function showCreate(
  { table: name, only }: Show & { kind: 'showCreateTable' | 'existsTable' },
  context: Context,
): Promise<Outcome> {
  const relation = await findRelation(name, context);
  const shown = displayName(context, name);
  if (!relation || (only === 'TEMPORARY' && !hasKind(relation, only))) {
    const { database = context.database } = name;
    if (!isSystemDatabase(database)) requireDatabase(context.snapshot, database);
    refuseCube(context, name);
    throw new QueryError('CANNOT_GET_CREATE_TABLE_QUERY', `Table ${shown} does not exist`);
  }
  if (!hasKind(relation, only)) throw new QueryError('BAD_ARGUMENTS', `${shown} is not a ${only}`);
  if (relation.table) return statementText(createStatement(relationOf(relation.table)), context);
  const columns = relation.columns.map((column) => `${quoteIdentifier(column.name)} ${printType(column.type)}`);
  return statementText(
    `CREATE TABLE ${relation.database}.${relation.name} (${columns}) ENGINE = ${engineName(relation)}`,
    context,
  );
}

function showCreateDatabase(name: string, context: Context): Promise<Outcome> {
  if (isTemporaryDatabase(name))
    throw new QueryError('UNKNOWN_DATABASE', `Database ${fromByteString(name)} does not exist`);
  const comment = isSystemDatabase(name) ? undefined : requireDatabase(context.snapshot, name).comment;
  const head = `CREATE DATABASE ${quoteIdentifier(name)} ENGINE = ${engineOfDatabase(name)}`;
  return statementText(comment ? `${head} COMMENT ${quoteString(comment)}` : head, context);
}

const whether = (exists: boolean, context: Context) => answerWith('result UInt8', [[exists]], context);

export async function show(statement: Show, context: Context): Promise<Outcome> {
  const list = (sql: string, column: string, filter: ShowFilter = {}) =>
    select(filtered(parseSelect(sql), column, filter), context);
  const relationNamed = async ({ table }: { table: Parameters<typeof findRelation>[0] }) =>
    (await findRelation(table, context)) ?? relationOf(requireTable(context, table));
  switch (statement.kind) {
    case 'showList':
      return list(...lists[statement.list], statement);
    case 'showTables':
      if (statement.only === 'CUBES')
        return select(filtered(cubesQuery(statement, context), 'name', statement), context);
      return list(tablesQuery(statement, context), 'name', statement);
    case 'showColumns':
      return list(columnsQuery(await relationNamed(statement), statement.full ?? false), 'field', statement);
    case 'showIndexes':
      return select(filtered(indexesQuery(await relationNamed(statement)), 'key_name', statement), context);
    case 'showSetting':
      return list(`SELECT value FROM system.settings WHERE name = ${quoteString(statement.name)}`, 'name');
    case 'showCluster': {
      const columns = 'cluster, shard_num, replica_num, host_name, host_address, port';
      return list(`SELECT ${columns} FROM system.clusters WHERE cluster = ${quoteString(statement.name)}`, 'cluster');
    }
    case 'showCreateTable':
      return showCreate(statement, context);
    case 'showCreateDatabase':
      return showCreateDatabase(statement.name, context);
    case 'existsTable': {
      const { table, only } = statement;
      // As in ClickHouse, only EXISTS TEMPORARY finds a temporary table.
      const relation = await findRelation(
        only === 'TEMPORARY' ? table : { database: context.database, ...table },
        context,
      );
      return whether(relation !== undefined && hasKind(relation, only), context);
    }
    case 'existsDatabase': {
      const { name } = statement;
      return whether(
        isSystemDatabase(name) || (context.snapshot.databases.has(name) && !isTemporaryDatabase(name)),
        context,
      );
    }
  }
}
