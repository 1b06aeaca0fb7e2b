/** How many bytes a cuboid would take: once in its leaves, and once more in rollups. */
import type { CubeField } from '#catalog';
import { groupBy, memoize } from '#common';
import type { Estimates } from './estimates.ts';
import { type Mask, maskOf, placesOf } from './lattice.ts';

export interface Size {
  /** Once all parts are rolled up. */
  readonly rows: number;
  readonly bytes: number;
}

/** A stored measure keeps some bytes for each of its group's values, up to a limit. */
export interface MeasureWidth {
  readonly valueBytes: number;
  readonly valuesMax: number;
}

/** By the aggregate's name. The first match counts, and all others are as large as one number. */
const stateWidths: readonly (MeasureWidth & { readonly name: RegExp })[] = [
  { name: /^groupBitmap/, valueBytes: 3, valuesMax: Infinity },
  { name: /^(uniqExact|groupUniqArray|countDistinct|sumMap)|Distinct/, valueBytes: 8, valuesMax: Infinity },
  { name: /^(uniqHLL12|uniqUpTo)/, valueBytes: 4, valuesMax: 640 },
  { name: /^uniq/, valueBytes: 4, valuesMax: 32_768 },
  { name: /^(topK|approx_top)/, valueBytes: 20, valuesMax: 300 },
  { name: /^quantiles?(TDigest|DD|GK|Timing|BFloat16)|^histogram/, valueBytes: 6, valuesMax: 400 },
  { name: /^(quantiles?Exact|groupArray|windowFunnel|sequence)/, valueBytes: 6, valuesMax: Infinity },
  { name: /^quantile/, valueBytes: 6, valuesMax: 8192 },
];

const stateWidthOf = (aggregate: string) => stateWidths.find(({ name }) => name.test(aggregate));
const setAggregates = /uniq|Bitmap|Distinct|top/i;

export const keepsEveryValue = (aggregate: string) =>
  stateWidthOf(aggregate)?.valuesMax === Infinity && !setAggregates.test(aggregate) && !aggregate.startsWith('sumMap');

const aggregateIn = ({ type }: CubeField) => /^AggregateFunction\((?:\d+, )?(\w+)/.exec(type)?.[1];

/** Whether it keeps no value twice, so that it is no larger than its argument has values. */
export const keepsSet = (measure: CubeField) => setAggregates.test(aggregateIn(measure) ?? '');

export function widthOf(measure: CubeField, values = Infinity): MeasureWidth {
  const aggregate = aggregateIn(measure);
  const state = stateWidthOf(aggregate ?? '');
  if (!state) return { valueBytes: aggregate ? 12 : 5, valuesMax: 1 };
  return { valueBytes: state.valueBytes, valuesMax: Math.min(state.valuesMax, Math.max(1, values)) };
}

/** What even an object with no rows takes. */
const pieceBytesMin = 1500;

/** `leafRows` has the fact rows of each leaf. */
export function sizer(estimates: Estimates, measures: readonly MeasureWidth[], leafRows: readonly number[]) {
  const { rawRows } = estimates;
  const total = (rows: readonly number[]) => rows.reduce((sum, it) => sum + it, 0);
  const factRows = total(leafRows);
  const classes = [...groupBy(leafRows, (rows) => Math.round(Math.log2(rows))).values()].map((alike) => ({
    count: alike.length,
    share: total(alike) / alike.length / factRows,
  }));
  const sizes = new Map<Mask, Size>();
  const keyBytesOf = (place: number) => 0.5 + Math.log2(1 + estimates.groupsOf(maskOf([place])).rows) / 8;

  function measure(dimensions: Mask): Size {
    const { rows, clustering } = estimates.groupsOf(dimensions);
    if (rows === 0) return { rows, bytes: 0 };
    const keyBytes = total(placesOf(dimensions).map(keyBytesOf));
    const pieceBytes = (groups: number, from: number) => {
      const values = Math.max(1, from / groups);
      const rowBytes = keyBytes + total(measures.map((it) => it.valueBytes * Math.min(values, it.valuesMax)));
      return pieceBytesMin + groups * rowBytes;
    };
    const ofLeaves = classes.map(({ count, share }) => {
      const ifScattered = (rows * Math.expm1((-share * rawRows) / rows)) / Math.expm1(-rawRows / rows);
      return count * pieceBytes(clustering * rows * share + (1 - clustering) * ifScattered, share * rawRows);
    });
    const rollupBytes = leafRows.length > 1 ? pieceBytes(rows, rawRows) : 0;
    return { rows: Math.round(rows), bytes: Math.round(total(ofLeaves) + rollupBytes) };
  }
  return (dimensions: Mask) => memoize(sizes, dimensions, () => measure(dimensions));
}
