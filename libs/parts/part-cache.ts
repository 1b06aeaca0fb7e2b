/**
 * Parts in the disk cache. A head is one entry and each bundle another, so columns come and go on their own. A bundle
 * reserves its full size, however few of its blocks are fetched.
 */
import { setMaxListeners } from 'node:events';
import { linkSync, mkdirSync, writeFileSync } from 'node:fs';
import { readdir, readFile, stat, truncate } from 'node:fs/promises';
import { join } from 'node:path';
import pLimit from 'p-limit';
import type { Part } from '#catalog';
import { memoize, present, settleAll } from '#common';
import { type CacheRequest, DiskCache, type ObjectStore } from '#vfs';
import { CachedPart, type Entry } from './cached-part.ts';
import { type Head, readHead } from './download.ts';
import { type BlockState, FileCopy } from './file-copy.ts';
import type { FittedIndex } from './fitting.ts';
import {
  type Bundle,
  bytesOf,
  decodeIndex,
  type PartIndex,
  type PartObject,
  pathOf,
  type StoredFile,
} from './format.ts';
import { isStamped, stamp } from './stamps.ts';

/** No file of a part has a name without a dot. */
const indexFile = 'index';
const recoveriesAtOnceMax = 16;
/** Of the cache, what may be taken by bundles that were written here and that nothing has read since. */
const unreadShareMax = 0.25;
/** A smaller bundle takes about as long to adopt as to fetch, and may never be read. */
const adoptedBytesMin = 512 << 10;
/** A part with fewer rows is soon merged into another. */
const adoptedRowsMin = 250_000;

export interface PartCacheOptions {
  readonly store: ObjectStore;
  readonly directory: string;
  readonly bytesMax: number;
  /** Takes a part that no statement holds out of the kernel's tables. */
  detach(partId: string): Promise<void>;
}

export interface PartNeed {
  readonly part: Part;
  readonly index: FittedIndex;
  readonly bundles: readonly Bundle[];
}

export interface PartLease {
  /** In the order of the needs. Their blocks are yet to be fetched. */
  readonly parts: readonly CachedPart[];
  /** Forgets what was known of the files, so that every block is checked again before it is read. */
  distrust(): CachedPart[];
  release(): void;
}

export type WrittenPart = PartObject & Pick<Part, 'id' | 'rows'>;

const bundleKey = (part: WrittenPart, { files }: Bundle) => `${part.id}/${present(files[0]).name}`;

export class PartCache {
  readonly #options: PartCacheOptions;
  #disk: DiskCache | undefined;
  /** Of the parts whose heads are cached and have been used. */
  readonly #indexes = new Map<string, PartIndex>();
  readonly #entries = new Map<string, Entry>();
  /** The bytes of each adopted bundle that nothing has read, oldest first. */
  readonly #unread = new Map<string, number>();
  #unreadBytes = 0;

  static async open(options: PartCacheOptions): Promise<PartCache> {
    const cache = new PartCache(options);
    cache.#disk = await DiskCache.open({ ...options, beforeEvict: (key, directory) => cache.#evict(key, directory) });
    return cache;
  }

  private constructor(options: PartCacheOptions) {
    this.#options = options;
  }

