/**
 * Group commit. While one group of small inserts is being written, the next gathers. So a lone insert never waits,
 * and many clients make few parts and few commits. Each is answered only once its group is durable.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import { memoize, onceAborted, present } from '#common';
import type { SmallInsert } from '#planner';
import { withQueryId } from '#rpc';
import { done, type Outcome, type Storage } from '../context.ts';
import { commitAppends } from './append.ts';
import { Duplicate, discard, Expired } from './commit.ts';
import type { Outlet } from './insert-plan.ts';
import { appendsOf, type HashedInsert, hasToken, type PlannedInsert, storeAlone } from './inserted.ts';
import { write, writeWarehouse } from './write.ts';

/** An insert of more than this is written by itself, as a stream. */
export const smallInsertBytesMax = 1 << 20;
const groupInsertsMax = 256;
const groupBytesMax = 16 << 20;
const expiriesMax = 2;
/** Gathering ends after this many milliseconds in which no insert came. */
const quietMsMax = 3;

export interface GroupedInsert extends PlannedInsert, Outlet {
  readonly insert: SmallInsert;
}

interface Entry extends GroupedInsert {
  resolve(outcome: Outcome): void;
  reject(error: unknown): void;
}

export class InsertGroups {
  readonly #storage: Storage;
  readonly #waiting = new Map<string, Set<Entry>>();

  constructor(storage: Storage) {
    this.#storage = storage;
  }

  /** Its signal withdraws an insert that still waits. One whose group has left takes the group's outcome. */
  add(given: GroupedInsert): Promise<Outcome> {
    const { plan, flow, columns, context } = given;
    const { signal } = context;
    const tables = plan.tables.map(({ id, schemaVersion }) => [id, schemaVersion]);
    const key = JSON.stringify([tables, plan.main.id, flow.views, writeWarehouse(context).name, columns]);
    return new Promise((resolve, reject) => {
      const isIdle = !this.#waiting.has(key);
      const waiting = memoize(this.#waiting, key, () => new Set<Entry>());
      const entry = { ...given, resolve, reject };
      waiting.add(entry);
      onceAborted(signal, () => waiting.delete(entry) && reject(signal.reason));
      if (isIdle) void this.#drain(key, waiting);
    });
  }

  async #drain(key: string, waiting: Set<Entry>): Promise<void> {
    while (waiting.size > 0) {
      const [group, startedMs] = [takeGroup(waiting), performance.now()];
      await this.#store(group).catch((error) => {
        for (const entry of group) entry.reject(error);
      });
      const expected = group.length + waiting.size;
      if (expected > 1) await gather(waiting, expected, performance.now() - startedMs);
    }
    this.#waiting.delete(key);
  }

  async #store(group: readonly Entry[]): Promise<void> {
    const ids = group.slice(0, 8).map(({ context }) => context.queryId);
    const signal = withQueryId(new AbortController().signal, ids.join());
    const rounds = [group];
    for (let expiries = 0, round = rounds.shift(); round; round = rounds.shift()) {
      const entries = round.filter((entry) => !hasToken(entry));
      for (const entry of round) if (!entries.includes(entry)) entry.resolve(done);
      try {
        if (entries.length > 0) rounds.push(...(await this.#attempt(entries, signal)));
      } catch (error) {
        if (!(error instanceof Expired) || ++expiries > expiriesMax) throw error;
        rounds.push(entries);
      }
    }
  }

  /** Settles what it can. The rows of duplicates are mixed into the parts, so it returns what to write again. */
  async #attempt(entries: readonly Entry[], signal: AbortSignal): Promise<Entry[][]> {
    const storage = this.#storage;
    // Its views read what every member is entitled to see.
    const lead = entries.reduce((a, b) => (b.plan.snapshot.version > a.plan.snapshot.version ? b : a));
    const { table } = lead;
    const flow = { ...lead.flow, hashedColumns: entries.find((it) => it.flow.hashedColumns)?.flow.hashedColumns };
    const target = { warehouse: writeWarehouse(lead.context), table, client: table.id, signal };
    const inserts = entries.map(({ insert }) => insert);
    const written = await write(storage, target, (worker, to) => worker.insertGroup({ ...to, flow }, inserts, signal));
    const accepted = entries.flatMap((entry, index) => {
      const [rows, hash] = [present(written.outcomes[index]), written.hashes[index] ?? ''];
      if (typeof rows === 'number') return { ...entry, rows, hash };
      entry.reject(rows);
      return [];
    });
    const settle = (outcome: Outcome) => {
      for (const { resolve, rows, insert } of accepted)
        resolve(
          outcome.kind === 'done' && outcome.version
            ? { ...outcome, written: { rows, bytes: insert.data.length } }
            : outcome,
        );
      return [];
    };
    const [only, other] = accepted;
    if (!only) return [];
    if (!other)
      return settle(
        await storeAlone(
          { ...only, plan: lead.plan, context: { ...only.context, signal } },
          { ...written, hashes: [only.hash] },
        ),
      );

    /** A suspect is written alone, which shows exactly which of its rows are repeats. */
    const split = (isSuspect: (entry: (typeof accepted)[number], index: number) => boolean) => [
      accepted.filter((entry, index) => !isSuspect(entry, index)),
      ...accepted.filter(isSuspect).map((entry) => [entry]),
    ];
    const isTwin = (entry: HashedInsert, index: number) =>
      entry.deduplicating.length > 0 && accepted.slice(0, index).some(({ hash }) => hash === entry.hash);
    if (accepted.some(isTwin)) {
      await discard(storage, written.parts.flat());
      return split(isTwin);
    }
    try {
      return settle({ kind: 'done', version: await commitAppends(storage, appendsOf(lead, written.parts, accepted)) });
    } catch (error) {
      if (!(error instanceof Duplicate)) throw error;
      const hasHash = (entry: HashedInsert) =>
        appendsOf(lead, written.parts, [entry]).some(({ blocks }) =>
          blocks?.blocks.some(([, hash]) => error.hashes.includes(hash)),
        );
      return split((entry) => hasHash(entry) || (entry.token !== undefined && error.tokens.includes(entry.token)));
    }
  }
}

/**
 * Clients that were just answered tend to send again at once. Without a wait for them, they and those already waiting
 * would take turns for good, and each insert would last two groups. The wait is never longer than the last group took.
 */
async function gather(waiting: ReadonlySet<Entry>, expected: number, msMax: number): Promise<void> {
  const untilMs = performance.now() + msMax;
  const bytes = () => [...waiting].reduce((sum, { insert }) => sum + insert.data.length, 0);
  const hasRoom = () => waiting.size < Math.min(expected, groupInsertsMax) && bytes() < groupBytesMax;
  for (let quietMs = 0; quietMs < quietMsMax && hasRoom() && performance.now() < untilMs; ) {
    const before = waiting.size;
    await sleep(1);
    quietMs = waiting.size > before ? 0 : quietMs + 1;
  }
}

/** A retry that finds its original in the same group waits for the next, and so learns how the original fared. */
function takeGroup(waiting: Set<Entry>): Entry[] {
  const group: Entry[] = [];
  const tokens = new Set<string | undefined>();
  let bytes = 0;
  for (const entry of waiting) {
    if (group.length >= groupInsertsMax || bytes >= groupBytesMax) break;
    if (entry.token !== undefined && tokens.has(entry.token)) continue;
    tokens.add(entry.token);
    bytes += entry.insert.data.length;
    waiting.delete(entry);
    group.push(entry);
  }
  return group;
}
