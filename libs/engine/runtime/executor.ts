/** Compiles a plan over loaded columns, and runs it. */
import { randomInt } from 'node:crypto';
import { memoize } from '#common';
import { decline, type ReadStatistics } from '#planner';
import type { Heap } from '../columns/heap.ts';
import type { Loaded } from '../columns/loader.ts';
import type { Columns } from '../compile/lower.ts';
import { Modules } from '../compile/modules.ts';
import type { Relation } from '../compile/operator.ts';
import type { Plan } from '../plan/plan.ts';
import type { BoundPlan } from '../plan/plans.ts';
import { type CompiledScan, compileScan } from './compiled-scan.ts';
import { Frame } from './frame.ts';
import { controlFields, type Job, type JobOutcome, stopReasons } from './job.ts';
import { chooseMorsels } from './morsels.ts';
import { Pool } from './pool.ts';

export interface ScanLimits {
  readonly threadsMax: number;
  /** For the scan's tables. */
  readonly bytesMax: number;
  /** Declines a scan that is long enough to share among threads. */
  readonly mustBeShort?: boolean;
}

/** Below this, waking a thread costs more than the scan. */
const rowsPerThreadMin = 125_000;
/** Up to this many, making and reading the tables can cost more than the scan. */
const fewRowsMax = 16_384;
/** Such an array takes longer to clear and search than its rows take to hash. */
const largeArray = { bytesMin: 1 << 17, bytesPerRow: 128 };
const stepRows = { usual: 16_384, forFewRows: 512 };

export class Executor {
  readonly #heap: Heap;
  readonly #modules: Modules;
  readonly #pool: Pool;
  readonly #compiled = new WeakMap<Loaded, WeakMap<Plan, CompiledScan>>();
  /** A job on this thread is over before the next begins. */
  readonly #ownControl = new Int32Array(controlFields.frames + 1);
  #nextId = 0;

  constructor(heap: Heap, threads: number) {
    this.#heap = heap;
    this.#modules = new Modules(heap.buffer.byteLength);
    this.#pool = new Pool(heap, threads);
  }

  /** The relation is valid only within `consume`. */
  async scan<T>(
    { plan, values }: Pick<BoundPlan, 'plan' | 'values'>,
    columns: Columns,
    limits: ScanLimits,
    signal: AbortSignal,
    consume: (relation: Relation, statistics: ReadStatistics) => T,
  ): Promise<T> {
    const heap = this.#heap;
    let scan = this.#compiled.get(columns.loaded)?.get(plan) ?? (await this.#compile(plan, columns));
    scan.parameters.set(await scan.parameters.prepare(values, columns.lease, signal));
    const { morsels, rows } = chooseMorsels(scan);
    const isShort = scan.readsNothing || rows < 2 * rowsPerThreadMin;
    if (limits.mustBeShort && !isShort) decline('its scan is long');
    const areFew = rows <= fewRowsMax;
    if (scan.arrayBytes > Math.max(largeArray.bytesMin, areFew ? 0 : rows * largeArray.bytesPerRow)) {
      scan.forFewRows ??= await compileScan(plan, columns, heap, this.#modules, fewRowsMax);
      scan = scan.forFewRows;
      scan.parameters.set(await scan.parameters.prepare(values, columns.lease, signal));
    }
    signal.throwIfAborted();

    // One block holds the constants, then the words of each slice.
    const { pool, sliceWords, sink } = scan;
    const blockBytes = pool.bytes + 4 * sliceWords.length;
    const block = heap.allocate(blockBytes) || decline('the engine has no memory to spare');
    try {
      pool.write(heap, block);
      const wordsAt = block + pool.bytes;
      for (let at = 0; at < sliceWords.length; at++)
        heap.view.setUint32(wordsAt + 4 * at, sliceWords[at] as number, true);
      const threads = isShort ? 0 : Math.min(Math.floor(rows / rowsPerThreadMin), limits.threadsMax, this.#pool.size);
      const job: Job = {
        id: this.#nextId++,
        program: scan.program,
        tables: scan.tables,
        constants: block,
        slices: wordsAt,
        stepRows: areFew ? stepRows.forFewRows : stepRows.usual,
        morsels,
        control:
          threads === 0
            ? this.#ownControl.fill(0)
            : new Int32Array(new SharedArrayBuffer(4 * (controlFields.frames + this.#pool.size))),
        seed: randomInt(2 ** 32),
        bytesMax: limits.bytesMax / Math.max(threads, 1),
      };

      const outcome = threads === 0 ? this.#pool.runHere(job) : await this.#onThreads(job, threads, signal);
      if (outcome.kind === 'stopped') {
        signal.throwIfAborted();
        decline(outcome.reason === stopReasons.outOfMemory ? 'its groups do not fit in memory' : 'its scan failed');
      }
      const frame = new Frame(heap, job, outcome.frame);
      try {
        return consume(sink.read(frame.result, frame.usedRecords), { rowsRead: rows, bytesRead: rows * scan.rowBytes });
      } finally {
        frame.free();
      }
    } finally {
      heap.free(block, blockBytes);
    }
  }

  close(): Promise<void> {
    return this.#pool.close();
  }

  async #compile(plan: Plan, columns: Columns): Promise<CompiledScan> {
    const scan = await compileScan(plan, columns, this.#heap, this.#modules);
    memoize(this.#compiled, columns.loaded, () => new WeakMap()).set(plan, scan);
    return scan;
  }

  #onThreads(job: Job, threads: number, signal: AbortSignal): Promise<JobOutcome> {
    const cancel = () => Atomics.store(job.control, controlFields.stop, stopReasons.cancelled);
    signal.addEventListener('abort', cancel);
    return this.#pool.run(job, threads).finally(() => signal.removeEventListener('abort', cancel));
  }
}
