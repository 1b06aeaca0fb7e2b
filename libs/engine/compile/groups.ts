/** GROUP BY: turns keys and aggregates into tables, and reads the finished records back as values. */
import { present } from '#common';
import type { Scalar } from '#kernel';
import { decline } from '#planner';
import type { Heap } from '../columns/heap.ts';
import type { Aggregate } from '../plan/aggregates.ts';
import type { GroupScan, Plan } from '../plan/plan.ts';
import { distinctOperator } from './distinct.ts';
import { isAlways, isFloatNode, type Node } from './ir.ts';
import { KeyedTable } from './keyed-table.ts';
import type { Lowering, Value } from './lower.ts';
import type { Sink } from './operator.ts';
import { type Digit, type Key, keyOf, ordinalOf, pack, type Reader } from './ordinals.ts';
import type { Accumulator, Field, RecordLayout } from './records.ts';
import { Totals } from './totals.ts';

/** An array must be cleared, merged and searched, which costs more than hashing if most of it stays empty. */
function arrayBytesMax(rows: number): number {
  return Math.min(64 << 20, Math.max(1 << 16, 4 * rows));
}

function fieldReader(view: DataView, { type, offset }: Field, signed = false): Reader<Digit> {
  if (type === 'f64') return (record) => view.getFloat64(record + offset, true);
  if (type === 'i32') return (record) => view.getUint32(record + offset, true);
  return (record) => {
    const high = signed ? view.getInt32(record + offset + 4, true) : view.getUint32(record + offset + 4, true);
    if (Math.abs(high) < 2 ** 20) return high * 2 ** 32 + view.getUint32(record + offset, true);
    return signed ? view.getBigInt64(record + offset, true) : view.getBigUint64(record + offset, true);
  };
}

/** Builds a reader once the layout is fixed. */
type Deferred<T> = (layout: RecordLayout) => Reader<T>;

class Aggregation {
  readonly accumulators: Accumulator[] = [];
  readonly distincts: { readonly value: Key; readonly skipsZero: boolean }[] = [];
  readonly #lowering: Lowering;
  readonly #view: DataView;
  readonly #rows: bigint;

  constructor(lowering: Lowering, view: DataView, rows: number) {
    this.#rows = BigInt(rows);
    this.#lowering = lowering;
    this.#view = view;
  }

