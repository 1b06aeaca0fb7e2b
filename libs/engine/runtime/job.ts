/** What threads are given to run, and what they share while they run it. */

export interface Program {
  readonly id: number;
  readonly module: WebAssembly.Module;
  readonly frameBytes: number;
}

export interface TableShape {
  readonly kind: 'array' | 'hash' | 'heap';
  readonly stride: number;
  /** In records. A hash table grows as it needs to. */
  readonly capacity: number;
}

/** A frame starts with a descriptor for each table, and a spare. These are the offsets of its 32-bit fields. */
export const descriptorFields = { address: 0, capacity: 4, size: 8, bytes: 12, seed: 16 } as const;
export const descriptorBytes = 32;

/** A morsel is a run of rows within one block, as these numbers in `Job.morsels`. */
export const morselFields = { slice: 0, start: 1, rows: 2, filtered: 3, priority: 4 } as const;
export const morselLength = 5;

/** Positions in `Job.control`. From `frames` on, each thread that took part leaves the address of its frame. */
export const controlFields = { nextMorsel: 0, morselsDone: 1, stop: 2, frameCount: 3, frames: 4 } as const;

export const stopReasons = { cancelled: 1, outOfMemory: 2, failed: 3 } as const;

export interface Job {
  readonly id: number;
  readonly program: Program;
  readonly tables: readonly TableShape[];
  /** The address of the scan's constants. */
  readonly constants: number;
  /** The address of the slices' lists of inputs, from which a morsel counts that of its own. */
  readonly slices: number;
  /** A hash table needs room for a whole step of new keys, so long steps make small tables large. */
  readonly stepRows: number;
  readonly morsels: readonly number[];
  readonly control: Int32Array;
  /** Without it, keys that come in the order of another job's hash table would all crowd into one run of slots. */
  readonly seed: number;
  /** For one thread's tables. */
  readonly bytesMax: number;
}

/** The merged frame, with its first table's used records listed in its spare descriptor. The receiver frees it. */
export type JobOutcome =
  { readonly kind: 'done'; readonly frame: number } | { readonly kind: 'stopped'; readonly reason: number };
