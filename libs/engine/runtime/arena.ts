import type { Heap } from '../columns/heap.ts';
import { controlFields, type Job, OutOfMemory } from './job.ts';

/** Each block starts with these words. The arena has only the first. */
const fields = { next: 0, previous: 4, bytes: 8 };
const headBytes = 64;
const unitBytes = 64;

/** The memory of one frame, as a list of blocks, so that all can be freed wherever a scan stops. */
export class Arena {
  readonly #heap: Heap;
  readonly #job: Job;
  readonly #address: number;

  /** A new one's word at `address` must be zero. */
  constructor(heap: Heap, job: Job, address: number) {
    this.#heap = heap;
    this.#job = job;
    this.#address = address;
  }

  allocate(wanted: number): number {
    const bytes = headBytes + wanted;
    const block = this.#charge(bytes, 1) <= this.#job.bytesMax ? this.#heap.allocate(bytes) : 0;
    if (block === 0) throw new OutOfMemory();
    this.#set(block, 'bytes', bytes);
    this.#link(block, this.#get(this.#address, 'next'));
    this.#link(this.#address, block);
    return block + headBytes;
  }

  free(address: number): void {
    if (address === 0) return;
    const block = address - headBytes;
    const bytes = this.#get(block, 'bytes');
    this.#link(this.#get(block, 'previous'), this.#get(block, 'next'));
    this.#charge(bytes, -1);
    this.#heap.free(block, bytes);
  }

  freeAll(): void {
    while (this.#get(this.#address, 'next') !== 0) this.free(this.#get(this.#address, 'next') + headBytes);
  }

  /** Returns the bytes that all the job's frames then have. */
  #charge(bytes: number, sign: number): number {
    const units = sign * Math.ceil(bytes / unitBytes);
    return unitBytes * (Atomics.add(this.#job.control, controlFields.unitsHeld, units) + units);
  }

  #link(block: number, next: number): void {
    this.#set(block, 'next', next);
    if (next !== 0) this.#set(next, 'previous', block);
  }

  #get(block: number, field: keyof typeof fields): number {
    return this.#heap.view.getUint32(block + fields[field], true);
  }

  #set(block: number, field: keyof typeof fields, value: number): void {
    this.#heap.view.setUint32(block + fields[field], value, true);
  }
}
