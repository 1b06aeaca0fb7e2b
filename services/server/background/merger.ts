import type { Part, Table } from '#catalog';
import { log } from '#common';
import { allTables } from '#planner';
import type { Storage } from '../context.ts';
import { metrics } from '../metrics.ts';
import { Overtaken } from '../writes/commit.ts';
import { isLocked } from '../writes/locks.ts';
import { expiryOf, merge, partitionsOf } from '../writes/merge.ts';
import { isStopped } from '../writes/switches.ts';
import { chooseMerge } from './merge-policy.ts';

export interface MergeOptions {
  /** How many run at a time. */
  readonly merges: number;
  readonly mergeWarehouse?: string;
}

const retryMs = { first: 1000, max: 300_000 };

/** Starts the merges that the catalog calls for. It keeps nothing that another server could not work out again. */
export class Merger {
  readonly #storage: Storage;
  readonly #options: MergeOptions;
  readonly #busy = new Set<string>();
  readonly #running = new Set<Promise<void>>();
  /** For versions of tables in which there was nothing to merge, when something will have expired. */
  readonly #settledUntilMs = new WeakMap<Table, number>();
  readonly #failing = new Map<string, { untilMs: number; delayMs: number }>();

  constructor(storage: Storage, options: MergeOptions) {
    this.#storage = storage;
    this.#options = options;
  }

  startDue(signal: AbortSignal): void {
    const { catalog } = this.#storage;
    const nowMs = Date.now();
    const unsettled = allTables(catalog.latest()).filter(
      (table) =>
        (this.#settledUntilMs.get(table) ?? 0) <= nowMs &&
        (this.#failing.get(table.id)?.untilMs ?? 0) <= performance.now() &&
        !table.isDetached &&
        table.schema.kind !== 'cube' &&
        !isLocked(catalog, 'altering', table),
    );
    for (const table of unsettled.sort((a, b) => b.parts.length - a.parts.length)) {
      const wasIdle = this.#running.size === 0;
      let isSettled = wasIdle;
      for (const parts of partitionsOf(table).values()) {
        if (this.#running.size >= this.#options.merges) return;
        const isBusy = (part: Part) => this.#busy.has(part.id);
        const expired = parts.find((part) => expiryOf(part, table) <= nowMs && !isBusy(part));
        const chosen = chooseMerge(parts, isBusy) ?? (expired && [expired]);
        if (chosen) this.#start(table, chosen, signal);
        isSettled &&= !chosen;
      }
      const soonest = (timeMs: number, part: Part) => Math.min(timeMs, expiryOf(part, table));
      if (isSettled) this.#settledUntilMs.set(table, table.parts.reduce(soonest, Number.POSITIVE_INFINITY));
    }
  }

  async idle(): Promise<void> {
    await Promise.all(this.#running);
  }

  #start(table: Table, parts: readonly Part[], signal: AbortSignal): void {
    for (const { id } of parts) this.#busy.add(id);
    const job = this.#merge(table, parts, signal).finally(() => {
      for (const { id } of parts) this.#busy.delete(id);
      this.#running.delete(job);
    });
    this.#running.add(job);
  }

  async #merge(table: Table, parts: readonly Part[], signal: AbortSignal): Promise<void> {
    const { catalog, warehouses } = this.#storage;
    const about = { table: `${table.database}.${table.name}`, parts: parts.length };
    try {
      const isForTtl = parts.length === 1;
      if (
        (await isStopped(catalog, 'merges', table)) ||
        (isForTtl && (await isStopped(catalog, 'ttl-merges', table)))
      ) {
        return void this.#failing.set(table.id, { delayMs: retryMs.first, untilMs: performance.now() + retryMs.first });
      }
      const warehouse = warehouses.choose('write', this.#options.mergeWarehouse);
      const unpin = await catalog.pin(catalog.latest());
      await merge(this.#storage, { warehouse, table, parts, client: 'merges', signal }).finally(unpin);
      this.#failing.delete(table.id);
      metrics.merges.inc({ outcome: 'ok' });
      log.info(about, 'merged');
    } catch (error) {
      if (error instanceof Overtaken || signal.aborted) return;
      const delayMs = Math.min(2 * (this.#failing.get(table.id)?.delayMs ?? retryMs.first / 2), retryMs.max);
      this.#failing.set(table.id, { delayMs, untilMs: performance.now() + delayMs });
      metrics.merges.inc({ outcome: 'error' });
      log.warn({ ...about, error: (error as Error).message }, 'merge postponed');
    }
  }
}
