/** One thread's part in a job. It takes morsels until none is left, and then pieces of the merge. */
import { LRUCache } from 'lru-cache';
import { memoize, present } from '#common';
import type { Heap } from '../columns/heap.ts';
import { Frame } from './frame.ts';
import {
  controlFields,
  descriptorBytes,
  type Exports,
  filters,
  type Job,
  morselFields,
  morselLength,
  OutOfMemory,
  type Progress,
  stopReasons,
  type Task,
} from './job.ts';
import { isWorthSharing, Merge } from './merge.ts';

const scanNames = Object.values(filters).map((filter) => `scan${filter}`);

/** For each byte, eight bytes that start with the positions of its set bits. Zero if the heap is full. */
function writeSetBits(heap: Heap): number {
  const address = heap.allocate(8 * 256);
  for (let byte = 0; address !== 0 && byte < 256; byte++) {
    const positions = [0, 1, 2, 3, 4, 5, 6, 7].filter((bit) => byte & (1 << bit));
    heap.bytes.set(positions, address + 8 * byte);
  }
  return address;
}

export class Runner {
  readonly #heap: Heap;
  readonly #setBits: number;
  readonly #instances = new LRUCache<number, Exports>({ max: 1000 });
  /** The one that the compiled code is writing to. */
  #frame: Frame | undefined;

  constructor(heap: Heap) {
    this.#heap = heap;
    this.#setBits = writeSetBits(heap);
  }

  /** Of the threads that scan, only the one that ends last has something to report. */
  run(job: Job, task: Task): Progress | undefined {
    if (task.step === 'scan') return this.#scanAll(job);
    this.#unlessStopped(job, () => {
      const frames = this.framesOf(job);
      this.#frame = present(frames[task.frame]);
      if (task.step === 'merge') new Merge(frames, task.frame).pieces(task.table);
      else for (const index of task.tables) this.#frame.tables[index]?.spill();
    });
    return 'scanned';
  }

  /** Ends a shared merge. */
  gather(job: Job): void {
    this.#unlessStopped(job, () => new Merge(this.framesOf(job)).gather());
  }

  framesOf(job: Job): Frame[] {
    const { control } = job;
    const frames: Frame[] = [];
    for (let index = 0; index < Atomics.load(control, controlFields.frameCount); index++) {
      const address = (control[controlFields.frames + index] as number) >>> 0;
      frames.push(new Frame(this.#heap, job, this.#exports(job), address));
    }
    return frames;
  }

  /** A job without morsels is for one thread only. */
  #scanAll(job: Job): Progress | undefined {
    const { control } = job;
    const total = job.morsels.length / morselLength;
    const join = () => Frame.create(this.#heap, job, this.#exports(job));
    this.#frame = undefined;
    let taken = 0;
    for (;;) {
      const morsel = Atomics.add(control, controlFields.nextMorsel, 1);
      if (morsel >= total) break;
      taken++;
      this.#unlessStopped(job, () => {
        this.#frame ??= join();
        this.#scan(job, this.#frame, morsel * morselLength);
      });
    }
    if (total === 0) this.#unlessStopped(job, join);
    else if (taken === 0 || Atomics.add(control, controlFields.morselsDone, taken) + taken < total) return undefined;
    let progress: Progress = 'merged';
    this.#unlessStopped(job, () => {
      const frames = this.framesOf(job);
      if (isWorthSharing(frames)) progress = 'scanned';
      else new Merge(frames).all();
    });
    return progress;
  }

  #exports({ program }: Job): Exports {
    if (this.#setBits === 0) throw new OutOfMemory();
    return memoize(this.#instances, program.id, () => {
      const imports = { heap: { memory: this.#heap.shared.memory, extend: this.#extend, setBits: this.#setBits } };
      return new WebAssembly.Instance(program.module, imports).exports as Exports;
    });
  }

  readonly #extend = (descriptor: number, partition: number): number => {
    const { tables, address } = present(this.#frame);
    return present(tables[((descriptor >>> 0) - address) / descriptorBytes]).extend(partition);
  };

  #scan(job: Job, frame: Frame, at: number): void {
    const field = (offset: number) => job.morsels[at + offset] as number;
    const { exports, first, tables } = frame;
    if (first.shape.kind === 'heap') {
      const worst = Number(this.#heap.view.getBigUint64(first.descriptor.get('address'), true));
      if (field(morselFields.priority) > worst) return;
    }
    const scan = present(exports[scanNames[field(morselFields.filter)] as string]);
    const { stepRows } = job;
    const end = field(morselFields.start) + field(morselFields.rows);
    for (let start = field(morselFields.start); start < end; start += stepRows) {
      const rows = Math.min(stepRows, end - start);
      for (const table of tables) table.reserve(rows, job.partitionBits > 0);
      scan(frame.address, job.constants, job.slices + field(morselFields.slice), start, rows);
    }
  }

  #unlessStopped({ control }: Job, work: () => unknown): void {
    if (Atomics.load(control, controlFields.stop) !== 0) return;
    try {
      work();
    } catch (error) {
      if (!(error instanceof OutOfMemory)) console.error('A compiled scan failed:', error);
      Atomics.store(
        control,
        controlFields.stop,
        error instanceof OutOfMemory ? stopReasons.outOfMemory : stopReasons.failed,
      );
    }
  }
}
