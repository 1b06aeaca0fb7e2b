import type { Part, Table, TableSchema } from '#catalog';
import { log, rowsIn } from '#common';
import { allTables } from '#planner';
import type { Services } from '../context.ts';
import { interestsIn, sparingCubes } from '../cubes/build/sparing-merges.ts';
import { metrics } from '../metrics.ts';
import { Overtaken, sizeOf } from '../writes/commit.ts';
import { isLocked } from '../writes/locks.ts';
import { expiryOf, merge, partitionsOf } from '../writes/merge.ts';
import { isStopped } from '../writes/switches.ts';
import { attemptAfter, type Failure, failureAfter, mayRetry } from './backoff.ts';
import { chooseMerge } from './merge-policy.ts';

export interface MergeOptions {
  /** How many run at a time. */
  readonly merges: number;
  readonly mergeWarehouse?: string;
}

const stoppedRecheckMs = 1000;

/** Starts the merges that the catalog calls for. It keeps nothing that another server could not work out again. */
export class Merger {
  readonly #services: Services;
  readonly #options: MergeOptions;
  readonly #busy = new Set<string>();
  readonly #running = new Set<Promise<void>>();
  /** For versions of tables in which there was nothing to merge, when something will have expired. */
  readonly #settledUntilMs = new WeakMap<Table, number>();
  readonly #failing = new Map<string, Failure>();
  readonly #stoppedUntilMs = new WeakMap<TableSchema, number>();

  constructor(services: Services, options: MergeOptions) {
    this.#services = services;
    this.#options = options;
  }

  startDue(signal: AbortSignal): void {
    const { catalog } = this.#services;
    const nowMs = Date.now();
    const unsettled = allTables(catalog.latest()).filter(
      (table) =>
        (this.#settledUntilMs.get(table) ?? 0) <= nowMs &&
        (this.#stoppedUntilMs.get(table.schema) ?? 0) <= performance.now() &&
        mayRetry(this.#failing.get(table.id)) &&
        !table.isDetached &&
        table.schema.kind !== 'cube' &&
        !isLocked(catalog, 'altering', table),
    );
    for (const table of unsettled.sort((a, b) => b.parts.length - a.parts.length)) {
      const wasIdle = this.#running.size === 0;
      let isSettled = wasIdle;
      const interests = interestsIn(table, catalog);
      for (const parts of partitionsOf(table).values()) {
        if (this.#running.size >= this.#options.merges) return;
        const isBusy = (part: Part) => this.#busy.has(part.id);
        const expired = parts.find((part) => expiryOf(part, table) <= nowMs && !isBusy(part));
        const wanted = chooseMerge(parts, isBusy);
        const chosen = (wanted && sparingCubes(wanted, parts, isBusy, { interests, nowMs })) ?? (expired && [expired]);
        if (chosen) this.#start(table, chosen, signal);
        isSettled &&= !wanted && !chosen;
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
    const { catalog, warehouses, jobs } = this.#services;
    const about = { table: `${table.database}.${table.name}`, parts: parts.length };
    try {
      const isForTtl = parts.length === 1;
      if (
        (await isStopped(catalog, 'merges', table)) ||
        (isForTtl && (await isStopped(catalog, 'ttl-merges', table)))
      ) {
        return void this.#stoppedUntilMs.set(table.schema, performance.now() + stoppedRecheckMs);
      }
      const description = `merge ${parts.length} parts of partition ${parts[0]?.partitionId}`;
      const attempt = attemptAfter(this.#failing.get(table.id));
      await jobs.run({ kind: 'merge', table, description, steps: 1, ...attempt }, signal, async ({ info, signal }) => {
        const warehouse = warehouses.choose('write', this.#options.mergeWarehouse);
        const unpin = await catalog.pin(catalog.latest());
        const job = { warehouse, table, parts, client: 'merges', signal };
        const { rows, bytes } = sizeOf(await merge(this.#services, job).finally(unpin));
        Object.assign(info, { stepsDone: 1, readRows: rowsIn(parts), writtenRows: rows, writtenBytes: bytes });
      });
      this.#failing.delete(table.id);
      metrics.merges.inc({ outcome: 'ok' });
      log.info(about, 'merged');
    } catch (error) {
      if (error instanceof Overtaken || signal.aborted) return;
      this.#failing.set(table.id, failureAfter(this.#failing.get(table.id), error));
      metrics.merges.inc({ outcome: 'error' });
      log.warn({ ...about, error: (error as Error).message }, 'merge postponed');
    }
  }
}
