/** Each aggregate in terms of accumulators and tallies, with ClickHouse's answers for NULL, NaN and no rows. */
import { present } from '#common';
import type { IntStorage, Scalar } from '#kernel';
import { decline } from '#planner';
import type { Aggregate } from '../plan/aggregates.ts';
import type { Accumulators, Deferred } from './accumulators.ts';
import { isAlways, isFloatNode, type Node, uncast } from './ir.ts';
import type { Lowering, Value } from './lower.ts';
import { type Digit, type Key, keyOf, type Ordinal, type Output, ordinalOf, type Stored } from './ordinals.ts';

/** What another operator finds out for each group, and leaves in a field of its record. */
export type Tally =
  | { readonly kind: 'distinct'; readonly value: Key; readonly skipsZero: boolean }
  | { readonly kind: 'values'; readonly digit: Node; readonly counts: Node; readonly count: Deferred<Stored> };

/** Gives the digit at a rank among the `count` values of a tally, which end at an address. */
export type Ranker = (tally: number, end: number, count: number, rank: number) => Digit;

export const hasTally = ({ name }: Aggregate) => name === 'uniqExact' || name.startsWith('quantile');

const uncompiled = (read: Output['read']): Output => ({ read, value: () => decline('only JavaScript computes it') });

/** A node as another and a constant that is added to it, where that does not wrap. */
function offsetOf(node: Node): [Node, bigint] | undefined {
  if (isFloatNode(node) || (node.op !== 'add' && node.op !== 'sub')) return undefined;
  const [a, b] = node.args.map(uncast) as [Node, Node];
  const offset = node.op === 'add' ? b.min : -b.min;
  return b.op === 'constant' && node.min === a.min + offset && node.max === a.max + offset ? [a, offset] : undefined;
}

export class Aggregation {
  readonly tallies: Tally[] = [];
  readonly #lowering: Lowering;
  readonly #accumulators: Accumulators;
  readonly #hasKeys: boolean;
  readonly #ranker: Ranker;

  constructor(lowering: Lowering, accumulators: Accumulators, hasKeys: boolean, ranker: Ranker) {
    this.#lowering = lowering;
    this.#accumulators = accumulators;
    this.#hasKeys = hasKeys;
    this.#ranker = ranker;
  }

