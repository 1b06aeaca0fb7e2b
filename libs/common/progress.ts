/** How far a running statement has got. Its signal goes wherever its work does, so the signal carries this too. */
import { SignalSlot } from './signal-slot.ts';

export interface ReadCounts {
  readonly rows: number;
  readonly bytes: number;
  /** An estimate of `rows` at the end. */
  readonly rowsToRead: number;
}

export class Progress {
  readonly #counts = new Map<object, ReadCounts>();

  /** Replaces what the same piece of work reported before. */
  report(work: object, counts: ReadCounts): void {
    this.#counts.set(work, counts);
  }

  get total(): ReadCounts {
    const sum = (name: keyof ReadCounts) => [...this.#counts.values()].reduce((all, one) => all + one[name], 0);
    return { rows: sum('rows'), bytes: sum('bytes'), rowsToRead: sum('rowsToRead') };
  }
}

const watched = new SignalSlot<Progress>();

/** Work that is given this signal reports to `progress`. */
export function withProgress(signal: AbortSignal, progress: Progress | undefined): AbortSignal {
  if (progress) watched.set(signal, progress);
  return signal;
}

export const progressOf = (signal: AbortSignal | undefined) => signal && watched.get(signal);
