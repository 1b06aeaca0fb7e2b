import type { Slice } from '#parts';

/** Small parts are loaded together, up to this many rows. */
export const batchRowsMax = 1 << 17;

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
