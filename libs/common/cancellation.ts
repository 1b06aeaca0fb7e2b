/**
 * An abort signal and its controller in one. Making and aborting Node's own takes a tenth of a small query's time. Node
 * accepts this wherever it takes a signal, except in `AbortSignal.any`: use `eitherSignal`.
 */
export class Cancellation extends EventTarget implements Pick<AbortSignal, 'aborted' | 'reason' | 'throwIfAborted'> {
  aborted = false;
  reason: unknown;
  /** Those of `onceAborted`, which need no event. */
  readonly callbacks = new Set<() => void>();
  #hasListeners = false;

  get signal(): AbortSignal {
    return this as object as AbortSignal;
  }

  abort(reason: unknown): void {
    if (this.aborted) return;
    this.aborted = true;
    this.reason = reason;
    for (const callback of this.callbacks) callback();
    if (this.#hasListeners) this.dispatchEvent(new Event('abort'));
  }

  throwIfAborted(): void {
    if (this.aborted) throw this.reason;
  }

  override addEventListener(...args: Parameters<EventTarget['addEventListener']>): void {
    this.#hasListeners = true;
    super.addEventListener(...args);
  }
}

/** Aborts with the first of the two. */
export function eitherSignal(given: AbortSignal, own: AbortSignal): AbortSignal {
  // Node collects a timeout's signal that nothing listens to, and it then never aborts.
  own.addEventListener('abort', () => undefined, { once: true });
  if (!(given instanceof Cancellation)) return AbortSignal.any([given, own]);
  const controller = new AbortController();
  if (given.aborted) controller.abort(given.reason);
  else given.callbacks.add(() => controller.abort(given.reason));
  return AbortSignal.any([controller.signal, own]);
}
