/**
 * This process's copy of the state. A watch keeps it close to current, but nothing rests on the watch: when it is
 * cut or silent, whoever needs a newer state reads the log instead, and starts another.
 */
import pLimit from 'p-limit';
import type { Backend } from './backend.ts';
import { decodePointer, readCheckpoint } from './checkpoint.ts';
import { isMissingObject, replacedCatalog } from './errors.ts';
import type { KvEntry } from './kv.ts';
import { Ledger } from './ledger.ts';
import { readRecord } from './record.ts';
import { reuseSnapshot } from './reuse.ts';
import { sharedRead } from './shared-read.ts';
import { initialState, type LogRecord } from './state.ts';
import { Verdicts } from './verdicts.ts';

/** etcd serves a watch that is behind every 100 ms. */
const watchSilenceMsMax = 250;
const recordReadsAtOnceMax = 8;
const catchUpAttemptsMax = 3;

/** The keys that a write may have to guard, as a linearizable read found them. */
export interface Meta {
  /** Of the read. */
  readonly revision: number;
  readonly headRevision: number;
  readonly fenceRevision: number;
  readonly checkpoint?: KvEntry;
}

interface Loaded {
  readonly entry: KvEntry;
  readonly record: LogRecord;
}

export class Mirror {
  readonly verdicts = new Verdicts();
  readonly #backend: Backend;
  readonly #onSnapshot: () => void;
  readonly #updates = pLimit(1);
  readonly #sharedMeta = sharedRead(() => this.#readMeta());
  readonly #listeners = new Set<() => void>();
  #ledger: Ledger;
  #revision = 0;
  #backlog = 0;
  #stopWatch?: () => void;
  #isClosed = false;

  constructor(backend: Backend, onSnapshot: () => void) {
    this.#backend = backend;
    this.#onSnapshot = onSnapshot;
    this.#ledger = new Ledger(initialState(backend.identity.catalogId));
  }

  /** It changes in place, or is replaced, whenever the caller awaits something. */
  get ledger(): Ledger {
    return this.#ledger;
  }

  /** The ledger holds every record up to this revision, and no other. */
  get revision(): number {
    return this.#revision;
  }

  /** Roughly what a process that starts now must replay, in units of one short record. */
  get backlog(): number {
    return this.#backlog;
  }

  /** Brings in every record that was acknowledged, to any process, before this call. */
  async sync(): Promise<Meta> {
    const meta = await this.#sharedMeta();
    await this.reach(meta.headRevision);
    return meta;
  }

  /** Like `sync`, and also replaces a watch that has ended. */
  async follow(): Promise<Meta> {
    const meta = await this.sync();
    if (!this.#stopWatch) await this.#updates(() => this.#catchUp());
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

  close(): void {
    this.#isClosed = true;
    this.#endWatch();
  }

  async #readMeta(): Promise<Meta> {
    const { kv, keys, sameCatalog } = this.#backend;
    const revisionBefore = this.#revision;
    const { revision, entries } = await kv.read(keys.meta);
    const find = (key: string) => entries.find((entry) => entry.key === key);
    if (find(keys.identity)?.value !== sameCatalog[keys.identity] || revision < revisionBefore) throw replacedCatalog();
    return {
      revision,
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
        if (!isMissingObject(error) || attempt === catchUpAttemptsMax) throw error;
      }
    }
    if (!this.#isClosed) this.#startWatch();
  }

  async #readLog(): Promise<void> {
    const { kv, store, keys } = this.#backend;
    const { revision, entries } = await kv.read(keys.root, this.#revision);
    // The entries must not be those of a catalog that has replaced this one.
    await this.#sharedMeta();
    const stored = entries.find(({ key }) => key === keys.checkpoint);
    const pointer = stored && decodePointer(stored.value);
    const checkpoint = pointer && pointer.revision > this.#revision && (await readCheckpoint(store, pointer.objectKey));
    const records = entries.filter(({ key }) => key.startsWith(keys.log));
    const loaded = await this.#load(records, Math.max(this.#revision, pointer?.revision ?? 0));

    // No one may see a checkpoint's state without the fold record after it, which starts its era.
    const before = this.#ledger;
    if (checkpoint) {
      const { state, verdicts } = checkpoint;
      this.verdicts.skip(state.position - before.position, verdicts);
      this.#ledger = new Ledger({ ...state, snapshot: reuseSnapshot(state.snapshot, before.snapshot) });
      this.#revision = pointer.revision;
      if (this.#ledger.snapshot !== before.snapshot) this.#onSnapshot();
    }
    this.#apply(loaded);
    this.#revision = Math.max(this.#revision, revision);
  }

  #load(entries: readonly KvEntry[], afterRevision: number): Promise<Loaded[]> {
    return pLimit(recordReadsAtOnceMax).map(
      entries.filter(({ revision }) => revision > afterRevision),
      async (entry) => ({ entry, record: await readRecord(this.#backend, entry) }),
    );
  }

  #apply(loaded: readonly Loaded[]): void {
    const ledger = this.#ledger;
    const before = ledger.snapshot;
    for (const { entry, record } of loaded) {
      this.verdicts.add(record.id, ledger.apply(record));
      this.#revision = entry.revision;
      if (record.action.kind === 'fold') this.#backlog = ledger.position - record.action.era.position - 1;
      else this.#backlog += record.objectKey ? 32 : Math.ceil(entry.value.length / 4096);
    }
    if (ledger.snapshot !== before) this.#onSnapshot();
    this.#notify();
  }

  #startWatch(): void {
    const { kv, keys } = this.#backend;
    const isCurrent = () => this.#stopWatch === stop;
    const stop = kv.watch(keys.log, this.#revision, {
      onEntries: (entries) =>
        this.#updates(async () => {
          try {
            if (isCurrent()) this.#apply(await this.#load(entries, this.#revision));
          } catch {
            // The next batch would leave a gap. The next reader meets the error.
            this.#endWatch();
          }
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
