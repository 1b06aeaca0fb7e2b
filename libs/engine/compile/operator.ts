import type { Scalar } from '#kernel';
import type { Heap } from '../columns/heap.ts';
import type { Term } from '../plan/plan.ts';
import type { Descriptor } from '../runtime/descriptor.ts';
import type { Exports, TableShape } from '../runtime/job.ts';
import type { ConstantPool } from './constants.ts';
import type { Node } from './ir.ts';
import type { Reader } from './ordinals.ts';
import type { VectorCode } from './simd.ts';
import type { ValueType } from './wat.ts';

/** Code for the row that is `ahead` rows after `$row`. */
export type RowCode = (ahead: number) => string;

/** The scan that an operator writes its part of. */
export interface ScanCode {
  readonly vector: VectorCode;
  /** Which of the sixteen rows pass the filter. Absent when all do. */
  readonly mask?: string;
  /** The operator's place among all. */
  readonly index: number;
  /** The address of the operator's table descriptor. */
  readonly descriptor: string;
  /** Makes a node's values known to the row loop, and returns code that reads one. */
  scalar(node: Node, type: ValueType): RowCode;
  /** Sets this many bytes aside for each row of a batch, and returns their address. */
  reserve(bytesPerRow: number): string;
}

export interface OperatorCode {
  /** Runs before the row loop, given code for the number of its rows. */
  before?(rows: string): string;
  /** Runs for each row that passes, after the vector loop has been over the whole batch. */
  readonly row?: RowCode;
  /** Runs once at the end of a batch. */
  readonly after?: string;
}

/** Consumes rows into a table, of which each thread has its own. */
export interface Operator {
  readonly table: TableShape;
  /** Every node that its code reads. */
  readonly nodes: readonly Node[];
  /** Whatever else its code depends on. */
  readonly signature: string;
  /** Set if it takes whole vectors. Every other operator has code for a row. */
  readonly readsVectors?: boolean;
  /** Returns a mask that rules out more rows, before anything else is computed for them. */
  prefilter?(code: ScanCode): string | undefined;
  scan(code: ScanCode): OperatorCode;
  /** Defines what the runtime calls for a table of this kind: `merge{index}(into, from)` for an array or a heap. */
  functions(index: number, pool: ConstantPool): string;
}

/** The addresses of rows. */
export type Records = Uint32Array | readonly number[];

/** The rows that a scan produced. They stay in the heap, and are decoded as they are read. */
export interface Relation {
  readonly records: Uint32Array;
  readonly fields: readonly Reader<Scalar>[];
  /** If set, all the records meet HAVING. This many did, of which those that LIMIT rules out may be missing. */
  readonly sifted?: number;
  /** How many of those that OFFSET rules out are missing. */
  readonly skipped?: number;
  /** A term of the result as a plain column of the Native format, if compiled code can write it. */
  encode?(term: Term, records: Records): Uint8Array[] | undefined;
}

/** A scan that has been merged. */
export interface Finished {
  readonly heap: Heap;
  readonly exports: Exports;
  /** The addresses of the merged frame, of the scan's constants, and of the first table. */
  readonly frame: number;
  readonly constants: number;
  readonly table: number;
  readonly records: Uint32Array;
  /** For each frame, those of its tables. */
  readonly descriptors: readonly (readonly Descriptor[])[];
  /** Lends bytes of the heap. */
  borrowing<T>(bytes: number, use: (address: number) => T): T;
}

/** Where the rows of a scan go. */
export interface Sink {
  /** The first one's table holds the result. */
  readonly operators: readonly Operator[];
  /** If set, blocks are scanned in ascending order of it, and skipped once they cannot improve the result. */
  readonly priority?: Node;
  /** If set, any this many of its records will do. */
  readonly groupsWanted?: number;
  read(finished: Finished): Relation;
}
