/**
 * One thread's table. A hash table grows while it fits the cache. After that it is emptied into partitions whenever
 * it is full, and bypassed for a while if it met few keys twice.
 */
import { present } from '#common';
import type { Heap } from '../columns/heap.ts';
import type { Arena } from './arena.ts';
import { Descriptor } from './descriptor.ts';
import {
  collectName,
  controlFields,
  descriptorBytes,
  type Exports,
  type framePlaces,
  type Job,
  morselLength,
  OutOfMemory,
  type TableShape,
} from './job.ts';
import { bytesIn, Partitions, type Run } from './partitions.ts';

/** Linear probing slows sharply as a table fills. */
const loadFactorMax = 0.6;
/** A table spills once it is at least this large. */
const full = { capacity: 1 << 16, bytes: 3 << 19 };
/** With fewer finds than this for each key, a table costs more than it saves. */
const findsPerKeyMin = 2;
const bypassedFinds = 2_000_000;
const compaction = {
  /** It starts when the partitions take this share of their thread's memory, and again when they have grown so much. */
  share: 0.4,
  growth: 1.5,
  /** It ends early if this many partitions have kept this much of their bytes. */
  trialPartitions: 8,
  fruitless: 0.9,
  /** Threads differ, so a forecast must exceed the memory by this much. */
  margin: 1.2,
};
/** Slots that are mostly empty spare the branches, as long as they fit the cache. */
const slotsPerRecord = { least: 1.5, most: 8 };
const cachedSlotsMax = 1 << 17;
const keptBytesMax = 1 << 20;

const powerOfTwoFrom = (least: number) => 2 ** Math.ceil(Math.log2(least));

/** What the tables of one frame share. */
export interface Workplace {
  readonly heap: Heap;
  readonly job: Job;
  readonly exports: Exports;
  readonly arena: Arena;
  /** Of the frame. */
  readonly address: number;
  place(name: keyof typeof framePlaces): Descriptor;
}

/** Takes a list of the addresses of records, which lasts until it returns. */
type ListUser = (list: number, count: number) => void;

export class Table {
  readonly shape: TableShape;
  readonly descriptor: Descriptor;
  readonly #at: Workplace;
  readonly #index: number;
  #partitions: Partitions | undefined;
  #keptBlock: { readonly address: number; readonly bytes: number } | undefined;

  constructor(at: Workplace, index: number) {
    this.shape = present(at.job.tables[index]);
    this.descriptor = new Descriptor(at.heap, at.address + index * descriptorBytes);
    this.#at = at;
    this.#index = index;
  }

  get partitions(): Partitions {
    const { heap, arena, job } = this.#at;
    const count = 1 << job.partitionBits;
    this.#partitions ??= new Partitions(heap, arena, this.descriptor, this.shape.stride, count);
    return this.#partitions;
  }

  /** What a merge has to read, unless it has spilled. */
  get bytes(): number {
    return this.shape.stride * this.descriptor.get('capacity');
  }

