import type { ReadCounts } from '#common';
import type { ReadStatistics } from '#planner';
import { progressPacket } from '#wire';

/** A Progress packet holds only what is new since the one before. */
export class ProgressPackets {
  readonly #revision: number;
  readonly #sent = { rows: 0, bytes: 0, rowsToRead: 0 };
  #sentNs = process.hrtime.bigint();

  constructor(revision: number) {
    this.#revision = revision;
  }

  upTo(total: ReadCounts, written = { rows: 0, bytes: 0 }): Uint8Array {
    const added = (name: keyof ReadCounts) => {
      const step = Math.max(0, total[name] - this.#sent[name]);
      this.#sent[name] += step;
      return step;
    };
    const elapsed = process.hrtime.bigint() - this.#sentNs;
    this.#sentNs += elapsed;
    return progressPacket(this.#revision, {
      rows: added('rows'),
      bytes: added('bytes'),
      rowsToRead: added('rowsToRead'),
      rowsWritten: written.rows,
      bytesWritten: written.bytes,
      elapsedNs: Number(elapsed),
    });
  }

  atEnd({ rowsRead, bytesRead }: ReadStatistics, written?: { rows: number; bytes: number }): Uint8Array {
    return this.upTo({ rows: rowsRead, bytes: bytesRead, rowsToRead: rowsRead }, written);
  }
}
