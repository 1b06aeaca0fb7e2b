import { randomUUID } from 'node:crypto';
import { type FileHandle, mkdir, open, readdir, rename, rm, stat, unlink } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { Readable } from 'node:stream';
import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import { QueryError } from '#common';
import { batchesOf } from './batches.ts';
import { hasCode, makeDurableDirectory, syncDirectory, unlessMissing } from './files.ts';
import {
  type ByteRange,
  checkKey,
  checkPrefix,
  checkRange,
  missingObject,
  type ObjectBody,
  type ObjectInfo,
  type ObjectStore,
  shortObject,
} from './object-store.ts';

const chunkBytes = 1 << 20;
const deletesAtOnceMax = 8;
/** Another process may share the folder, so only an upload that has been still for this long is litter. */
const uploadIdleMsMax = 3_600_000;
/** No key can name it, since it starts with a dot. */
const uploadsFolder = '.uploads';

/** Keeps each object in the file that its key names. */
export class LocalStore implements ObjectStore {
  readonly #root: string;
  readonly #durableFolders = new LRUCache<string, true>({ max: 4096 });

  private constructor(root: string) {
    this.#root = root;
  }

  static async open(directory: string): Promise<LocalStore> {
    const root = resolve(directory);
    const uploads = join(root, uploadsFolder);
    try {
      await makeDurableDirectory(uploads);
    } catch (cause) {
      throw new QueryError('CANNOT_OPEN_FILE', `Cannot store data in the folder ${root}: ${cause}`, { cause });
    }
    for (const name of await readdir(uploads)) {
      const file = await unlessMissing(stat(join(uploads, name)));
      if (file && file.mtimeMs < Date.now() - uploadIdleMsMax) await rm(join(uploads, name), { force: true });
    }
    return new LocalStore(root);
  }

  async put(key: string, body: ObjectBody, signal?: AbortSignal): Promise<void> {
    const path = this.#pathOf(key);
    const upload = join(this.#root, uploadsFolder, randomUUID());
    try {
      await writeDurably(upload, body, signal);
      await this.#makeFolder(dirname(path));
      await rename(upload, path);
    } catch (error) {
      await rm(upload, { force: true });
      if (!hasCode(error, 'ENOSPC', 'EDQUOT')) throw error;
      throw new QueryError('NOT_ENOUGH_SPACE', `No space is left to write ${path}`, { cause: error });
    }
    await syncDirectory(dirname(path));
  }

  async get(key: string, range?: ByteRange, signal?: AbortSignal): Promise<Readable> {
    const path = this.#pathOf(key);
    if (range) checkRange(range);
    signal?.throwIfAborted();
    const handle = await unlessMissing(open(path, 'r'));
    if (!handle) throw missingObject(path);
    try {
      const file = await handle.stat();
      if (!file.isFile()) throw missingObject(path);
      if (range && range.end > file.size) throw shortObject(path, range.end);
      const chunks = readChunks(handle, path, range ?? { start: 0, end: file.size }, signal);
      // A generator that never started runs no `finally`, so the stream closes the file.
      return Readable.from(chunks, { objectMode: false }).once('close', () => handle.close().catch(() => {}));
    } catch (error) {
      await handle.close();
      throw error;
    }
  }

  async delete(keys: readonly string[]): Promise<void> {
    const paths = keys.map((key) => this.#pathOf(key));
    const limit = pLimit(deletesAtOnceMax);
    await limit.map(paths, (path) => unlessMissing(unlink(path)));
    // The catalog forgets deleted objects, so one that came back after a power cut would stay for ever.
    await limit.map(new Set(paths.map(dirname)), (folder) => unlessMissing(syncDirectory(folder)));
  }

  async *list(prefix: string): AsyncGenerator<ObjectInfo> {
    checkPrefix(prefix);
    const folder = prefix.slice(0, prefix.lastIndexOf('/') + 1);
    for (const name of (await unlessMissing(readdir(join(this.#root, folder)))) ?? []) {
      const key = folder + name;
      if (name.startsWith('.') || !key.startsWith(prefix)) continue;
      const file = await unlessMissing(stat(join(this.#root, key)));
      if (file?.isDirectory()) yield* this.list(`${key}/`);
      else if (file) yield { key, bytes: file.size, modifiedMs: file.mtimeMs };
    }
  }

  async close(): Promise<void> {}

  #pathOf(key: string): string {
    checkKey(key);
    return join(this.#root, key);
  }

  /** Syncs even a folder that exists: the `put` that made it may not have got that far yet. */
  async #makeFolder(path: string): Promise<void> {
    if (path === this.#root || this.#durableFolders.get(path)) return;
    await this.#makeFolder(dirname(path));
    await mkdir(path, { recursive: true });
    await syncDirectory(dirname(path));
    this.#durableFolders.set(path, true);
  }
}

async function writeDurably(path: string, body: ObjectBody, signal?: AbortSignal): Promise<void> {
  const handle = await open(path, 'wx');
  try {
    for await (const { chunks, bytes } of batchesOf(body, chunkBytes, signal)) {
      const { bytesWritten } = await handle.writev(chunks);
      // A write that fills the disk stops short without an error. Writing the rest raises it.
      if (bytesWritten < bytes) await handle.writeFile(Buffer.concat(chunks).subarray(bytesWritten));
    }
    await handle.datasync();
  } finally {
    await handle.close();
  }
}

/** Unlike `createReadStream`, fails when the file ends early. */
async function* readChunks(handle: FileHandle, path: string, range: ByteRange, signal?: AbortSignal) {
  for (let position = range.start; position < range.end; ) {
    signal?.throwIfAborted();
    const buffer = Buffer.allocUnsafe(Math.min(chunkBytes, range.end - position));
    const { bytesRead } = await handle.read({ buffer, position });
    if (bytesRead === 0) throw shortObject(path, range.end);
    position += bytesRead;
    yield buffer.subarray(0, bytesRead);
  }
}
