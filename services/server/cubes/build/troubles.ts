/** What has gone wrong with one cube's builds, and which syncs that ends. */
import { LRUCache } from 'lru-cache';
import type { ErrorJson, QueryError } from '#common';
import { type Failure, failureAfter } from '../../background/backoff.ts';
import { Cancelled } from '../../background/jobs.ts';
import type { OverBudget } from './commit-pieces.ts';
import type { Sync } from './sync-claims.ts';

export interface TroubleReport {
  readonly error?: string;
  readonly overBudget?: string;
  /** By the name of the claim. */
  readonly failedSyncs: Readonly<Record<string, ErrorJson>>;
}

const failuresMax = 1000;

export class Troubles {
  /** Set while the budget has no room for a leaf. */
  full?: OverBudget;
  /** By what failed. */
  readonly #failures = new LRUCache<string, Failure>({ max: failuresMax });
  /** By name, each with the error that ends it. */
  #syncs = new Map<string, QueryError | undefined>();

  get report(): TroubleReport {
    const failed = [...this.#syncs].flatMap(([name, error]) => (error ? [[name, error.toJSON()] as const] : []));
    const [latest] = this.#failures.values();
    return {
      error: latest?.error.message,
      overBudget: this.full?.message,
      failedSyncs: Object.fromEntries(failed),
    };
  }

  get hasFailures(): boolean {
    return this.#failures.size > 0;
  }

  failureOf(key: string): Failure | undefined {
    return this.#failures.peek(key);
  }

  /** `syncs` are those that the attempt was made for. One that came later gets its own, unless a user has cancelled. */
  fail(key: string, error: unknown, syncs: readonly Sync[]): void {
    const failure = failureAfter(this.failureOf(key), error);
    this.endSyncs(
      error instanceof Cancelled ? [...this.#syncs.keys()].map((name) => ({ name })) : syncs,
      failure.error,
    );
    const isAwaited = [...this.#syncs.values()].includes(undefined);
    this.#failures.set(key, isAwaited ? { ...failure, retryMs: 0 } : failure);
  }

  endSyncs(syncs: readonly Pick<Sync, 'name'>[], error: QueryError): void {
    for (const { name } of syncs) if (this.#syncs.has(name)) this.#syncs.set(name, error);
  }

  forget(isOver: (key: string) => boolean): void {
    for (const key of [...this.#failures.keys()].filter(isOver)) this.#failures.delete(key);
  }

  /** Whatever has failed may be tried again at once. */
  resume(): void {
    for (const [key, failure] of [...this.#failures.rentries()] as [string, Failure][])
      this.#failures.set(key, { ...failure, retryMs: 0 });
    this.full = undefined;
  }

  /** Returns those that no failure has ended. A new one gets a fresh attempt. */
  waitingOf(syncs: readonly Sync[]): Sync[] {
    if (syncs.some(({ name }) => !this.#syncs.has(name))) this.resume();
    this.#syncs = new Map(syncs.map(({ name }) => [name, this.#syncs.get(name)]));
    return syncs.filter(({ name }) => !this.#syncs.get(name));
  }
}
