/**
 * The compiler's expressions. There are no NULLs, strings or dates here, only numbers and masks. Every integer
 * carries its range, which picks the narrowest SIMD lane that holds it and settles some comparisons outright.
 */
import { memoize } from '#common';
import type { IntStorage, Storage } from '#kernel';
import { canBeFalse, canBeTrue, compareRanges, decline } from '#planner';
import { bytesOf, isFloat, rangeOf, storageFor } from '../columns/storage.ts';

export type Lane = Storage | 'mask';
export type CompareOp = 'equals' | 'less' | 'lessOrEquals';
export type ArithmeticOp = 'add' | 'sub' | 'mul' | 'div';

/** Values in the heap, which a node indexes. */
export interface LookupTable {
  /** Of the entry for index zero, which may lie outside the table. */
  readonly address: number;
  readonly storage: Storage;
  readonly min: bigint;
  readonly max: bigint;
  valueAt(index: number): number;
}

/** Holds a parameter's value for the run at hand. That of a mask is 0 or 1. */
export interface Cell {
  value: bigint | number;
}

export type Operator =
  | { readonly op: 'input'; readonly slot: number }
  | { readonly op: 'constant'; readonly value: bigint | number }
  | { readonly op: 'parameter'; readonly cell: Cell }
  | { readonly op: 'always'; readonly value: boolean }
  /** `member` is a lookup of flags by a one-byte index, as a mask. */
  | { readonly op: 'lookup' | 'member'; readonly table: LookupTable }
  /** `order` maps a float's bits to an integer that sorts as the float does. */
  | { readonly op: CompareOp | ArithmeticOp | 'cast' | 'and' | 'or' | 'not' | 'select' | 'order' }
  | RecordOperator;

/** These are computed for one finished record at a time, and never for rows. */
type RecordOperator =
  /** A field, less its `shift` lowest bits, and cut to `bits`. */
  | { readonly op: 'stored'; readonly offset: number; readonly shift: number; readonly bits: number }
  /** `position` is the record's distance from the start of its table. `unorder` undoes `order`. */
  | { readonly op: 'position' | 'quotient' | 'remainder' | 'unorder' | 'sqrt' | 'nearest' };

export type Node = Operator & {
  readonly id: number;
  readonly lane: Lane;
  readonly args: readonly Node[];
  /** Meaningful for integer lanes only. */
  readonly min: bigint;
  readonly max: bigint;
};

export const laneOf = (node: Node) => node.lane as Storage;
export const isFloatNode = (node: Node) => isFloat(laneOf(node));
export const isAlways = (node: Node, value: boolean) => node.op === 'always' && node.value === value;
/** A cast of an integer keeps its value. */
export const uncast = (node: Node): Node =>
  node.op === 'cast' && node.lane !== 'f64' ? uncast(node.args[0] as Node) : node;

export const exactInDouble = 2n ** 53n;
const smallest = (values: readonly bigint[]) => values.reduce((a, b) => (a < b ? a : b));
const largest = (values: readonly bigint[]) => values.reduce((a, b) => (a > b ? a : b));

/** Narrowing costs instructions, so a result is at least as wide as its operands. Constants take any width. */
const widthOf = (nodes: readonly Node[]) =>
  Math.max(...nodes.map((node) => (node.op === 'constant' ? 1 : bytesOf(laneOf(node)))));

/** Builds nodes, folding what it can. Equal nodes are one object, so they are computed once. */
export class Builder {
  readonly #nodes = new Map<string, Node>();

  input(slot: number, lane: Storage, min: bigint, max: bigint): Node {
    return this.#node({ op: 'input', slot }, slot, lane, [], min, max);
  }

  integer(value: bigint, lane: IntStorage = storageFor(value, value) ?? 'u64'): Node {
    return this.#node({ op: 'constant', value }, `${value}`, lane, [], value, value);
  }

  float(value: number): Node {
    return this.#node({ op: 'constant', value }, Object.is(value, -0) ? '-0' : value, 'f64', []);
  }

  parameter(cell: Cell, lane: Lane, min = 0n, max = 0n): Node {
    return this.#node({ op: 'parameter', cell }, this.#nodes.size, lane, [], min, max);
  }

  always(value: boolean): Node {
    return this.#node({ op: 'always', value }, `${value}`, 'mask', []);
  }

  cast(node: Node, lane: IntStorage | 'f64'): Node {
    if (node.lane === lane) return node;
    if (node.op !== 'constant') return this.#node({ op: 'cast' }, '', lane, [node], node.min, node.max);
    return lane === 'f64' ? this.float(Number(node.value)) : this.integer(node.min, lane);
  }

  /** A result outside the range of `type` wraps around in it, as in ClickHouse. */
  integerArithmetic(op: 'add' | 'sub' | 'mul', a: Node, b: Node, type?: IntStorage): Node {
    if (b.op === 'constant' && b.min === (op === 'mul' ? 1n : 0n) && (!type || fitsIn(a, type))) return a;
    const corners = {
      add: [a.min + b.min, a.max + b.max],
      sub: [a.min - b.max, a.max - b.min],
      mul: [a.min * b.min, a.min * b.max, a.max * b.min, a.max * b.max],
    }[op];
    const exact = { min: smallest(corners), max: largest(corners) };
    const [min, max] = type && !fitsIn(exact, type) ? rangeOf(type) : [exact.min, exact.max];
    // There is no multiplication of bytes.
    const lane = requireLane(min, max, Math.max(widthOf([a, b]), op === 'mul' ? 2 : 1));
    return this.#node({ op }, '', lane, [this.cast(a, lane), this.cast(b, lane)], min, max);
  }