  /** Calls a function that the table's operator defines. */
  call(name: string, ...args: number[]): number {
    return (this.#at.exports[`${name}${this.#index}`]?.(...args) ?? 0) >>> 0;
  }

  create(): void {
    this.descriptor.set('seed', this.#at.job.seed);
    if (this.shape.kind === 'list') this.spill();
    else if (this.shape.kind !== 'hash') this.#allocate(this.shape.capacity);
  }

  /** Makes room for `rows` new keys. */
  reserve(rows: number, maySpill: boolean): void {
    const { descriptor } = this;
    if (this.shape.kind !== 'hash') return;
    if (descriptor.get('partitionShift') !== 0) {
      if (this.#partitionsWanted > 0) return;
      this.#compactIfLarge();
      if (descriptor.get('finds') < bypassedFinds) return;
      descriptor.set('partitionShift', 0);
      descriptor.set('finds', 0);
    }
    const [size, capacity] = [descriptor.get('size'), descriptor.get('capacity')];
    if (size + rows <= loadFactorMax * capacity) return;
    if (!maySpill || capacity < full.capacity || this.bytes < full.bytes) {
      this.#grow(powerOfTwoFrom((size + rows) / loadFactorMax));
      return;
    }
    const isWorthKeeping = descriptor.get('finds') >= findsPerKeyMin * size;
    this.spill();
    this.#chooseWanted();
    if (this.#partitionsWanted === 0) this.#compactIfLarge();
    this.#at.exports.fill?.(descriptor.get('address'), 0, this.bytes);
    descriptor.set('finds', 0);
    if (isWorthKeeping && this.#partitionsWanted === 0) descriptor.set('partitionShift', 0);
  }

  /** Copies its records to the partitions, where later ones then go too. */
  spill(): void {
    const { descriptor } = this;
    this.partitions.open();
    descriptor.set('partitionShift', (64 - this.#at.job.partitionBits) % 64);
    if (descriptor.get('size') > 0) this.listed((list, count) => this.call('insert', descriptor.address, list, count));
    descriptor.set('size', 0);
  }

  /** The compiled code calls it when a partition's last chunk is full. */
  extend(partition: number): number {
    return partition < this.partitionsToRead ? this.partitions.extend(partition) : this.partitions.discard(partition);
  }

  get partitionsToRead(): number {
    return this.#partitionsWanted || this.partitions.count;
  }

  absorb(other: Table): void {
    if (this.shape.kind !== 'hash') this.call('merge', this.descriptor.address, other.descriptor.address);
    else {
      this.reserve(other.descriptor.get('size'), false);
      other.listed((list, count) => this.call('insert', this.descriptor.address, list, count));
    }
  }

  /** Lists the records in use, of the whole table or of a range that `records` describes. */
  listed(use: ListUser, records = this.descriptor): void {
    const collect = this.#at.exports[collectName(this.#index)];
    // It writes one address past the last.
    const countMax = 1 + records.get(this.shape.kind === 'hash' ? 'size' : 'capacity');
    this.borrowing(4 * countMax, (list) => use(list, collect?.(records.address, list) ?? 0));
  }

  /** Adds each record to the first with its key, and lists those. Meanwhile the place `into` describes its slots. */
  combined(runs: readonly Run[], use: ListUser): void {
    const { exports, job } = this.#at;
    const records = bytesIn(runs) / this.shape.stride;
    if (records === 0) return;
    const roomy = Math.min(slotsPerRecord.most * records, cachedSlotsMax);
    const slots = powerOfTwoFrom(Math.max(slotsPerRecord.least * records, roomy));
    this.borrowing(4 * (slots + records), (address) => {
      const index = this.#at.place('into');
      index.over(address, slots);
      index.set('seed', job.seed);
      exports.fill?.(address, 0, 4 * slots);
      const list = address + 4 * slots;
      let listEnd = list;
      for (const { start, end } of runs) listEnd = this.call('combine', index.address, start, end, listEnd);
      use(list, (listEnd - list) / 4);
    });
  }

  get #partitionsWanted(): number {
    return this.#index === 0 ? Atomics.load(this.#at.job.control, controlFields.partitionsWanted) : 0;
  }

  /** Settles how many partitions hold enough groups, where any will do. */
  #chooseWanted(): void {
    const { control, groupsWanted } = this.#at.job;
    if (this.#index > 0 || groupsWanted === undefined || this.#partitionsWanted > 0) return;
    let [partitions, groups] = [0, 0];
    while (groups < groupsWanted && partitions < this.partitions.count) {
      this.combined(this.partitions.runsOf(partitions++), (_, count) => {
        groups += count;
      });
    }
    Atomics.compareExchange(control, controlFields.partitionsWanted, 0, partitions);
  }

  /** Partitions hold a key many times over. If they do not, and the rest of the scan cannot fit, it stops now. */
  #compactIfLarge(): void {
    const { descriptor, partitions } = this;
    const { job } = this.#at;
    const chunks = descriptor.get('chunks');
    const bytesOf = (count: number) => (count - partitions.count / 2) * partitions.runBytes;
    if (
      bytesOf(chunks) < compaction.share * job.shareBytes ||
      chunks < compaction.growth * descriptor.get('chunksCompacted')
    )
      return;
    let [before, after] = [0, 0];
    for (let partition = 0; partition < partitions.count; partition++) {
      partitions.rewrite(partition, (runs) =>
        this.combined(runs, (list, count) => {
          before += bytesIn(runs);
          after += count * this.shape.stride;
          this.call('insert', descriptor.address, list, count);
        }),
      );
      if (partition < compaction.trialPartitions || after < compaction.fruitless * before) continue;
      const progress = (Atomics.load(job.control, controlFields.nextMorsel) * morselLength) / job.morsels.length;
      if (bytesOf(chunks) * (after / before) > compaction.margin * progress * job.shareBytes) throw new OutOfMemory();
      break;
    }
    descriptor.set('chunksCompacted', descriptor.get('chunks'));
  }

  #grow(capacity: number): void {
    const { descriptor } = this;
    const [old, finds] = [descriptor.get('address'), descriptor.get('finds')];
    this.listed((list, count) => {
      this.#allocate(capacity);
      descriptor.set('size', 0);
      this.call('insert', descriptor.address, list, count);
    });
    descriptor.set('finds', finds);
    this.#at.arena.free(old);
  }

  #allocate(capacity: number): void {
    const { arena, exports } = this.#at;
    // A heap starts full of records that any other beats, and has one to spare.
    const isHeap = this.shape.kind === 'heap';
    const bytes = this.shape.stride * (capacity + Number(isHeap));
    const address = arena.allocate(bytes);
    exports.fill?.(address, isHeap ? 0xff : 0, bytes);
    this.descriptor.over(address, capacity);
  }

  /** A small block is kept for the next call, since threads would wait for each other at the heap's lock. */
  borrowing(bytes: number, use: (address: number) => void): void {
    const { arena } = this.#at;
    const kept = this.#keptBlock;
    this.#keptBlock = undefined;
    if (kept && kept.bytes < bytes) arena.free(kept.address);
    const block = kept && kept.bytes >= bytes ? kept : { address: arena.allocate(bytes), bytes };
    use(block.address);
    if (block.bytes > keptBytesMax || this.#keptBlock) arena.free(block.address);
    else this.#keptBlock = block;
  }
}
