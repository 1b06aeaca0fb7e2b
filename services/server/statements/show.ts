/** SHOW and EXISTS, as queries over the system tables. */
import { createStatement, databaseEngine, findTable, isSystemTable, requireDatabase, requireTable } from '#planner';
import {
  call,
  type Expr,
  identifier,
  parseStatement,
  quoteIdentifier,
  quoteString,
  type Select,
  type ShowFilter,
  type Statement,
  stringLiteral,
} from '#sql';
import type { Context, Outcome } from '../context.ts';
import { answerWith, select } from './select.ts';

export type Show = Statement & { kind: `show${string}` | `exists${string}` };

function parseSelect(sql: string): Select {
  return (parseStatement(sql) as Statement & { kind: 'query' }).query as Select;
}

function filtered(sql: string, column: string, { like, where, limit }: ShowFilter): Select {
  const query = parseSelect(sql);
  const matches =
    like && call(like.caseInsensitive ? 'ilike' : 'like', identifier(column), stringLiteral(like.pattern));
  const conditions = [query.where, like?.negated && matches ? call('not', matches) : matches, where];
  const given = conditions.filter((condition): condition is Expr => condition !== undefined);
  return { ...query, where: given.length > 1 ? call('and', ...given) : given[0], limit };
}

function statementText(sql: string, context: Context): Promise<Outcome> {
  const formatted = { kind: 'alias', name: 'statement', expr: call('formatQuery', stringLiteral(sql)) } as const;
  return select({ kind: 'select', columns: [formatted] }, context);
}

export function show(statement: Show, context: Context): Promise<Outcome> {
  const { snapshot } = context;
  switch (statement.kind) {
    case 'showDatabases':
      return select(filtered('SELECT name FROM system.databases ORDER BY name', 'name', statement), context);
    case 'showTables': {
      const database = statement.database ?? context.database;
      if (database !== 'system') requireDatabase(snapshot, database);
      const sql = `SELECT name${statement.full ? ', engine' : ''} FROM system.tables WHERE database = ${quoteString(database)} ORDER BY name`;
      return select(filtered(sql, 'name', statement), context);
    }
    case 'showColumns': {
      const { database, name } = requireTable(context, statement.table);
      const sql = `SELECT name AS field, type, if(type LIKE '%Nullable(%', 'YES', 'NO') AS \`null\`,
          arrayStringConcat(arrayFilter((_, is) -> is, ['PRI', 'SOR'], [is_in_primary_key, is_in_sorting_key]), ' ') AS key,
          nullIf(default_expression, '') AS \`default\`, '' AS extra
        FROM system.columns WHERE database = ${quoteString(database)} AND \`table\` = ${quoteString(name)} ORDER BY field`;
      return select(filtered(sql, 'field', statement), context);
    }
    case 'showWarehouses':
      return select(parseSelect('SELECT * FROM system.warehouses ORDER BY name'), context);
    case 'showProcesses':
      return select(parseSelect('SELECT * FROM system.processes ORDER BY elapsed DESC'), context);
    case 'showCreateTable':
      return statementText(createStatement(requireTable(context, statement.table)), context);
    case 'showCreateDatabase': {
      const { name } = requireDatabase(snapshot, statement.name);
      return statementText(`CREATE DATABASE ${quoteIdentifier(name)} ENGINE = ${databaseEngine}`, context);
    }
    case 'existsTable': {
      const { database = context.database, name } = statement.table;
      const exists = database === 'system' ? isSystemTable(name) : findTable(context, statement.table) !== undefined;
      return answerWith('result UInt8', [[Number(exists)]], context);
    }
    case 'existsDatabase':
      return answerWith(
        'result UInt8',
        [[Number(snapshot.databases.has(statement.name) || statement.name === 'system')]],
        context,
      );
  }
}
