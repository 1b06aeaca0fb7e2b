import type { Heap } from '../columns/heap.ts';
import { descriptorBytes, descriptorFields, type Job, type TableShape } from './job.ts';

export class OutOfMemory extends Error {}

export type Exports = Readonly<Record<string, ((...args: number[]) => number) | undefined>>;

/** Linear probing slows sharply as a table fills. */
const loadFactorMax = 0.6;

/** One thread's tables for one job. All of its state is in the heap, so another thread can take it over. */
export class Frame {
  readonly address: number;
  readonly #heap: Heap;
  readonly #job: Job;
  /** The index of the descriptor that is no table's. */
  readonly #spare: number;

  constructor(heap: Heap, job: Job, address: number) {
    this.address = address;
    this.#heap = heap;
    this.#job = job;
    this.#spare = job.tables.length;
  }

  static create(heap: Heap, job: Job, exports: Exports): Frame {
    const address = heap.allocate(job.program.frameBytes);
    if (address === 0) throw new OutOfMemory();
    const frame = new Frame(heap, job, address);
    exports.fill?.(address, 0, descriptorBytes * (job.tables.length + 1));
    try {
      for (const [index, shape] of job.tables.entries()) frame.#allocate(index, shape, exports.fill);
      return frame;
    } catch (error) {
      frame.free();
      throw error;
    }
  }

  /** The address of the first table. */
  get result(): number {
    return this.#field(0, 'address');
  }

  /** What `finish` listed. */
  get usedRecords(): Uint32Array {
    return new Uint32Array(this.#heap.buffer, this.#field(this.#spare, 'address'), this.#field(this.#spare, 'size'));
  }

  /** Makes room for `rows` new keys in every hash table. */
  reserve(exports: Exports, rows: number): void {
    for (let index = 0; index < this.#spare; index++) this.#reserve(exports, index, rows);
  }

  absorb(exports: Exports, other: Frame): void {
    for (let index = 0; index < this.#spare; index++) {
      this.#reserve(exports, index, other.#field(index, 'size'));
      exports[`merge${index}`]?.(this.#descriptor(index), other.#descriptor(index));
    }
  }

  finish(exports: Exports): void {
    for (let index = 1; index < this.#spare; index++) exports[`fold${index}`]?.(this.address);
    // `collect` writes one address past the last.
    const capacity = 1 + this.#field(0, this.#job.tables[0]?.kind === 'hash' ? 'size' : 'capacity');
    this.#allocate(this.#spare, { kind: 'array', stride: 4, capacity });
    this.#setField(this.#spare, 'size', exports.collect?.(this.address, this.#field(this.#spare, 'address')) ?? 0);
  }

  free(): void {
    for (let index = 0; index <= this.#spare; index++) this.#release(index);
    this.#heap.free(this.address, this.#job.program.frameBytes);
  }

  #reserve(exports: Exports, index: number, rows: number): void {
    const shape = this.#job.tables[index];
    const slots = (this.#field(index, 'size') + rows) / loadFactorMax;
    if (shape?.kind !== 'hash' || slots <= this.#field(index, 'capacity')) return;
    const [descriptor, spare] = [this.#descriptor(index), this.#descriptor(this.#spare)];
    this.#heap.bytes.copyWithin(spare, descriptor, descriptor + descriptorBytes);
    this.#clear(index);
    this.#allocate(index, { ...shape, capacity: 2 ** Math.ceil(Math.log2(slots)) }, exports.fill);
    exports[`merge${index}`]?.(descriptor, spare);
    this.#release(this.#spare);
  }

  #allocate(index: number, { kind, stride, capacity }: TableShape, fill?: Exports[string]): void {
    const bytes = stride * (capacity + Number(kind === 'heap'));
    let total = bytes;
    for (let other = 0; other <= this.#spare; other++) total += this.#field(other, 'bytes');
    const address = total <= this.#job.bytesMax ? this.#heap.allocate(bytes) : 0;
    if (address === 0) throw new OutOfMemory();
    fill?.(address, kind === 'heap' ? 0xff : 0, bytes);
    this.#setField(index, 'address', address);
    this.#setField(index, 'capacity', capacity);
    this.#setField(index, 'bytes', bytes);
    this.#setField(index, 'seed', this.#job.seed);
  }

  #release(index: number): void {
    const address = this.#field(index, 'address');
    if (address !== 0) this.#heap.free(address, this.#field(index, 'bytes'));
    this.#clear(index);
  }

  #clear(index: number): void {
    for (let at = 0; at < descriptorBytes; at += 4) this.#heap.view.setUint32(this.#descriptor(index) + at, 0);
  }

  #descriptor(index: number): number {
    return this.address + index * descriptorBytes;
  }

  #field(index: number, field: keyof typeof descriptorFields): number {
    return this.#heap.view.getUint32(this.#descriptor(index) + descriptorFields[field], true);
  }

  #setField(index: number, field: keyof typeof descriptorFields, value: number): void {
    this.#heap.view.setUint32(this.#descriptor(index) + descriptorFields[field], value, true);
  }
}
