/** Something that a statement's signal carries. A weak map would do, but is slow to take a new key for each statement. */
export class SignalSlot<T> {
  readonly #name = Symbol();

  get(signal: AbortSignal): T | undefined {
    return (signal as AbortSignal & Record<symbol, T>)[this.#name];
  }

  set(signal: AbortSignal, value: T): void {
    (signal as AbortSignal & Record<symbol, T>)[this.#name] = value;
  }
}
