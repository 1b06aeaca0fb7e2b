/** Chooses the blocks that a scan must read. */

import type { Slice } from '#parts';
import { canBeEither, canBeTrue } from '#planner';
import { blockRows, vectorRows } from '../columns/vector.ts';
import type { Node } from '../compile/ir.ts';
import type { InputVectors } from '../compile/lower.ts';
import { morselFields, morselLength } from './job.ts';
import { boundsOf, testOf, wholeSlice } from './zones.ts';

export interface MorselSource {
  readonly slices: readonly Pick<Slice, 'rows'>[];
  readonly inputs: readonly InputVectors[];
  readonly filter: Node;
  readonly priority?: Node;
  /** The address of a slice's list of inputs. */
  addressOf(slice: number): number;
}

export function chooseMorsels({ slices, inputs, filter, priority, addressOf }: MorselSource): {
  morsels: Float64Array;
  rows: number;
} {
  const test = testOf(filter, inputs);
  const order = priority && boundsOf(priority, inputs);
  const blocks = slices.reduce((sum, slice) => sum + Math.ceil(slice.rows / blockRows), 0);
  const morsels = new Float64Array(blocks * morselLength);
  let at = 0;
  let total = 0;
  for (const [index, slice] of slices.entries()) {
    const ofSlice = test(index, wholeSlice);
    if (!(ofSlice & canBeTrue)) continue;
    for (let block = 0, start = 0; start < slice.rows; block++, start += blockRows) {
      const outcomes = ofSlice === canBeEither ? test(index, block) : ofSlice;
      if (!(outcomes & canBeTrue)) continue;
      const rows = Math.min(blockRows, slice.rows - start);
      order?.measure(index, block);
      morsels[at + morselFields.slice] = addressOf(index);
      morsels[at + morselFields.start] = start;
      morsels[at + morselFields.rows] = rows;
      morsels[at + morselFields.filtered] = Number(outcomes !== canBeTrue || rows % vectorRows !== 0);
      morsels[at + morselFields.priority] = order?.min ?? 0;
      at += morselLength;
      total += rows;
    }
  }
  return { morsels: order ? bestFirst(morsels.subarray(0, at)) : morsels.slice(0, at), rows: total };
}

function bestFirst(morsels: Float64Array): Float64Array {
  const priorityAt = (start: number) => morsels[start + morselFields.priority] as number;
  const starts = Array.from({ length: morsels.length / morselLength }, (_, index) => index * morselLength);
  starts.sort((a, b) => priorityAt(a) - priorityAt(b));
  return morsels.map(
    (_, at) => morsels[(starts[Math.floor(at / morselLength)] as number) + (at % morselLength)] as number,
  );
}
