/** Loaded columns as typed arrays, for the work that is done once and kept. */
import { present } from '#common';
import { arrayOf, type NumericArray } from '#kernel';
import type { Assembled } from '../columns/assemble.ts';
import type { Heap } from '../columns/heap.ts';
import type { LoadedInput, LoadedLookup, Vectors } from '../columns/loader.ts';
import { narrowestStorage } from '../columns/vector.ts';

export type LoadedLeaf = LoadedInput | LoadedLookup;

/** The input that a leaf is, or is a function of. */
export const baseOf = (leaf: LoadedLeaf) => (leaf.kind === 'input' ? leaf : leaf.column);

/** The values of an input's domain: each from its least to its greatest, and lastly NULL if it has one. */
export const domainSize = ({ min, max, hasNulls }: LoadedInput) => max - min + 1 + Number(hasNulls);

export function viewOf(heap: Heap, { values, nulls }: Vectors): Assembled {
  return {
    values: new arrayOf[values.storage](heap.buffer, values.address, values.rows),
    nulls: nulls && new Uint8Array(heap.buffer, nulls.address, nulls.rows),
  };
}

export function domainOf(input: LoadedInput): Assembled {
  const { min, max, hasNulls, storage } = input;
  const numbers = new Int32Array(domainSize(input));
  for (let at = 0; at < numbers.length; at++) numbers[at] = Math.min(min + at, max);
  const values = new arrayOf[storage](numbers.length);
  values.set(numbers as never);
  return { values, nulls: hasNulls ? new Uint8Array(numbers.length).fill(1, -1) : undefined };
}

/** The loops here see few kinds of array, which keeps them fast. */
function bitsOf({ buffer, byteOffset, byteLength, BYTES_PER_ELEMENT: bytes }: NumericArray) {
  const View = bytes === 1 ? Uint8Array : bytes === 2 ? Uint16Array : Int32Array;
  return new View(buffer, byteOffset, byteLength / View.BYTES_PER_ELEMENT);
}

function pickFrom<Values extends NumericArray>(source: Values, places: Int32Array): Values {
  const target = new (source.constructor as new (length: number) => Values)(places.length);
  const [from, to] = [bitsOf(source), bitsOf(target)];
  if (source.BYTES_PER_ELEMENT < 8) {
    for (let row = 0; row < places.length; row++) to[row] = from[places[row] as number] as number;
    return target;
  }
  for (let row = 0; row < places.length; row++) {
    const at = 2 * (places[row] as number);
    to[2 * row] = from[at] as number;
    to[2 * row + 1] = from[at + 1] as number;
  }
  return target;
}

export function pick({ values, nulls }: Assembled, places: Int32Array): Assembled {
  const flags = nulls && pickFrom(nulls, places);
  return { values: pickFrom(values, places), nulls: flags?.includes(1) ? flags : undefined };
}

function scatterFrom<Values extends NumericArray>(source: Values, places: Int32Array, size: number): Values {
  const target = new (source.constructor as new (length: number) => Values)(size);
  const spare = source[places.length];
  if (!Object.is(Number(spare), 0)) target.fill(spare as never);
  const [from, to] = [bitsOf(source), bitsOf(target)];
  const words = source.BYTES_PER_ELEMENT < 8 ? 1 : 2;
  for (let row = 0; row < places.length; row++) {
    const place = places[row] as number;
    for (let word = 0; word < words && place >= 0; word++)
      to[words * place + word] = from[words * row + word] as number;
  }
  return target;
}

/** Puts each value at its place, unless that is -1. All other places get the last value, which has none. */
export function scatter({ values, nulls }: Assembled, places: Int32Array, size: number): Assembled {
  const flags = nulls && scatterFrom(nulls, places, size);
  return { values: scatterFrom(values, places, size), nulls: flags?.includes(1) ? flags : undefined };
}

/** A leaf's values, given those of its base. */
export function through(heap: Heap, leaf: LoadedLeaf, base: Assembled): Assembled {
  if (leaf.kind === 'input') return base;
  const { first, column } = leaf;
  const places = new Int32Array(base.values as ArrayLike<number>);
  if (first !== 0) for (let row = 0; row < places.length; row++) places[row] = (places[row] as number) - first;
  const { nulls } = base;
  if (nulls) for (let row = 0; row < places.length; row++) if (nulls[row]) places[row] = column.max + 1 - first;
  return pick(viewOf(heap, leaf.piece), places);
}

export const inSlice = (heap: Heap, leaf: LoadedLeaf, slice: number) =>
  through(heap, leaf, viewOf(heap, present(baseOf(leaf).pieces[slice])));

/** All of a leaf's values, and then one more. Where that is not given, it widens no range. */
export function withSpare(
  heap: Heap,
  leaf: LoadedLeaf,
  declared: LoadedInput['storage'],
  spare?: number | bigint | null,
): Assembled {
  const slices = baseOf(leaf).pieces.map((_, slice) => inSlice(heap, leaf, slice));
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