  get disk(): DiskCache {
    return present(this.#disk);
  }

  knownIndex(part: Part): PartIndex | undefined {
    return this.#indexes.get(part.id);
  }

  /** Holds nothing afterwards, since asking for more while holding some could wait for ever. */
  async indexesOf(parts: readonly Part[], signal?: AbortSignal): Promise<PartIndex[]> {
    const known = parts.map((part) => this.knownIndex(part));
    const unknown = parts.filter((_, at) => !known[at]);
    if (unknown.length === 0) return known.map(present);
    // Every request under way listens to it.
    if (signal) setMaxListeners(0, signal);
    const lease = await this.disk.acquire(
      unknown.map((part) => this.#headRequest(part, signal)),
      signal,
    );
    try {
      const recover = pLimit(recoveriesAtOnceMax);
      await settleAll(
        unknown.map((part, at) => recover(() => this.#recover(part, present(lease.directories[at]), signal))),
      );
      return parts.map((part, at) => known[at] ?? present(this.knownIndex(part)));
    } finally {
      lease.release();
    }
  }

  async acquire(needs: readonly PartNeed[], signal?: AbortSignal): Promise<PartLease> {
    const requests = needs.flatMap(({ part, bundles }) => [
      this.#headRequest(part, signal),
      ...bundles.map((bundle) => this.#bundleRequest(part, bundle)),
    ]);
    const { directories, release } = await this.disk.acquire(requests, signal);
    for (const { key } of requests) this.#forgetUnread(key);
    const open = (trustsStamps: boolean) => {
      let at = 0;
      const nextEntry = (files: readonly StoredFile[]) => {
        const [{ key }, directory] = [present(requests[at]), present(directories[at++])];
        if (this.#entries.get(key)?.copies.some((copy) => copy.hasLostItsSize)) this.#entries.delete(key);
        return memoize(this.#entries, key, () => newEntry(directory, files, 'unchecked', trustsStamps));
      };
      return needs.map(({ part, index, bundles }) => {
        const head = nextEntry(index.head);
        return new CachedPart(part, index, head, new Map(bundles.map((bundle) => [bundle, nextEntry(bundle.files)])));
      });
    };
    const distrust = () => {
      for (const { key } of requests) this.#entries.delete(key);
      return open(false);
    };
    try {
      return { parts: open(true), distrust, release };
    } catch (error) {
      release();
      throw error;
    }
  }

  /**
   * Takes over the large files of a part that was just uploaded from `source`, so that readers need not fetch them. They
   * must be on the cache's file system, and never change. It does not wait for room.
   */
  async adopt(part: WrittenPart, source: string, signal: AbortSignal): Promise<void> {
    const unreadBytesMax = unreadShareMax * this.#options.bytesMax;
    if (part.rows < adoptedRowsMin || part.indexOffset < adoptedBytesMin || part.objectBytes > unreadBytesMax) return;
    const head = await readHead(this.#options.store, part, signal);
    const large = head.index.bundles.filter(({ files }) => bytesOf(files) >= adoptedBytesMin);
    if (large.length === 0) return;
    const bundles = large.map((bundle) => {
      const key = bundleKey(part, bundle);
      const fill = async (directory: string) => {
        for (const file of bundle.files) {
          linkSync(join(source, pathOf(file.name)), join(directory, file.name));
          stamp(join(directory, file.name), file);
        }
        this.#entries.set(key, newEntry(directory, bundle.files, 'present'));
      };
      return { key, bytes: bytesOf(bundle.files), fill };
    });
    const oldest = [];
    for (const key of this.#unread.keys()) {
      if (this.#unreadBytes + part.indexOffset <= unreadBytesMax) break;
      oldest.push(key);
      this.#forgetUnread(key);
    }
    await this.disk.discard(oldest);
    if (!this.disk.admits(part.objectBytes)) return;
    (await this.disk.acquire([this.#headRequest(part, signal, head), ...bundles], signal)).release();
    for (const { key, bytes } of bundles) {
      this.#unread.set(key, bytes);
      this.#unreadBytes += bytes;
    }
  }

  #forgetUnread(key: string): void {
    this.#unreadBytes -= this.#unread.get(key) ?? 0;
    this.#unread.delete(key);
  }

  #headRequest(part: WrittenPart, signal?: AbortSignal, given?: Head): CacheRequest {
    const fill = async (directory: string) =>
      this.#fillHead(part, directory, given ?? (await readHead(this.#options.store, part, signal)));
    return { key: part.id, bytes: part.objectBytes - part.indexOffset, fill };
  }

  #bundleRequest(part: Part, bundle: Bundle): CacheRequest {
    const key = bundleKey(part, bundle);
    const fill = async (directory: string) => void this.#entries.set(key, newEntry(directory, bundle.files, 'missing'));
    return { key, bytes: bytesOf(bundle.files), fill };
  }

  #fillHead(part: WrittenPart, directory: string, { index, encoded, writeFiles }: Head): void {
    writeFiles(directory);
    writeFileSync(join(directory, indexFile), encoded);
    this.#indexes.set(part.id, index);
    this.#entries.set(part.id, newEntry(directory, index.head, 'present'));
  }

  /** Reads the index of a head that an earlier process cached. */
  async #recover(part: Part, directory: string, signal?: AbortSignal): Promise<void> {
    if (this.#indexes.has(part.id)) return;
    try {
      this.#indexes.set(part.id, decodeIndex(await readFile(join(directory, indexFile)), part));
    } catch {
      // The other files are checked, and mended, when they are first read.
      const { index, encoded } = await readHead(this.#options.store, part, signal);
      mkdirSync(directory, { recursive: true });
      writeFileSync(join(directory, indexFile), encoded);
      this.#indexes.set(part.id, index);
    }
  }

  async #evict(key: string, directory: string): Promise<void> {
    this.#entries.delete(key);
    this.#forgetUnread(key);
    if (key.includes('/')) return hollowOut(directory);
    await this.#options.detach(key);
    this.#indexes.delete(key);
  }
}

function newEntry(directory: string, files: readonly StoredFile[], state: BlockState, trustsStamps = false): Entry {
  if (state === 'unchecked') mkdirSync(directory, { recursive: true });
  const stateOf = (file: StoredFile) => (trustsStamps && isStamped(directory, file) ? 'present' : state);
  return {
    copies: files.map((file) => new FileCopy(directory, file, stateOf(file))),
    links: new WeakMap(),
    selectiveReads: 0,
  };
}

/** Turns the files back into placeholders, which frees their space although attached parts still link to them. */
async function hollowOut(directory: string): Promise<void> {
  for (const name of await readdir(directory).catch(() => [])) {
    const path = join(directory, name);
    const { size } = await stat(path);
    await truncate(path, 0);
    await truncate(path, size);
  }
}
