/** A session's temporary tables are ordinary ones, in a database that only that session sees. */
import type { Claim } from '#catalog';
import { QueryError } from '#common';
import { isTemporaryDatabase } from '#planner';
import type { Context, Storage } from '../context.ts';
import { commit } from '../writes/commit.ts';

/** Longer than a server can be cut off from the catalog and still serve its sessions. */
const unclaimedMsMax = 600_000;

/** This process's own, each with the claim that tells other servers so. */
const owned = new Map<string, Claim | undefined>();

export function ownTemporaryDatabase({ temporaryDatabase }: Context): string {
  if (temporaryDatabase === undefined) {
    throw new QueryError('THERE_IS_NO_SESSION', 'A temporary table needs a session. Add the parameter session_id');
  }
  if (!owned.has(temporaryDatabase)) owned.set(temporaryDatabase, undefined);
  return temporaryDatabase;
}

export async function dropTemporaryTables(storage: Storage, database: string): Promise<void> {
  const claim = owned.get(database);
  owned.delete(database);
  await claim?.release();
  await commit(storage, ({ databases }) => {
    const id = databases.get(database)?.id;
    return id === undefined ? [] : [{ kind: 'dropDatabase', id }];
  });
}

/** A job that claims this server's temporary databases, and drops those of servers that are gone. */
export function temporaryUpkeep(storage: Storage): () => Promise<void> {
  const { catalog } = storage;
  let unclaimedSinceMs = new Map<string, number>();
  return async () => {
    const names = [...catalog.latest().databases.keys()].filter(isTemporaryDatabase);
    for (const name of names.filter((it) => owned.has(it) && !owned.get(it)?.isHeld())) {
      await owned.get(name)?.release();
      const claim = await catalog.claim(name);
      if (owned.has(name)) owned.set(name, claim);
      else await claim?.release();
    }
    const claimed = new Set([...owned.keys(), ...catalog.claims().map(({ name }) => name)]);
    const nowMs = performance.now();
    unclaimedSinceMs = new Map(
      names.filter((it) => !claimed.has(it)).map((it) => [it, unclaimedSinceMs.get(it) ?? nowMs]),
    );
    for (const [name, sinceMs] of unclaimedSinceMs)
      if (nowMs - sinceMs > unclaimedMsMax) await dropTemporaryTables(storage, name);
  };
}
