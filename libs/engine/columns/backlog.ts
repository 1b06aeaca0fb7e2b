/**
 * Decides who pays for bringing things into memory. A query waits only for what is cheap. Otherwise the kernel answers
 * it, and the work is done once no query runs. If the query comes again before that, it waits: a client that never
 * pauses would else stay on the kernel for ever.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import { log, memoize, onceAborted } from '#common';
import { Declined, decline } from '#planner';

/** Work that a query needs done before it can run, and that later queries profit from. */
export interface Chore {
  /** The same for each query that needs the same. */
  readonly key: string;
  /** A rough guess. */
  readonly costMs: number;
  /** Whether it has room without evicting what was used after this time. */
  fits(sparedSinceMs: number): boolean;
  /**
   * Does it in the background. It awaits `pause` between its steps, holding nothing that a query might wait for.
   * Without it, the work is left to the query that comes again.
   */
  run?(pause: () => Promise<void>, sparedSinceMs: number): Promise<unknown>;
}

/** What the kernel has spent on a query that we turned away. */
interface Refusal {
  spentMs: number;
}

/** A query that comes again waits for this much work. For more, the kernel must have spent `rentShare` of it. */
const repeatWaitMsMax = 5000;
/** Also the most that we add to the kernel's time by loads that evict columns still in use. */
const rentShare = 0.2;
/** A column that no query has read for this long makes room for any other. */
const staleMs = 30_000;
/** Longer than a client takes to send its next query. */
const quietMs = 25;
/** A server that is never quiet still takes a step this often. */
const pauseMsMax = 2000;

export const noRoom = 'its columns have no room beside those in use';

export class Backlog {
  readonly #waitMsMax: number;
  readonly #refusals = new LRUCache<string, Refusal>({ max: 10_000, ttl: 600_000 });
  readonly #repeats = new WeakMap<AbortSignal, Refusal>();
  readonly #refused = new WeakSet<AbortSignal>();
  readonly #pending = new Set<string>();
  readonly #inTurn = pLimit(1);
  /** Counted only while chores are pending. */
  #running = 0;
  #lastEndedMs = 0;

  /** Any query waits for work of up to `waitMsMax`. */
  constructor(waitMsMax: number) {
    this.#waitMsMax = waitMsMax;
  }

  /** The number of chores that wait or run. */
  get size(): number {
    return this.#pending.size;
  }

  /** Whether the query was turned away before. */
  isRepeat(signal: AbortSignal): boolean {
    return this.#repeats.has(signal);
  }

  /** To be told of each query, even if it needs nothing done. `signal` must abort once the query is over. */
  notice(key: string, signal: AbortSignal): void {
    if (this.#pending.size > 0) this.#watch(signal);
    const refusal = this.#refusals.get(key);
    if (!refusal || this.#repeats.has(signal)) return;
    this.#repeats.set(signal, refusal);
    onceAborted(signal, () => this.#refused.has(signal) || this.#refusals.delete(key));
  }

  /**
   * Declines, unless the query should do the chores itself. It must then not evict what was used after the time that
   * this returns.
   */
  admit(chores: readonly Chore[], signal: AbortSignal): number {
    const costMs = chores.reduce((sum, chore) => sum + chore.costMs, 0);
    if (costMs <= this.#waitMsMax) return Number.POSITIVE_INFINITY;
    for (const { key } of chores) this.notice(key, signal);
    const spentMs = this.#repeats.get(signal)?.spentMs;
    const askedMs = performance.now();
    const isPaidFor = spentMs !== undefined && costMs <= rentShare * spentMs;
    const sparedSinceMs = isPaidFor ? askedMs : askedMs - staleMs;
    const fit = chores.every((chore) => chore.fits(sparedSinceMs));
    if (fit && spentMs !== undefined && costMs <= Math.max(repeatWaitMsMax, spentMs / rentShare)) return sparedSinceMs;

    this.#refused.add(signal);
    this.#watch(signal);
    onceAborted(signal, () => {
      for (const chore of chores) {
        memoize(this.#refusals, chore.key, () => ({ spentMs: 0 })).spentMs += performance.now() - askedMs;
        if (fit) this.#schedule(chore, sparedSinceMs);
      }
    });
    return decline(fit ? 'its columns are not in memory yet' : noRoom);
  }

  #watch(signal: AbortSignal): void {
    this.#running++;
    onceAborted(signal, () => {
      this.#running--;
      this.#lastEndedMs = performance.now();
    });
  }

  #schedule({ key, run }: Chore, sparedSinceMs: number): void {
    if (!run || this.#pending.has(key)) return;
    this.#pending.add(key);
    this.#inTurn(() => this.#pause().then(() => run(this.#pause, sparedSinceMs)))
      .catch((error) => error instanceof Declined || log.warn(error))
      .finally(() => this.#pending.delete(key));
  }

  readonly #pause = async (): Promise<void> => {
    const isQuiet = () => this.#running === 0 && performance.now() - this.#lastEndedMs >= quietMs;
    for (let pausedMs = 0; pausedMs < pauseMsMax && !isQuiet(); pausedMs += quietMs)
      await sleep(quietMs, undefined, { ref: false });
  };
}
