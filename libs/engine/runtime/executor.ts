/** Compiles a plan over loaded columns, and runs it. */
import { randomInt } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { memoize, present } from '#common';
import { decline, type ReadStatistics } from '#planner';
import type { Heap } from '../columns/heap.ts';
import type { Loaded } from '../columns/loader.ts';
import type { Columns } from '../compile/lower.ts';
import { Modules } from '../compile/modules.ts';
import type { Relation } from '../compile/operator.ts';
import type { Plan } from '../plan/plan.ts';
import type { BoundPlan } from '../plan/plans.ts';
import { type CompiledScan, compileScan } from './compiled-scan.ts';
import { finishedOf } from './finished.ts';
import type { Frame } from './frame.ts';
import { controlFields, type Job, stopReasons } from './job.ts';
import { chooseMorsels } from './morsels.ts';
import { partitionBitsFor } from './partitions.ts';
import { Pool } from './pool.ts';
import { countingPlan, sampleOf } from './sample.ts';

export interface ScanLimits {
  readonly threadsMax: number;
  /** For the scan's tables. */
  readonly bytesMax: number;
  /** Declines a scan that is long enough to share among threads. */
  readonly mustBeShort?: boolean;
}

/** One run of a compiled scan. */
interface Run {
  readonly morsels: readonly number[];
  readonly rows: number;
  /** Zero for this thread alone. */
  readonly threads: number;
  readonly bytesMax: number;
}

/** Below this, waking a thread costs more than the scan. */
const rowsPerThreadMin = 125_000;
/** Up to this many, making and reading the tables can cost more than the scan. */
const fewRowsMax = 16_384;
/** Such an array takes longer to clear and search than the rows that reach it take to hash. */
const largeArray = { bytesMin: 1 << 17, bytesPerRow: 128 };
const stepRows = { usual: 16_384, forFewRows: 512 };
const tooManyGroups = 'its groups do not fit in memory';

const textOf = (values: BoundPlan['values']) =>
  JSON.stringify(values, (_, value) => (typeof value === 'bigint' ? `${value}` : value));

export class Executor {
  readonly #heap: Heap;
  readonly #modules: Modules;
  readonly #pool: Pool;
  readonly #compiled = new WeakMap<Loaded, WeakMap<Plan, CompiledScan>>();
  /** Long scans that ran out of memory. They may fit later, when other queries hold less of it. */
  readonly #overflows = new LRUCache<Plan, Run & { readonly values: string }>({ max: 200, ttl: 600_000 });
  /** A job on this thread is over before the next begins. */
  readonly #ownControl = new Int32Array(controlFields.frames + 1);

  constructor(heap: Heap, threads: number) {
    this.#heap = heap;
    this.#modules = new Modules(heap.buffer.byteLength);
    this.#pool = new Pool(heap, threads);
  }

  /** Has the tables made that a scan would look strings up in. */
  async prepare({ plan, values }: Pick<BoundPlan, 'plan' | 'values'>, columns: Columns, signal: AbortSignal) {
    await this.#scanFor(plan, columns).parameters.prepare(values, columns.lease, signal);
  }

