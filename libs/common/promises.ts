import { Cancellation } from './cancellation.ts';
import { memoize } from './memo.ts';
import { SignalSlot } from './signal-slot.ts';

/** Like `Promise.all`, but nothing is still at work when it rejects. */
export async function settleAll<T>(promises: readonly Promise<T>[]): Promise<T[]> {
  await Promise.allSettled(promises);
  return Promise.all(promises);
}

/** Stops waiting when the signal aborts. The work itself goes on. */
export function unlessAborted<T>(work: Promise<T>, signal?: AbortSignal): Promise<T> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    const stop = onceAborted(signal, () => reject(signal.reason));
    work.then(resolve, reject).then(stop);
  });
}

/** A signal is slow to take and drop a listener, so it gets just one, which calls these. */
const listenersOf = new SignalSlot<Set<() => void>>();

/** Returns the function that stops listening. */
export function onceAborted(signal: AbortSignal, listener: () => void): () => void {
  if (signal.aborted) {
    listener();
    return () => undefined;
  }
  const listeners =
    signal instanceof Cancellation
      ? signal.callbacks
      : memoize(listenersOf, signal, () => {
          const all = new Set<() => void>();
          signal.addEventListener('abort', () => {
            for (const each of all) each();
          });
          return all;
        });
  const own = () => listener();
  listeners.add(own);
  return () => void listeners.delete(own);
}
