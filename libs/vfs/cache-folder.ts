import { createHash } from 'node:crypto';
import { lstat, mkdir, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import pLimit from 'p-limit';
import { invariant } from '#common';

const format = 1;
const readsAtOnceMax = 16;

/** Written beside an entry's directory once that is full, and removed before it. */
export interface Seal {
  readonly format: number;
  readonly key: string;
  readonly bytes: number;
  readonly filledMs: number;
}

/** The disk cache's files. It knows which entries are whole, and nothing of limits or pins. */
export class CacheFolder {
  readonly #root: string;

  private constructor(root: string) {
    this.#root = root;
  }

  static async open(directory: string): Promise<CacheFolder> {
    // A folder of our own, since `recover` deletes whatever it does not know.
    const root = resolve(directory, 'cache-entries');
    await mkdir(root, { recursive: true });
    return new CacheFolder(root);
  }

  /** Returns the whole entries, oldest first, and deletes everything else. */
  async recover(): Promise<Seal[]> {
    const limit = pLimit(readsAtOnceMax);
    const paths = (await readdir(this.#root)).map((name) => join(this.#root, name));
    const litter = new Set(paths);
    const seals: Seal[] = [];
    await limit.map(paths, async (path) => {
      const seal = path.endsWith('.json') ? await this.#readSeal(path) : undefined;
      if (seal && litter.delete(this.directoryOf(seal.key))) {
        litter.delete(path);
        seals.push(seal);
      }
    });
    await limit.map(litter, (path) => rm(path, { recursive: true, force: true }));
    return seals.sort((a, b) => a.filledMs - b.filledMs);
  }

  directoryOf(key: string): string {
    return join(this.#root, createHash('sha256').update(key).digest('hex').slice(0, 32));
  }

  async fill(key: string, bytes: number, write: (directory: string) => Promise<void>): Promise<void> {
    const directory = this.directoryOf(key);
    await mkdir(directory, { recursive: true });
    await write(directory);
    const written = await bytesIn(directory);
    invariant(written <= bytes, `The cache entry ${key} reserved ${bytes} bytes and wrote ${written}`);
    const seal: Seal = { format, key, bytes, filledMs: Date.now() };
    await writeFile(`${directory}.json`, JSON.stringify(seal));
  }

  async remove(key: string): Promise<void> {
    const directory = this.directoryOf(key);
    await rm(`${directory}.json`, { force: true });
    // The other writes of a fill that failed may still be creating files.
    await rm(directory, { recursive: true, force: true, maxRetries: 3 });
  }

  async #readSeal(path: string): Promise<Seal | undefined> {
    try {
      const seal: Seal = JSON.parse(await readFile(path, 'utf8'));
      const isOurs = seal.format === format && path === `${this.directoryOf(seal.key)}.json`;
      return isOurs ? seal : undefined;
    } catch {
      return undefined;
    }
  }
}

async function bytesIn(directory: string): Promise<number> {
  const names = await readdir(directory, { recursive: true });
  const files = await Promise.all(names.map((name) => lstat(join(directory, name))));
  return files.reduce((sum, file) => sum + (file.isFile() ? file.size : 0), 0);
}
