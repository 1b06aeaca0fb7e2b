/**
 * Size-tiered merging. A run of neighbours is merged once it would be several times its largest part, so each row is
 * rewritten a logarithmic number of times, and a partition holds a logarithmic number of parts.
 */
import type { Part } from '#catalog';

const partsMax = 100;
const mergedBytesMax = 4 * 2 ** 30;
/** A part costs as much to open as this many bytes cost to read. */
const partOverheadBytes = 32 << 10;
/** Parts of this many rows already scan at full speed, and merging them would only empty caches. */
const largePartRows = 250_000;
const growthMin = { small: 7, large: 32 };

/** The run that removes parts most cheaply, if any is worth merging. `parts` are one partition's, in commit order. */
export function chooseMerge(parts: readonly Part[], isBusy: (part: Part) => boolean): Part[] | undefined {
  let best: { start: number; end: number; cost: number } | undefined;
  for (let start = 0; start < parts.length; start++) {
    let [bytes, largest, rows] = [0, 0, 0];
    for (let end = start + 1; end <= Math.min(parts.length, start + partsMax); end++) {
      const part = parts[end - 1] as Part;
      const weight = part.objectBytes + partOverheadBytes;
      bytes += weight;
      rows += part.rows;
      largest = Math.max(largest, weight);
      if (isBusy(part) || bytes > mergedBytesMax) break;
      const count = end - start;
      const cost = bytes / (count - 1);
      const isWorthIt = bytes > largest * (rows / count < largePartRows ? growthMin.small : growthMin.large);
      if (isWorthIt && cost < (best?.cost ?? Number.POSITIVE_INFINITY)) best = { start, end, cost };
    }
  }
  return best && parts.slice(best.start, best.end);
}
