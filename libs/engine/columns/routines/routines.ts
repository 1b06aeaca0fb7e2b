/** The WebAssembly that no query changes, and the threads that run its long calls beside the event loop. */
import { createRequire } from 'node:module';
import { Worker } from 'node:worker_threads';
import loadWabt from 'wabt';
import { present } from '#common';
import { type Heap, heapBytesMax, pageBytes } from '../heap.ts';
import { type InternRoutines, internRoutines } from './interning.ts';
import { expand } from './notation.ts';
import { type NumberRoutines, numberRoutines } from './numbers.ts';
import { type SearchRoutines, searchRoutines } from './searching.ts';
import { type SortRoutines, sortRoutines } from './sorting.ts';

type Exports = NumberRoutines & InternRoutines & SearchRoutines & SortRoutines;
type Name = 'copy' | keyof (InternRoutines & SearchRoutines & SortRoutines);

export type Call = { [N in Name]: readonly [N, ...Parameters<Exports[N]>] }[Name];

interface Thread {
  readonly worker: Worker;
  readonly waiting: ((result: unknown) => void)[];
  /** Of the calls that it has yet to answer. */
  bytes: number;
}

/** Below this, waking a thread costs more than the call. */
const threadBytesMin = 1 << 18;

const text = `(module (import "heap" "memory" (memory 1 ${heapBytesMax / pageBytes} shared))
  ${expand(numberRoutines + internRoutines + searchRoutines + sortRoutines)})`;
const assembler = await loadWabt();
let module: WebAssembly.Module | undefined;

function compile(): WebAssembly.Module {
  const parsed = assembler.parseWat('routines.wat', text, { simd: true, threads: true });
  const { buffer } = parsed.toBinary({});
  parsed.destroy();
  return new WebAssembly.Module(buffer as Uint8Array<ArrayBuffer>);
}

export class Routines {
  /** Runs them on this thread. */
  readonly here: Exports;
  readonly #workerData: { readonly module: WebAssembly.Module; readonly memory: WebAssembly.Memory };
  readonly #size: number;
  #threads: readonly Thread[] | undefined;

  constructor({ shared: { memory } }: Heap, threads: number) {
    module ??= compile();
    this.here = new WebAssembly.Instance(module, { heap: { memory } }).exports as unknown as Exports;
    this.#workerData = { module, memory };
    this.#size = threads;
  }

  runHere([name, ...args]: Call): unknown {
    return (this.here[name] as (...args: number[]) => unknown)(...args);
  }

  /** `bytes` is about how many it reads. Its memory must not be freed until this settles. */
  async run(call: Call, bytes: number): Promise<unknown> {
    if (bytes < threadBytesMin || this.#threads?.length === 0) return this.runHere(call);
    this.#threads ??= Array.from({ length: this.#size }, () => this.#start());
    const thread = this.#threads.reduce((least, other) => (other.bytes < least.bytes ? other : least));
    thread.bytes += bytes;
    thread.worker.postMessage(call);
    const result = await new Promise((resolve) => thread.waiting.push(resolve));
    thread.bytes -= bytes;
    if (result instanceof Error) throw result;
    return result;
  }

  async close(): Promise<void> {
    const threads = this.#threads ?? [];
    this.#threads = [];
    await Promise.all(threads.map(({ worker }) => worker.terminate()));
  }

  #start(): Thread {
    const entry = createRequire(import.meta.url).resolve('#engine/routines');
    const waiting: Thread['waiting'] = [];
    const worker = new Worker(entry, { workerData: this.#workerData, execArgv: [] });
    worker.on('message', (result) => present(waiting.shift())(result));
    return { worker, waiting, bytes: 0 };
  }
}
