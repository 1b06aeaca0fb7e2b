import type { KvEntry, KvView, KvWatcher, KvWrite } from './kv.ts';

/** The keys, revisions and watches of a key-value store, in memory. */
export class KeySpace {
  revision: number;
  readonly #entries: Map<string, KvEntry>;
  /** By key. */
  readonly #grants = new Map<string, string>();
  readonly #watchers = new Map<KvWatcher, string>();

  constructor(revision = 0, entries: readonly KvEntry[] = []) {
    this.revision = revision;
    this.#entries = new Map(entries.map((entry) => [entry.key, entry]));
  }

  read(prefix: string, afterRevision = 0): KvView {
    const entries: KvEntry[] = [];
    for (const entry of this.#entries.values()) {
      if (entry.revision > afterRevision && entry.key.startsWith(prefix)) entries.push(entry);
    }
    return { revision: this.revision, entries: entries.sort((a, b) => a.revision - b.revision) };
  }

  holds(expect: KvWrite['expect'] = {}): boolean {
    return Object.entries(expect).every(([key, wanted]) => {
      const entry = this.#entries.get(key);
      return wanted === (typeof wanted === 'string' ? entry?.value : (entry?.revision ?? 0));
    });
  }

  /** Does not look at `expect`. Gives the write's revision. */
  apply({ put = {}, leased, delete: deletes = [] }: KvWrite): number {
    const revision = ++this.revision;
    const entries = Object.entries({ ...put, ...leased?.put }).map(([key, value]) => ({ key, value, revision }));
    for (const entry of entries) this.#entries.set(entry.key, entry);
    if (leased) for (const key of Object.keys(leased.put)) this.#grants.set(key, leased.grant);
    for (const key of deletes) {
      this.#entries.delete(key);
      this.#grants.delete(key);
    }
    for (const [watcher, prefix] of this.#watchers) {
      const matches = entries.filter(({ key }) => key.startsWith(prefix));
      if (matches.length > 0 || deletes.some((key) => key.startsWith(prefix))) watcher.onEntries(matches);
    }
    return revision;
  }

  isLeased(key: string): boolean {
    return this.#grants.has(key);
  }

  revoke(grant: string): void {
    this.apply({ delete: [...this.#grants].filter(([, owner]) => owner === grant).map(([key]) => key) });
  }

  watch(prefix: string, afterRevision: number, watcher: KvWatcher): () => void {
    // There is no history to replay.
    if (afterRevision < this.revision) queueMicrotask(() => watcher.onEnd());
    else this.#watchers.set(watcher, prefix);
    return () => this.#watchers.delete(watcher);
  }
}
