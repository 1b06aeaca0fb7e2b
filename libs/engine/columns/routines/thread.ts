/** The entry point of a thread that runs routines. It answers each call in turn, with its result or its error. */
import { parentPort, workerData } from 'node:worker_threads';

const { exports } = new WebAssembly.Instance(workerData.module, { heap: { memory: workerData.memory } });

parentPort?.on('message', ([name, ...args]: [string, ...number[]]) => {
  try {
    parentPort?.postMessage((exports[name] as (...args: number[]) => unknown)(...args));
  } catch (error) {
    parentPort?.postMessage(new Error(`The routine ${name} failed: ${error}`));
  }
});
