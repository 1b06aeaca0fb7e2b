import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import type { ObjectStore } from '#vfs';
import { missingObject } from '../../vfs/object-store.ts';
import type { Link } from './simulated-network.ts';

export type Bucket = Map<string, Uint8Array>;

export function connectStore(bucket: Bucket, link: Link): ObjectStore {
  return {
    async put(key, body) {
      const bytes = body instanceof Uint8Array ? body : await buffer(body);
      await link.call(() => bucket.set(key, bytes));
    },
    async get(key) {
      const bytes = await link.call(() => bucket.get(key));
      if (!bytes) throw missingObject(key);
      return Readable.from([bytes], { objectMode: false });
    },
    delete: (keys) =>
      link.call(() => {
        for (const key of keys) bucket.delete(key);
      }),
    async *list(prefix) {
      for (const [key, { length }] of await link.call(() => [...bucket])) {
        if (key.startsWith(prefix)) yield { key, bytes: length, modifiedMs: 0 };
      }
    },
    close: async () => {},
  };
}
