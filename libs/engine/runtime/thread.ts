/** A scan thread's entry point. */
import { parentPort, workerData } from 'node:worker_threads';
import { Heap } from '../columns/heap.ts';
import type { Job } from './job.ts';
import { Runner } from './runner.ts';

const runner = new Runner(new Heap(workerData));

parentPort?.on('message', (job: Job) => {
  const outcome = runner.run(job);
  if (outcome) parentPort?.postMessage({ id: job.id, outcome });
});
