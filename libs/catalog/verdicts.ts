import type { Verdict } from './checkpoint.ts';
import type { Version } from './model.ts';

export const verdictsKeptMax = 2048;

/** What the mirror has seen of one record that this process is sending. */
export interface Sighting {
  /** Null if it changed no snapshot. Absent until it is seen. */
  version?: Version | null;
  /** The mirror skipped records whose ids are no longer known, so not seeing it proves nothing. */
  mayBeMissed?: true;
}

/** Remembers what became of the last records, and tells their senders. */
export class Verdicts {
  readonly #awaited = new Map<string, Sighting>();
  #recent: Verdict[] = [];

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

  add(id: string, version: Version | null): void {
    const sighting = this.#awaited.get(id);
    if (sighting) sighting.version = version;
    if (this.#recent.push([id, version]) > 2 * verdictsKeptMax) this.#recent = this.recent();
  }

  /** The mirror jumped over `records` records to a checkpoint, which holds `verdicts`. */
  skip(records: number, verdicts: readonly Verdict[]): void {
    this.#recent = [];
    for (const [id, version] of verdicts) this.add(id, version);
    if (records > verdicts.length) for (const sighting of this.#awaited.values()) sighting.mayBeMissed = true;
  }

  recent(): Verdict[] {
    return this.#recent.slice(-verdictsKeptMax);
  }
}
