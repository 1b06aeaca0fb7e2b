/** Chooses the rows that a scan must read. */

import type { Slice } from '#parts';
import { canBeEither, canBeTrue, type Outcomes } from '#planner';
import { blockRows, stripeRows, stripeZone, vectorRows } from '../columns/vector.ts';
import { filters, morselFields, morselLength } from './job.ts';
import { type BlockTest, type Bounds, wholeSlice } from './zones.ts';

export interface MorselSource {
  readonly slices: readonly Pick<Slice, 'rows'>[];
  /** Of one slice's list of inputs. */
  readonly sliceBytes: number;
  readonly test: BlockTest;
  /** Of those conjuncts of the filter that look values up, which cost the most. */
  readonly lookupsTest?: BlockTest;
  /** Blocks are scanned in ascending order of it. */
  readonly order?: Bounds;
}

/** Where rows are in no useful order, testing stripes only costs time. It stops after this many blocks in a row. */
const fruitlessBlocksMax = 4;

export function chooseMorsels(source: MorselSource): { morsels: number[]; rows: number } {
  const { slices, sliceBytes, test, lookupsTest, order } = source;
  const morsels: number[] = [];
  let total = 0;
  let fruitlessBlocks = 0;
  let filter: number = filters.whole;
  const add = (slice: number, start: number, end: number, outcomes: Outcomes) => {
    if (!(outcomes & canBeTrue)) return;
    const isFiltered = outcomes !== canBeTrue || end % vectorRows !== 0;
    // Without an order, the first rows are the best.
    morsels.push(
      slice * sliceBytes,
      start,
      end - start,
      isFiltered ? filter : filters.none,
      order?.min ?? slice * 2 ** 32 + start,
    );
    total += end - start;
  };
  const addStripes = (slice: number, rows: number, start: number, end: number) => {
    let from = start;
    let run = test(slice, stripeZone(rows, start));
    for (let at = start + stripeRows; at < end; at += stripeRows) {
      const outcomes = test(slice, stripeZone(rows, at));
      if (outcomes === run) continue;
      add(slice, from, at, run);
      from = at;
      run = outcomes;
    }
    add(slice, from, end, run);
    fruitlessBlocks = from === start && run === canBeEither ? fruitlessBlocks + 1 : 0;
  };
  for (let slice = 0; slice < slices.length; slice++) {
    const { rows } = slices[slice] as Slice;
    const ofSlice = test(slice, wholeSlice);
    if (!(ofSlice & canBeTrue)) continue;
    for (let block = 0, start = 0; start < rows; block++, start += blockRows) {
      const outcomes = ofSlice === canBeEither && rows > blockRows ? test(slice, block) : ofSlice;
      if (!(outcomes & canBeTrue)) continue;
      const end = Math.min(start + blockRows, rows);
      order?.measure(slice, block);
      filter = lookupsTest?.(slice, block) === canBeTrue ? filters.withoutLookups : filters.whole;
      const mayGain = outcomes === canBeEither && end - start > stripeRows && fruitlessBlocks < fruitlessBlocksMax;
      if (mayGain) addStripes(slice, rows, start, end);
      else add(slice, start, end, outcomes);
    }
  }
  return { morsels: order ? bestFirst(morsels) : morsels, rows: total };
}

function bestFirst(morsels: readonly number[]): number[] {
  const priorityAt = (start: number) => morsels[start + morselFields.priority] as number;
  const starts = Array.from({ length: morsels.length / morselLength }, (_, index) => index * morselLength);
  starts.sort((a, b) => priorityAt(a) - priorityAt(b));
  return morsels.map(
    (_, at) => morsels[(starts[Math.floor(at / morselLength)] as number) + (at % morselLength)] as number,
  );
}
