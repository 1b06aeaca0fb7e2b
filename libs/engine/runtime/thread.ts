/** A scan thread's entry point. */
import { parentPort, workerData } from 'node:worker_threads';
import { Heap } from '../columns/heap.ts';
import type { Job, Task } from './job.ts';
import { Runner } from './runner.ts';

const runner = new Runner(new Heap(workerData));

parentPort?.on('message', ({ id, job, task }: { id: number; job: Job; task: Task }) => {
  const progress = runner.run(job, task);
  if (progress) parentPort?.postMessage({ id, progress });
});
