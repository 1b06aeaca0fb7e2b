/**
 * This process's copy of the state. A watch keeps it close to current, but nothing rests on the watch: when it is
 * cut or silent, whoever needs a newer state reads the log instead, and starts another.
 */
import pLimit from 'p-limit';
import { QueryError } from '#common';
import type { Backend } from './backend.ts';
import { type Checkpoint, decodePointer, readCheckpoint } from './checkpoint.ts';
import type { KvEntry } from './kv.ts';
import { decodeIdentity, type Identity } from './pairing.ts';
import { readRecord } from './record.ts';
import { applyRecord, initialState, type State } from './state.ts';
import { Verdicts } from './verdicts.ts';

/** etcd serves a watch that is behind every 100 ms. */
const watchSilenceMsMax = 250;
const recordReadsAtOnceMax = 8;
const catchUpAttemptsMax = 3;

/** The keys that a write may have to guard, as a linearizable read found them. */
export interface Meta {
  readonly identityRevision: number;
  readonly fenceRevision: number;
  readonly checkpoint?: KvEntry;
}

export class Mirror {
  readonly verdicts = new Verdicts();
  readonly #backend: Backend;
  readonly #identity: Identity;
  readonly #updates = pLimit(1);
  readonly #reads = pLimit(1);
  readonly #listeners = new Set<() => void>();
  #state: State;
  /** The state holds every record up to this revision, and no other. */
  #revision = 0;
  #backlog = 0;
  #unsentRead?: Promise<Meta & { headRevision: number }>;
  #stopWatch?: () => void;
  #isClosed = false;

  constructor(backend: Backend, identity: Identity) {
    this.#backend = backend;
    this.#identity = identity;
    this.#state = initialState(identity.catalogId);
  }

  get state(): State {
    return this.#state;
  }

  /** Roughly what a process that starts now must replay, in units of one short record. */
  get backlog(): number {
    return this.#backlog;
  }

  capture(): Checkpoint & { readonly revision: number } {
    return { state: this.#state, verdicts: this.verdicts.recent(), revision: this.#revision };
  }

  /** Brings in every record that was acknowledged, to any process, before this call. */
  async sync(): Promise<Meta> {
    // Callers share a read only until it is sent: an earlier one could miss a commit that they know of.
    this.#unsentRead ??= this.#reads(() => {
      this.#unsentRead = undefined;
      return this.#readMeta();
    });
    const meta = await this.#unsentRead;
    await this.reach(meta.headRevision);
    return meta;
  }

  /** Resolves once the state holds the record of `revision`. */
  async reach(revision: number): Promise<void> {
    if (this.#revision < revision && this.#stopWatch) await this.#waitForWatch(revision);
    if (this.#revision >= revision) return;
    await this.#updates(async () => {
      if (this.#revision < revision) await this.#catchUp();
    });
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    this.#endWatch();
    await this.#updates(() => {});
  }

  async #readMeta(): Promise<Meta & { headRevision: number }> {
    const { kv, keys } = this.#backend;
    const revisionBefore = this.#revision;
    const { revision, entries } = await kv.read(keys.meta);
    const find = (key: string) => entries.find((entry) => entry.key === key);
    const identity = find(keys.identity);
    if (!identity || decodeIdentity(identity.value).storeId !== this.#identity.storeId || revision < revisionBefore) {
      throw new QueryError('CORRUPTED_DATA', 'The catalog was erased, replaced or rolled back while it was in use');
    }
    return {
      identityRevision: identity.revision,
      headRevision: find(keys.head)?.revision ?? 0,
      fenceRevision: find(keys.fence)?.revision ?? 0,
      checkpoint: find(keys.checkpoint),
    };
  }

  #waitForWatch(revision: number): Promise<void> {
    return new Promise((resolve) => {
      const finish = () => {
        clearTimeout(timer);
        this.#listeners.delete(listener);
        resolve();
      };
      const listener = () => {
        if (this.#revision >= revision || !this.#stopWatch) finish();
      };
      const timer = setTimeout(finish, watchSilenceMsMax);
      this.#listeners.add(listener);
    });
  }

  async #catchUp(): Promise<void> {
    this.#endWatch();
    for (let attempt = 1; ; attempt++) {
      try {
        await this.#readLog();
        break;
      } catch (error) {
        // A newer checkpoint can replace an object between our reading its key and fetching it.
        const isMissing = error instanceof QueryError && error.codeName === 'FILE_DOESNT_EXIST';
        if (!isMissing || attempt === catchUpAttemptsMax) throw error;
      }
    }
    if (!this.#isClosed) this.#startWatch();
  }

  async #readLog(): Promise<void> {
    const { kv, store, keys } = this.#backend;
    const { revision, entries } = await kv.read(keys.root, this.#revision);
    const stored = entries.find(({ key }) => key === keys.checkpoint);
    const pointer = stored && decodePointer(stored.value);
    if (pointer && pointer.revision > this.#revision) {
      const { state, verdicts } = await readCheckpoint(store, pointer.objectKey, this.#state.snapshot);
      this.verdicts.skip(state.position - this.#state.position, verdicts);
      this.#state = state;
      this.#revision = pointer.revision;
    }
    await this.#apply(entries.filter(({ key }) => key.startsWith(keys.log)));
    this.#revision = Math.max(this.#revision, revision);
  }

  async #apply(entries: readonly KvEntry[]): Promise<void> {
    const loaded = await pLimit(recordReadsAtOnceMax).map(
      entries.filter(({ revision }) => revision > this.#revision),
      async (entry) => ({ entry, record: await readRecord(this.#backend, entry) }),
    );
    for (const { entry, record } of loaded) {
      const before = this.#state.snapshot;
      this.#state = applyRecord(this.#state, record);
      this.#revision = entry.revision;
      this.verdicts.add(record.id, this.#state.snapshot === before ? null : this.#state.snapshot.version);
      if (record.action.kind === 'fold') this.#backlog = this.#state.position - record.action.position - 1;
      else this.#backlog += record.objectKey ? 32 : Math.ceil(entry.value.length / 4096);
    }
    this.#notify();
  }

  #startWatch(): void {
    const { kv, keys } = this.#backend;
    const isCurrent = () => this.#stopWatch === stop;
    const stop = kv.watch(keys.log, this.#revision, {
      onEntries: (entries) =>
        this.#updates(async () => {
          // A batch that fails ends the watch, or the next would leave a gap. The next reader meets the error.
          if (isCurrent()) await this.#apply(entries).catch(() => this.#endWatch());
        }),
      onEnd: () => {
        if (isCurrent()) this.#endWatch();
      },
    });
    this.#stopWatch = stop;
  }

  #endWatch(): void {
    this.#stopWatch?.();
    this.#stopWatch = undefined;
    this.#notify();
  }

  #notify(): void {
    for (const listener of this.#listeners) listener();
  }
}
