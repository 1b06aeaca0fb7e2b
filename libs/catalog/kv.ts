export interface KvEntry {
  readonly key: string;
  readonly value: string;
  /** Of the write that last put it. */
  readonly revision: number;
}

export interface KvView {
  readonly revision: number;
  /** Oldest first. */
  readonly entries: readonly KvEntry[];
}

export interface KvWrite {
  /** The value or the revision that each key must have; 0 if it must be absent. */
  readonly expect?: Readonly<Record<string, number | string>>;
  readonly put?: Readonly<Record<string, string>>;
  /** Keys that are deleted when the grant ends. */
  readonly leased?: { readonly grant: string; readonly put: Readonly<Record<string, string>> };
  readonly delete?: readonly string[];
}

export interface KvWatcher {
  /** Every put, in order, with no gaps. A batch of nothing but deletes is empty. */
  onEntries(entries: readonly KvEntry[]): void;
  /** The watch was cut, and does not resume. Never called before `watch` has returned. */
  onEnd(): void;
}

/** etcd's default limit. */
export const operationsPerWriteMax = 128;

/** A small, linearizable key-value store. Each write takes a revision above all earlier ones. */
export interface Kv {
  /** No other process can write, so there is nothing to catch up with. */
  readonly isExclusive: boolean;
  /** One moment's keys under `prefix` that were put after `afterRevision`. Shows every acknowledged write. */
  read(prefix: string, afterRevision?: number): Promise<KvView>;
  /**
   * Atomic, and durable on resolve. Gives its revision, or undefined if `expect` did not hold. It is never sent
   * twice, and after a rejection it may have been applied, or may yet be.
   */
  write(write: KvWrite): Promise<number | undefined>;
  /** Returns a function that stops the watch. */
  watch(prefix: string, afterRevision: number, watcher: KvWatcher): () => void;
  /** Frees the space of what was overwritten or deleted before `revision`. Watches that are further behind end. */
  compact(revision: number): Promise<void>;
  /** Starts a lease, which ends when it has not been kept alive for `seconds`. */
  grant(seconds: number): Promise<string>;
  /** False if the grant has ended. */
  keepAlive(grant: string): Promise<boolean>;
  revoke(grant: string): Promise<void>;
  close(): Promise<void>;
}
