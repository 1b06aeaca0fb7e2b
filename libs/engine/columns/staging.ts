/** A column on its way into the cache: in the heap, and still as wide as its type. */
import { arrayOf, type ScalarType } from '#kernel';
import { type Assembled, fillNulls } from './assemble.ts';
import type { Piece, Series } from './cache.ts';
import type { HeapDictionary } from './heap-dictionary.ts';
import { bytesOf } from './storage.ts';
import { copyValues } from './store.ts';
import type { Memory, Workspace } from './workspace.ts';

export class Staging {
  readonly type: ScalarType;
  readonly dictionary: HeapDictionary | undefined;
  readonly #memory: Memory;
  readonly #rows: number;
  readonly #values: number;
  readonly #nulls: number;

  constructor(space: Workspace, { type, dictionary }: Series, rows: number) {
    this.type = type;
    this.dictionary = dictionary;
    this.#memory = space.memory;
    this.#rows = rows;
    this.#values = space.allocate(rows * bytesOf(type.storage));
    this.#nulls = type.nullable ? space.allocate(rows) : 0;
    if (type.nullable) space.memory.routines.here.clear(this.#nulls, rows);
  }

  valueAddress(row: number): number {
    return this.#values + row * bytesOf(this.type.storage);
  }

  /** Zero unless the type has NULL. */
  nullAddress(row: number): number {
    return this.#nulls && this.#nulls + row;
  }

  /** Starts with the first rows of a piece. */
  copyFrom({ values, nulls }: Piece, rows: number): void {
    copyValues(this.#memory, { ...values, rows }, { address: this.#values, storage: this.type.storage });
    if (nulls) copyValues(this.#memory, { ...nulls, rows }, { address: this.#nulls, storage: 'u8' });
  }

  /** Views of the heap, once every row is written. */
  assembled(): Assembled {
    const { heap, routines } = this.#memory;
    const values = new arrayOf[this.type.storage](heap.buffer, this.#values, this.#rows);
    if (!this.#nulls || routines.here.range_u8?.(this.#nulls, this.#rows)[1] === 0) return { values };
    const nulls = new Uint8Array(heap.buffer, this.#nulls, this.#rows);
    fillNulls(values, nulls);
    return { values, nulls };
  }
}
