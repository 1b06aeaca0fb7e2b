export { remoteWriteWorker, writeWorkerMethods } from './remote.ts';
export { LocalWriteWorker } from './worker.ts';
