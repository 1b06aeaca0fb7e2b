/**
 * Any value as small unsigned integers, and back. Group keys, distinct values, minima, maxima and sort keys all
 * take this form, so the operators know nothing of types.
 */
import { present } from '#common';
import type { Scalar } from '#kernel';
import { bytesOf, intStorage } from '../columns/storage.ts';
import { isAlways, isFloatNode, laneOf, type Node } from './ir.ts';
import type { Lowering, Value } from './lower.ts';
import { inByteOrder } from './strings.ts';

export type Digit = number | bigint;
/** Reads something from the record at an address. */
export type Reader<T> = (record: number) => T;

export interface Ordinal {
  readonly node: Node;
  decode(digit: Digit): Scalar;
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
  if (node.min < -safeMax / 2n || node.max > safeMax / 2n) {
    return { node: ordinal, decode: (digit) => (descending ? base - BigInt(digit) : base + BigInt(digit)) };
  }
  const [start, step] = [Number(base), descending ? -1 : 1];
  return { node: ordinal, decode: (digit) => start + step * Number(digit) };
}

function floatOrdinal({ ir }: Lowering, node: Node, ordering: Ordering | undefined): Ordinal {
  if (!ordering) return { node: ir.floatOrder(node, false), decode: (digit) => floatOf(BigInt(digit)) };
  const { descending, nanFirst } = ordering;
  const order = ir.floatOrder(node, true);
  const directed = descending ? ir.integerArithmetic('sub', ir.integer(wordMax), order) : order;
  // One short of the end, which leaves room for NULL.
  const nan = nanFirst ? 0n : wordMax - 1n;
  return {
    node: ir.select(ir.compare('equals', node, node), directed, ir.integer(nan)),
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
  return { node: ordinal.node, decode: (digit) => stringAt(ordinal.decode(digit) as number) };
}

/** An ordinal that also tells NULL apart. */
export interface Key {
  /** Two only if a 64-bit ordinal has no value to spare. With NULLs first, the first is zero exactly for NULL. */
  readonly nodes: readonly Node[];
  reader(digits: readonly Reader<Digit>[]): Reader<Scalar>;
}

export function keyOf({ ir }: Lowering, { node, decode }: Ordinal, isNull: Node, nullsFirst: boolean): Key {
  const unsigned = (digit: Node) => ir.cast(digit, intStorage(bytesOf(laneOf(digit)), false));
  const [zero, one] = [ir.integer(0n), ir.integer(1n)];
  if (isAlways(isNull, false)) {
    return {
      nodes: [unsigned(node)],
      reader:
        ([digit]) =>
        (record) =>
          decode(present(digit)(record)),
    };
  }
  if (node.max === wordMax) {
    const flag = nullsFirst ? ir.select(isNull, zero, one) : ir.select(isNull, one, zero);
    return {
      nodes: [flag, ir.select(isNull, zero, node)].map(unsigned),
      reader:
        ([flagAt, digit]) =>
        (record) =>
          present(flagAt)(record) === Number(!nullsFirst) ? null : decode(present(digit)(record)),
    };
  }
  const nullDigit = nullsFirst ? 0n : node.max + 1n;
  const shifted = nullsFirst ? ir.integerArithmetic('add', node, one) : node;
  const read = (digit: Digit) => {
    if (digit <= nullDigit && digit >= nullDigit) return null;
    return decode(!nullsFirst ? digit : typeof digit === 'number' ? digit - 1 : digit - 1n);
  };
  return {
    nodes: [unsigned(ir.select(isNull, ir.integer(nullDigit), shifted))],
    reader:
      ([digit]) =>
      (record) =>
        read(present(digit)(record)),
  };
}

export interface Packing {
  /** Each holds as many digits as fit in 32 bits, or one wider digit. */
  readonly words: readonly Node[];
  digitReaders(words: readonly Reader<Digit>[]): Reader<Digit>[];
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
  const digitReaders = (readers: readonly Reader<Digit>[]) =>
    places.map(({ word, weight, size }): Reader<Digit> => {
      const wordAt = present(readers[word]);
      if (!isNarrow(present(words[word]))) return wordAt;
      return (record) => Math.floor((wordAt(record) as number) / weight) % size;
    });
  return { words, digitReaders };
}
