/**
 * A server sends the same scan with query after query. After the second time it sends only a name, which saves the
 * schema and the list of parts, and gives the worker the same object, by which it knows what it has prepared.
 */
import { randomUUID } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { memoize } from '#common';
import type { TableScan } from '#parts';

/** With both, the worker keeps the scan under the name. */
export interface SentScan {
  readonly name?: string;
  readonly scan?: TableScan;
}

const keptBytesMax = 64 << 20;
const overheadBytes = 16_384;

/** What one server has sent to one worker. */
export class SentScans {
  readonly #known = new WeakMap<TableScan, { name?: string; isKept: boolean }>();

  describe(scan: TableScan): SentScan {
    const known = this.#known.get(scan);
    if (!known) {
      this.#known.set(scan, { isKept: false });
      return { scan };
    }
    known.name ??= randomUUID();
    return known.isKept ? { name: known.name } : { name: known.name, scan };
  }

  /** Notes whether the worker has those of these scans that have a name. */
  note(scans: readonly TableScan[], sent: readonly SentScan[], areKept: boolean): void {
    for (const [index, scan] of scans.entries()) {
      const known = this.#known.get(scan);
      if (known && sent[index]?.name) known.isKept = areKept;
    }
  }
}

export class KeptScans {
  readonly #scans = new LRUCache<string, TableScan>({
    maxSize: keptBytesMax,
    sizeCalculation: (scan) => overheadBytes + 2 * JSON.stringify(scan).length,
  });

  /** Undefined if it has forgotten one. */
  resolve(sent: readonly SentScan[]): TableScan[] | undefined {
    const scans = sent.map(({ name, scan }) => {
      if (name === undefined) return scan;
      return scan ? memoize(this.#scans, name, () => scan) : this.#scans.get(name);
    });
    return scans.includes(undefined) ? undefined : (scans as TableScan[]);
  }
}
