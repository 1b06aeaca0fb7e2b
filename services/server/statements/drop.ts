/** DROP, DETACH and TRUNCATE, and what undoes them. */
import type { Change, Snapshot, Table } from '#catalog';
import { QueryError } from '#common';
import { holdsParts } from '#parts';
import { displayName, findTable, isCube, refuseCube, requireDatabase, requireTable } from '#planner';
import type { Statement, TableName } from '#sql';
import type { Context, Outcome } from '../context.ts';
import { commit } from '../writes/commit.ts';

type Drop = Statement & { kind: 'dropTable' | 'detachTable' | 'truncate' };

function named({ object, ifExists, ifEmpty, isTemporary }: Drop, given: TableName, context: Context): Table[] {
  const name = isTemporary ? { ...given, database: context.temporaryDatabase ?? '' } : given;
  const table = findTable(context, name);
  if (!table) refuseCube(context, name);
  if (!table && isTemporary && !ifExists) throw new QueryError('UNKNOWN_TABLE', 'There is no such temporary table');
  if (!table) return ifExists ? [] : [requireTable(context, name)];
  const { kind } = table.schema;
  if (object !== 'TABLE' && (kind === undefined || (kind === 'dictionary') !== (object === 'DICTIONARY'))) {
    throw new QueryError('INCORRECT_QUERY', `Table ${displayName(context, given)} is not a ${object.toLowerCase()}`);
  }
  if (ifEmpty && table.parts.length > 0)
    throw new QueryError('TABLE_NOT_EMPTY', `Table ${displayName(context, given)} is not empty`);
  return [table];
}

const emptying = ({ id: tableId, schema, schemaVersion }: Table): Change[] =>
  holdsParts(schema) ? [{ kind: 'dropParts', tableId, schemaVersion }] : [];

function changesFor({ kind, ifEmpty }: Drop, table: Table): Change[] {
  const { id, schemaVersion, dataVersion } = table;
  const guard = { tableId: id, schemaVersion };
  if (kind === 'detachTable') return [{ kind: 'alterTable', ...guard, set: { isDetached: true } }];
  if (kind === 'truncate') {
    if (table.schema.kind === 'view' || table.schema.kind === 'dictionary') {
      throw new QueryError('NOT_IMPLEMENTED', 'TRUNCATE takes a table or a materialized view');
    }
    return emptying(table);
  }
  return ifEmpty
    ? [
        { kind: 'alterTable', ...guard, dataVersion, set: {} },
        { kind: 'dropTable', id },
      ]
    : [{ kind: 'dropTable', id, schemaVersion }];
}

export async function committing(
  context: Context,
  decide: (snapshot: Snapshot) => readonly Change[],
): Promise<Outcome> {
  return { kind: 'done', version: await commit(context, decide) };
}

export function dropTables(statement: Drop, context: Context): Promise<Outcome> {
  return committing(context, (snapshot) => {
    const tables = new Set(statement.tables.flatMap((name) => named(statement, name, { ...context, snapshot })));
    return [...tables].flatMap((table) => changesFor(statement, table));
  });
}

export function truncateDatabase(
  { name, ifExists }: Statement & { kind: 'truncateDatabase' },
  context: Context,
): Promise<Outcome> {
  return committing(context, (snapshot) => {
    if (ifExists && !snapshot.databases.has(name)) return [];
    return [...requireDatabase(snapshot, name).tables.values()].filter((it) => !it.isDetached).flatMap(emptying);
  });
}

export function attachTable(
  { table, ifNotExists }: Statement & { kind: 'attachTable' },
  context: Context,
): Promise<Outcome> {
  const name = displayName(context, table);
  return committing(context, (snapshot) => {
    const found = requireDatabase(snapshot, table.database ?? context.database).tables.get(table.name);
    if (!found) throw new QueryError('CANNOT_GET_CREATE_TABLE_QUERY', `There is no detached table ${name}`);
    if (!found.isDetached && !ifNotExists) throw new QueryError('TABLE_ALREADY_EXISTS', `Table ${name} already exists`);
    const { id: tableId, schemaVersion, isDetached } = found;
    return isDetached ? [{ kind: 'alterTable', tableId, schemaVersion, set: { isDetached: false } }] : [];
  });
}

/** Brings back the table of that name that was dropped last. */
export function undropTable({ table }: Statement & { kind: 'undropTable' }, context: Context): Promise<Outcome> {
  const name = displayName(context, table);
  return committing(context, (snapshot) => {
    const database = requireDatabase(snapshot, table.database ?? context.database);
    if (database.tables.has(table.name)) throw new QueryError('TABLE_ALREADY_EXISTS', `Table ${name} already exists`);
    const dropped = context.catalog
      .droppedTables()
      .findLast((entry) => entry.databaseId === database.id && entry.table.name === table.name && !isCube(entry.table));
    if (!dropped) throw new QueryError('UNKNOWN_TABLE', `No table ${name} was dropped within the retention period`);
    return [{ kind: 'undropTable', id: dropped.table.id }];
  });
}
