/** Values and tables that come only when the scan is run, so that one lowering serves them all. */
import { memoize, present, settleAll } from '#common';
import type { IntStorage } from '#kernel';
import { type Comparison, decline } from '#planner';
import type { Dictionary } from '../columns/dictionary.ts';
import {
  type Entries,
  type EntryFunction,
  type EntryTable,
  entryTable,
  orderStorage,
} from '../columns/entry-tables.ts';
import type { Heap } from '../columns/heap.ts';
import { HeapDictionary } from '../columns/heap-dictionary.ts';
import type { Lease } from '../columns/lease.ts';
import { storageFor } from '../columns/storage.ts';
import { type Vector, valuesOf } from '../columns/vector.ts';
import type { Argument } from '../plan/parameters.ts';
import type { Builder, Cell, LookupTable, Node } from './ir.ts';

/** A query's arguments, and the tables that they call for. */
export interface Prepared {
  readonly values: readonly Argument[];
  readonly tables: readonly EntryTable[];
}

/** A function of a dictionary's entries, or the place of the argument that brings it. */
type Wanted = EntryFunction | number;

/** Points to the table of the run at hand. */
class BoundTable implements LookupTable {
  readonly storage;
  readonly min = 0n;
  readonly max: bigint;
  /** Until a run sets it, it only tells tables apart. */
  address: number;
  #values: ArrayLike<number | bigint> = [];

  constructor(storage: IntStorage, max: number, place: number) {
    this.storage = storage;
    this.max = BigInt(max);
    this.address = -1 - place;
  }

  bind(heap: Heap, values: Vector): void {
    this.address = values.address;
    this.#values = valuesOf(heap, values);
  }

  valueAt(index: number): number {
    return Number(this.#values[index] ?? 0);
  }
}

/** Stands for an `EntryTable`. */
interface BoundEntries {
  readonly wanted: Wanted;
  readonly entries: Entries;
  readonly values: BoundTable;
  readonly order: BoundTable;
}

export class Parameters {
  readonly #ir: Builder;
  readonly #heap: Heap;
  readonly #rows: number;
  readonly #setters: ((values: readonly Argument[]) => void)[] = [];
  readonly #tables = new Map<string, BoundEntries>();

  /** `rows` is the most that the scan can read. */
  constructor(ir: Builder, heap: Heap, rows: number) {
    this.#rows = rows;
    this.#ir = ir;
    this.#heap = heap;
  }

  /** What it returns is valid while the lease is held. */
  async prepare(values: readonly Argument[], lease: Lease | undefined, signal: AbortSignal): Promise<Prepared> {
    if (this.#tables.size === 0) return { values, tables: [] };
    const make = ({ wanted, entries }: BoundEntries) =>
      entryTable(
        typeof wanted === 'number' ? (values[wanted] as EntryFunction) : wanted,
        entries,
        present(lease),
        signal,
      );
    return { values, tables: await settleAll([...this.#tables.values()].map(make)) };
  }

  /** The nodes have these values until the next call, so whatever reads them must not wait in between. */
  set({ values, tables }: Prepared): void {
    for (const setter of this.#setters) setter(values);
    let place = 0;
    for (const bound of this.#tables.values()) {
      const table = present(tables[place++]);
      bound.values.bind(this.#heap, table.values);
      if (table.order) bound.order.bind(this.#heap, table.order);
    }
  }

  /** The dictionary must not be empty. */
  entryTable(dictionary: Dictionary, wanted: Wanted): BoundEntries {
    if (!(dictionary instanceof HeapDictionary)) decline('only the thread that holds the columns can add a table');
    const key = `${dictionary.id} ${dictionary.size} ${JSON.stringify(wanted)}`;
    return memoize(this.#tables, key, () => {
      const [count, place] = [dictionary.size, 2 * this.#tables.size];
      const kind = typeof wanted === 'number' ? 'like' : wanted.kind;
      const max = kind === 'rank' ? count - 1 : kind === 'like' || kind === 'member' ? 1 : dictionary.longest;
      const storage = present(storageFor(0, max));
      return {
        wanted,
        entries: { dictionary, count, storage, scanRows: this.#rows },
        values: new BoundTable(storage, max, place),
        order: new BoundTable(orderStorage, count - 1, place + 1),
      };
    });
  }

  float(index: number): Node {
    const cell: Cell = { value: 0 };
    this.#setters.push((values) => {
      cell.value = values[index] as number;
    });
    return this.#ir.parameter(cell, 'f64');
  }

  /** The value is brought into the range of `a`, so that it fits its lanes. A mask says what that changed. */
  compare(comparison: Comparison, a: Node, dictionary: Dictionary | undefined, index: number): Node {
    const ir = this.#ir;
    const isEquality = comparison === 'equals' || comparison === 'notEquals';
    // Every order is `a > value`, or its opposite.
    const step = comparison === 'greaterOrEquals' || comparison === 'less' ? 1n : 0n;
    const [clamped, outside]: [Cell, Cell] = [{ value: 0n }, { value: 0 }];
    const { min, max } = a;
    this.#setters.push((values) => {
      const given = values[index];
      const value = dictionary ? BigInt(dictionary.find(given as string) ?? -1) : (given as bigint) - step;
      clamped.value = value < min ? min : value > max ? max : value;
      outside.value = Number(isEquality ? value >= min && value <= max : value < min);
    });
    const [b, mask] = [ir.parameter(clamped, a.lane, min, max), ir.parameter(outside, 'mask')];
    const test = isEquality ? ir.and(ir.compare('equals', a, b), mask) : ir.or(ir.compare('less', b, a), mask);
    return comparison === 'equals' || comparison.startsWith('greater') ? test : ir.not(test);
  }
}
