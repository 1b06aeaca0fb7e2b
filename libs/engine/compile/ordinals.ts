/**
 * Any value as small unsigned integers, and back. Group keys, distinct values, minima, maxima and sort keys all
 * take this form, so the operators know nothing of types.
 */
import { present } from '#common';
import type { Scalar } from '#kernel';
import { bytesOf, intStorage } from '../columns/storage.ts';
import type { SortKey } from '../plan/plan.ts';
import { isAlways, isFloatNode, laneOf, type Node } from './ir.ts';
import type { Lowering, Value } from './lower.ts';
import { inByteOrder } from './strings.ts';

export type Digit = number | bigint;
/** Reads something from the record at an address. */
export type Reader<T> = (record: number) => T;

export interface Ordinal {
  readonly node: Node;
  decode(digit: Digit): Scalar;
  /** As `decode`, in compiled code. */
  restore(digit: Node): Omit<Value, 'isNull'>;
}

/** A number in a finished record, as JavaScript reads it and as compiled code does. */
export interface Stored {
  readonly read: Reader<Digit>;
  readonly node: Node;
}

/** A key or an aggregate of a finished record. */
export interface Output {
  readonly read: Reader<Scalar>;
  /** Declines if compiled code cannot compute it. */
  value(): Value;
}

export interface Ordering {
  readonly descending: boolean;
  readonly nanFirst: boolean;
}

const wordMax = 2n ** 64n - 1n;
const signBit = 1n << 63n;
const safeMax = BigInt(Number.MAX_SAFE_INTEGER);
const bits = new DataView(new ArrayBuffer(8));

function floatOf(order: bigint): number {
  bits.setBigUint64(0, order >= signBit ? order ^ signBit : wordMax ^ order);
  return bits.getFloat64(0);
}

function integerOrdinal({ ir }: Lowering, node: Node, descending: boolean): Ordinal {
  // Subtracting a base is not worth it where that saves little.
  const isNearZero = node.min >= 0n && node.min * 8n <= node.max;
  const base = descending ? node.max : isNearZero ? 0n : node.min;
  const [left, right] = descending ? [ir.integer(base), node] : [node, ir.integer(base)];
  const ordinal = ir.integerArithmetic('sub', left, right);
  const restore = (digit: Node) => {
    const known = ir.within(digit, ordinal.min, ordinal.max);
    return { node: ir.integerArithmetic(descending ? 'sub' : 'add', ir.integer(base), known) };
  };
  if (node.min < -safeMax / 2n || node.max > safeMax / 2n) {
    return { node: ordinal, restore, decode: (digit) => (descending ? base - BigInt(digit) : base + BigInt(digit)) };
  }
  const [start, step] = [Number(base), descending ? -1 : 1];
  return { node: ordinal, restore, decode: (digit) => start + step * Number(digit) };
}

function floatOrdinal({ ir }: Lowering, node: Node, ordering: Ordering | undefined): Ordinal {
  const directedAs = (order: Node) =>
    ordering?.descending ? ir.integerArithmetic('sub', ir.integer(wordMax), order) : order;
  // What stands for NaN is at an end of the order, as NaNs are.
  const restore = (digit: Node) => ({ node: ir.floatFunction('unorder', directedAs(digit)) });
  if (!ordering) return { node: ir.floatOrder(node, false), restore, decode: (digit) => floatOf(BigInt(digit)) };
  const { descending, nanFirst } = ordering;
  const directed = directedAs(ir.floatOrder(node, true));
  // One short of the end, which leaves room for NULL.
  const nan = nanFirst ? 0n : wordMax - 1n;
  return {
    node: ir.select(ir.compare('equals', node, node), directed, ir.integer(nan)),
    restore,
    decode: (digit) =>
      BigInt(digit) === nan ? Number.NaN : floatOf(descending ? wordMax - BigInt(digit) : BigInt(digit)),
  };
}

/** Equal values get equal ordinals. Given an ordering, the ordinals ascend in it. */
export function ordinalOf(lowering: Lowering, { node, dictionary }: Value, ordering?: Ordering): Ordinal {
  if (isFloatNode(node)) return floatOrdinal(lowering, node, ordering);
  const ranked = dictionary && ordering && inByteOrder(lowering, node, dictionary);
  const ordinal = integerOrdinal(lowering, ranked?.node ?? node, ordering?.descending ?? false);
  if (!dictionary) return ordinal;
  const stringAt = ranked?.stringAt ?? ((code: number) => dictionary.at(code));
  return {
    node: ordinal.node,
    decode: (digit) => stringAt(ordinal.decode(digit) as number),
    restore(digit) {
      const { node: restored } = ordinal.restore(digit);
      return { node: ranked ? ranked.codesOf(restored) : restored, dictionary };
    },
  };
}

