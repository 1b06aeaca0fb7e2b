/** Comparisons with values that come only when the scan is run, so that one lowering serves them all. */
import { LRUCache } from 'lru-cache';
import { memoize } from '#common';
import type { Comparison } from '#planner';
import type { Dictionary } from '../columns/dictionary.ts';
import type { Argument, Matcher } from '../plan/parameters.ts';
import type { Builder, Cell, FlagTable, Node } from './ir.ts';

const flagBytesMax = 16 << 20;
const flagCache = new LRUCache<string, Uint8Array>({
  maxSize: flagBytesMax,
  sizeCalculation: (flags, key) => 256 + key.length + flags.length,
});

function flagsOf(matcher: Matcher, { id, strings }: Dictionary, count: number): Uint8Array {
  // A column of NULLs has a code before its dictionary has a string for it.
  return memoize(flagCache, `${id} ${Math.min(strings.length, count)} ${count} ${matcher.key}`, () => {
    const flags = new Uint8Array(count);
    for (let code = 0; code < count; code++) flags[code] = Number(matcher.test(strings[code] ?? ''));
    return flags;
  });
}

export class Parameters {
  readonly #ir: Builder;
  readonly #setters: ((values: readonly Argument[]) => void)[] = [];

  constructor(ir: Builder) {
    this.#ir = ir;
  }

  /** The nodes have these values until the next call, so whatever reads them must not wait in between. */
  set(values: readonly Argument[]): void {
    for (const setter of this.#setters) setter(values);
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

  matches(codes: Node, dictionary: Dictionary, index: number): Node {
    const count = Number(codes.max) + 1;
    const table: FlagTable = {
      address: -1 - this.#setters.length,
      storage: 'u8',
      min: 0n,
      max: 1n,
      flags: new Uint8Array(count),
      valueAt: (code) => table.flags[code] ?? 0,
    };
    this.#setters.push((values) => {
      table.flags = flagsOf(values[index] as Matcher, dictionary, count);
    });
    return this.#ir.lookup(codes, table);
  }
}
