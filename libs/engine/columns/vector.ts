/** A run of values in the heap, as narrow as its range allows, with the range of each block. */
import { present } from '#common';
import { arrayOf, type NumericArray, type Storage } from '#kernel';
import type { Heap } from './heap.ts';
import { bytesOf, isFloat, storageFor } from './storage.ts';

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

const paddedRows = (rows: number) => Math.ceil(rows / vectorRows) * vectorRows;

export const vectorBytes = ({ rows, storage }: Pick<Vector, 'rows' | 'storage'>) => paddedRows(rows) * bytesOf(storage);

export function valuesOf(
  heap: Heap,
  { address, storage, rows }: Pick<Vector, 'address' | 'storage' | 'rows'>,
): NumericArray {
  return new arrayOf[storage](heap.buffer, address, paddedRows(rows));
}

/** Chooses the storage for values within a range. `declared` is that of their type. */
export function narrowestStorage(declared: Storage, min: number, max: number): Storage {
  const narrow = isFloat(declared) ? undefined : storageFor(min, max);
  return narrow && bytesOf(narrow) < 8 ? narrow : declared;
}

export function valueAt(heap: Heap, vector: Vector, row: number): number | bigint {
  return present(valuesOf(heap, vector)[row]);
}
