/** RENAME and EXCHANGE. However many tables they name, they are one commit. */
import { randomUUID } from 'node:crypto';
import type { Change, Snapshot, Table } from '#catalog';
import { QueryError } from '#common';
import { followingTables } from '#cube';
import { displayName, findTable, isCube, requireDatabase } from '#planner';
import type { Statement, TableName } from '#sql';
import type { Context, Outcome } from '../context.ts';
import { commit } from '../writes/commit.ts';
import { checkTableName } from './tables.ts';

type Rename = Statement & { kind: 'rename' | 'exchange' };

function changesFor({ kind, pairs, ofCubes }: Rename, snapshot: Snapshot, context: Context): Change[] {
  const placeOf = ({ database = context.database, name }: TableName) => {
    const { id, tables } = requireDatabase(snapshot, database);
    return { key: `${id}/${name}`, databaseId: id, database, name, stored: tables.get(name) };
  };
  const holders = new Map<string, Table | undefined>();
  const destinations = new Map<Table, ReturnType<typeof placeOf>>();
  const holderOf = (name: TableName) => {
    const { key, stored } = placeOf(name);
    return holders.has(key) ? holders.get(key) : stored;
  };
  const required = (name: TableName) => {
    const table = holderOf(name);
    const shown = displayName(context, name);
    if (!table || table.isDetached)
      throw new QueryError('UNKNOWN_TABLE', `${ofCubes ? 'Cube' : 'Table'} ${shown} does not exist`);
    if (isCube(table) === (ofCubes ?? false)) return table;
    throw new QueryError('INCORRECT_QUERY', `${shown} is ${ofCubes ? 'not a cube' : 'a cube. Use RENAME CUBE'}`);
  };
  const put = (name: TableName, table: Table | undefined) => {
    holders.set(placeOf(name).key, table);
    if (table) destinations.set(table, placeOf(name));
  };

  for (const { from, to, ifExists } of pairs) {
    if (ifExists && !holderOf(from)) continue;
    const [moving, other] = [required(from), kind === 'exchange' ? required(to) : undefined];
    if (!other && holderOf(to))
      throw new QueryError('TABLE_ALREADY_EXISTS', `Table ${displayName(context, to)} already exists`);
    checkTableName(to.name);
    put(from, other);
    put(to, moving);
  }
  // Where another table takes over the name, queries now read that one, and so the cubes stay with the name.
  const newName = (name: TableName) => {
    const table = findTable({ snapshot, database: context.database }, name);
    return table && !holderOf(name) ? destinations.get(table) : undefined;
  };
  // By way of names that nothing has, since one table's new name may be another's old one.
  const moves = [...destinations];
  return [
    ...moves.map(
      ([{ id, schemaVersion }]): Change => ({
        kind: 'alterTable',
        tableId: id,
        schemaVersion,
        set: { name: randomUUID() },
      }),
    ),
    ...moves.map(
      ([{ id }, { databaseId, name }]): Change => ({ kind: 'alterTable', tableId: id, databaseId, set: { name } }),
    ),
    ...followingTables(snapshot, newName, context.kernel.vocabulary),
  ];
}

export async function rename(statement: Rename, context: Context): Promise<Outcome> {
  return { kind: 'done', version: await commit(context, (snapshot) => changesFor(statement, snapshot, context)) };
}