  floatArithmetic(op: ArithmeticOp, a: Node, b: Node): Node {
    return this.#node({ op }, '', 'f64', [this.cast(a, 'f64'), this.cast(b, 'f64')]);
  }

  compare(op: CompareOp, a: Node, b: Node): Node {
    if (isFloatNode(a) || isFloatNode(b)) {
      const isExact = (node: Node) => isFloatNode(node) || (node.min >= -exactInDouble && node.max <= exactInDouble);
      if (!isExact(a) || !isExact(b)) decline('it compares a float with an integer past 2^53');
      return this.#node({ op }, '', 'mask', [this.cast(a, 'f64'), this.cast(b, 'f64')]);
    }
    const outcomes = compareRanges(op, a.min, a.max, b.min, b.max);
    if (outcomes === canBeTrue || outcomes === canBeFalse) return this.always(outcomes === canBeTrue);
    const lane = requireLane(smallest([a.min, b.min]), largest([a.max, b.max]), widthOf([a, b]));
    return this.#node({ op }, '', 'mask', [this.cast(a, lane), this.cast(b, lane)]);
  }

  and(...masks: Node[]): Node {
    return this.#junction('and', masks, true);
  }

  or(...masks: Node[]): Node {
    return this.#junction('or', masks, false);
  }

  not(mask: Node): Node {
    if (mask.op === 'always') return this.always(!mask.value);
    return mask.op === 'not' ? (mask.args[0] as Node) : this.#node({ op: 'not' }, '', 'mask', [mask]);
  }

  select(mask: Node, a: Node, b: Node): Node {
    if (mask.op === 'always' || a === b) return isAlways(mask, false) ? b : a;
    const [min, max] = [smallest([a.min, b.min]), largest([a.max, b.max])];
    const lane = isFloatNode(a) || isFloatNode(b) ? 'f64' : requireLane(min, max, widthOf([a, b]));
    return this.#node({ op: 'select' }, '', lane, [mask, this.cast(a, lane), this.cast(b, lane)], min, max);
  }

  lookup(index: Node, table: LookupTable): Node {
    const areFlags = !isFloat(table.storage) && table.min >= 0n && table.max <= 1n;
    if (areFlags && table.min === table.max) return this.always(table.min === 1n);
    if (areFlags && index.min >= 0n && bytesOf(laneOf(index)) === 1) {
      return this.#node({ op: 'member', table }, table.address, 'mask', [index]);
    }
    return this.#node(
      { op: 'lookup', table },
      `${table.address} ${table.min} ${table.max}`,
      table.storage,
      [index],
      table.min,
      table.max,
    );
  }

  /** With `ignoringNaN`, the caller promises not to use the result for a NaN, and gets the narrower range. */
  floatOrder(node: Node, ignoringNaN: boolean): Node {
    const margin = ignoringNaN ? 2n ** 52n - 1n : 0n;
    return this.#node({ op: 'order' }, `${margin}`, 'u64', [this.cast(node, 'f64')], margin, 2n ** 64n - 1n - margin);
  }

  stored(offset: number, lane: Storage, min: bigint, max: bigint, shift = 0, bits = 64): Node {
    return this.#node({ op: 'stored', offset, shift, bits }, `${offset} ${shift} ${bits}`, lane, [], min, max);
  }

  /** The index of a record in an array of `count`. */
  recordIndex(stride: number, count: number): Node {
    const position = this.#node({ op: 'position' }, '', 'u32', [], 0n, BigInt(stride * (count - 1)));
    return this.digitOf(position, BigInt(stride), BigInt(count));
  }

  /** A digit of a number in mixed radix. */
  digitOf(word: Node, weight: bigint, size: bigint): Node {
    const step = (op: 'quotient' | 'remainder', a: Node, b: bigint, max: bigint) =>
      this.#node({ op }, '', 'u64', [a, this.integer(b)], 0n, max);
    const upper = weight === 1n ? word : step('quotient', word, weight, word.max / weight);
    return upper.max < size ? upper : step('remainder', upper, size, size - 1n);
  }

  floatFunction(op: 'unorder' | 'sqrt' | 'nearest', argument: Node): Node {
    return this.#node({ op }, '', 'f64', [argument]);
  }

  /** The caller promises that the value is within the range wherever it is used. */
  within(node: Node, min: bigint, max: bigint): Node {
    if (node.min === min && node.max === max) return node;
    return this.#node({ op: 'cast' }, `${min} ${max}`, requireLane(min, max, 8), [node], min, max);
  }

  #junction(op: 'and' | 'or', masks: readonly Node[], neutral: boolean): Node {
    const args = [...new Set(masks)].filter((mask) => !isAlways(mask, neutral));
    const decisive = args.find((mask) => mask.op === 'always');
    if (decisive || args.length <= 1) return decisive ?? args[0] ?? this.always(neutral);
    return this.#node({ op }, '', 'mask', args);
  }

  #node(operator: Operator, detail: string | number, lane: Lane, args: readonly Node[], min = 0n, max = 0n): Node {
    const key = `${operator.op} ${detail} ${lane} ${args.map((arg) => arg.id)}`;
    return memoize(this.#nodes, key, () => Object.assign({ id: this.#nodes.size, lane, args, min, max }, operator));
  }
}

function fitsIn({ min, max }: Pick<Node, 'min' | 'max'>, storage: IntStorage): boolean {
  const [low, high] = rangeOf(storage);
  return low <= min && max <= high;
}

function requireLane(min: bigint, max: bigint, bytesMin: number): IntStorage {
  return storageFor(min, max, bytesMin) ?? decline('it mixes negative integers with ones past 2^63');
}
