/** One warehouse as one server sees it: a queue in front, and workers behind that may fail at any time. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { Catalog } from '#catalog';
import { log, QueryError, unlessAborted } from '#common';
import { Unreachable } from '#rpc';
import { metrics } from '../metrics.ts';
import { FairQueue } from './fair-queue.ts';
import { byPreference } from './placement.ts';
import type { Apis, Directory, Role, Worker } from './workers.ts';

/** Each server applies these by itself. */
export const warehouseDefaults = { max_concurrent_queries: undefined, max_queued_queries: 10_000 } as const;
const runningPerWorker = 64;

/** How long a statement waits for a warehouse that has no worker, which covers a restart. */
const workerWaitMs = 10_000;
const pollMs = 100;
const suspicionMs = 2000;
/** Faults of one worker's machine or moment. A statement that caused one would cause it anywhere, so tries are few. */
const localFaults = [
  'ABORTED',
  'NOT_ENOUGH_SPACE',
  'S3_ERROR',
  'CANNOT_OPEN_FILE',
  'CANNOT_WRITE_TO_FILE_DESCRIPTOR',
  'STD_EXCEPTION',
];
const localFaultsMax = 2;
/** A statement that kills its worker must not go on to kill them all. */
const failuresMax = 8;

export interface Attempt<R extends Role> {
  /** Among equally busy workers, the same key picks the same one. */
  readonly key: string;
  /** Tried first, busy or not. */
  readonly preferred?: Worker<R>;
  /** False once a failed attempt has used up something that it cannot have again. */
  readonly canRepeat?: () => boolean;
  readonly signal: AbortSignal;
}

function leastBusy<R extends Role>(workers: readonly Worker<R>[], key: string): Worker<R> | undefined {
  return workers.length > 1 ? byPreference(workers, key).sort((a, b) => a.calls - b.calls)[0] : workers[0];
}

export class Warehouse<R extends Role> {
  readonly name: string;
  readonly queue: FairQueue;
  readonly #role: R;
  readonly #directory: Directory;

  constructor(role: R, name: string, directory: Directory, catalog: Catalog) {
    this.name = name;
    this.#role = role;
    this.#directory = directory;
    this.queue = new FairQueue(name, () => {
      const settings = catalog.latest().warehouses.get(name)?.settings ?? {};
      return {
        runningMax: Number(settings.max_concurrent_queries ?? runningPerWorker * Math.max(1, this.workers.length)),
        waitingMax: Number(settings.max_queued_queries ?? warehouseDefaults.max_queued_queries),
      };
    });
  }

  /** Those that are registered and not under suspicion. */
  get workers(): Worker<R>[] {
    const now = performance.now();
    return this.#directory(this.#role, this.name).filter((worker) => worker.suspectUntilMs <= now);
  }

  /** Waits for a place, and returns the function that gives it up. */
  async enter(client: string, signal: AbortSignal): Promise<() => void> {
    const startedMs = performance.now();
    try {
      return await this.queue.enter(client, signal);
    } finally {
      metrics.queueWaitSeconds.observe(performance.now() - startedMs, this.name);
    }
  }

  /** Runs `work` on a worker, and again on another if that one dies, stalls or has a fault of its own. */
  async onWorker<T>(
    { key, preferred, canRepeat = () => true, signal }: Attempt<R>,
    work: (api: Apis[R]) => Promise<T>,
  ): Promise<T> {
    const faulty = new Set<string>();
    let failure: QueryError | undefined;
    let failures = 0;
    let deadlineMs = performance.now() + workerWaitMs;
    for (let worker = preferred; ; worker = undefined) {
      worker ??= leastBusy(
        this.workers.filter(({ name }) => !faulty.has(name)),
        key,
      );
      if (!worker) {
        // A worker that is only under suspicion may yet do better than those that failed.
        if (faulty.size > 0 && this.#directory(this.#role, this.name).every(({ name }) => faulty.has(name)))
          throw failure;
        if (performance.now() > deadlineMs) throw this.#noWorkers(failure);
        await unlessAborted(sleep(pollMs), signal);
        continue;
      }
      worker.calls++;
      try {
        return await work(worker.api);
      } catch (error) {
        if (!(error instanceof QueryError) || signal.aborted) throw error;
        if (error instanceof Unreachable) worker.suspectUntilMs = performance.now() + suspicionMs;
        else if (!localFaults.includes(error.codeName) || faulty.add(worker.name).size > localFaultsMax) throw error;
        if (!canRepeat() || ++failures > failuresMax) throw error;
        deadlineMs = performance.now() + workerWaitMs;
        failure = error;
        metrics.retries.inc({ warehouse: this.name });
        log.info({ warehouse: this.name, worker: worker.name, error: error.message }, 'retrying');
      } finally {
        worker.calls--;
      }
    }
  }

  #noWorkers(cause: QueryError | undefined): QueryError {
    const { name } = this;
    const advice = cause?.message ?? `Start one with: cubehouse ${this.#role}-worker --warehouse ${name}`;
    return new QueryError(
      'ALL_CONNECTION_TRIES_FAILED',
      `The warehouse ${name} has no ${this.#role} worker. ${advice}`,
    );
  }
}
