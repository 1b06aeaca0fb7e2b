import { memoize, QueryError } from '#common';

export interface QueueLimits {
  readonly runningMax: number;
  readonly waitingMax: number;
}

/** Admits statements to one warehouse. Clients take turns, so one with many statements delays another by one. */
export class FairQueue {
  running = 0;
  waiting = 0;
  readonly #name: string;
  readonly #limits: () => QueueLimits;
  /** In the order of their turns. */
  readonly #clients = new Map<string, Set<Waiter>>();

  constructor(name: string, limits: () => QueueLimits) {
    this.#name = name;
    this.#limits = limits;
  }

  /** Resolves with the function that gives the place up. */
  async enter(client: string, signal: AbortSignal): Promise<() => void> {
    signal.throwIfAborted();
    if (this.waiting === 0 && this.running < this.#limits().runningMax) this.running++;
    else await this.#wait(client, signal);
    let isInside = true;
    return () => {
      if (isInside) this.running--;
      isInside = false;
      this.advance();
    };
  }

  #wait(client: string, signal: AbortSignal): Promise<void> {
    const admitted = new Promise<void>((resolve, reject) => {
      const abort = () => waiter.refuse(signal.reason);
      const leave = () => {
        signal.removeEventListener('abort', abort);
        this.#remove(client, waiter);
      };
      const waiter: Waiter = {
        admit: () => {
          leave();
          this.running++;
          resolve();
        },
        refuse: (reason) => {
          leave();
          reject(reason);
        },
      };
      signal.addEventListener('abort', abort);
      memoize(this.#clients, client, () => new Set<Waiter>()).add(waiter);
      this.waiting++;
    });
    this.advance();
    if (this.waiting > this.#limits().waitingMax) this.#shed();
    return admitted;
  }

  /** Call when the limits may have risen. */
  advance(): void {
    for (const [client, waiters] of this.#clients) {
      if (this.running >= this.#limits().runningMax) return;
      const [first] = waiters;
      first?.admit();
      // To the back, where this loop meets it again.
      if (this.#clients.delete(client)) this.#clients.set(client, waiters);
    }
  }

  /** A full queue turns away the newest statement of the client that has the most in it. */
  #shed(): void {
    const longest = [...this.#clients.values()].reduce((a, b) => (b.size >= a.size ? b : a));
    const { runningMax, waitingMax } = this.#limits();
    const message = `Too many queries for the warehouse ${this.#name}: ${runningMax} may run and ${waitingMax} may wait`;
    [...longest].at(-1)?.refuse(new QueryError('TOO_MANY_SIMULTANEOUS_QUERIES', message));
  }

  #remove(client: string, waiter: Waiter): void {
    const waiters = this.#clients.get(client);
    if (waiters?.delete(waiter)) this.waiting--;
    if (waiters?.size === 0) this.#clients.delete(client);
  }
}

interface Waiter {
  admit(): void;
  refuse(reason: unknown): void;
}
