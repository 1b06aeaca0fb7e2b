/** Aggregates without keys. They accumulate in SIMD registers, and reach their one record once a block. */
import { present } from '#common';
import { bytesOf, isSigned } from '../columns/storage.ts';
import { laneOf, type Node } from './ir.ts';
import { KeyedTable } from './keyed-table.ts';
import type { OperatorCode, ScanCode } from './operator.ts';
import type { Accumulator, Field } from './records.ts';
import { compareVectors, intShape, type VectorCode } from './simd.ts';
import { get, set } from './wat.ts';

/** Combines as a tree, which keeps the chain through the accumulator short. */
function reduce(vector: VectorCode, values: readonly string[], combine: (a: string, b: string) => string): string {
  if (values.length === 1) return present(values[0]);
  const halves = [values.slice(0, values.length / 2), values.slice(values.length / 2)];
  const [a = '', b = ''] = halves.map((half) => reduce(vector, half, combine));
  return vector.define(combine(a, b));
}

function lanesOf(register: string, bytes: number, signed: boolean, type: Field['type']): string[] {
  return Array.from({ length: 16 / bytes }, (_, lane) => {
    if (type === 'f64') return `(f64x2.extract_lane ${lane} ${register})`;
    const value = `(${intShape(bytes)}.extract_lane${bytes < 4 ? '_u' : ''} ${lane} ${register})`;
    if (bytes === 8) return type === 'i32' ? `(i32.wrap_i64 ${value})` : value;
    return type === 'i32' ? value : `(i64.extend_i32_${signed ? 's' : 'u'} ${value})`;
  });
}

/** Returns code for the block's sum. */
function sum(vector: VectorCode, { node, type }: Field & Accumulator, given: readonly string[]): string {
  const signed = isSigned(laneOf(node));
  let values = given;
  // A block of 16-bit values cannot overflow four 32-bit lanes.
  const bytes = given.length <= 2 ? 4 : 8;
  for (let from = given.length; from < 4; from *= 2) {
    const widen = `${intShape(2 * from)}.extadd_pairwise_${intShape(from)}_${signed ? 's' : 'u'}`;
    values = values.map((value) => `(${widen} ${value})`);
  }
  if (given.length === 4) values = vector.resize(given, 8, signed);
  const add = (a: string, b: string) => `(${type === 'f64' ? 'f64x2' : intShape(bytes)}.add ${a} ${b})`;
  const register = vector.locals.add('v128');
  vector.emit(set(register, add(get(register), reduce(vector, values, add))));
  return lanesOf(get(register), bytes, true, type).reduce((a, b) => `(${type}.add ${a} ${b})`);
}

/** Returns code for the block's maximum. */
function maximum(vector: VectorCode, { node, type }: Field & Accumulator, values: readonly string[]): string {
  const bytes = bytesOf(laneOf(node));
  const larger = (a: string, b: string) =>
    bytes < 8
      ? `(${intShape(bytes)}.max_u ${a} ${b})`
      : `(v128.bitselect ${b} ${a} ${compareVectors('less', 'u64', a, b)})`;
  const register = vector.locals.add('v128');
  vector.emit(set(register, larger(get(register), reduce(vector, values, larger))));
  return lanesOf(get(register), bytes, false, type).reduce((a, b) => {
    const best = vector.locals.add(type);
    return `(select (local.tee ${best} ${a}) ${b} (${type}.gt_u ${get(best)} ${b}))`;
  });
}

export class Totals extends KeyedTable {
  readonly readsVectors = true;

  constructor(accumulators: readonly Accumulator[], tallies: readonly Node[]) {
    super([], accumulators, tallies, 0);
  }

  override scan({ vector, mask, descriptor }: ScanCode): OperatorCode {
    const values = this.layout.accumulators.map((accumulator) => {
      const all = vector.vectors(accumulator.node);
      return (accumulator.op === 'sum' ? sum : maximum)(vector, accumulator, mask ? vector.masked(all, mask) : all);
    });
    const count = mask ? vector.locals.add('i32') : '$rows';
    if (mask) vector.emit(set(count, `(i32.add ${get(count)} (i32.popcnt (i8x16.bitmask ${mask})))`));
    const { open, find, record } = this.cursor(vector.locals, descriptor);
    return { after: open + find([]) + this.layout.addValues(vector.locals, record, get(count), values) };
  }
}
