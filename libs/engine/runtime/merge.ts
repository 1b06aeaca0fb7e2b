/** Makes one result of the threads' tables: on one thread if they are small, and else piece by piece on all. */
import { present } from '#common';
import type { Descriptor } from './descriptor.ts';
import type { Frame } from './frame.ts';
import { controlFields, type Job, type TableShape, type Task } from './job.ts';
import { bytesIn } from './partitions.ts';
import type { Table } from './table.ts';

/** Below this in all, waking the threads again costs more than they save. */
const sharedBytesMin = 3 << 20;
const rangeBytes = 1 << 17;

const tableOf = (frame: Frame, index: number) => present(frame.tables[index]);
const isPieced = ({ kind, isDivisible }: TableShape) => kind === 'hash' || isDivisible;

export function isWorthSharing(frames: readonly Frame[]): boolean {
  const { job, first } = present(frames[0]);
  if (job.partitionBits === 0 || !isPieced(first.shape)) return false;
  const tables = frames.flatMap((frame) => frame.tables);
  if (tables.some(({ partitions }) => partitions.isOpen)) return true;
  return frames.length > 1 && tables.reduce((sum, { bytes }) => sum + bytes, 0) >= sharedBytesMin;
}

/** The steps of a shared merge. The first table comes last, since the others add to it. */
export function stepsOf({ tables }: Job): ((frame: number) => Task)[] {
  const stepsFor = (indexes: readonly number[]) => {
    const hashed = indexes.filter((index) => tables[index]?.kind === 'hash');
    const spill = (frame: number): Task => ({ step: 'spill', frame, tables: hashed });
    const merge = (table: number) => (frame: number) => ({ step: 'merge', frame, table }) as const;
    return [...(hashed.length > 0 ? [spill] : []), ...indexes.map(merge)];
  };
  const others = tables.flatMap((shape, index) => (index > 0 && isPieced(shape) ? index : []));
  return [...stepsFor(others), ...stepsFor([0])];
}

export class Merge {
  readonly #own: Frame;
  readonly #frames: readonly Frame[];
  /** Arrays are merged into its tables. */
  readonly #lead: Frame;

  constructor(frames: readonly Frame[], own = 0) {
    this.#frames = frames;
    this.#own = present(frames[own]);
    this.#lead = present(frames[0]);
  }

  /** The whole merge, for the first frame. */
  all(): void {
    const { tables, first } = this.#own;
    for (const other of this.#frames.slice(1)) {
      for (const [index, table] of tables.entries()) table.absorb(tableOf(other, index));
    }
    for (const table of tables.slice(1)) {
      if (table.shape.kind === 'hash') table.listed((list, count) => this.#fold(table, list, count, false));
      else table.call('fold', this.#own.address, table.descriptor.address);
    }
    first.listed((list, count) => {
      this.#resolve(list, count, 'scatter', first.descriptor, 0);
      this.#offer(list, count);
    });
  }

  /** Takes pieces of a table until none is left. */
  pieces(index: number): void {
    const { control } = this.#own.job;
    const table = tableOf(this.#own, index);
    const { kind, stride, capacity } = table.shape;
    const rangeRecords = Math.ceil(rangeBytes / stride);
    const pieces = kind === 'hash' ? table.partitionsToRead : Math.ceil(capacity / rangeRecords);
    const tables = this.#frames.map((frame) => tableOf(frame, index));
    while (Atomics.load(control, controlFields.stop) === 0) {
      const piece = Atomics.add(control, controlFields.nextPiece, 1);
      if (piece >= pieces) return;
      if (kind === 'hash') {
        const runs = tables.flatMap(({ partitions }) => partitions.runsOf(piece));
        table.combined(runs, (list, count) => {
          if (index > 0) return this.#fold(table, list, count, true);
          this.#resolve(list, count, 'scatterCombined', this.#own.place('into'), piece);
          this.#offer(list, count);
        });
        continue;
      }
      const first = piece * rangeRecords;
      const range = this.#mergeRange(tables, first, Math.min(rangeRecords, capacity - first));
      if (index === 0) table.listed((list, count) => this.#offer(list, count), range);
      else table.call('fold', this.#own.address, range.address);
    }
  }

  /** The last step of a shared merge, for the first frame. */
  gather(): void {
    const own = this.#own;
    const results = own.place('results');
    for (const other of this.#frames.slice(1)) {
      own.addResults(other.results.byteOffset, other.results.length);
      if (own.exports.sift) present(own.tables.at(-1)).absorb(present(other.tables.at(-1)));
    }
    results.set('size', this.#through('prune', results.get('address'), results.get('size')));
  }

  #mergeRange(tables: readonly Table[], first: number, records: number): Descriptor {
    const [into, from] = [this.#own.place('into'), this.#own.place('from')];
    for (const [index, table] of tables.entries()) {
      const start = table.descriptor.get('address') + first * table.shape.stride;
      if (index === 0) into.over(start, records, first);
      else table.call('merge', into.address, from.over(start, records, first));
    }
    return into;
  }

  /** Any frame's groups will do, since they are merged later. */
  #fold(table: Table, list: number, count: number, maySpill: boolean): void {
    const { address, first, job } = this.#own;
    for (let done = 0; done < count; done += job.stepRows) {
      const step = Math.min(job.stepRows, count - done);
      first.reserve(step, maySpill);
      table.call('fold', address, list + 4 * done, step);
    }
  }

  /** Hands the values of each list's partition to the listed groups, which `scatter` finds through `groups`. */
  #resolve(list: number, count: number, scatter: string, groups: Descriptor, partition: number): void {
    for (const [index, table] of this.#own.tables.entries()) {
      const { kind, stride, capacity } = table.shape;
      if (kind !== 'list') continue;
      const runs = this.#frames.flatMap((frame) => tableOf(frame, index).partitions.runsOf(partition));
      table.borrowing((bytesIn(runs) / stride) * capacity, (values) => {
        table.call('place', list, count, values);
        for (const { start, end } of runs) table.call(scatter, groups.address, start, end);
        table.call('resolve', list, count);
      });
    }
  }

  #offer(list: number, count: number): void {
    this.#own.addResults(list, this.#through('prune', list, this.#through('sift', list, count)));
  }

  /** Shortens a list by a function of the sieve, if there is one, and returns its new length. */
  #through(name: 'sift' | 'prune', list: number, count: number): number {
    const { exports, address, job } = this.#own;
    return exports[name]?.(address, job.constants, this.#lead.first.descriptor.get('address'), list, count) ?? count;
  }
}
