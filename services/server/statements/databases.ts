import { randomUUID } from 'node:crypto';
import { QueryError } from '#common';
import { followingTables } from '#cube';
import { isKernelDatabase, isTemporaryDatabase, refusal, requireDatabase } from '#planner';
import { fromByteString, type Statement, type TableName } from '#sql';
import type { Context, Outcome } from '../context.ts';
import { commit } from '../writes/commit.ts';

const nameBytesMax = 64;
/** They differ in where ClickHouse keeps the definitions, and here that is always the catalog. */
const databaseEngines = ['Atomic', 'Ordinary', 'Memory', 'Lazy', 'Replicated', 'Shared'];

function checkName(name: string): void {
  if (name.length > nameBytesMax)
    throw new QueryError('BAD_ARGUMENTS', `A database's name has at most ${nameBytesMax} bytes`);
  if (isTemporaryDatabase(name)) throw refusal(`The name ${fromByteString(name)}`);
}

/** Every request that names no database starts in `default`, so without it none could run. */
const isPermanent = (name: string) => name === 'default' || isKernelDatabase(name) || isTemporaryDatabase(name);

export async function createDatabase(
  { name, ifNotExists, engine, comment }: Statement & { kind: 'createDatabase' },
  context: Context,
): Promise<Outcome> {
  if (engine !== undefined && !databaseEngines.includes(engine))
    throw refusal(`Database engine ${fromByteString(engine)}`);
  checkName(name);
  const version = await commit(context, (snapshot) => {
    const exists = snapshot.databases.has(name) || isKernelDatabase(name);
    if (exists && !ifNotExists)
      throw new QueryError('DATABASE_ALREADY_EXISTS', `Database ${fromByteString(name)} already exists`);
    return exists ? [] : [{ kind: 'createDatabase', id: randomUUID(), name, comment }];
  });
  return { kind: 'done', version };
}

export async function dropDatabase(
  { name, ifExists }: Statement & { kind: 'dropDatabase' },
  context: Context,
): Promise<Outcome> {
  if (isPermanent(name)) throw refusal(`Dropping the database ${name}`);
  const version = await commit(context, (snapshot) =>
    ifExists && !snapshot.databases.has(name) ? [] : [{ kind: 'dropDatabase', id: requireDatabase(snapshot, name).id }],
  );
  return { kind: 'done', version };
}

export async function renameDatabase(
  { name, to }: Statement & { kind: 'renameDatabase' },
  context: Context,
): Promise<Outcome> {
  if (isPermanent(name)) throw refusal(`Renaming the database ${name}`);
  checkName(to);
  const version = await commit(context, (snapshot) => {
    const { id } = requireDatabase(snapshot, name);
    if (snapshot.databases.has(to) || isKernelDatabase(to))
      throw new QueryError('DATABASE_ALREADY_EXISTS', `Database ${fromByteString(to)} already exists`);
    const newName = (table: TableName) => (table.database === name ? { ...table, database: to } : undefined);
    return [...followingTables(snapshot, newName, context.kernel.vocabulary), { kind: 'renameDatabase', id, name: to }];
  });
  return { kind: 'done', version };
}
