import { createCipheriv, randomUUID } from 'node:crypto';
import { mkdir, readdir, truncate, utimes, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { buffer, text } from 'node:stream/consumers';
import { S3 } from '@aws-sdk/client-s3';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { hasMinio, type MinioServer, startMinio } from '../../tests/support/servers.ts';
import { type ObjectStore, openStore } from './index.ts';
import { S3Store } from './s3-store.ts';
import { startProxy } from './testing/faulty-proxy.ts';
import { temporaryFolder } from './testing/temporary-folder.ts';

const mebibyte = 1 << 20;
let minio: MinioServer;

beforeAll(async () => {
  if (!hasMinio) return;
  minio = await startMinio();
  for (const [name, value] of Object.entries(minio.env)) vi.stubEnv(name, value);
});
afterAll(() => minio?.stop());

/** The same bytes on every run, with no period that could hide a misplaced chunk. */
const noise = (bytes: number) =>
  createCipheriv('aes-128-ctr', Buffer.alloc(16), Buffer.alloc(16)).update(Buffer.alloc(bytes));

async function* chunksOf(bytes: Buffer, chunkBytes: number) {
  for (let start = 0; start < bytes.length; start += chunkBytes) yield bytes.subarray(start, start + chunkBytes);
}

async function keysOf(store: ObjectStore, prefix = ''): Promise<string[]> {
  const keys: string[] = [];
  for await (const { key } of store.list(prefix)) keys.push(key);
  return keys.sort();
}

const backends = [
  {
    name: 'a folder',
    isAvailable: true,
    locate: temporaryFolder,
    countUploads: async (location: string) => (await readdir(join(location, '.uploads'))).length,
  },
  {
    name: 'S3',
    isAvailable: hasMinio,
    locate: () => `s3://${minio.bucket}/${randomUUID()}`,
    async countUploads(location: string) {
      const client = new S3({ endpoint: minio.endpoint, forcePathStyle: true, region: 'us-east-1' });
      const Prefix = `${new URL(location).pathname.slice(1)}/a/large`;
      return (await client.listMultipartUploads({ Bucket: minio.bucket, Prefix })).Uploads?.length ?? 0;
    },
  },
];

for (const { name, isAvailable, locate, countUploads } of backends) {
  describe.skipIf(!isAvailable)(`a store in ${name}`, () => {
    async function open(location = locate()) {
      const store = await openStore(location, { s3Endpoint: minio?.endpoint });
      onTestFinished(() => store.close());
      return store;
    }

    test('keeps objects across reopening, apart from those of another location', async () => {
      const location = locate();
      await (await open(location)).put('a/b c/é%2F+', Buffer.from('hello'));
      const store = await open(`${location}/`);
      expect(await text(await store.get('a/b c/é%2F+'))).toBe('hello');
      expect(await keysOf(store)).toEqual(['a/b c/é%2F+']);
      expect(await keysOf(await open())).toEqual([]);
    });

    test.each([0, 1, 16 * mebibyte, 67 * mebibyte + 5])('stores %d bytes, streamed or whole', async (size) => {
      const store = await open();
      const bytes = noise(size);
      await store.put('streamed', chunksOf(bytes, 700_001));
      await store.put('whole', bytes);
      for (const key of ['streamed', 'whole']) expect((await buffer(await store.get(key))).equals(bytes)).toBe(true);
    });

    test('reads exactly the range asked for, or fails', async () => {
      const store = await open();
      await store.put('digits', Buffer.from('0123456789'));
      const read = async (start: number, end: number) => text(await store.get('digits', { start, end }));
      expect(await Promise.all([read(0, 1), read(3, 7), read(9, 10), read(10, 10)])).toEqual(['0', '3456', '9', '']);
      await expect(read(5, 11)).rejects.toMatchObject({ codeName: 'CORRUPTED_DATA' });
      await expect(read(10, 11)).rejects.toMatchObject({ codeName: 'CORRUPTED_DATA' });
      await expect(read(11, 11)).rejects.toMatchObject({ codeName: 'CORRUPTED_DATA' });
      await expect(read(-1, 2)).rejects.toMatchObject({ codeName: 'BAD_ARGUMENTS' });
      await expect(read(3, 2)).rejects.toMatchObject({ codeName: 'BAD_ARGUMENTS' });
    });

    test('a missing object is an error', async () => {
      const store = await open();
      await store.put('a/b', noise(1));
      for (const key of ['a', 'a/c', 'a/b/c']) {
        for (const range of [undefined, { start: 0, end: 0 }, { start: 0, end: 1 }]) {
          await expect(store.get(key, range)).rejects.toMatchObject({ codeName: 'FILE_DOESNT_EXIST' });
        }
      }
    });

    test.each(['failure', 'abort'])('a put shows nothing before its end, and leaves nothing after %s', async (end) => {
      const location = locate();
      const store = await open(location);
      const controller = new AbortController();
      const reason = new Error('stopped');
      async function* body() {
        yield noise(17 * mebibyte);
        expect(await countUploads(location)).toBe(1);
        expect(await keysOf(store)).toEqual([]);
        if (end === 'failure') throw reason;
        controller.abort(reason);
        yield noise(1);
      }
      await expect(store.put('a/large', body(), controller.signal)).rejects.toBe(reason);
      expect(await keysOf(store)).toEqual([]);
      expect(await countUploads(location)).toBe(0);
    });

    test('an aborted read fails instead of ending early', async () => {
      const store = await open();
      await store.put('large', noise(15 * mebibyte));
      const controller = new AbortController();
      const stream = await store.get('large', undefined, controller.signal);
      controller.abort(new Error('stopped'));
      await expect(buffer(stream)).rejects.toThrow('stopped');
    });

    test('lists by any prefix, with sizes and times', async () => {
      const store = await open();
      for (const key of ['a/b/c', 'a/bc', 'a/d', 'ab']) await store.put(key, Buffer.from(key));
      expect(await keysOf(store, 'a/')).toEqual(['a/b/c', 'a/bc', 'a/d']);
      expect(await keysOf(store, 'a/b')).toEqual(['a/b/c', 'a/bc']);
      expect(await keysOf(store, 'x/y/')).toEqual([]);
      for await (const { key, bytes, modifiedMs } of store.list('')) {
        expect(bytes).toBe(key.length);
        expect(Math.abs(Date.now() - modifiedMs)).toBeLessThan(3_600_000);
      }
    });

    test('lists and deletes more than a page of keys, and deletes them twice', async () => {
      const store = await open();
      const keys = Array.from({ length: 1003 }, (_, index) => `many/${1000 + index}`);
      for (let start = 0; start < keys.length; start += 32) {
        await Promise.all(keys.slice(start, start + 32).map((key) => store.put(key, Buffer.alloc(0))));
      }
      expect(await keysOf(store)).toEqual(keys);
      await store.delete(keys.slice(1));
      await store.delete(keys.slice(1));
      await store.delete([]);
      expect(await keysOf(store)).toEqual(keys.slice(0, 1));
    });

    test.each(['..', '../x', 'a/../../x', '/x', 'a//b', '.uploads/x', 'a\\b', 'a\0'])('refuses %j', async (key) => {
      const store = await open();
      for (const call of [store.put(key, noise(1)), store.get(key), store.delete([key]), keysOf(store, key)]) {
        call.catch(() => {});
        await expect(call).rejects.toMatchObject({ codeName: 'BAD_ARGUMENTS' });
      }
    });
  });
}

describe('a folder', () => {
  test('fails a read when the file shrinks under it', async () => {
    const folder = temporaryFolder();
    const store = await openStore(folder);
    await store.put('large', noise(3 * mebibyte));
    const stream = await store.get('large');
    await truncate(join(folder, 'large'), mebibyte);
    await expect(buffer(stream)).rejects.toMatchObject({ codeName: 'CORRUPTED_DATA' });
  });

  test("removes a dead process's uploads, but not a live one's", async () => {
    const uploads = join(temporaryFolder(), '.uploads');
    await mkdir(uploads);
    for (const name of ['dead', 'live']) await writeFile(join(uploads, name), '');
    await utimes(join(uploads, 'dead'), 0, 0);
    await openStore(join(uploads, '..'));
    expect(await readdir(uploads)).toEqual(['live']);
  });
});

test.each(['', 'gs://bucket', 's3://', 's3://key:hidden@bucket'])('refuses the location %j', async (location) => {
  await expect(openStore(location)).rejects.toThrow(/^The storage must be a folder or s3:\/\/BUCKET\/PREFIX$/);
});

describe.skipIf(!hasMinio)('S3', () => {
  async function openThroughProxy() {
    const proxy = await startProxy(minio.endpoint);
    const prefix = `${randomUUID()}/`;
    const store = await S3Store.open({ bucket: minio.bucket, prefix, endpoint: proxy.url, silenceMsMax: 1000 });
    onTestFinished(() => store.close());
    return { proxy, store };
  }

  test('names a missing bucket', async () => {
    await expect(openStore('s3://absent/x', { s3Endpoint: minio.endpoint })).rejects.toThrow(
      'the bucket absent does not exist',
    );
  });

  test('names wrong credentials without showing them', async () => {
    vi.stubEnv('AWS_SECRET_ACCESS_KEY', 'wrong-secret');
    onTestFinished(() => void vi.stubEnv('AWS_SECRET_ACCESS_KEY', minio.env.AWS_SECRET_ACCESS_KEY));
    const error = await openStore(`s3://${minio.bucket}`, { s3Endpoint: minio.endpoint }).catch((error) => error);
    expect(error.message).toContain('SignatureDoesNotMatch');
    expect(JSON.stringify(error, ['message', 'cause', 'stack'])).not.toMatch(/wrong-secret|test-access-key/);
  });

  test('repeats a put whose reply was lost', async () => {
    const { proxy, store } = await openThroughProxy();
    proxy.onReply = () => {
      proxy.onReply = undefined;
      proxy.cut();
      return true;
    };
    await store.put('key', chunksOf(Buffer.from('hello'), 2));
    expect(proxy.onReply).toBeUndefined();
    expect(await text(await store.get('key'))).toBe('hello');
  });

  test.each(['stalls', 'is cut'])('fails a read whose body %s', async (fault) => {
    const { proxy, store } = await openThroughProxy();
    await store.put('key', noise(mebibyte));
    let bytesPassed = 0;
    proxy.onReply = (chunk, { client }) => {
      bytesPassed += chunk.length;
      if (bytesPassed > mebibyte / 2 && fault === 'is cut') client.end();
      return bytesPassed > mebibyte / 2;
    };
    await expect(buffer(await store.get('key'))).rejects.toMatchObject({ codeName: 'S3_ERROR' });
  });

  test('gives up on a server that never answers', async () => {
    const { proxy, store } = await openThroughProxy();
    proxy.onRequest = () => true;
    await expect(store.put('key', noise(1))).rejects.toThrow(/Cannot write s3:.*timed out/);
  });
});
