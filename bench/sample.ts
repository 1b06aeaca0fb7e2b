import { randomOf } from '../tests/support/random.ts';

const keptMax = 200;

/** An even sample of the answers of a run, however many there turn out to be. */
export class Sample<T> {
  readonly kept: T[] = [];
  readonly #random = randomOf(1);
  #seen = 0;

  offer(answer: T): void {
    const place = this.#seen < keptMax ? this.#seen : this.#random.below(this.#seen + 1);
    this.#seen++;
    if (place < keptMax) this.kept[place] = answer;
  }
}
