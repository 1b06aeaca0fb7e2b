import type { Heap } from '../columns/heap.ts';
import { OutOfMemory } from './job.ts';

/** The arena and each of its blocks start with these words. The arena's `bytes` is the sum of its blocks'. */
const fields = { next: 0, previous: 4, bytes: 8 };
const headBytes = 64;

/** The memory of one frame, as a list of blocks, so that all can be freed wherever a scan stops. */
export class Arena {
  readonly bytesMax: number;
  readonly #heap: Heap;
  readonly #address: number;

  /** A new one's words at `address` must be zero. */
  constructor(heap: Heap, address: number, bytesMax: number) {
    this.#heap = heap;
    this.#address = address;
    this.bytesMax = bytesMax;
  }

  get bytes(): number {
    return this.#get(this.#address, 'bytes');
  }

  allocate(wanted: number): number {
    const bytes = headBytes + wanted;
    const block = this.bytes + bytes <= this.bytesMax ? this.#heap.allocate(bytes) : 0;
    if (block === 0) throw new OutOfMemory();
    this.#set(block, 'bytes', bytes);
    this.#set(this.#address, 'bytes', this.bytes + bytes);
    this.#link(block, this.#get(this.#address, 'next'));
    this.#link(this.#address, block);
    return block + headBytes;
  }

  free(address: number): void {
    if (address === 0) return;
    const block = address - headBytes;
    const bytes = this.#get(block, 'bytes');
    this.#link(this.#get(block, 'previous'), this.#get(block, 'next'));
    this.#set(this.#address, 'bytes', this.bytes - bytes);
    this.#heap.free(block, bytes);
  }

  freeAll(): void {
    while (this.bytes > 0) this.free(this.#get(this.#address, 'next') + headBytes);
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
