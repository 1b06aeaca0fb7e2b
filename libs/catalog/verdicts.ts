import type { RecordVerdict } from './checkpoint.ts';
import type { Verdict } from './state.ts';

export const verdictsKeptMax = 2048;

/** What the mirror has seen of one record that this process is sending. */
export interface Sighting {
  /** Absent until it is seen. */
  verdict?: Verdict;
  /** The mirror skipped records whose ids are no longer known, so not seeing it proves nothing. */
  mayBeMissed?: true;
}

/** Remembers what became of the last records, and tells their senders. */
export class Verdicts {
  readonly #awaited = new Map<string, Sighting>();
  #recent: RecordVerdict[] = [];

  /** Watches for the record `id` while `send` runs. */
  async during<T>(id: string, send: (sighting: Readonly<Sighting>) => Promise<T>): Promise<T> {
    const sighting: Sighting = {};
    this.#awaited.set(id, sighting);
    try {
      return await send(sighting);
    } finally {
      this.#awaited.delete(id);
    }
  }

  add(id: string, verdict: Verdict): void {
    const sighting = this.#awaited.get(id);
    if (sighting) sighting.verdict = verdict;
    if (this.#recent.push([id, verdict]) > 2 * verdictsKeptMax) this.#recent = this.recent();
  }

  /** The mirror jumped over `records` records to a checkpoint, which holds `verdicts`. */
  skip(records: number, verdicts: readonly RecordVerdict[]): void {
    this.#recent = [];
    for (const [id, verdict] of verdicts) this.add(id, verdict);
    if (records > verdicts.length) for (const sighting of this.#awaited.values()) sighting.mayBeMissed = true;
  }

  recent(): RecordVerdict[] {
    return this.#recent.slice(-verdictsKeptMax);
  }
}
