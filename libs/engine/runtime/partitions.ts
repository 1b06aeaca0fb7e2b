/**
 * The records that one thread has put out of one table, by partition. A partition is a chain of chunks. A chunk is
 * known by the address past its records, where the same address of the chunk before is kept.
 */
import type { Heap } from '../columns/heap.ts';
import type { Arena } from './arena.ts';
import type { Descriptor } from './descriptor.ts';
import { directoryEntryBytes, partitionBitsMax } from './job.ts';

/** Not a power of two, or the ends of all partitions would compete for a few sets of the cache. */
const runBytesMax = 8000;
const chunksPerSlab = 32;
const linkBytes = 8;
/** Even if each row is a group, those of one partition should fit the cache. */
const partitionRows = 8192;
const partitionBitsMin = 4;

/** Each partition has a chunk that is partly empty, and those must not take much of a table's `bytesMax`. */
export function partitionBitsFor(rows: number, bytesMax: number): number {
  const count = Math.min(rows / partitionRows, bytesMax / (4 * runBytesMax));
  return Math.min(partitionBitsMax, Math.max(partitionBitsMin, Math.ceil(Math.log2(count))));
}

/** Records side by side, in one chunk. */
export interface Run {
  readonly start: number;
  readonly end: number;
}

export const bytesIn = (runs: readonly Run[]) => runs.reduce((sum, { start, end }) => sum + end - start, 0);

export class Partitions {
  readonly count: number;
  readonly runBytes: number;
  readonly #heap: Heap;
  readonly #arena: Arena;
  readonly #table: Descriptor;

  constructor(heap: Heap, arena: Arena, table: Descriptor, stride: number, count: number) {
    this.#heap = heap;
    this.#arena = arena;
    this.#table = table;
    this.count = count;
    this.runBytes = stride * Math.ceil(runBytesMax / stride);
  }

  get isOpen(): boolean {
    return this.#table.get('directory') !== 0;
  }

  /** Comes before any record is put out. */
  open(): void {
    if (this.isOpen) return;
    // One more chunk takes the records of all partitions that are not wanted.
    const bytes = directoryEntryBytes * this.count;
    const address = this.#arena.allocate(bytes + this.runBytes);
    this.#heap.bytes.fill(0, address, address + bytes);
    this.#table.set('directory', address);
  }

  /** Gives a partition whose last chunk is full another, and returns the address of its first record. */
  extend(partition: number): number {
    const table = this.#table;
    if (table.get('freeChunk') === 0) this.#addSlab();
    const chunk = table.get('freeChunk');
    table.set('freeChunk', this.#word(chunk));
    table.set('chunks', table.get('chunks') + 1);
    this.#setWord(chunk, this.#word(this.#entry(partition) + 4));
    return this.#moveTo(partition, chunk);
  }

  /** As `extend`, for a partition that will never be read. */
  discard(partition: number): number {
    return this.#moveTo(partition, this.#entry(this.count) + this.runBytes);
  }

  /** In the order in which they were written. */
  runsOf(partition: number): Run[] {
    if (!this.isOpen) return [];
    const runs: Run[] = [];
    const entry = this.#entry(partition);
    for (let chunk = this.#word(entry + 4); chunk !== 0; chunk = this.#word(chunk))
      runs.push({ start: chunk - this.runBytes, end: runs.length === 0 ? this.#word(entry) : chunk });
    return runs.reverse();
  }

  /** Empties a partition, whose runs stay readable while `refill` writes it again. */
  rewrite(partition: number, refill: (runs: readonly Run[]) => void): void {
    const runs = this.runsOf(partition);
    this.#setWord(this.#entry(partition), 0);
    this.#setWord(this.#entry(partition) + 4, 0);
    refill(runs);
    for (const { start } of runs) this.#recycle(start + this.runBytes);
    this.#table.set('chunks', this.#table.get('chunks') - runs.length);
  }

  #addSlab(): void {
    const chunkBytes = this.runBytes + linkBytes;
    const slab = this.#arena.allocate(chunksPerSlab * chunkBytes);
    for (let index = chunksPerSlab - 1; index >= 0; index--) this.#recycle(slab + index * chunkBytes + this.runBytes);
  }

  #recycle(chunk: number): void {
    this.#setWord(chunk, this.#table.get('freeChunk'));
    this.#table.set('freeChunk', chunk);
  }

  #moveTo(partition: number, chunk: number): number {
    this.#setWord(this.#entry(partition), chunk - this.runBytes);
    this.#setWord(this.#entry(partition) + 4, chunk);
    return chunk - this.runBytes;
  }

  #entry(partition: number): number {
    return this.#table.get('directory') + directoryEntryBytes * partition;
  }

  #word(address: number): number {
    return this.#heap.view.getUint32(address, true);
  }

  #setWord(address: number, value: number): void {
    this.#heap.view.setUint32(address, value, true);
  }
}
