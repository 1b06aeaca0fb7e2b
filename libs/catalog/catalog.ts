/**
 * The catalog is a log of records in a key-value store. The store only puts them in order; each process replays them
 * and judges, by the same rules, whether a commit's dependencies held at its place. See docs/storage.md.
 */
import { QueryError } from '#common';
import type { Catalog, CatalogOptions } from './api.ts';
import { append } from './append.ts';
import { applyChanges } from './apply-changes.ts';
import type { Backend } from './backend.ts';
import { fold } from './fold.ts';
import { layoutOf } from './layout.ts';
import { Mirror } from './mirror.ts';
import type { Change, CommitOutcome, Snapshot } from './model.ts';
import { openKv } from './open-kv.ts';
import { pair } from './pairing.ts';
import { prepareRecord } from './record.ts';
import { isRetiredBy, listRetirements } from './state.ts';

const tenant = 'default';

export async function openCatalog(options: CatalogOptions): Promise<Catalog> {
  const kv = await openKv(options.location, options.callMsMax);
  const backend = { kv, store: options.store, ...layoutOf(tenant) };
  let mirror: Mirror | undefined;
  try {
    mirror = new Mirror(backend, await pair(backend));
    await mirror.sync();
    return new LogCatalog(backend, mirror, options) as unknown as Catalog;
  } catch (error) {
    await mirror?.close();
    await kv.close();
    throw error;
  }
}

class LogCatalog {
  readonly tenant = tenant;
  readonly #backend: Backend;
  readonly #mirror: Mirror;
  readonly #recordsPerCheckpoint: number;
  readonly #now: () => number;
  readonly #running = new Set<Promise<unknown>>();
  #isFolding = false;
  #foldRetryPosition = 0;
  #closing?: Promise<void>;

  constructor(backend: Backend, mirror: Mirror, { recordsPerCheckpoint = 1000, now = Date.now }: CatalogOptions) {
    this.#backend = backend;
    this.#mirror = mirror;
    this.#recordsPerCheckpoint = recordsPerCheckpoint;
    this.#now = now;
  }

  async snapshot(): Promise<Snapshot> {
    this.#checkOpen();
    // A commit is acknowledged only once its sender's mirror holds it.
    if (!this.#backend.kv.isExclusive) await this.#mirror.sync();
    return this.#mirror.state.snapshot;
  }

  async commit(changes: readonly Change[]): Promise<CommitOutcome> {
    this.#checkOpen();
    return this.#track(this.#commit(changes));
  }

  async collectGarbage({ retentionMs, nowMs }: { retentionMs: number; nowMs: number }): Promise<number> {
    this.#checkOpen();
    return this.#track(this.#collectGarbage(nowMs - retentionMs));
  }

  close(): Promise<void> {
    this.#closing ??= (async () => {
      while (this.#running.size > 0) await Promise.allSettled(this.#running);
      await this.#mirror.close();
      await this.#backend.kv.close();
    })();
    return this.#closing;
  }

  async #commit(changes: readonly Change[]): Promise<CommitOutcome> {
    const meta = await this.#mirror.sync();
    const { snapshot } = this.#mirror.state;
    if (changes.length === 0) return { kind: 'committed', version: snapshot.version };
    // A trial keeps most conflicts out of the log, and any malformed change, which would stop every replay.
    if (!applyChanges(snapshot, changes)) return { kind: 'conflict' };

    const record = await prepareRecord(this.#backend, { kind: 'commit', changes }, this.#now());
    const outcome = await append(this.#backend, this.#mirror, record, meta);
    if (outcome.kind !== 'unknown') this.#foldIfDue();
    return outcome;
  }

  async #collectGarbage(timeMs: number): Promise<number> {
    const meta = await this.#mirror.sync();
    const { position, retired } = this.#mirror.state;
    const due = listRetirements(retired).filter((retirement) => isRetiredBy(retirement, { position, timeMs }));
    if (due.length === 0) return 0;

    const objectKeys = due.flatMap((retirement) => retirement.objectKeys);
    await this.#backend.store.delete(objectKeys);
    // JSON has no Infinity, so the record takes its limit from what was deleted.
    const lastMs = due.reduce((latest, retirement) => Math.max(latest, retirement.timeMs), 0);
    const record = await prepareRecord(this.#backend, { kind: 'forget', position, timeMs: lastMs }, this.#now());
    // If this is lost, the next collection deletes the same objects again.
    await append(this.#backend, this.#mirror, record, meta);
    return objectKeys.length;
  }

  #foldIfDue(): void {
    const mirror = this.#mirror;
    const isDue = mirror.backlog >= this.#recordsPerCheckpoint && mirror.state.position >= this.#foldRetryPosition;
    if (!isDue || this.#isFolding) return;
    this.#isFolding = true;
    const folding = fold(this.#backend, mirror, this.#recordsPerCheckpoint, this.#now).catch((error: unknown) => {
      // No commit depends on it, and trying again at each one would write the whole state each time.
      this.#foldRetryPosition = mirror.state.position + this.#recordsPerCheckpoint / 10;
      process.emitWarning(`The catalog could not write a checkpoint, and will try again: ${error}`);
    });
    void this.#track(folding).finally(() => {
      this.#isFolding = false;
    });
  }

  #track<T>(work: Promise<T>): Promise<T> {
    this.#running.add(work);
    return work.finally(() => this.#running.delete(work));
  }

  #checkOpen(): void {
    if (this.#closing) throw new QueryError('ABORTED', 'The catalog is closed');
  }
}
