export { readWorkerMethods, remoteReadWorker } from './remote.ts';
export { LocalReadWorker } from './worker.ts';
