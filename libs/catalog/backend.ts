import type { ObjectStore } from '#vfs';
import type { Kv } from './kv.ts';
import type { Layout } from './layout.ts';

/** The two stores that a catalog is kept in, and its place in each. */
export interface Backend extends Layout {
  readonly kv: Kv;
  readonly store: ObjectStore;
}
