import type { ClassicLevel } from 'classic-level';
import pLimit from 'p-limit';
import { openLevel } from '#vfs';
import { decode, encode } from './format.ts';
import type { Kv, KvEntry, KvView, KvWatcher, KvWrite } from './kv.ts';

/** Holds the last revision. Callers' keys all have a slash. */
const headerKey = 'header';

/** LevelDB in a folder, for one process. The catalog keeps it small, so reads are served from memory. */
export class EmbeddedKv implements Kv {
  readonly isExclusive = true;
  readonly #directory: string;
  readonly #writes = pLimit(1);
  readonly #watchers = new Map<KvWatcher, string>();
  #level: ClassicLevel;
  #entries = new Map<string, KvEntry>();
  #revision = 0;
  /** After a failed write, such as on a full disk, only reopening LevelDB shows what its log holds. */
  #mustReopen = false;

  private constructor(directory: string, level: ClassicLevel) {
    this.#directory = directory;
    this.#level = level;
  }

  static async open(directory: string): Promise<EmbeddedKv> {
    const kv = new EmbeddedKv(directory, await openLevel(directory));
    try {
      await kv.#load();
    } catch (error) {
      await kv.close();
      throw error;
    }
    return kv;
  }

  async read(prefix: string, afterRevision = 0): Promise<KvView> {
    if (this.#mustReopen) await this.#writes(() => this.#recover());
    return { revision: this.#revision, entries: this.#select(prefix, afterRevision) };
  }

  write({ expect = {}, put = {}, delete: deletes = [] }: KvWrite): Promise<number | undefined> {
    return this.#writes(async () => {
      await this.#recover();
      const holds = Object.entries(expect).every(([key, wanted]) => (this.#entries.get(key)?.revision ?? 0) === wanted);
      if (!holds) return undefined;

      const revision = this.#revision + 1;
      const entries = Object.entries(put).map(([key, value]) => ({ key, value, revision }));
      const batch = this.#level.batch().put(headerKey, encode({ revision }));
      for (const { key, value } of entries) batch.put(key, `${revision} ${value}`);
      for (const key of deletes) batch.del(key);
      try {
        await batch.write({ sync: true });
      } catch (error) {
        this.#mustReopen = true;
        throw error;
      }

      this.#revision = revision;
      for (const entry of entries) this.#entries.set(entry.key, entry);
      for (const key of deletes) this.#entries.delete(key);
      for (const [watcher, prefix] of this.#watchers) {
        const matches = entries.filter(({ key }) => key.startsWith(prefix));
        if (matches.length > 0) watcher.onEntries(matches);
      }
      return revision;
    });
  }

  watch(prefix: string, afterRevision: number, watcher: KvWatcher): () => void {
    // There is no history to replay.
    if (afterRevision < this.#revision) queueMicrotask(() => watcher.onEnd());
    else this.#watchers.set(watcher, prefix);
    return () => this.#watchers.delete(watcher);
  }

  async compact(): Promise<void> {}

  close(): Promise<void> {
    return this.#writes(() => {
      this.#mustReopen = false;
      return this.#level.close();
    });
  }

  #select(prefix: string, afterRevision: number): KvEntry[] {
    const entries: KvEntry[] = [];
    for (const entry of this.#entries.values()) {
      if (entry.revision > afterRevision && entry.key.startsWith(prefix)) entries.push(entry);
    }
    return entries.sort((a, b) => a.revision - b.revision);
  }

  async #load(): Promise<void> {
    const stored = new Map(await this.#level.iterator().all());
    const header = stored.get(headerKey);
    stored.delete(headerKey);
    this.#revision = header ? decode<{ revision: number }>(header, `The catalog in ${this.#directory}`).revision : 0;
    this.#entries = new Map();
    for (const [key, text] of stored) {
      const space = text.indexOf(' ');
      this.#entries.set(key, { key, value: text.slice(space + 1), revision: Number(text.slice(0, space)) });
    }
  }

  async #recover(): Promise<void> {
    if (!this.#mustReopen) return;
    for (const watcher of this.#watchers.keys()) watcher.onEnd();
    this.#watchers.clear();
    await this.#level.close();
    this.#level = await openLevel(this.#directory);
    await this.#load();
    this.#mustReopen = false;
  }
}
