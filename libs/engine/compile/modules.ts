/** Compiled modules, cached by the shape of their scan. */
import { LRUCache } from 'lru-cache';
import loadWabt from 'wabt';
import { memoizeAsync } from '#common';
import { decline } from '#planner';
import type { Program } from '../runtime/job.ts';
import { ConstantPool } from './constants.ts';
import type { Node } from './ir.ts';
import type { Operator } from './operator.ts';
import { scanModule } from './scan.ts';

/** Compiling a larger scan would take longer than the kernel takes to run it. */
const nodesMax = 1500;

export class Modules {
  readonly #heapBytes: number;
  readonly #assembler = loadWabt();
  readonly #programs = new LRUCache<string, Promise<Program>>({ max: 1000 });
  #nextId = 0;

  constructor(heapBytes: number) {
    this.#heapBytes = heapBytes;
  }

  /** Compiles nothing until the program is asked for. */
  prepare(
    filters: readonly Node[],
    operators: readonly Operator[],
  ): { pool: ConstantPool; compile(): Promise<Program> } {
    const pool = new ConstantPool();
    const uses = operators.map((operator) => `${operator.signature} ${operator.nodes.map((node) => pool.add(node))}`);
    const key = [filters.map((filter) => pool.add(filter)), ...uses, pool.signature].join('\n');
    if (pool.nodes.length > nodesMax) decline('its expressions are too large');
    const compile = () =>
      memoizeAsync(this.#programs, key, async () => {
        const { text, frameBytes } = scanModule(filters, operators, pool, this.#heapBytes);
        return { id: this.#nextId++, module: await this.#compile(text), frameBytes };
      });
    return { pool, compile };
  }

  async #compile(text: string): Promise<WebAssembly.Module> {
    const parsed = (await this.#assembler).parseWat('scan.wat', text, { simd: true, threads: true });
    try {
      return new WebAssembly.Module(parsed.toBinary({}).buffer as Uint8Array<ArrayBuffer>);
    } finally {
      parsed.destroy();
    }
  }
}
