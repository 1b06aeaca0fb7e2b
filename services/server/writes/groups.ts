/**
 * Group commit. While one group of small inserts is being written, the next gathers. So a lone insert never waits,
 * and many clients make few parts and few commits. Each is answered only once its group is durable.
 */
import type { Table } from '#catalog';
import { memoize, onceAborted, present } from '#common';
import { tableScan } from '#parts';
import type { SmallInsert } from '#planner';
import { withQueryId } from '#rpc';
import type { Warehouse } from '../compute/warehouse.ts';
import { done, type Outcome, type Storage } from '../context.ts';
import { commitAppends } from './append.ts';
import { Duplicate, Expired } from './commit.ts';
import { write } from './write.ts';

/** An insert of more than this is written by itself, as a stream. */
export const smallInsertBytesMax = 1 << 20;
const groupInsertsMax = 256;
const groupBytesMax = 16 << 20;
const expiriesMax = 2;

export interface GroupedInsert {
  readonly table: Table;
  readonly warehouse: Warehouse<'write'>;
  readonly insert: SmallInsert;
  readonly token?: string;
  readonly queryId: string;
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

  /** The signal withdraws an insert that still waits. One whose group has left takes the group's outcome. */
  add(given: GroupedInsert, signal: AbortSignal): Promise<Outcome> {
    const { table, warehouse, insert } = given;
    const key = JSON.stringify([table.id, table.schemaVersion, warehouse.name, insert.columns]);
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
      const group = takeGroup(waiting);
      await this.#store(group).catch((error) => {
        for (const entry of group) entry.reject(error);
      });
    }
    this.#waiting.delete(key);
  }

  async #store(group: readonly Entry[]): Promise<void> {
    const storage = this.#storage;
    const { table, warehouse } = present(group[0]);
    const signal = withQueryId(
      new AbortController().signal,
      group
        .slice(0, 8)
        .map(({ queryId }) => queryId)
        .join(),
    );
    let entries = group;
    const acknowledge = (isStored: (token: string) => boolean) => {
      for (const entry of entries) if (entry.token !== undefined && isStored(entry.token)) entry.resolve(done);
      entries = entries.filter(({ token }) => token === undefined || !isStored(token));
    };
    acknowledge((token) => storage.catalog.hasToken(table.id, token));

    for (let expiries = 0; entries.length > 0; ) {
      const inserts = entries.map(({ insert }) => insert);
      const target = { warehouse, table: tableScan(table, []), client: table.id, signal };
      const { parts, outcomes } = await write(storage, target, (worker, to) => worker.insertGroup(to, inserts, signal));
      const rowsOf = new Map(entries.map((entry, index) => [entry, present(outcomes[index])]));
      for (const [entry, outcome] of rowsOf) if (typeof outcome !== 'number') entry.reject(outcome);
      entries = entries.filter((entry) => typeof rowsOf.get(entry) === 'number');
      try {
        const tokens = entries.flatMap(({ token }) => token ?? []);
        const version = await commitAppends(storage, [{ table, parts, tokens }]);
        for (const entry of entries) {
          entry.resolve({
            kind: 'done',
            version,
            written: { rows: Number(rowsOf.get(entry)), bytes: entry.insert.data.length },
          });
        }
        return;
      } catch (error) {
        // The duplicates' rows are mixed into the parts, so the others are written again.
        if (error instanceof Duplicate) acknowledge((token) => error.tokens.includes(token));
        else if (!(error instanceof Expired) || ++expiries > expiriesMax) throw error;
      }
    }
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
