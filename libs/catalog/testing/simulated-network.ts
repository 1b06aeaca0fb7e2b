import type { randomOf } from '../../../tests/support/random.ts';
import { pause } from '../repeat.ts';

export type Random = ReturnType<typeof randomOf>;

/** One process's way to etcd and to the store. It runs on the test's clock. */
export class Link {
  /** Of the calls, how many fail or stall. */
  faultPercent = 0;
  #pausedUntilMs = 0;
  #cutUntilMs = 0;
  #isDead = false;
  readonly #random: Random;

  constructor(random: Random) {
    this.#random = random;
  }

  /** Like SIGSTOP: nothing leaves the process or reaches it. */
  suspend(ms: number): void {
    this.#pausedUntilMs = Date.now() + ms;
  }

  /** Every call fails, though some still land. */
  cut(ms: number): void {
    this.#cutUntilMs = Date.now() + ms;
  }

  /** Like `kill -9`. What was already sent may still land. */
  kill(): void {
    this.#isDead = true;
  }

  isFaulty(): boolean {
    return Date.now() < this.#cutUntilMs || this.#random.chance(this.faultPercent);
  }

  /** One way through the network. */
  async travel(): Promise<void> {
    await pause(1 + this.#random.below(this.isFaulty() ? 600 : 20));
    while (Date.now() < this.#pausedUntilMs) await pause(this.#pausedUntilMs - Date.now());
    if (this.#isDead) await new Promise(() => {});
  }

  /** Loses the request or the reply, or reports a failure and delivers the request later. */
  async call<T>(serve: () => T): Promise<T> {
    await this.travel();
    if (this.isFaulty()) {
      const late = () =>
        setTimeout(
          () =>
            Promise.resolve()
              .then(serve)
              .catch(() => {}),
          this.#random.below(4000),
        );
      this.#random.oneOf<unknown>(() => {}, serve, late);
      await this.travel();
      throw new InjectedFault();
    }
    const reply = serve();
    await this.travel();
    return reply;
  }
}

export class InjectedFault extends Error {}