  add(aggregate: Aggregate): Deferred<Output> {
    const lowering = this.#lowering;
    const { ir } = lowering;
    const { name, type } = aggregate;
    const [given, by] = [aggregate.argument, aggregate.by].map((term) => term && lowering.number(term));
    const isNull = ir.or(...[given, by].flatMap((operand) => operand?.isNull ?? []));
    const counts = ir.and(lowering.holds(aggregate.when), ir.not(isNull));
    if (name === 'count') return this.#plain(this.#accumulators.count(counts));
    const value = present(given);
    const orElse = (result: Deferred<Output>, ofNoRows: Scalar, witness?: Deferred<Stored>) =>
      this.#unlessEmpty(result, counts, type.nullable ? null : ofNoRows, witness);
    const byDefault = type.family === 'string' ? '' : 0;
    switch (name) {
      case 'uniqExact':
        return this.#distinct(value, counts);
      case 'sum': {
        const sum = this.#sum(aggregate, value.node, counts);
        return type.nullable ? orElse(sum, null) : sum;
      }
      case 'avg':
        return orElse(this.#average(aggregate, value.node, counts), Number.NaN);
      case 'min':
      case 'max': {
        const ordinal = this.#towards(value, name);
        return orElse(this.#decoded(ordinal, this.#accumulators.maximum(ordinal.node, counts)), byDefault);
      }
      case 'any':
      case 'argMin':
      case 'argMax': {
        const order = by ? this.#towards(by, name === 'argMin' ? 'min' : 'max').node : ir.integer(0n);
        const ordinal = ordinalOf(lowering, value);
        const aboveZero = ir.integerArithmetic('add', order, ir.integer(1n));
        const { digit, rank } = this.#accumulators.atMaximum(ordinal.node, aboveZero, counts);
        return orElse(this.#decoded(ordinal, digit), byDefault, rank);
      }
      case 'varPop':
      case 'varSamp':
      case 'stddevPop':
      case 'stddevSamp':
        return orElse(this.#spread(name, value.node, counts), Number.NaN);
      default: {
        const quantile = this.#quantile(aggregate, value, counts);
        return type.nullable ? orElse(quantile, null) : quantile;
      }
    }
  }

  #plain(stored: Deferred<Stored>): Deferred<Output> {
    return (layout) => {
      const { read, node } = stored(layout);
      return { read, value: () => ({ node, isNull: this.#lowering.ir.always(false) }) };
    };
  }

  #decoded({ decode, restore }: Ordinal, digit: Deferred<Stored>): Deferred<Output> {
    return (layout) => {
      const { read, node } = digit(layout);
      const value = () => ({ ...restore(node), isNull: this.#lowering.ir.always(false) });
      return { read: (record) => decode(read(record)), value };
    };
  }

  /** `witness` is zero exactly where no row counted. */
  #unlessEmpty(result: Deferred<Output>, counts: Node, ofNoRows: Scalar, given?: Deferred<Stored>): Deferred<Output> {
    if (this.#hasKeys && isAlways(counts, true)) return result;
    const { ir } = this.#lowering;
    const witness = given ?? this.#accumulators.count(counts);
    return (layout) => {
      const [rows, some] = [witness(layout), result(layout)];
      const value = (): Value => {
        const [known, isEmpty] = [some.value(), ir.compare('equals', rows.node, ir.integer(0n))];
        if (ofNoRows === null) return { ...known, isNull: isEmpty };
        if (typeof ofNoRows !== 'number') decline('the empty string may have no code');
        const standIn = isFloatNode(known.node) ? ir.float(ofNoRows) : ir.integer(0n);
        return { ...known, node: ir.select(isEmpty, standIn, known.node) };
      };
      return { read: (record) => (rows.read(record) === 0 ? ofNoRows : some.read(record)), value };
    };
  }

  /** The minimum is the maximum in descending order. NaN comes first, so any number beats it. */
  #towards(value: Value, end: 'min' | 'max'): Ordinal {
    return ordinalOf(this.#lowering, value, { descending: end === 'min', nanFirst: true });
  }

  #sum({ argument }: Aggregate, node: Node, counts: Node): Deferred<Output> {
    const { family, storage } = present(argument).type;
    if (family === 'decimal') return this.#unwrappedSum(node, counts);
    const signed = storage[0] === 'i';
    const [rest, offset] = offsetOf(node) ?? [];
    if (!rest || offset === undefined) return this.#plain(this.#accumulators.sum(node, counts, signed));

    // Sums that differ by a constant share one accumulator.
    const { ir } = this.#lowering;
    const [sum, count] = [this.#accumulators.sum(rest, counts, rest.min < 0n), this.#accumulators.count(counts)];
    const [wrap, lane] = signed ? [BigInt.asIntN, 'i64' as IntStorage] : [BigInt.asUintN, 'u64' as IntStorage];
    return (layout) => {
      const [ofRest, rows] = [sum(layout), count(layout)];
      const added = () => ir.integerArithmetic('mul', rows.node, ir.integer(offset), lane);
      return {
        read: (record) => wrap(64, BigInt(ofRest.read(record)) + offset * BigInt(rows.read(record))),
        value: () => ({ node: ir.integerArithmetic('add', ofRest.node, added(), lane), isNull: ir.always(false) }),
      };
    };
  }

  /** A sum that goes on past 64 bits. Where it might, a sum of floats tells how often it has wrapped. */
  #unwrappedSum(node: Node, counts: Node): Deferred<Output> {
    const { rows } = this.#accumulators;
    const wrapped = this.#accumulators.sum(node, counts, true);
    const bound = rows * (node.max > -node.min ? node.max : -node.min);
    if (bound < 2n ** 63n) return this.#plain(wrapped);
    // Each addition of floats may be off by the bound over 2^53.
    if (rows * bound >= 2n ** 114n) decline('a sum of decimals may be too large');
    const rough = this.#accumulators.sum(this.#lowering.ir.cast(node, 'f64'), counts, true);
    return (layout) => {
      const [wrappedAt, roughAt] = [wrapped(layout).read, rough(layout).read];
      return uncompiled((record) => {
        const low = wrappedAt(record);
        const wraps = Math.round(((roughAt(record) as number) - Number(low)) / 2 ** 64);
        return wraps === 0 ? low : BigInt(low) + (BigInt(wraps) << 64n);
      });
    };
  }

  #average(aggregate: Aggregate, node: Node, counts: Node): Deferred<Output> {
    const { ir } = this.#lowering;
    const [sum, count] = [this.#sum(aggregate, node, counts), this.#accumulators.count(counts)];
    const unit = Number(`1e${present(aggregate.argument).type.scale}`);
    return (layout) => {
      const [total, rows] = [sum(layout), count(layout)];
      const inUnits = () => ir.floatArithmetic('div', total.value().node, ir.float(unit));
      return {
        read: (record) => Number(total.read(record)) / unit / (rows.read(record) as number),
        value: () => ({ node: ir.floatArithmetic('div', inUnits(), rows.node), isNull: ir.always(false) }),
      };
    };
  }

  /** From the sums of the values and of their squares, as in ClickHouse, and so as prone to cancel. */
  #spread(name: string, node: Node, counts: Node): Deferred<Output> {
    const { ir } = this.#lowering;
    const powers = [ir.cast(node, 'f64'), ir.floatArithmetic('mul', node, node)];
    const moments = [this.#accumulators.count(counts), ...powers.map((it) => this.#accumulators.sum(it, counts, true))];
    const [lostRows, isRoot] = [Number(name.endsWith('Samp')), name.startsWith('stddev')];
    return (layout) => {
      const readers = moments.map((moment) => moment(layout).read);
      return uncompiled((record) => {
        const [rows, sum, squares] = readers.map((read) => read(record)) as [number, number, number];
        if (rows <= lostRows) return Number.NaN;
        // ClickHouse gives zero where a value is NaN or infinite.
        const variance = Math.max(0, (squares - (sum * sum) / rows) / (rows - lostRows)) || 0;
        return isRoot ? Math.sqrt(variance) : variance;
      });
    };
  }

  #distinct(value: Value, counts: Node): Deferred<Output> {
    const lowering = this.#lowering;
    const key = keyOf(lowering, ordinalOf(lowering, value), lowering.ir.not(counts), true);
    const index = this.tallies.push({ kind: 'distinct', value: key, skipsZero: !isAlways(counts, true) }) - 1;
    return this.#plain(this.#tallyAt(index, this.#accumulators.rows));
  }

  /** NaN is no value to it. */
  #quantile({ name, level = 0.5, isElement }: Aggregate, value: Value, given: Node): Deferred<Output> {
    const { ir } = this.#lowering;
    const isFloat = isFloatNode(value.node);
    const counts = isFloat ? ir.and(given, ir.compare('equals', value.node, value.node)) : given;
    const { node: digit, decode } = this.#towards(value, 'max');
    const count = this.#accumulators.count(counts);
    const known = this.tallies.findIndex((it) => it.kind === 'values' && it.digit === digit && it.counts === counts);
    const index = known < 0 ? this.tallies.push({ kind: 'values', digit, counts, count }) - 1 : known;
    const tally = this.#tallyAt(index, 2n ** 32n - 1n);
    const rankAmong = (values: number) =>
      name === 'quantileExactLow' && level === 0.5
        ? (values - 1) >>> 1
        : Math.min(Math.floor(level * values), values - 1);
    return (layout) => {
      const [endAt, countAt] = [tally(layout).read, count(layout).read];
      return uncompiled((record) => {
        const values = countAt(record) as number;
        if (values === 0) return isFloat && !isElement ? Number.NaN : 0;
        return decode(this.#ranker(index, endAt(record) as number, values, rankAmong(values)));
      });
    };
  }

  #tallyAt(index: number, max: bigint): Deferred<Stored> {
    return (layout) => this.#accumulators.stored(present(layout.tallies[index]), [0n, max]);
  }
}
