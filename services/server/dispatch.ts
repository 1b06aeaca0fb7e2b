import { type Bytes, QueryError } from '#common';
import type { Statement } from '#sql';
import { alter } from './alter/alter.ts';
import type { Context, Outcome } from './context.ts';
import { switchCubeBuilds, syncCube } from './cubes/build/statements.ts';
import { cubeStatement, isCubeStatement } from './cubes/statements.ts';
import { checkTable } from './statements/check.ts';
import { createDatabase, dropDatabase, renameDatabase } from './statements/databases.ts';
import { attachTable, dropTables, truncateDatabase, undropTable } from './statements/drop.ts';
import { explain } from './statements/explain.ts';
import { insert } from './statements/insert.ts';
import { killJob, killQuery } from './statements/kill.ts';
import { optimize } from './statements/optimize.ts';
import { rename } from './statements/rename.ts';
import { describe, select } from './statements/select.ts';
import { type Show, show } from './statements/show.ts';
import { dropResults, switchMerges, sync } from './statements/system.ts';
import { createTable } from './statements/tables.ts';
import { defineView, isViewStatement } from './statements/views.ts';
import { alterWarehouse, createWarehouse, dropWarehouse } from './statements/warehouses.ts';

export function isWrite({ kind }: Statement): boolean {
  return !/^(query|describe|explain|show|exists|checkTable|sync|begin|rollback)/.test(kind);
}

const isShow = (statement: Statement): statement is Show => /^(show|exists)/.test(statement.kind);

export function dispatch(statement: Statement, data: Bytes, context: Context): Promise<Outcome> {
  if (statement.clientFile) {
    throw new QueryError(
      'ACCESS_DENIED',
      `${statement.clientFile} is not allowed: SQL cannot reach the server's files`,
    );
  }
  if (isCubeStatement(statement)) return cubeStatement(statement, context);
  if (isShow(statement)) return show(statement, context);
  if (isViewStatement(statement)) return defineView(statement, context);
  switch (statement.kind) {
    case 'query':
      return select(statement.query, context);
    case 'insert':
      return insert(statement, data, context);
    case 'describe':
      return describe(statement.source, context);
    case 'explain':
      return explain(statement, context);
    case 'optimize':
      return optimize(statement, context);
    case 'createDatabase':
      return createDatabase(statement, context);
    case 'dropDatabase':
      return dropDatabase(statement, context);
    case 'createTable':
      return createTable(statement, context);
    case 'renameDatabase':
      return renameDatabase(statement, context);
    case 'truncateDatabase':
      return truncateDatabase(statement, context);
    case 'alter':
      return alter(statement, context);
    case 'rename':
    case 'exchange':
      return rename(statement, context);
    case 'attachTable':
      return attachTable(statement, context);
    case 'checkTable':
      return checkTable(statement, context);
    case 'switchMerges':
      return switchMerges(statement, context);
    case 'dropResults':
      return dropResults(context);
    case 'sync':
      return sync(statement, context);
    case 'dropTable':
    case 'detachTable':
    case 'truncate':
      return dropTables(statement, context);
    case 'undropTable':
      return undropTable(statement, context);
    case 'createWarehouse':
      return createWarehouse(statement, context);
    case 'alterWarehouse':
      return alterWarehouse(statement, context);
    case 'dropWarehouse':
      return dropWarehouse(statement, context);
    case 'killQuery':
      return killQuery(statement, context);
    case 'killJob':
      return killJob(statement, context);
    case 'syncCube':
      return syncCube(statement, context);
    case 'switchCubeBuilds':
      return switchCubeBuilds(statement, context);
    default:
      throw new QueryError('NOT_IMPLEMENTED', `The statement ${statement.kind} is not supported`);
  }
}
