/** What it will take to load the rest of some columns, in time and in memory. */
import { LRUCache } from 'lru-cache';
import { rowsIn } from '#common';
import type { Slice } from '#parts';
import type { Series } from './cache.ts';
import { vectorBytes } from './vector.ts';

type Slices = readonly Pick<Slice, 'key' | 'rows'>[];

const loadMsPerRow = { number: 4e-6, string: 50e-6 };
/** Loading a row costs less than the kernel takes to scan this many. */
const scannedPerLoaded = 8;

const missingRows = (series: Series, slices: Slices) => rowsIn(slices.filter(({ key }) => !series.pieces.has(key)));

/** Nothing if so little is missing that the kernel's scan of it all would cost more. */
export function loadCostMs(series: Series, slices: Slices): number {
  const rows = missingRows(series, slices);
  const { family, lowCardinality } = series.type;
  if (rows * scannedPerLoaded <= rowsIn(slices)) return 0;
  return rows * loadMsPerRow[family === 'string' && !lowCardinality ? 'string' : 'number'];
}

/** A function is computed for each distinct string, unless these are many and at least half as many as the rows. */
export const areVaried = (strings: number, rows: number) => strings > Math.max(1 << 18, rows / 2);

/** They outlive their series, so that a column that proved too large is not tried again. */
export class Sizes {
  readonly #bytesPerRow = new LRUCache<string, number>({ max: 10_000, ttl: 3_600_000 });
  readonly #varied = new LRUCache<string, boolean>({ max: 10_000, ttl: 3_600_000 });

  learn(series: Series): void {
    const vectors = [...series.pieces.values()].map(({ values }) => values);
    if (vectors.length === 0) return;
    // The later rows bring fewer new strings than the first did.
    const bytes = vectors.reduce((sum, vector) => sum + vectorBytes(vector), (series.dictionary?.bytes ?? 0) / 2);
    this.#bytesPerRow.set(series.key, bytes / rowsIn(vectors));
    if (series.dictionary) this.#varied.set(series.key, areVaried(series.dictionary.size, rowsIn(vectors)));
  }

  /** Undefined until some of it has been loaded. */
  isVaried(key: string): boolean | undefined {
    return this.#varied.get(key);
  }

  /** A column that was never seen is given the least that it could take. */
  missingBytes(series: Series, slices: Slices): number {
    return missingRows(series, slices) * (this.#bytesPerRow.get(series.key) ?? 1);
  }
}
