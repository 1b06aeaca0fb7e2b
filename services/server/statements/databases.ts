import { randomUUID } from 'node:crypto';
import { QueryError } from '#common';
import { databaseEngine, isKernelDatabase, refusal, requireDatabase } from '#planner';
import { fromByteString, type Statement } from '#sql';
import type { Context, Outcome } from '../context.ts';
import { commit } from '../writes/commit.ts';

const nameBytesMax = 64;

export async function createDatabase(
  { name, ifNotExists, engine, comment }: Statement & { kind: 'createDatabase' },
  context: Context,
): Promise<Outcome> {
  if (engine !== undefined && engine !== databaseEngine) throw refusal(`Database engine ${fromByteString(engine)}`);
  if (comment) throw new QueryError('NOT_IMPLEMENTED', 'COMMENT on a database is not supported');
  if (name.length > nameBytesMax)
    throw new QueryError('BAD_ARGUMENTS', `A database's name has at most ${nameBytesMax} bytes`);
  const version = await commit(context, (snapshot) => {
    const exists = snapshot.databases.has(name) || isKernelDatabase(name);
    if (exists && !ifNotExists)
      throw new QueryError('DATABASE_ALREADY_EXISTS', `Database ${fromByteString(name)} already exists`);
    return exists ? [] : [{ kind: 'createDatabase', id: randomUUID(), name }];
  });
  return { kind: 'done', version };
}

export async function dropDatabase(
  { name, ifExists }: Statement & { kind: 'dropDatabase' },
  context: Context,
): Promise<Outcome> {
  // Every request that names no database starts in `default`, so without it none could run.
  if (name === 'default' || isKernelDatabase(name)) throw refusal(`Dropping the database ${name}`);
  const version = await commit(context, (snapshot) =>
    ifExists && !snapshot.databases.has(name) ? [] : [{ kind: 'dropDatabase', id: requireDatabase(snapshot, name).id }],
  );
  return { kind: 'done', version };
}
