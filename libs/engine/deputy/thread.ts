/** The deputy's entry point. It answers each batch of errands with one of reports, in the same order. */
import { parentPort, workerData } from 'node:worker_threads';
import { LRUCache } from 'lru-cache';
import { Heap } from '../columns/heap.ts';
import { finish } from '../result/finish.ts';
import { Executor } from '../runtime/executor.ts';
import { type Brief, bytesToCopy, type Errand, type Report, revived, withDictionaries } from './messages.ts';

const executor = new Executor(new Heap(workerData), 0);
const briefs = new LRUCache<number, Brief>({
  max: 1000,
  maxSize: 64 << 20,
  sizeCalculation: ({ loaded }) => 1 + bytesToCopy(loaded),
});
const { signal } = new AbortController();

async function run([briefId, given, elapsedMs, ...values]: Errand): Promise<Report> {
  if (given) briefs.set(briefId, { ...given, loaded: withDictionaries(given.loaded, revived) });
  const brief = briefs.get(briefId);
  if (!brief) return null;
  const { plan, bytesMax, output } = brief;
  const bound = { plan, values, constants: plan.lifted };
  const options = { startedMs: performance.now() - elapsedMs, ...output };
  const limits = { threadsMax: 0, bytesMax, mustBeShort: true };
  const answer = await executor.scan(bound, brief, limits, signal, (relation, read) =>
    finish(bound, relation, read, options),
  );
  if (answer.kind !== 'written') return null;
  const { body, statistics } = answer;
  return [
    Buffer.from(body.buffer, body.byteOffset, body.length).toString('latin1'),
    statistics.rowsRead,
    statistics.bytesRead,
  ];
}

let turn = Promise.resolve();

parentPort?.on('message', (errands: readonly Errand[]) => {
  turn = turn.then(async () => {
    const reports: Report[] = [];
    // The engine runs again whatever fails here, and so meets the same error.
    for (const errand of errands) reports.push(await run(errand).catch(() => null));
    parentPort?.postMessage(reports);
  });
});

parentPort?.postMessage([]);
