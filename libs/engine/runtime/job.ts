/** What threads are given to run, and what they share while they run it. */

export interface Program {
  readonly id: number;
  readonly module: WebAssembly.Module;
  readonly frameBytes: number;
}

export type Exports = Readonly<Record<string, ((...args: number[]) => number) | undefined>>;

export interface TableShape {
  /** A list only takes records, by the partitions of the first table, and hands them to its merged groups. */
  readonly kind: 'array' | 'hash' | 'heap' | 'list';
  readonly stride: number;
  /** In records, and a hash table grows as it needs to. For a list, the bytes that one value takes in a group. */
  readonly capacity: number;
  /** For an array whose functions also work on a range of its records, so that threads can share them out. */
  readonly isDivisible?: boolean;
}

/** The offsets of a descriptor's 32-bit fields. */
export const descriptorFields = {
  address: 0,
  capacity: 4,
  size: 8,
  seed: 12,
  /** In a range of an array, the index of its first record. */
  first: 16,
  /** How many keys were looked up since the table was last emptied. */
  finds: 20,
  /** Unless it is zero, records go straight to the partition that their hash, shifted by this, names. */
  partitionShift: 24,
  /** For each partition, where its next record goes and where its chunk ends. */
  directory: 28,
  freeChunk: 32,
  chunks: 36,
  /** How many chunks there were when the partitions were last compacted. */
  chunksCompacted: 40,
} as const;
export const descriptorBytes = 64;
export const directoryEntryBytes = 8;
/** The top bits of a hash choose the partition, and those below them the slot within it. */
export const partitionBitsMax = 10;

/** A frame starts with a descriptor for each table, and then these places of the same size. */
export const framePlaces = { results: 0, into: 1, from: 2, arena: 3 } as const;
export const frameHeadBytes = (tables: number) => descriptorBytes * (tables + Object.keys(framePlaces).length);

/** A morsel is a run of rows within one block, as these numbers in `Job.morsels`. */
export const morselFields = { slice: 0, start: 1, rows: 2, filter: 3, priority: 4 } as const;
export const morselLength = 5;
/** How much of the filter a morsel's rows need. */
export const filters = { none: 0, whole: 1, withoutLookups: 2 } as const;

/** Positions in `Job.control`. From `frames` on, each thread that took part leaves the address of its frame. */
export const controlFields = {
  nextMorsel: 0,
  morselsDone: 1,
  nextPiece: 2,
  stop: 3,
  /** Unless it is zero, this many partitions of the first table hold all the groups that are wanted. */
  partitionsWanted: 4,
  /** The memory of all frames. */
  unitsHeld: 5,
  frameCount: 6,
  frames: 7,
} as const;

export const stopReasons = { cancelled: 1, outOfMemory: 2, failed: 3 } as const;

export class OutOfMemory extends Error {}

export interface Job {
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
  /** For the tables of all threads. */
  readonly bytesMax: number;
  /** One thread's even share of that. */
  readonly shareBytes: number;
  /** Zero if hash tables must grow, and one thread must merge them. */
  readonly partitionBits: number;
  /** If set, any this many groups will do. */
  readonly groupsWanted?: number;
}

/** After the scan, each frame gets one task of each step, and a step begins when the one before has ended. */
export type Task =
  | { readonly step: 'scan' }
  /** Moves what hash tables hold to their partitions. */
  | { readonly step: 'spill'; readonly frame: number; readonly tables: readonly number[] }
  /** Merges pieces of a table. Those of the first give results, and the others are folded into the frame's groups. */
  | { readonly step: 'merge'; readonly frame: number; readonly table: number };

/** A scan is `merged` if its first frame lists the results, and `scanned` if threads should share the merge. */
export type Progress = 'merged' | 'scanned';

export const collectName = (table: number) => (table === 0 ? 'collect' : `collect${table}`);
