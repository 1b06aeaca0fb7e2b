/**
 * A thread that runs short, repeated queries whole, from choosing their rows to writing their text. Waking the scan
 * threads costs more than such a query takes, so without it a dashboard would be served by one core.
 */
import { createRequire } from 'node:module';
import { Worker } from 'node:worker_threads';
import { Counter } from 'prom-client';
import { memoize } from '#common';
import type { ReadStatistics } from '#planner';
import type { Heap } from '../columns/heap.ts';
import type { Loaded } from '../columns/loader.ts';
import type { Plan } from '../plan/plan.ts';
import type { BoundPlan } from '../plan/plans.ts';
import type { OutputOptions } from '../result/finish.ts';
import { bytesToCopy, type Errand, listed, type Report, withDictionaries } from './messages.ts';

interface Standing {
  readonly briefId: number;
  /** Runs that must pass before the next is handed over. */
  wait: number;
  /** The wait after the next failure. */
  penalty: number;
  isBriefed: boolean;
}

const finished = new Counter({
  name: 'cubehouse_deputy_queries_total',
  help: 'Short queries that the compiled engine finished on a second thread',
});

const waits = { first: 4, max: 1 << 16 };
/** Copying this much of a brief takes as long as one query, so a larger one waits for more runs. */
const bytesPerRun = 20_000;
const briefBytesMax = 4 << 20;

function firstWait(loaded: Loaded): number {
  const bytes = bytesToCopy(loaded);
  return bytes > briefBytesMax ? Number.POSITIVE_INFINITY : waits.first + bytes / bytesPerRun;
}

export class Deputy {
  readonly #heap: Heap;
  readonly #standings = new WeakMap<Loaded, WeakMap<Plan, Map<string, Standing>>>();
  /** One for each errand that has no report yet, in their order. */
  readonly #waiting: ((report: Report) => void)[] = [];
  #unsent: Errand[] = [];
  #worker: Worker | undefined;
  #isReady = false;
  #isClosed = false;
  #nextId = 0;

  constructor(heap: Heap) {
    this.#heap = heap;
  }

  /** Undefined if the caller should run it. The columns must stay in memory until this resolves. */
  run({ plan, values }: BoundPlan, loaded: Loaded, bytesMax: number, output: OutputOptions) {
    const { format, isPartial, valuesMax, quotesWideIntegers, startedMs } = output;
    const ofPlan = memoize(
      memoize(this.#standings, loaded, () => new WeakMap()),
      plan,
      () => new Map(),
    );
    const standing = memoize(ofPlan, `${format} ${isPartial} ${valuesMax} ${quotesWideIntegers} ${bytesMax}`, () => ({
      briefId: this.#nextId++,
      wait: firstWait(loaded),
      penalty: waits.first,
      isBriefed: false,
    }));
    // Only the thread that holds the columns can search a dictionary.
    if (this.#isClosed || standing.wait-- > 0 || values.some((value) => typeof value === 'object')) return undefined;
    this.#worker ??= this.#start();
    if (!this.#isReady) return undefined;

    const brief = standing.isBriefed
      ? 0
      : {
          plan,
          loaded: withDictionaries(loaded, listed),
          bytesMax,
          output: { format, isPartial, valuesMax, quotesWideIntegers },
        };
    standing.isBriefed = true;
    // Queries that arrived together get here within one run of microtasks.
    if (this.#unsent.push([standing.briefId, brief, performance.now() - startedMs, ...values]) === 1)
      process.nextTick(this.#send);
    return new Promise<{ body: Uint8Array; statistics: ReadStatistics } | undefined>((resolve) => {
      this.#waiting.push((report) => {
        if (report)
          return resolve({
            body: Buffer.from(report[0], 'latin1'),
            statistics: { rowsRead: report[1], bytesRead: report[2] },
          });
        standing.isBriefed = false;
        standing.penalty = Math.min(2 * standing.penalty, waits.max);
        standing.wait = standing.penalty;
        resolve(undefined);
      });
    });
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await this.#worker?.terminate();
    for (const settle of this.#waiting.splice(0)) settle(null);
  }

  readonly #send = () => {
    this.#worker?.postMessage(this.#unsent);
    this.#unsent = [];
  };

  #start(): Worker {
    const entry = createRequire(import.meta.url).resolve('#engine/deputy');
    return new Worker(entry, { workerData: this.#heap.shared, execArgv: [] }).on('message', (reports: Report[]) => {
      this.#isReady = true;
      finished.inc(reports.filter(Boolean).length);
      for (const [index, settle] of this.#waiting.splice(0, reports.length).entries()) settle(reports[index] ?? null);
    });
  }
}
