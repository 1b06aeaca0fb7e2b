import type { Part } from '#catalog';
import { memoize } from '#common';

/** Consecutive rows of a part: the unit in which it is shared among workers, and held in memory. */
export interface Slice {
  readonly key: string;
  readonly part: Part;
  readonly index: number;
  readonly start: number;
  readonly rows: number;
}

/** A little more than an insert puts in one part. */
export const sliceRowsMax = 5 << 18;
/** A multiple of the usual granule, so that few are read for two slices. */
const alignmentRows = 1 << 14;

const slicesByPart = new WeakMap<Part, readonly Slice[]>();

/** Of nearly equal size, which balances workers. */
export function slicesOf(part: Part): readonly Slice[] {
  return memoize(slicesByPart, part, () => {
    const size = Math.ceil(part.rows / Math.ceil(part.rows / sliceRowsMax) / alignmentRows) * alignmentRows;
    return Array.from({ length: Math.ceil(part.rows / size) }, (_, index) => {
      const start = index * size;
      return { key: `${part.id}/${index}`, part, index, start, rows: Math.min(size, part.rows - start) };
    });
  });
}
