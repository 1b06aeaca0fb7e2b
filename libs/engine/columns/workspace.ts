import type { Heap } from './heap.ts';
import { overreadBytes } from './routines/notation.ts';
import type { Routines } from './routines/routines.ts';

/** The heap as the cache lends it. It evicts to make room, and throws `OverBudget` if that does not help. */
export interface Memory {
  readonly heap: Heap;
  readonly routines: Routines;
  /** Charged to the budget of the columns. */
  allocate(bytes: number): number;
  free(address: number, bytes: number): void;
  /** Taken from what the budget leaves for running scans, and given back to the heap itself. */
  allocateBriefly(bytes: number): number;
}

/** The memory that one piece of work needs until it is over. */
export class Workspace {
  readonly memory: Memory;
  readonly #blocks: (readonly [address: number, bytes: number])[] = [];

  static use<T>(memory: Memory, work: (space: Workspace) => T): T {
    const space = new Workspace(memory);
    try {
      return work(space);
    } finally {
      space.#free();
    }
  }

  static useAsync<T>(memory: Memory, work: (space: Workspace) => Promise<T>): Promise<T> {
    const space = new Workspace(memory);
    return work(space).finally(() => space.#free());
  }

  private constructor(memory: Memory) {
    this.memory = memory;
  }

  allocate(bytes: number): number {
    const address = this.memory.allocateBriefly(bytes + overreadBytes);
    this.#blocks.push([address, bytes + overreadBytes]);
    return address;
  }

  /** The address of the array's bytes, which are copied unless they are in the heap already. */
  addressOf({ buffer, byteOffset, byteLength }: ArrayBufferView): number {
    const { heap } = this.memory;
    if (buffer === heap.buffer) return byteOffset;
    const address = this.allocate(byteLength);
    heap.bytes.set(new Uint8Array(buffer, byteOffset, byteLength), address);
    return address;
  }

  addressOfText(text: string): number {
    return this.addressOf(Buffer.from(text, 'latin1'));
  }

  #free(): void {
    for (const [address, bytes] of this.#blocks) this.memory.heap.free(address, bytes);
  }
}