/**
 * An ordinal as digits that also tell NULL apart. There are two only if a 64-bit ordinal has no value to spare. With
 * NULLs first, the first is zero exactly for NULL.
 */
export function digitsOf({ ir }: Lowering, ordinal: Node, isNull: Node, nullsFirst: boolean): Node[] {
  const unsigned = (digit: Node) => ir.cast(digit, intStorage(bytesOf(laneOf(digit)), false));
  const [zero, one] = [ir.integer(0n), ir.integer(1n)];
  if (isAlways(isNull, false)) return [unsigned(ordinal)];
  if (ordinal.max === wordMax) {
    const flag = nullsFirst ? ir.select(isNull, zero, one) : ir.select(isNull, one, zero);
    return [flag, ir.select(isNull, zero, ordinal)].map(unsigned);
  }
  const shifted = nullsFirst ? ir.integerArithmetic('add', ordinal, one) : ordinal;
  return [unsigned(ir.select(isNull, nullsFirst ? zero : ir.integer(ordinal.max + 1n), shifted))];
}

/** A key of GROUP BY. */
export interface Key {
  readonly nodes: readonly Node[];
  output(digits: readonly Stored[]): Output;
}

export function keyOf(lowering: Lowering, value: Value): Key {
  const { ir } = lowering;
  const { node, decode, restore } = ordinalOf(lowering, value);
  const { isNull } = value;
  const nodes = digitsOf(lowering, node, isNull, false);
  const nullDigit = nodes.length > 1 ? 1n : node.max + 1n;
  const output = (digits: readonly Stored[]): Output => {
    const [first, last] = [present(digits[0]), present(digits.at(-1))];
    if (isAlways(isNull, false))
      return { read: (record) => decode(last.read(record)), value: () => ({ ...restore(last.node), isNull }) };
    return {
      read: (record) => (first.read(record) >= nullDigit ? null : decode(last.read(record))),
      value() {
        const wasNull = ir.compare('equals', first.node, ir.integer(nullDigit));
        return { ...restore(ir.select(wasNull, ir.integer(node.min), last.node)), isNull: wasNull };
      },
    };
  };
  return { nodes, output };
}

/** Digits that ascend as a key of ORDER BY does, and are equal where it ties. */
export function sortDigits(lowering: Lowering, { term, descending, nullsFirst }: SortKey): readonly Node[] {
  const { ir } = lowering;
  const value = lowering.number(term);
  // Adding zero turns -0 into 0, which it ties with.
  const node = isFloatNode(value.node) ? ir.floatArithmetic('add', value.node, ir.float(0)) : value.node;
  const ordinal = ordinalOf(lowering, { ...value, node }, { descending, nanFirst: nullsFirst });
  return digitsOf(lowering, ordinal.node, value.isNull, nullsFirst);
}

export interface Packing {
  /** Each holds as many digits as fit in 32 bits, or one wider digit. */
  readonly words: readonly Node[];
  unpack(words: readonly Stored[]): Stored[];
}

export const isNarrow = (node: Node) => node.max < 2n ** 32n;

/** Packs digits into words in mixed radix. */
export function pack({ ir }: Lowering, digits: readonly Node[]): Packing {
  const words: Node[] = [];
  const places = digits.map((digit) => {
    const word = words.findIndex((candidate) => (candidate.max + 1n) * (digit.max + 1n) <= 2n ** 32n);
    const earlier = words[word];
    if (!earlier) return { word: words.push(digit) - 1, weight: 1, size: Number(digit.max + 1n) };
    const weight = earlier.max + 1n;
    const narrow = bytesOf(laneOf(digit)) > 4 ? ir.cast(digit, 'u32') : digit;
    words[word] = ir.integerArithmetic('add', ir.integerArithmetic('mul', narrow, ir.integer(weight)), earlier);
    return { word, weight: Number(weight), size: Number(digit.max + 1n) };
  });
  const unpack = (stored: readonly Stored[]) =>
    places.map(({ word, weight, size }): Stored => {
      const { read, node } = present(stored[word]);
      if (!isNarrow(present(words[word]))) return { read, node };
      return {
        read: (record) => Math.floor((read(record) as number) / weight) % size,
        node: ir.digitOf(node, BigInt(weight), BigInt(size)),
      };
    });
  return { words, unpack };
}
