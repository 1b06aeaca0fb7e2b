/** A run of values in the heap, as narrow as its range allows, with the range of each block. */
import { present } from '#common';
import { arrayOf, type NumericArray, type Storage } from '#kernel';
import type { Heap } from './heap.ts';
import { bytesOf, isFloat, roundedDown, roundedUp, storageFor } from './storage.ts';

/** The unit of skipping, and of work for a thread. */
export const blockRows = 65_536;
/** The finer unit of skipping, within a block that holds only some wanted rows. */
export const stripeRows = 2048;
/** A scan reads whole groups of this many rows, so the last value is repeated to fill one. */
export const vectorRows = 16;

export interface Vector {
  readonly address: number;
  readonly storage: Storage;
  readonly rows: number;
  /** Bounds that every value is within, or NaN if a value is. */
  readonly min: number;
  readonly max: number;
  /** The same two numbers for each block, and then for each stripe. */
  readonly zones: Float64Array;
}

/** The number of the zone of the stripe that starts at `start`, in a vector of `rows`. */
export const stripeZone = (rows: number, start: number) => Math.ceil(rows / blockRows) + start / stripeRows;

/** Allocates heap bytes, or throws. */
export type Allocate = (bytes: number) => number;

const paddedRows = (rows: number) => Math.ceil(rows / vectorRows) * vectorRows;

export const vectorBytes = ({ rows, storage }: Pick<Vector, 'rows' | 'storage'>) => paddedRows(rows) * bytesOf(storage);

export function valuesOf(
  heap: Heap,
  { address, storage, rows }: Pick<Vector, 'address' | 'storage' | 'rows'>,
): NumericArray {
  return new arrayOf[storage](heap.buffer, address, paddedRows(rows));
}

const isWide = (values: NumericArray): values is BigInt64Array<ArrayBuffer> | BigUint64Array<ArrayBuffer> =>
  values instanceof BigInt64Array || values instanceof BigUint64Array;

const block = new Float64Array(blockRows);

/** Copies up to a block of values into one array of doubles, so that the loops over them see a single type. */
function asDoubles(values: NumericArray, start: number, end: number): Float64Array {
  if (!isWide(values)) {
    block.set(values.subarray(start, end));
    return block.subarray(0, end - start);
  }
  const words = new Int32Array(values.buffer, values.byteOffset + 8 * start, 2 * (end - start));
  const signed = values instanceof BigInt64Array;
  for (let row = 0; row < end - start; row++) {
    const high = words[2 * row + 1] as number;
    block[row] = (signed ? high : high >>> 0) * 2 ** 32 + ((words[2 * row] as number) >>> 0);
  }
  return block.subarray(0, end - start);
}

function zonesOf(values: NumericArray): Float64Array {
  const { length } = values;
  const zones = new Float64Array(2 * Math.ceil(stripeZone(length, length)));
  for (let start = 0; start < length; start += stripeRows) {
    const doubles = asDoubles(values, start, Math.min(start + stripeRows, length));
    let min = Number.POSITIVE_INFINITY;
    let max = Number.NEGATIVE_INFINITY;
    for (let row = 0; row < doubles.length; row++) {
      const value = doubles[row] as number;
      if (value >= min && value <= max) continue;
      min = Math.min(min, value);
      max = Math.max(max, value);
    }
    if (isWide(values)) [min, max] = [roundedDown(min), roundedUp(max)];
    zones.set([min, max], 2 * stripeZone(length, start));
    const at = 2 * Math.floor(start / blockRows);
    const isFirst = start % blockRows === 0;
    zones[at] = isFirst ? min : Math.min(min, zones[at] as number);
    zones[at + 1] = isFirst ? max : Math.max(max, zones[at + 1] as number);
  }
  return zones;
}

function copyValues(source: NumericArray, target: NumericArray): void {
  if (source.BYTES_PER_ELEMENT === target.BYTES_PER_ELEMENT) {
    // The values fit both types, so their bits are the same. Shared memory takes bytes fastest.
    const bytes = (array: NumericArray) => new Uint8Array(array.buffer, array.byteOffset, array.byteLength);
    bytes(target).set(bytes(source));
  } else if (!isWide(source) && !isWide(target)) {
    target.set(source as never);
  } else if (isWide(target)) {
    for (let row = 0; row < source.length; row++) target[row] = BigInt(source[row] as number);
  } else {
    for (let start = 0; start < source.length; start += blockRows) {
      target.set(asDoubles(source, start, Math.min(start + blockRows, source.length)), start);
    }
  }
  target.fill(target[source.length - 1] as never, source.length);
}

/** Chooses the storage for values within a range. `declared` is that of their type. */
export function narrowestStorage(declared: Storage, min: number, max: number): Storage {
  const narrow = isFloat(declared) ? undefined : storageFor(min, max);
  return narrow && bytesOf(narrow) < 8 ? narrow : declared;
}

/** `values` must not be empty. */
export function storeVector(
  heap: Heap,
  allocate: Allocate,
  values: NumericArray,
  chooseStorage: (min: number, max: number) => Storage,
): Vector {
  const zones = zonesOf(values);
  const ofBlocks = zones.subarray(0, 2 * stripeZone(values.length, 0));
  const min = Math.min(...ofBlocks);
  const max = Math.max(...ofBlocks);
  return restoreVector(heap, allocate, { rows: values.length, min, max, zones }, values, chooseStorage(min, max));
}

/** Stores values whose ranges are already known. */
export function restoreVector(
  heap: Heap,
  allocate: Allocate,
  { rows, min, max, zones }: Pick<Vector, 'rows' | 'min' | 'max' | 'zones'>,
  values: NumericArray,
  storage: Storage,
): Vector {
  const vector = { address: allocate(vectorBytes({ rows, storage })), storage, rows, min, max, zones };
  copyValues(values, valuesOf(heap, vector));
  return vector;
}

export function valueAt(heap: Heap, vector: Vector, row: number): number | bigint {
  return present(valuesOf(heap, vector)[row]);
}
