/** What a group's record keeps for its aggregates, and how each is read once the record is laid out. */
import { present } from '#common';
import { rangeOf } from '../columns/storage.ts';
import { type Builder, isAlways, isFloatNode, type Node } from './ir.ts';
import type { Stored } from './ordinals.ts';
import type { Accumulator, Field, RecordLayout } from './records.ts';

/** What is known only when the layout is fixed. */
export type Deferred<T> = (layout: RecordLayout) => T;

type Range = readonly [min: bigint, max: bigint];

export class Accumulators {
  /** The most that a group can have. */
  readonly rows: bigint;
  readonly tallies: Node[] = [];
  readonly #all: Accumulator[] = [];
  readonly #ir: Builder;
  readonly #view: DataView;
  readonly #hasTallies: boolean;

  constructor(ir: Builder, view: DataView, rows: number, hasTallies: boolean) {
    this.rows = BigInt(rows);
    this.#ir = ir;
    this.#view = view;
    this.#hasTallies = hasTallies;
  }

  get all(): readonly Accumulator[] {
    return this.#all;
  }

  /** As `all`, with the first sum that leaves room in its 64 bits carrying the count of rows. */
  get carryingCount(): readonly Accumulator[] {
    // In steps, so that a growing table keeps its compiled module.
    const countBits = [20, 24, 27, 30].find((bits) => this.rows < 2 ** bits) ?? 64;
    const room = (2n ** 63n) >> BigInt(2 * countBits);
    const carrier = this.#all.find(
      ({ op, node }) => op === 'sum' && !isFloatNode(node) && -room < node.min && node.max < room,
    );
    if (this.#hasTallies) return this.#all;
    return this.#all.map((accumulator) => (accumulator === carrier ? { ...accumulator, countBits } : accumulator));
  }

  /** Of the rows in which `counts` holds. */
  count(counts: Node): Deferred<Stored> {
    if (!isAlways(counts, true) || this.#hasTallies) return this.sum(this.#ir.integer(1n), counts, false);
    return ({ count: { offset }, countBits = 32 }) => {
      const [view, mask] = [this.#view, 2 ** countBits - 1];
      return {
        read: (record) => (view.getUint32(record + offset, true) & mask) >>> 0,
        node: this.#ir.stored(offset, 'u32', 1n, this.rows, 0, countBits),
      };
    };
  }

  /** One of integers wraps around in 64 bits. */
  sum(given: Node, counts: Node, signed: boolean): Deferred<Stored> {
    const index = this.#add('sum', isFloatNode(given) ? this.#ir.cast(given, 'f64') : given, counts);
    const [low, high] = rangeOf(signed ? 'i64' : 'u64');
    const [min, max] = [given.min < 0n ? this.rows * given.min : 0n, given.max > 0n ? this.rows * given.max : 0n];
    const range: Range = low <= min && max <= high ? [min, max] : [low, high];
    return (layout) => {
      const field = present(layout.accumulators[index]);
      const { countBits, offset } = field;
      if (!countBits) return this.stored(field, range);
      const [view, weight] = [this.#view, 2 ** (32 - countBits)];
      return {
        read: (record) =>
          view.getInt32(record + offset + 4, true) * weight + (view.getUint32(record + offset, true) >>> countBits),
        node: this.#ir.stored(offset, 'i64', ...range, countBits),
      };
    };
  }

  maximum(digit: Node, counts: Node): Deferred<Stored> {
    return this.#digitAt(this.#add('max', digit, counts), digit);
  }

  /** The digit in the first row of the greatest rank. A rank must be above zero. */
  atMaximum(digit: Node, rank: Node, counts: Node): Record<'digit' | 'rank', Deferred<Stored>> {
    const leader = this.#add('max', rank, counts);
    const follower = this.#add('follow', digit, this.#ir.always(true), leader);
    return { digit: this.#digitAt(follower, digit), rank: this.#digitAt(leader, rank) };
  }

  /** A field that another operator fills, with a number up to `max`. */
  tally(max: bigint): Deferred<Stored & { readonly field: Field }> {
    const index = this.tallies.push(this.#ir.integer(max)) - 1;
    return (layout) => {
      const field = present(layout.tallies[index]);
      return { ...this.stored(field, [0n, max]), field };
    };
  }

  stored({ type, offset }: Field, [min, max]: Range): Stored {
    const view = this.#view;
    const signed = min < 0n;
    const node = this.#ir.stored(
      offset,
      type === 'f64' ? type : type === 'i32' ? 'u32' : signed ? 'i64' : 'u64',
      min,
      max,
    );
    if (type === 'f64') return { node, read: (record) => view.getFloat64(record + offset, true) };
    if (type === 'i32') return { node, read: (record) => view.getUint32(record + offset, true) };
    const read = (record: number) => {
      const high = signed ? view.getInt32(record + offset + 4, true) : view.getUint32(record + offset + 4, true);
      if (Math.abs(high) < 2 ** 20) return high * 2 ** 32 + view.getUint32(record + offset, true);
      return signed ? view.getBigInt64(record + offset, true) : view.getBigUint64(record + offset, true);
    };
    return { node, read };
  }

  #digitAt(index: number, digit: Node): Deferred<Stored> {
    return (layout) => this.stored(present(layout.accumulators[index]), [0n, digit.max]);
  }

  #add(op: Accumulator['op'], given: Node, counts: Node, leader?: number): number {
    const ir = this.#ir;
    const node = ir.select(counts, given, isFloatNode(given) ? ir.float(0) : ir.integer(0n));
    const index = this.#all.findIndex((other) => other.op === op && other.node === node && other.leader === leader);
    return index < 0 ? this.#all.push({ op, node, leader }) - 1 : index;
  }
}
