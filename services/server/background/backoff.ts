import { asQueryError, type QueryError } from '#common';
import { Cancelled } from './jobs.ts';

/** Of work that has failed `attempts` times in a row. */
export interface Failure {
  readonly attempts: number;
  readonly error: QueryError;
  /** By `performance.now()`. */
  readonly retryMs: number;
}

const delayMs = { first: 1000, max: 300_000, afterCancel: 60_000 };

export function failureAfter(earlier: Failure | undefined, error: unknown): Failure {
  const attempts = (earlier?.attempts ?? 0) + 1;
  const delay = error instanceof Cancelled ? delayMs.afterCancel : delayMs.first * 2 ** (attempts - 1);
  return { attempts, error: asQueryError(error), retryMs: performance.now() + Math.min(delay, delayMs.max) };
}

export const mayRetry = (failure: Failure | undefined) => (failure?.retryMs ?? 0) <= performance.now();

/** What a job shows of the attempts before it. */
export const attemptAfter = (failure: Failure | undefined) => ({
  attempts: (failure?.attempts ?? 0) + 1,
  error: failure?.error.message,
});
