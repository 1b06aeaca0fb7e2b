/**
 * Making and dropping staging tables costs more than a small insert does. So the next small insert takes over those of
 * the last, with their parts still in them.
 */
import { LRUCache } from 'lru-cache';
import type { NewPart } from '#catalog';
import type { KernelProcess } from '#kernel';
import { printQuery } from '#sql';
import { type Blueprint, StagingTables } from './staging-tables.ts';

/** Each use makes the next a little slower, and keeps its rows on the disk. */
const usesMax = 32;
const bytesMax = 16 << 20;
const idleMsMax = 10_000;

export interface Loan {
  readonly tables: StagingTables;
  /** After a write that succeeded, and made these parts. */
  giveBack(parts: readonly NewPart[]): void;
}

interface Warm {
  readonly tables: StagingTables;
  readonly uses: number;
  readonly bytes: number;
}

export class WarmTables {
  readonly #idle = new LRUCache<string, Warm>({
    max: 100,
    ttl: idleMsMax,
    ttlAutopurge: true,
    dispose: ({ tables }, _, reason) => reason !== 'delete' && tables.drop(),
  });

  async borrow(process: KernelProcess, blueprint: Blueprint): Promise<Loan> {
    const { tables: scans, views, localize } = blueprint;
    const key = JSON.stringify({
      ...blueprint,
      tables: scans.map(({ id, name, schema }) => [id, name, schema.definition]),
      views: views.map((view) => ({ ...view, query: localize(printQuery(view.query)) })),
    });
    const idle = this.#idle.get(key);
    if (idle) this.#idle.delete(key);
    const { tables, ...used } =
      idle?.tables.process === process
        ? idle
        : { tables: await StagingTables.create(process, blueprint), uses: 0, bytes: 0 };
    const giveBack = (parts: readonly NewPart[]) => {
      const [uses, bytes] = [used.uses + 1, parts.reduce((sum, part) => sum + part.objectBytes, used.bytes)];
      if (uses < usesMax && bytes < bytesMax) this.#idle.set(key, { tables, uses, bytes });
      else tables.drop();
    };
    return { tables, giveBack };
  }
}
