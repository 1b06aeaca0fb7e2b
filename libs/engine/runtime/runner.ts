/** One thread's part in a job: it takes morsels until none is left. Whichever thread ends last merges the results. */
import { LRUCache } from 'lru-cache';
import { memoize, present } from '#common';
import type { Heap } from '../columns/heap.ts';
import { type Exports, Frame, OutOfMemory } from './frame.ts';
import { controlFields, type Job, type JobOutcome, morselFields, morselLength, stopReasons } from './job.ts';

export class Runner {
  readonly #heap: Heap;
  readonly #instances = new LRUCache<number, Exports>({ max: 1000 });

  constructor(heap: Heap) {
    this.#heap = heap;
  }

  /** Exactly one of the threads that run a job gets its outcome. A job without morsels is for one thread only. */
  run(job: Job): JobOutcome | undefined {
    const { control } = job;
    const total = job.morsels.length / morselLength;
    let frame: Frame | undefined;
    let taken = 0;
    for (;;) {
      const morsel = Atomics.add(control, controlFields.nextMorsel, 1);
      if (morsel >= total) break;
      taken++;
      this.#unlessStopped(job, () => {
        frame ??= this.#join(job);
        this.#scan(job, frame, morsel * morselLength);
      });
    }
    if (total === 0) this.#unlessStopped(job, () => this.#join(job));
    else if (taken === 0 || Atomics.add(control, controlFields.morselsDone, taken) + taken < total) return undefined;
    return this.#merge(job);
  }

  #exports({ program }: Job): Exports {
    const imports = { heap: { memory: this.#heap.shared.memory } };
    return memoize(
      this.#instances,
      program.id,
      () => new WebAssembly.Instance(program.module, imports).exports as Exports,
    );
  }

  #join(job: Job): Frame {
    const frame = Frame.create(this.#heap, job, this.#exports(job));
    job.control[controlFields.frames + Atomics.add(job.control, controlFields.frameCount, 1)] = frame.address;
    return frame;
  }

  #scan(job: Job, frame: Frame, at: number): void {
    const field = (offset: number) => job.morsels[at + offset] as number;
    const isHeap = job.tables[0]?.kind === 'heap';
    if (isHeap && field(morselFields.priority) > Number(this.#heap.view.getBigUint64(frame.result, true))) return;
    const exports = this.#exports(job);
    const scan = present(field(morselFields.filtered) ? exports.scanSome : exports.scanAll);
    const { stepRows } = job;
    const end = field(morselFields.start) + field(morselFields.rows);
    for (let start = field(morselFields.start); start < end; start += stepRows) {
      const rows = Math.min(stepRows, end - start);
      frame.reserve(exports, rows);
      scan(frame.address, job.constants, job.slices + field(morselFields.slice), start, rows);
    }
  }

  #merge(job: Job): JobOutcome {
    const { control } = job;
    const frames: Frame[] = [];
    for (let index = 0; index < Atomics.load(control, controlFields.frameCount); index++)
      frames.push(new Frame(this.#heap, job, (control[controlFields.frames + index] as number) >>> 0));
    const [first, ...others] = frames;
    for (const other of others) {
      this.#unlessStopped(job, () => first?.absorb(this.#exports(job), other));
      other.free();
    }
    this.#unlessStopped(job, () => first?.finish(this.#exports(job)));
    const reason = Atomics.load(control, controlFields.stop);
    if (first && reason === 0) return { kind: 'done', frame: first.address };
    first?.free();
    return { kind: 'stopped', reason };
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
