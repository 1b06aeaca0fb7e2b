import type { Part } from '#catalog';
import { memoize } from '#common';
import { zeroBytes } from './heap.ts';

/** Consecutive rows of a part: the unit of loading and eviction. */
export interface Slice {
  readonly key: string;
  readonly part: Part;
  readonly start: number;
  readonly rows: number;
}

/** The heap's zeros must cover a slice. */
const sliceRowsMax = zeroBytes;
/** Small parts are loaded together, up to this many rows. */
const batchRowsMax = 1 << 17;

const slicesByPart = new WeakMap<Part, readonly Slice[]>();

export function slicesOf(part: Part): readonly Slice[] {
  return memoize(slicesByPart, part, () =>
    Array.from({ length: Math.ceil(part.rows / sliceRowsMax) }, (_, index) => {
      const start = index * sliceRowsMax;
      return { key: `${part.id}/${index}`, part, start, rows: Math.min(sliceRowsMax, part.rows - start) };
    }),
  );
}

/** Groups slices into statements. A group of several holds only whole parts. */
export function inBatches(slices: readonly Slice[]): Slice[][] {
  const batches: Slice[][] = [];
  let open: Slice[] = [];
  let rows = batchRowsMax;
  for (const slice of slices) {
    if (slice.part.rows > batchRowsMax) {
      batches.push([slice]);
      continue;
    }
    if (rows + slice.rows > batchRowsMax) {
      open = [];
      rows = 0;
      batches.push(open);
    }
    open.push(slice);
    rows += slice.rows;
  }
  return batches;
}
