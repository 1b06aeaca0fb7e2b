/** Compiles a plan over loaded columns, and runs it. */
import { randomInt } from 'node:crypto';
import { decline, type ReadStatistics } from '#planner';
import type { Lease } from '../columns/cache.ts';
import type { Heap } from '../columns/heap.ts';
import type { Loaded } from '../columns/loader.ts';
import { bytesOf } from '../columns/storage.ts';
import { groupSink } from '../compile/groups.ts';
import { laneOf } from '../compile/ir.ts';
import { Lowering } from '../compile/lower.ts';
import { Modules } from '../compile/modules.ts';
import type { Relation } from '../compile/operator.ts';
import { topRowsSink } from '../compile/top-rows.ts';
import type { Plan } from '../plan/plan.ts';
import { Frame } from './frame.ts';
import { controlFields, type Job, stopReasons } from './job.ts';
import { chooseMorsels } from './morsels.ts';
import { Pool } from './pool.ts';

export interface ScanLimits {
  readonly threadsMax: number;
  /** For the scan's tables. */
  readonly bytesMax: number;
}

/** Below this, waking a thread costs more than the scan. */
const rowsPerThreadMin = 100_000;

export class Executor {
  readonly #heap: Heap;
  readonly #modules: Modules;
  readonly #pool: Pool;
  #nextId = 0;

  constructor(heap: Heap, threads: number) {
    this.#heap = heap;
    this.#modules = new Modules(heap.buffer.byteLength);
    this.#pool = new Pool(heap, threads);
  }

  /** The relation is valid only within `consume`. */
  async scan<T>(
    plan: Plan,
    { loaded, lease }: { readonly loaded: Loaded; readonly lease: Lease },
    limits: ScanLimits,
    signal: AbortSignal,
    consume: (relation: Relation, statistics: ReadStatistics) => T,
  ): Promise<T> {
    const heap = this.#heap;
    const { slices } = loaded;
    const lowering = new Lowering(loaded, lease);
    const filter = lowering.holds(plan.filter);
    const tableRows = slices.reduce((sum, slice) => sum + slice.rows, 0);
    const sink =
      plan.scan.kind === 'groups'
        ? groupSink(plan.scan, lowering, heap.view, tableRows)
        : topRowsSink(plan.scan, lowering, heap, loaded);
    const { program, pool } = await this.#modules.programFor(filter, sink.operators);
    signal.throwIfAborted();

    // One block holds the constants, then for each slice its index and the address of each input.
    const { inputs } = lowering;
    const sliceBytes = 4 * (inputs.length + 1);
    const blockBytes = pool.bytes + slices.length * sliceBytes;
    const block = heap.allocate(blockBytes) || decline('the engine has no memory to spare');
    const addressOf = (slice: number) => block + pool.bytes + slice * sliceBytes;
    const control = new Int32Array(new SharedArrayBuffer(4 * (controlFields.frames + this.#pool.size)));
    const cancel = () => Atomics.store(control, controlFields.stop, stopReasons.cancelled);
    signal.addEventListener('abort', cancel);
    try {
      pool.write(heap.buffer, block);
      for (const index of slices.keys()) {
        const words = [index, ...inputs.map((vectors) => vectors[index]?.address ?? 0)];
        new Uint32Array(heap.buffer, addressOf(index), words.length).set(words);
      }
      const { morsels, rows } = chooseMorsels({ slices, inputs, filter, priority: sink.priority, addressOf });
      const rowBytes = pool.nodes.reduce((sum, node) => sum + (node.op === 'input' ? bytesOf(laneOf(node)) : 0), 0);
      const readsNothing = rowBytes === 0 && sink.operators.every((operator) => operator.nodes.length === 0);
      const threads = readsNothing
        ? 0
        : Math.min(Math.floor(rows / rowsPerThreadMin), limits.threadsMax, this.#pool.size);
      const tables = sink.operators.map((operator) => operator.table);
      const bytesMax = limits.bytesMax / Math.max(threads, 1);
      const job: Job = {
        id: this.#nextId++,
        program,
        tables,
        constants: block,
        morsels,
        control,
        seed: randomInt(2 ** 32),
        bytesMax,
      };

      const outcome = await this.#pool.run(job, threads);
      if (outcome.kind === 'stopped') {
        signal.throwIfAborted();
        decline(outcome.reason === stopReasons.outOfMemory ? 'its groups do not fit in memory' : 'its scan failed');
      }
      const frame = new Frame(heap, job, outcome.frame);
      try {
        return consume(sink.read(frame.result, frame.usedRecords), { rowsRead: rows, bytesRead: rows * rowBytes });
      } finally {
        frame.free();
      }
    } finally {
      signal.removeEventListener('abort', cancel);
      heap.free(block, blockBytes);
    }
  }

  close(): Promise<void> {
    return this.#pool.close();
  }
}
