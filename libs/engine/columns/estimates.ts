/** What it will take to load the rest of some columns, in time and in memory. */
import { LRUCache } from 'lru-cache';
import { rowsIn } from '#common';
import type { ScalarType } from '#kernel';
import type { Slice } from '#parts';
import type { Series } from './cache.ts';
import { vectorBytes } from './vector.ts';

type Slices = readonly Pick<Slice, 'key' | 'rows'>[];

/** Of one core. */
const loadMsPerRow = { number: 14e-6, string: 120e-6 };
/** Loading a row costs less than the kernel takes to scan this many. */
const scannedPerLoaded = 8;

/** Whether the kernel sends a string for each row. */
export const isPlainString = ({ family, lowCardinality }: ScalarType) => family === 'string' && !lowCardinality;

const missingRows = (series: Series, slices: Slices) => rowsIn(slices.filter(({ key }) => !series.pieces.has(key)));

/** Nothing if so little is missing that the kernel's scan of it all would cost more. */
export function loadCostMs(series: Series, slices: Slices): number {
  const rows = missingRows(series, slices);
  if (rows * scannedPerLoaded <= rowsIn(slices)) return 0;
  return rows * loadMsPerRow[isPlainString(series.type) ? 'string' : 'number'];
}

/** A function is computed for each distinct string, unless these are many and at least half as many as the rows. */
export const areVaried = (strings: number, rows: number) => strings > Math.max(1 << 18, rows / 2);

/** Fewer rows count as this many. A size that is too large keeps the column out, so nothing would correct it. */
const sampleRowsMin = 1 << 16;

interface Size {
  /** For each row. */
  readonly valueBytes: number;
  readonly stringBytes: number;
  readonly isVaried: boolean;
}

/** They outlive their series, so that a column that proved too large is not tried again. */
export class Sizes {
  readonly #sizes = new LRUCache<string, Size>({ max: 10_000, ttl: 3_600_000 });
  /** A dictionary keeps the strings of pieces that were evicted. */
  readonly #mostRows = new WeakMap<Series, number>();

  learn(series: Series): void {
    const { key, pieces, dictionary } = series;
    const vectors = [...pieces.values()].map(({ values }) => values);
    if (vectors.length === 0) return;
    const rows = Math.max(rowsIn(vectors), sampleRowsMin);
    const codedRows = Math.max(rows, this.#mostRows.get(series) ?? 0);
    this.#mostRows.set(series, codedRows);
    this.#sizes.set(key, {
      valueBytes: vectors.reduce((sum, vector) => sum + vectorBytes(vector), 0) / rows,
      stringBytes: (dictionary?.bytes ?? 0) / codedRows,
      isVaried: areVaried(dictionary?.size ?? 0, codedRows),
    });
  }

  /** Undefined until some of it has been loaded. */
  isVaried(key: string): boolean | undefined {
    return this.#sizes.get(key)?.isVaried;
  }

  /** A column that was never seen is given the least that it could take. */
  missingBytes(series: Series, slices: Slices): number {
    const { valueBytes = 1, stringBytes = 0 } = this.#sizes.get(series.key) ?? {};
    // A dictionary that is there already has many of the strings to come.
    return missingRows(series, slices) * (valueBytes + stringBytes / (series.pieces.size > 0 ? 2 : 1));
  }
}
