/** Each aggregate in terms of accumulators and tallies, with ClickHouse's answers for NULL, NaN and no rows. */
import { present } from '#common';
import type { IntStorage, Scalar } from '#kernel';
import { decline } from '#planner';
import type { Aggregate } from '../plan/aggregates.ts';
import type { Accumulators, Deferred } from './accumulators.ts';
import { distinctOperator } from './distinct.ts';
import { isAlways, isFloatNode, type Node, uncast } from './ir.ts';
import type { KeyedTable } from './keyed-table.ts';
import type { Lowering, Value } from './lower.ts';
import type { Operator } from './operator.ts';
import { digitsOf, type Ordinal, type Output, ordinalOf, type Stored } from './ordinals.ts';
import { type Level, Quantiles } from './quantiles.ts';

/** An operator that fills tallies of the groups, once their table is known. */
type Helper = (groups: KeyedTable, arrayBytesMax: number) => Operator;

/** The quantiles that are asked of one value. */
interface Wanted {
  readonly digit: Node;
  readonly counts: Node;
  readonly levels: (Level & { readonly tally: ReturnType<Accumulators['tally']> })[];
}

export const hasTally = ({ name }: Aggregate) => name === 'uniqExact' || name.startsWith('quantile');

const addressMax = 2n ** 32n - 1n;

/** A node as another and a constant that is added to it, where that does not wrap. */
function offsetOf(node: Node): [Node, bigint] | undefined {
  if (isFloatNode(node) || (node.op !== 'add' && node.op !== 'sub')) return undefined;
  const [a, b] = node.args.map(uncast) as [Node, Node];
  const offset = node.op === 'add' ? b.min : -b.min;
  return b.op === 'constant' && node.min === a.min + offset && node.max === a.max + offset ? [a, offset] : undefined;
}

export class Aggregation {
  readonly helpers: Helper[] = [];
  readonly #quantiles: Wanted[] = [];
  readonly #lowering: Lowering;
  readonly #accumulators: Accumulators;
  readonly #hasKeys: boolean;

  constructor(lowering: Lowering, accumulators: Accumulators, hasKeys: boolean) {
    this.#lowering = lowering;
    this.#accumulators = accumulators;
    this.#hasKeys = hasKeys;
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
      const read = (record: number) => {
        const low = wrappedAt(record);
        const wraps = Math.round(((roughAt(record) as number) - Number(low)) / 2 ** 64);
        return wraps === 0 ? low : BigInt(low) + (BigInt(wraps) << 64n);
      };
      return { read, value: () => decline('no node has 128 bits') };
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
      const [count, ...sums] = moments.map((moment) => moment(layout)) as [Stored, Stored, Stored];
      // ClickHouse gives zero where a value is NaN or infinite.
      const read = (record: number) => {
        const [rows, sum, squares] = [count, ...sums].map((it) => it.read(record)) as [number, number, number];
        if (rows <= lostRows) return Number.NaN;
        const variance = Math.max(0, (squares - (sum * sum) / rows) / (rows - lostRows)) || 0;
        return isRoot ? Math.sqrt(variance) : variance;
      };
      const value = () => {
        const [[sum, squares], lost, zero] = [sums, ir.float(lostRows), ir.float(0)];
        const centre = ir.floatArithmetic('div', ir.floatArithmetic('mul', sum.node, sum.node), count.node);
        const free = ir.floatArithmetic('sub', count.node, lost);
        const ratio = ir.floatArithmetic('div', ir.floatArithmetic('sub', squares.node, centre), free);
        const variance = ir.select(ir.compare('less', zero, ratio), ratio, zero);
        const result = isRoot ? ir.floatFunction('sqrt', variance) : variance;
        return {
          node: ir.select(ir.compare('less', zero, free), result, ir.float(Number.NaN)),
          isNull: ir.always(false),
        };
      };
      return { read, value };
    };
  }

  #distinct(value: Value, counts: Node): Deferred<Output> {
    const lowering = this.#lowering;
    const digits = digitsOf(lowering, ordinalOf(lowering, value).node, lowering.ir.not(counts), true);
    const [tally, skipsZero] = [this.#accumulators.tally(this.#accumulators.rows), !isAlways(counts, true)];
    this.helpers.push((groups, arrayBytesMax) =>
      distinctOperator(lowering, digits, { groups, tally: tally(groups.layout).field, skipsZero }, arrayBytesMax),
    );
    return this.#plain(tally);
  }

  /** NaN is no value to it. */
  #quantile({ name, level = 0.5, isElement }: Aggregate, value: Value, given: Node): Deferred<Output> {
    const { ir } = this.#lowering;
    const isFloat = isFloatNode(value.node);
    const counts = isFloat ? ir.and(given, ir.compare('equals', value.node, value.node)) : given;
    const ordinal = this.#towards(value, 'max');
    const tally = this.#accumulators.tally(ordinal.node.max);
    const known = this.#quantiles.find((it) => it.digit === ordinal.node && it.counts === counts);
    (known ?? this.#listValues(ordinal.node, counts)).levels.push({ level, isLow: name === 'quantileExactLow', tally });
    return this.#unlessEmpty(this.#decoded(ordinal, tally), counts, isFloat && !isElement ? Number.NaN : 0);
  }

  #listValues(digit: Node, counts: Node): Wanted {
    const { ir } = this.#lowering;
    const wanted: Wanted = { digit, counts, levels: [] };
    const [count, cursor] = [this.#accumulators.count(counts), this.#accumulators.tally(addressMax)];
    const flag = isAlways(counts, true) ? undefined : ir.select(counts, ir.integer(1n), ir.integer(0n));
    this.#quantiles.push(wanted);
    this.helpers.push((groups) => {
      const { layout } = groups;
      const quantiles = wanted.levels.map(({ tally, ...level }) => ({ ...level, field: tally(layout).field }));
      return new Quantiles(digit, flag, { groups, count: count(layout).node, cursor: cursor(layout).field, quantiles });
    });
    return wanted;
  }
}
