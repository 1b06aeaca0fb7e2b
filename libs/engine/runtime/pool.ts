import { createRequire } from 'node:module';
import { Worker } from 'node:worker_threads';
import type { Heap } from '../columns/heap.ts';
import type { Frame } from './frame.ts';
import { controlFields, type Job, type Progress, type Task } from './job.ts';
import { stepsOf } from './merge.ts';
import { Runner } from './runner.ts';

/** The threads that scan. A run gives frames, which the caller frees. Unless it stopped, the first has the result. */
export class Pool {
  readonly size: number;
  readonly #workers: readonly Worker[];
  readonly #inline: Runner;
  readonly #waiting = new Map<number, (progress: Progress) => void>();
  #next = 0;
  #nextId = 0;

  constructor(heap: Heap, size: number) {
    this.size = size;
    this.#inline = new Runner(heap);
    const entry = createRequire(import.meta.url).resolve('#engine/thread');
    this.#workers = Array.from({ length: size }, () =>
      new Worker(entry, { workerData: heap.shared, execArgv: [] }).on('message', ({ id, progress }) => {
        this.#waiting.get(id)?.(progress);
        this.#waiting.delete(id);
      }),
    );
  }

  /** For a job without partitions. */
  runHere(job: Job): Frame[] {
    this.#inline.run(job, { step: 'scan' });
    return this.#inline.framesOf(job);
  }

  async run(job: Job, threads: number): Promise<Frame[]> {
    if ((await this.#send(job, { step: 'scan' }, threads)) === 'scanned') {
      const length = Atomics.load(job.control, controlFields.frameCount);
      const merging = { ...job, morsels: [] };
      for (const taskOf of stepsOf(job)) {
        Atomics.store(job.control, controlFields.nextPiece, 0);
        await Promise.all(Array.from({ length }, (_, frame) => this.#send(merging, taskOf(frame), 1)));
      }
      this.#inline.gather(job);
    }
    return this.#inline.framesOf(job);
  }

  async close(): Promise<void> {
    await Promise.all(this.#workers.map((worker) => worker.terminate()));
  }

  /** Resolves with the first report. */
  #send(job: Job, task: Task, threads: number): Promise<Progress> {
    return new Promise((resolve) => {
      const id = this.#nextId++;
      this.#waiting.set(id, resolve);
      for (let sent = 0; sent < threads; sent++)
        this.#workers[this.#next++ % this.size]?.postMessage({ id, job, task });
    });
  }
}
