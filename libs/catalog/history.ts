/** Earlier snapshots: an era's checkpoint, with its commits replayed in one draft. */
import { LRUCache } from 'lru-cache';
import { invariant, memoizeAsync, present, QueryError } from '#common';
import type { Moment } from './api.ts';
import type { Backend } from './backend.ts';
import { readEraStart } from './checkpoint.ts';
import { type Contents, Draft } from './draft.ts';
import { belowFloor, isMissingObject } from './errors.ts';
import type { Ledger } from './ledger.ts';
import { readLines } from './line-object.ts';
import type { Mirror } from './mirror.ts';
import type { Change, Snapshot } from './model.ts';
import { reuseSnapshot } from './reuse.ts';
import type { Era, Stamp } from './state.ts';

/** A line of a history object. */
export interface PastCommit extends Stamp {
  readonly changes: readonly Change[];
}

/** The commits of the last era that applied. */
export function recentCommits({ era, tail }: Ledger): PastCommit[] {
  let { timeMs } = era;
  return tail.flatMap(({ record, verdict }) => {
    if (record.action.kind !== 'commit' || typeof verdict !== 'number') return [];
    timeMs = Math.max(timeMs, record.timeMs);
    return { version: verdict, timeMs, changes: record.action.changes };
  });
}

export class History {
  readonly #backend: Backend;
  readonly #mirror: Mirror;
  /** By position. Each can be as large as the catalog. */
  readonly #starts = new LRUCache<number, Promise<Contents>>({ max: 2 });

  constructor(backend: Backend, mirror: Mirror) {
    this.#backend = backend;
    this.#mirror = mirror;
  }

  async snapshotAt(moment: Moment): Promise<Snapshot> {
    await this.#mirror.sync();
    try {
      return await this.#rebuild(moment);
    } catch (error) {
      if (!isMissingObject(error)) throw error;
      // Collection has probably overtaken the read, and the new floor says so.
      await this.#mirror.sync();
      return this.#rebuild(moment);
    }
  }

  async #rebuild(moment: Moment): Promise<Snapshot> {
    const { ledger } = this.#mirror;
    const { snapshot, floor, eras } = ledger;
    const isReached = (stamp: Stamp) =>
      'version' in moment ? stamp.version <= moment.version : stamp.timeMs <= moment.timeMs;
    if ('version' in moment && !(Number.isInteger(moment.version) && moment.version <= snapshot.version)) {
      throw new QueryError('BAD_ARGUMENTS', `There is no version ${moment.version}. The latest is ${snapshot.version}`);
    }
    if (isReached(snapshot)) return snapshot;
    if (!isReached(floor)) throw belowFloor(floor);

    const index = eras.findLastIndex(isReached);
    const historyKey = eras[index + 1]?.historyKey;
    const commits = historyKey ? await readLines<PastCommit>(this.#backend.store, historyKey) : recentCommits(ledger);
    const draft = new Draft(await this.#startOf(present(eras[index])));
    for (const { version, timeMs, changes } of commits.filter(isReached)) {
      invariant(draft.commit(changes, timeMs), `Commit ${version} does not apply to the snapshot before it`);
    }
    return draft.finish().snapshot;
  }

  #startOf(era: Era): Promise<Contents> {
    return memoizeAsync(this.#starts, era.position, async () => {
      const { snapshot, dropped } = await readEraStart(this.#backend, era);
      return { snapshot: reuseSnapshot(snapshot, this.#mirror.ledger.snapshot), dropped };
    });
  }
}
