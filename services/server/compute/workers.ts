/** Where a server finds its workers. */
import type { Catalog, Member } from '#catalog';
import { memoize } from '#common';
import type { ReadWorker, WriteWorker } from '#planner';

export interface Apis {
  readonly read: ReadWorker;
  readonly write: WriteWorker;
}

export type Role = keyof Apis;

export interface Worker<R extends Role> {
  /** The same after a restart, if it kept its cache. */
  readonly name: string;
  readonly api: Apis[R];
  /** Calls from this server that it has not finished. */
  calls: number;
  /** Its lease outlives it by seconds, so a worker that failed to answer is avoided until this time. */
  suspectUntilMs: number;
}

export type Directory = <R extends Role>(role: R, warehouse: string) => readonly Worker<R>[];

const workerOf = <R extends Role>(name: string, api: Apis[R]): Worker<R> => ({
  name,
  api,
  calls: 0,
  suspectUntilMs: 0,
});

/** The two workers of this process serve every warehouse. */
export function localDirectory(apis: Apis): Directory {
  return (role) => [workerOf('local', apis[role])];
}

export function clusterDirectory(
  catalog: Catalog,
  connect: { readonly [R in Role]: (url: string) => Apis[R] },
): Directory {
  let members: readonly Member[] = [];
  const byUrl = new Map<string, Worker<Role>>();
  return <R extends Role>(role: R, warehouse: string) => {
    if (members !== catalog.members()) {
      members = catalog.members();
      for (const url of byUrl.keys()) if (!members.some((member) => member.url === url)) byUrl.delete(url);
    }
    return members
      .filter((member) => member.role === `${role}-worker` && member.warehouse === warehouse)
      .map(({ url, name, id }) => memoize(byUrl, url, () => workerOf(name ?? id, connect[role](url))) as Worker<R>);
  };
}
