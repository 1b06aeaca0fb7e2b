/** Loaded columns as typed arrays, for the work of a join. Those that come from a workspace last as long as it does. */
import { present } from '#common';
import { arrayOf, type NumericArray } from '#kernel';
import type { Assembled } from '../columns/assemble.ts';
import type { Heap } from '../columns/heap.ts';
import type { LoadedInput, LoadedLookup, Vectors } from '../columns/loader.ts';
import { storageOf } from '../columns/store.ts';
import { narrowestStorage } from '../columns/vector.ts';
import type { Workspace } from '../columns/workspace.ts';

export type LoadedLeaf = LoadedInput | LoadedLookup;

/** The input that a leaf is, or is a function of. */
export const baseOf = (leaf: LoadedLeaf) => (leaf.kind === 'input' ? leaf : leaf.column);

export type Domain = Pick<LoadedInput, 'min' | 'max' | 'hasNulls' | 'dictionary'>;

/** The values of an input's domain: each from its least to its greatest, and lastly NULL if it has one. */
export const domainSize = ({ min, max, hasNulls }: Domain) => max - min + 1 + Number(hasNulls);

export function viewOf(heap: Heap, { values, nulls }: Vectors): Assembled {
  return {
    values: new arrayOf[values.storage](heap.buffer, values.address, values.rows),
    nulls: nulls && new Uint8Array(heap.buffer, nulls.address, nulls.rows),
  };
}

function arrayLike<Values extends NumericArray>(space: Workspace, like: Values, length: number): Values {
  const address = space.allocate(length * like.BYTES_PER_ELEMENT);
  return new arrayOf[storageOf(like)](space.memory.heap.buffer, address, length) as Values;
}

export function domainOf(input: LoadedInput): Assembled {
  const { min, max, hasNulls, storage } = input;
  const values = new arrayOf[storage](domainSize(input));
  for (let at = 0; at < values.length; at++) values[at] = Math.min(min + at, max);
  return { values, nulls: hasNulls ? new Uint8Array(values.length).fill(1, -1) : undefined };
}

/** The entries of a table whose indexes start at `first`. A NULL index takes its last entry. */
export function pick(space: Workspace, table: Assembled, indexes: Assembled, first = 0): Assembled {
  const { length } = indexes.values;
  const from = space.addressOf(indexes.values);
  const pickFrom = <Values extends NumericArray>(entries: Values) => {
    const [picked, bytes] = [arrayLike(space, entries, length), entries.BYTES_PER_ELEMENT];
    const translate = present(space.memory.routines.here[`translate_${storageOf(indexes.values)}_${bytes}`]);
    translate(from, picked.byteOffset, length, space.addressOf(entries) - first * bytes);
    const [{ nulls }, last] = [indexes, entries[entries.length - 1] as never];
    for (let row = 0; nulls && row < length; row++) if (nulls[row]) picked[row] = last;
    return picked;
  };
  const nulls = table.nulls && pickFrom(table.nulls);
  return { values: pickFrom(table.values), nulls: nulls?.includes(1) ? nulls : undefined };
}

/** Puts each value at its place, unless that is -1. All other places get the last value, which has none. */
export function scatter(space: Workspace, { values, nulls }: Assembled, places: Int32Array, size: number): Assembled {
  const { here } = space.memory.routines;
  const scatterFrom = <Values extends NumericArray>(source: Values) => {
    const target = arrayLike(space, source, size);
    const { byteOffset: start, byteLength: bytes } = target;
    target[0] = source[places.length] as never;
    for (let filled = target.BYTES_PER_ELEMENT; filled < bytes; filled *= 2)
      here.copy(start, start + filled, Math.min(filled, bytes - filled));
    present(here[`scatter_${source.BYTES_PER_ELEMENT}`])(
      space.addressOf(source),
      start,
      places.length,
      space.addressOf(places),
    );
    return target;
  };
  return { values: scatterFrom(values), nulls: nulls && scatterFrom(nulls) };
}

/** A leaf's values, given those of its base. */
export function through(space: Workspace, leaf: LoadedLeaf, base: Assembled): Assembled {
  return leaf.kind === 'input' ? base : pick(space, viewOf(space.memory.heap, leaf.piece), base, leaf.first);
}

export const inSlice = (space: Workspace, leaf: LoadedLeaf, slice: number) =>
  through(space, leaf, viewOf(space.memory.heap, present(baseOf(leaf).pieces[slice])));

/** All of a leaf's values, and then one more. Where that is not given, it widens no range. */
export function withSpare(
  space: Workspace,
  leaf: LoadedLeaf,
  declared: LoadedInput['storage'],
  spare?: number | bigint | null,
): Assembled {
  const slices = baseOf(leaf).pieces.map((_, slice) => inSlice(space, leaf, slice));
  const rows = slices.reduce((sum, slice) => sum + slice.values.length, 0);
  const last = spare ?? slices[0]?.values[0] ?? 0;
  const { min, max } = leaf.kind === 'input' ? leaf : leaf.piece.values;
  const storage = narrowestStorage(declared, Math.min(min, Number(last)), Math.max(max, Number(last)));
  const values = new arrayOf[storage](rows + 1);
  const isWide = (array: NumericArray) => array instanceof BigInt64Array || array instanceof BigUint64Array;
  const convert = isWide(values) ? BigInt : Number;
  const nulls = spare === null || slices.some((slice) => slice.nulls) ? new Uint8Array(rows + 1) : undefined;
  let start = 0;
  for (const slice of slices) {
    const isAlike = isWide(slice.values) === isWide(values);
    values.set((isAlike ? slice.values : [...slice.values].map((value) => convert(value))) as never, start);
    if (slice.nulls) nulls?.set(slice.nulls, start);
    start += slice.values.length;
  }
  values[rows] = convert(last) as never;
  if (spare === null) nulls?.fill(1, -1);
  return { values, nulls };
}