  /** The relation is valid only within `consume`. */
  async scan<T>(
    { plan, values }: Pick<BoundPlan, 'plan' | 'values'>,
    columns: Columns,
    limits: ScanLimits,
    signal: AbortSignal,
    consume: (relation: Relation, statistics: ReadStatistics) => T,
  ): Promise<T> {
    const usual = this.#scanFor(plan, columns);
    usual.parameters.set(await usual.parameters.prepare(values, columns.lease, signal));
    const { morsels, rows } = chooseMorsels(usual);
    const isShort = usual.readsNothing || rows < 2 * rowsPerThreadMin;
    if (limits.mustBeShort && !isShort) decline('its scan is long');
    const threads = isShort ? 0 : Math.min(Math.floor(rows / rowsPerThreadMin), limits.threadsMax, this.#pool.size);
    const run = {
      morsels,
      rows,
      threads,
      bytesMax: isShort ? limits.bytesMax : Math.min(limits.bytesMax, this.#heap.bytesFree),
    };
    const overflow = isShort ? undefined : this.#overflows.get(plan);
    if (overflow?.values === textOf(values) && rows >= overflow.rows && run.bytesMax < 1.25 * overflow.bytesMax)
      decline(tooManyGroups);

    let scan = usual;
    const mayWaste = usual.arrayBytes > largeArray.bytesMin && plan.scan.kind === 'groups';
    if (mayWaste && (await this.#wastesArray(usual, { plan, values }, columns, run, signal))) {
      usual.forFewRows ??= compileScan(plan, columns, this.#heap, this.#modules, fewRowsMax);
      scan = usual.forFewRows;
    }
    if (mayWaste || !scan.program) {
      scan.program ??= await scan.compile();
      // Other queries may have set theirs meanwhile.
      scan.parameters.set(await scan.parameters.prepare(values, columns.lease, signal));
    }
    return this.#run(scan, run, signal, (relation) => {
      if (relation) return consume(relation, { rowsRead: rows, bytesRead: rows * scan.rowBytes });
      if (!isShort) this.#overflows.set(plan, { ...run, morsels: [], values: textOf(values) });
      return decline(tooManyGroups);
    });
  }

  close(): Promise<void> {
    return this.#pool.close();
  }

  #scanFor(plan: Plan, columns: Columns): CompiledScan {
    const scans = memoize(this.#compiled, columns.loaded, () => new WeakMap());
    return memoize(scans, plan, () => compileScan(plan, columns, this.#heap, this.#modules));
  }

  /** Where the filter decides it, a sample of the rows tells. */
  async #wastesArray(
    scan: CompiledScan,
    { plan, values }: Pick<BoundPlan, 'plan' | 'values'>,
    columns: Columns,
    { morsels, rows, threads, bytesMax }: Run,
    signal: AbortSignal,
  ): Promise<boolean> {
    const bytes = scan.arrayBytes * Math.max(threads, 1);
    if (rows <= fewRowsMax || bytes > rows * largeArray.bytesPerRow || bytes > bytesMax / 2) return true;
    if (threads === 0 || !plan.filter) return false;
    scan.counting ??= compileScan(countingPlan(plan), columns, this.#heap, this.#modules);
    const { counting } = scan;
    counting.program ??= await counting.compile();
    counting.parameters.set(await counting.parameters.prepare(values, columns.lease, signal));
    const sample = sampleOf(morsels);
    const passed = await this.#run(counting, { ...sample, threads: 0, bytesMax }, signal, (relation) =>
      Number(relation?.fields[0]?.(present(relation.records[0])) ?? 0),
    );
    return bytes > (passed / sample.rows) * rows * largeArray.bytesPerRow;
  }

  /** The scan has its program, and its parameters are set. Without the memory for its tables, there is no relation. */
  async #run<T>(scan: CompiledScan, run: Run, signal: AbortSignal, consume: (relation?: Relation) => T): Promise<T> {
    signal.throwIfAborted();
    const heap = this.#heap;
    // One block holds the constants, then the words of each slice.
    const { pool, sliceWords, sink } = scan;
    const blockBytes = pool.bytes + 4 * sliceWords.length;
    const block = heap.allocate(blockBytes) || decline('the engine has no memory to spare');
    let frames: Frame[] = [];
    try {
      pool.write(heap, block);
      const wordsAt = block + pool.bytes;
      for (let at = 0; at < sliceWords.length; at++)
        heap.view.setUint32(wordsAt + 4 * at, sliceWords[at] as number, true);
      const job = this.#jobOf(scan, run, block, wordsAt);
      frames = run.threads === 0 ? this.#pool.runHere(job) : await this.#onThreads(job, run.threads, signal);
      const stop = Atomics.load(job.control, controlFields.stop);
      if (stop !== 0) {
        signal.throwIfAborted();
        return stop === stopReasons.outOfMemory ? consume() : decline('its scan failed');
      }
      return consume(sink.read(finishedOf(frames)));
    } finally {
      for (const frame of frames) frame.free();
      heap.free(block, blockBytes);
    }
  }

  #jobOf(
    { program, tables, sink }: CompiledScan,
    { morsels, rows, threads, bytesMax }: Run,
    constants: number,
    slices: number,
  ): Job {
    // A list is cut as its groups are, and an array has no partitions.
    const mayPartition = threads > 0 && (tables[0]?.kind === 'hash' || tables.every(({ kind }) => kind !== 'list'));
    const shareBytes = bytesMax / Math.max(threads, 1);
    return {
      program: present(program),
      tables,
      constants,
      slices,
      stepRows: rows <= fewRowsMax ? stepRows.forFewRows : stepRows.usual,
      morsels,
      control:
        threads === 0
          ? this.#ownControl.fill(0)
          : new Int32Array(new SharedArrayBuffer(4 * (controlFields.frames + this.#pool.size))),
      seed: randomInt(2 ** 32),
      bytesMax,
      shareBytes,
      partitionBits: mayPartition ? partitionBitsFor(rows, shareBytes / tables.length) : 0,
      groupsWanted: sink.groupsWanted,
    };
  }

  #onThreads(job: Job, threads: number, signal: AbortSignal): Promise<Frame[]> {
    const cancel = () => Atomics.store(job.control, controlFields.stop, stopReasons.cancelled);
    signal.addEventListener('abort', cancel);
    return this.#pool.run(job, threads).finally(() => signal.removeEventListener('abort', cancel));
  }
}
