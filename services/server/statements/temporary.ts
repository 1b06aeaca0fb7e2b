/** A session's temporary tables are ordinary ones, in a database that only that session sees. */
import type { Storage } from '../context.ts';
import { commit } from '../writes/commit.ts';

export async function dropTemporaryTables(storage: Storage, database: string): Promise<void> {
  await commit(storage, ({ databases }) => {
    const id = databases.get(database)?.id;
    return id === undefined ? [] : [{ kind: 'dropDatabase', id }];
  });
}
