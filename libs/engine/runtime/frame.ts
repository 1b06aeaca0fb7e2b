import { present } from '#common';
import type { Heap } from '../columns/heap.ts';
import { Arena } from './arena.ts';
import { Descriptor } from './descriptor.ts';
import {
  controlFields,
  descriptorBytes,
  type Exports,
  frameHeadBytes,
  framePlaces,
  type Job,
  OutOfMemory,
} from './job.ts';
import { Table, type Workplace } from './table.ts';

/** One thread's tables for one job. All of its state is in the heap, so another thread can take it over. */
export class Frame implements Workplace {
  readonly heap: Heap;
  readonly job: Job;
  readonly exports: Exports;
  readonly address: number;
  readonly arena: Arena;
  readonly tables: readonly Table[];

  constructor(heap: Heap, job: Job, exports: Exports, address: number) {
    this.heap = heap;
    this.job = job;
    this.exports = exports;
    this.address = address;
    this.arena = new Arena(heap, job, this.place('arena').address);
    this.tables = job.tables.map((_, index) => new Table(this, index));
  }

  /** The job lists it, even if its tables cannot be made. */
  static create(heap: Heap, job: Job, exports: Exports): Frame {
    const address = heap.allocate(job.program.frameBytes);
    if (address === 0) throw new OutOfMemory();
    exports.fill?.(address, 0, frameHeadBytes(job.tables.length));
    job.control[controlFields.frames + Atomics.add(job.control, controlFields.frameCount, 1)] = address;
    const frame = new Frame(heap, job, exports, address);
    for (const table of frame.tables) table.create();
    return frame;
  }

  /** The table that holds the result. */
  get first(): Table {
    return present(this.tables[0]);
  }

  /** The addresses of the result's records. */
  get results(): Uint32Array {
    const results = this.place('results');
    return new Uint32Array(this.heap.buffer, results.get('address'), results.get('size'));
  }

  place(name: keyof typeof framePlaces): Descriptor {
    return new Descriptor(this.heap, this.address + descriptorBytes * (this.job.tables.length + framePlaces[name]));
  }

  addResults(list: number, count: number): void {
    const results = this.place('results');
    const [old, size] = [results.get('address'), results.get('size')];
    if (size + count > results.get('capacity')) {
      const capacity = Math.max(size + count, 2 * size);
      results.over(this.arena.allocate(4 * capacity), capacity);
      this.exports.copy?.(results.get('address'), old, 4 * size);
      this.arena.free(old);
    }
    this.exports.copy?.(results.get('address') + 4 * size, list, 4 * count);
    results.set('size', size + count);
  }

  free(): void {
    this.arena.freeAll();
    this.heap.free(this.address, this.job.program.frameBytes);
  }
}
