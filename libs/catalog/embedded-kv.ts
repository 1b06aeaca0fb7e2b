import { randomUUID } from 'node:crypto';
import type { ClassicLevel } from 'classic-level';
import pLimit from 'p-limit';
import { openLevel } from '#vfs';
import { closedCatalog } from './errors.ts';
import { decode, encode } from './format.ts';
import { KeySpace } from './key-space.ts';
import type { Kv, KvView, KvWatcher, KvWrite } from './kv.ts';

/** Holds the last revision that was stored. Callers' keys all have a slash. */
const headerKey = 'header';

/**
 * LevelDB in a folder, for one process. The catalog keeps it small, so reads are served from memory. Leased keys are
 * never stored, so a lease lasts as long as the process.
 */
export class EmbeddedKv implements Kv {
  readonly isExclusive = true;
  readonly #directory: string;
  readonly #writes = pLimit(1);
  readonly #keys: KeySpace;
  #level: ClassicLevel;
  /** After a failed write, such as on a full disk, only reopening LevelDB shows whether its log holds it. */
  #inDoubt?: KvWrite;
  #isClosed = false;

  private constructor(directory: string, level: ClassicLevel, keys: KeySpace) {
    this.#directory = directory;
    this.#level = level;
    this.#keys = keys;
  }

  static async open(directory: string): Promise<EmbeddedKv> {
    const level = await openLevel(directory);
    try {
      const stored = (await level.iterator().all()).filter(([key]) => key !== headerKey);
      const entries = stored.map(([key, text]) => {
        const space = text.indexOf(' ');
        return { key, value: text.slice(space + 1), revision: Number(text.slice(0, space)) };
      });
      return new EmbeddedKv(directory, level, new KeySpace(await storedRevision(level, directory), entries));
    } catch (error) {
      await level.close();
      throw error;
    }
  }

  async read(prefix: string, afterRevision = 0): Promise<KvView> {
    if (this.#inDoubt) await this.#inTurn(async () => {});
    return this.#keys.read(prefix, afterRevision);
  }

  write(write: KvWrite): Promise<number | undefined> {
    return this.#inTurn(async () => {
      if (!this.#keys.holds(write.expect)) return undefined;
      const puts = Object.entries(write.put ?? {});
      const deletes = (write.delete ?? []).filter((key) => !this.#keys.isLeased(key));
      if (puts.length + deletes.length === 0) return this.#keys.apply(write);

      const revision = this.#keys.revision + 1;
      const batch = this.#level.batch().put(headerKey, encode({ revision }));
      for (const [key, value] of puts) batch.put(key, `${revision} ${value}`);
      for (const key of deletes) batch.del(key);
      try {
        await batch.write({ sync: true });
      } catch (error) {
        this.#inDoubt = write;
        throw error;
      }
      return this.#keys.apply(write);
    });
  }

  watch(prefix: string, afterRevision: number, watcher: KvWatcher): () => void {
    return this.#keys.watch(prefix, afterRevision, watcher);
  }

  async compact(): Promise<void> {}

  async grant(): Promise<string> {
    return randomUUID();
  }

  async keepAlive(): Promise<boolean> {
    return true;
  }

  revoke(grant: string): Promise<void> {
    return this.#inTurn(async () => this.#keys.revoke(grant));
  }

  close(): Promise<void> {
    return this.#writes(() => {
      this.#isClosed = true;
      return this.#level.close();
    });
  }

  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    return this.#writes(async () => {
      if (this.#isClosed) throw closedCatalog();
      if (this.#inDoubt) {
        await this.#level.close();
        this.#level = await openLevel(this.#directory);
        if ((await storedRevision(this.#level, this.#directory)) > this.#keys.revision) this.#keys.apply(this.#inDoubt);
        this.#inDoubt = undefined;
      }
      return work();
    });
  }
}

async function storedRevision(level: ClassicLevel, directory: string): Promise<number> {
  const header = await level.get(headerKey);
  return header ? decode<{ revision: number }>(header, `The catalog in ${directory}`).revision : 0;
}
