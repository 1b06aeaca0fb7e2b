import type { ObjectInfo, ObjectStore } from '#vfs';
import type { Identity } from './identity.ts';
import type { Kv } from './kv.ts';
import type { Layout } from './layout.ts';

/** The two stores that a catalog is kept in, and its place in each. */
export interface Stores extends Layout {
  readonly kv: Kv;
  readonly store: ObjectStore;
}

/** Stores that are known to belong together. */
export interface Backend extends Stores {
  readonly identity: Identity;
  /** Expected by every write, so that none lands in a catalog that has replaced this one. */
  readonly sameCatalog: Readonly<Record<string, string>>;
  readonly now: () => number;
}

export async function listObjects(store: ObjectStore, ...prefixes: string[]): Promise<ObjectInfo[]> {
  const found: ObjectInfo[] = [];
  for (const prefix of prefixes) for await (const object of store.list(prefix)) found.push(object);
  return found;
}