  add(aggregate: Aggregate): Deferred<Scalar> {
    const { ir } = this.#lowering;
    const { name, type, argument } = aggregate;
    const given = argument && this.#lowering.number(argument);
    const counts = ir.and(this.#lowering.holds(aggregate.when), ir.not(given?.isNull ?? ir.always(false)));
    if (name === 'count') return this.#count(counts);
    const value = present(given);
    if (name === 'uniqExact') return this.#distinct(value, counts);

    const isSum = name === 'sum' || name === 'avg';
    const { family, storage, scale } = present(argument).type;
    const sum = () =>
      family === 'decimal' ? this.#unwrappedSum(value.node, counts) : this.#sum(value.node, counts, storage[0] === 'i');
    const result = isSum ? sum() : this.#extreme(value, counts, name === 'min');
    const unit = Number(`1e${scale}`);
    if (name === 'sum' && !type.nullable) return result;
    const count = this.#count(counts);
    const ofNoRows = type.nullable ? null : name === 'avg' ? Number.NaN : type.family === 'string' ? '' : 0;
    return (layout) => {
      const [countAt, resultAt] = [count(layout), result(layout)];
      return (record) => {
        const rows = countAt(record) as number;
        if (rows === 0) return ofNoRows;
        return name === 'avg' ? Number(resultAt(record)) / unit / rows : resultAt(record);
      };
    };
  }

  #accumulate(op: Accumulator['op'], node: Node, counts: Node, signed = false): Deferred<Digit> {
    const { ir } = this.#lowering;
    const kept = ir.select(counts, node, isFloatNode(node) ? ir.float(0) : ir.integer(0n));
    let index = this.accumulators.findIndex((other) => other.op === op && other.node === kept);
    if (index < 0) index = this.accumulators.push({ op, node: kept }) - 1;
    return (layout) => {
      const field = present(layout.accumulators[index]);
      const { countBits } = field;
      if (!countBits) return fieldReader(this.#view, field, signed);
      const [view, weight] = [this.#view, 2 ** (32 - countBits)];
      return (record) =>
        view.getInt32(record + field.offset + 4, true) * weight +
        (view.getUint32(record + field.offset, true) >>> countBits);
    };
  }

  #count(counts: Node): Deferred<Digit> {
    if (!isAlways(counts, true)) return this.#accumulate('sum', this.#lowering.ir.integer(1n), counts);
    return ({ count, countBits = 32 }) => {
      const mask = 2 ** countBits - 1;
      return (record) => (this.#view.getUint32(record + count.offset, true) & mask) >>> 0;
    };
  }

  #sum(node: Node, counts: Node, signed: boolean): Deferred<Scalar> {
    return this.#accumulate('sum', isFloatNode(node) ? this.#lowering.ir.cast(node, 'f64') : node, counts, signed);
  }

  /** A sum that goes on past 64 bits. Where it might, a sum of floats tells how often it has wrapped. */
  #unwrappedSum(node: Node, counts: Node): Deferred<Scalar> {
    const wrapped = this.#sum(node, counts, true);
    const bound = this.#rows * (node.max > -node.min ? node.max : -node.min);
    if (bound < 2n ** 63n) return wrapped;
    // Each addition of floats may be off by the bound over 2^53.
    if (this.#rows * bound >= 2n ** 114n) decline('a sum of decimals may be too large');
    const rough = this.#sum(this.#lowering.ir.cast(node, 'f64'), counts, true);
    return (layout) => {
      const [wrappedAt, roughAt] = [wrapped(layout), rough(layout)];
      return (record) => {
        const low = wrappedAt(record) as Digit;
        const wraps = Math.round(((roughAt(record) as number) - Number(low)) / 2 ** 64);
        return wraps === 0 ? low : BigInt(low) + (BigInt(wraps) << 64n);
      };
    };
  }

  /** The minimum is the maximum in descending order. NaN comes first, so any number beats it. */
  #extreme(value: Value, counts: Node, descending: boolean): Deferred<Scalar> {
    const { node, decode } = ordinalOf(this.#lowering, value, { descending, nanFirst: true });
    const digit = this.#accumulate('max', node, counts);
    return (layout) => {
      const digitAt = digit(layout);
      return (record) => decode(digitAt(record));
    };
  }

  #distinct(value: Value, counts: Node): Deferred<Scalar> {
    const lowering = this.#lowering;
    const key = keyOf(lowering, ordinalOf(lowering, value), lowering.ir.not(counts), true);
    const index = this.distincts.push({ value: key, skipsZero: !isAlways(counts, true) }) - 1;
    return (layout) => fieldReader(this.#view, present(layout.tallies[index]));
  }
}

/** Has the first sum that leaves room in its 64 bits carry the count of rows. */
function carryingCount(accumulators: readonly Accumulator[], rows: number): Accumulator[] {
  // In steps, so that a growing table keeps its compiled module.
  const countBits = [20, 24, 27, 30].find((bits) => rows < 2 ** bits) ?? 64;
  const room = (2n ** 63n) >> BigInt(2 * countBits);
  const carrier = accumulators.find(
    ({ op, node }) => op === 'sum' && !isFloatNode(node) && -room < node.min && node.max < room,
  );
  return accumulators.map((accumulator) => (accumulator === carrier ? { ...accumulator, countBits } : accumulator));
}

/** It can take `rows`, and is laid out for `expectedRows`. */
export function groupSink(
  { scan }: Plan & { readonly scan: GroupScan },
  lowering: Lowering,
  { view }: Heap,
  rows: number,
  expectedRows: number,
): Sink {
  const keys = scan.keys.map((term) => {
    const value = lowering.number(term);
    return keyOf(lowering, ordinalOf(lowering, value), value.isNull, false);
  });
  const packing = pack(
    lowering,
    keys.flatMap((key) => key.nodes),
  );
  const aggregation = new Aggregation(lowering, view, rows);
  const aggregates = scan.aggregates.map((aggregate) => aggregation.add(aggregate));
  const { accumulators, distincts } = aggregation;
  const groups =
    keys.length === 0
      ? new Totals(accumulators, distincts.length)
      : new KeyedTable(packing.words, carryingCount(accumulators, rows), distincts.length, arrayBytesMax(expectedRows));
  const { layout } = groups;
  const counters = distincts.map(({ value, skipsZero }, index) =>
    distinctOperator(
      lowering,
      value,
      { groups, tally: present(layout.tallies[index]), skipsZero },
      arrayBytesMax(expectedRows),
    ),
  );

  return {
    operators: [groups, ...counters],
    read(table, used) {
      const slotAt = (record: number) => (record - table) / layout.stride;
      const digits = packing.digitReaders(
        groups.isArray ? [slotAt] : layout.words.map((word) => fieldReader(view, word)),
      );
      const fields = [
        ...keys.map((key) => key.reader(digits.splice(0, key.nodes.length))),
        ...aggregates.map((aggregate) => aggregate(layout)),
      ];
      // Without keys there is one row even when no row matched.
      return { fields, records: keys.length === 0 ? Uint32Array.of(table) : used };
    },
  };
}
