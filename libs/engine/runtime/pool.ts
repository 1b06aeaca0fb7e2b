import { createRequire } from 'node:module';
import { Worker } from 'node:worker_threads';
import { present } from '#common';
import type { Heap } from '../columns/heap.ts';
import type { Job, JobOutcome } from './job.ts';
import { Runner } from './runner.ts';

/** The threads that scan. */
export class Pool {
  readonly size: number;
  readonly #workers: readonly Worker[];
  readonly #inline: Runner;
  readonly #waiting = new Map<number, (outcome: JobOutcome) => void>();
  #next = 0;

  constructor(heap: Heap, size: number) {
    this.size = size;
    this.#inline = new Runner(heap);
    const entry = createRequire(import.meta.url).resolve('#engine/thread');
    this.#workers = Array.from({ length: size }, () =>
      new Worker(entry, { workerData: heap.shared, execArgv: [] }).on('message', ({ id, outcome }) => {
        this.#waiting.get(id)?.(outcome);
        this.#waiting.delete(id);
      }),
    );
  }

  runHere(job: Job): JobOutcome {
    return present(this.#inline.run(job));
  }

  run(job: Job, threads: number): Promise<JobOutcome> {
    return new Promise((resolve) => {
      this.#waiting.set(job.id, resolve);
      for (let sent = 0; sent < threads; sent++) this.#workers[this.#next++ % this.size]?.postMessage(job);
    });
  }

  async close(): Promise<void> {
    await Promise.all(this.#workers.map((worker) => worker.terminate()));
  }
}
