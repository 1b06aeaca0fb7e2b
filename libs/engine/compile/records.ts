/** The records of a table: key words, a count of rows that is zero in an unused record, then accumulators. */
import { present } from '#common';
import { collectName, descriptorBytes, descriptorFields } from '../runtime/job.ts';
import { isFloatNode, type Node } from './ir.ts';
import { isNarrow } from './ordinals.ts';
import { get, i32, indexed, type Locals, set, whileBelow } from './wat.ts';

/**
 * Zero is the identity of each, so a zeroed record is an empty one. `max` is of unsigned values, and `follow` keeps
 * the unsigned value of the row that first gave its leader's maximum.
 */
export interface Accumulator {
  readonly op: 'sum' | 'max' | 'follow';
  /** The index of a follower's leader. */
  readonly leader?: number;
  readonly node: Node;
  /** On at most one sum: its field also holds the count of rows, in this many low bits. One write then does for two. */
  readonly countBits?: number;
}

export interface Field {
  readonly type: 'i32' | 'i64' | 'f64';
  readonly offset: number;
}

export const fieldTypeOf = (digit: Node): 'i32' | 'i64' => (isNarrow(digit) ? 'i32' : 'i64');

export class RecordLayout {
  readonly words: readonly Field[];
  /**
   * With `countBits`, only that many of its bits are the count. It is zero exactly when the count is. A record with
   * tallies is also written when they are filled, so there it only marks the record as used.
   */
  readonly count: Field;
  readonly countBits: number | undefined;
  readonly accumulators: readonly (Field & Accumulator)[];
  /** Filled after the scan, by other operators. Each is as wide as the node that it was asked for with. */
  readonly tallies: readonly Field[];
  stride = 0;

  constructor(words: readonly Node[], accumulators: readonly Accumulator[], tallies: readonly Node[]) {
    const field = (type: Field['type']): Field => {
      this.stride += type === 'i32' ? 4 : 8;
      return { type, offset: this.stride - (type === 'i32' ? 4 : 8) };
    };
    // The heap holds fewer than 2^32 rows, so 32 bits count them, or add up their flags.
    const fits32 = ({ op, node }: Accumulator) => (op === 'sum' ? node.min >= 0n && node.max <= 1n : isNarrow(node));
    this.words = words.map((word) => field(fieldTypeOf(word)));
    this.accumulators = accumulators.map((accumulator) => ({
      ...accumulator,
      ...field(isFloatNode(accumulator.node) ? 'f64' : fits32(accumulator) && !accumulator.countBits ? 'i32' : 'i64'),
    }));
    const carrier = this.accumulators.find(({ countBits }) => countBits);
    this.count = carrier ? { type: 'i32', offset: carrier.offset } : field('i32');
    this.countBits = carrier?.countBits;
    this.tallies = tallies.map((tally) => field(fieldTypeOf(tally)));
  }

  get signature(): string {
    const accumulators = this.accumulators.map(
      ({ op, type, countBits, leader }) => `${op} ${type} ${countBits} ${leader}`,
    );
    return `${this.words.map((word) => word.type)} ${accumulators} ${this.tallies.map(({ type }) => type)} ${this.stride}`;
  }

  addRow(locals: Locals, record: string, values: readonly string[]): string {
    const withCount = values.map((value, index) => {
      const bits = this.accumulators[index]?.countBits;
      return bits ? `(i64.add (i64.shl ${value} (i64.const ${bits})) (i64.const 1))` : value;
    });
    return this.addValues(locals, record, i32(1), withCount);
  }

  /** Folds the record at `other`, which may be an unused one, into the one at `record`. */
  addRecord(locals: Locals, record: string, other: string): string {
    const values = this.accumulators.map((field) => read(field, other));
    const tallies = this.tallies.map((tally) => addTo(tally, record, read(tally, other)));
    return this.addValues(locals, record, read(this.count, other), values) + tallies.join('\n');
  }

  addValues(locals: Locals, record: string, count: string, values: readonly string[]): string {
    const updates = this.accumulators.map((field, index) => {
      const value = present(values[index]);
      if (field.op !== 'max') return field.op === 'sum' ? addTo(field, record, value) : '';
      const followers = this.accumulators.map((other, at) =>
        other.leader === index ? write(other, record, present(values[at])) : '',
      );
      // A new maximum is rare, so the branch predicts well and most rows store nothing.
      const local = locals.add(field.type);
      return `(if (${field.type}.gt_u (local.tee ${local} ${value}) ${read(field, record)})
        (then ${write(field, record, get(local))} ${followers.join(' ')}))`;
    });
    const counting =
      this.tallies.length > 0
        ? write(this.count, record, `(i32.or ${read(this.count, record)} ${count})`)
        : addTo(this.count, record, count);
    return [this.countBits ? '' : counting, ...updates].join('\n');
  }

  keyOf(record: string): string[] {
    return this.words.map((word) => read(word, record));
  }
}

export const read = ({ type, offset }: Field, record: string) => `(${type}.load offset=${offset} ${record})`;
export const write = ({ type, offset }: Field, record: string, value: string) =>
  `(${type}.store offset=${offset} ${record} ${value})`;
export const addTo = (field: Field, record: string, value: string) =>
  write(field, record, `(${field.type}.add ${read(field, record)} ${value})`);

export const described = (field: keyof typeof descriptorFields, descriptor: string) =>
  `(i32.load offset=${descriptorFields[field]} ${descriptor})`;

/** Runs `body` with the address and the index of each record of a table. */
export function eachRecord(
  locals: Locals,
  descriptor: string,
  stride: number,
  body: (record: string, index: string) => string,
): string {
  const [table, capacity, index, record] = Array.from({ length: 4 }, () => locals.add('i32')) as [
    string,
    string,
    string,
    string,
  ];
  return `
    ${set(table, described('address', descriptor))}
    ${set(capacity, described('capacity', descriptor))}
    ${set(index, i32(0))}
    ${whileBelow(index, get(capacity), 1, set(record, indexed(get(table), get(index), stride)) + body(get(record), get(index)))}`;
}

export const describe = (field: keyof typeof descriptorFields, descriptor: string, value: string) =>
  `(i32.store offset=${descriptorFields[field]} ${descriptor} ${value})`;

/** The descriptor of a table, in a function that has `$frame`. */
export const descriptorOf = (index: number) => `(i32.add (local.get $frame) ${i32(index * descriptorBytes)})`;

/** Runs `body` with each of the `$count` addresses at `$list`. */
export function eachListed(locals: Locals, body: (record: string) => string): string {
  const [index, record] = [locals.add('i32'), locals.add('i32')];
  const step = set(record, `(i32.load ${indexed(get('$list'), get(index), 4)})`) + body(get(record));
  return whileBelow(index, get('$count'), 1, step);
}

/** Defines `collect(descriptor, list)`, which lists the addresses of the records in use and returns their number. */
export function collectFunction(locals: Locals, stride: number, isUsed: (record: string) => string, table = 0): string {
  const count = locals.add('i32');
  const append = (record: string) => `
    (i32.store ${indexed(get('$list'), get(count), 4)} ${record})
    ${set(count, `(i32.add ${get(count)} (i32.ne ${isUsed(record)} ${i32(0)}))`)}`;
  return locals.func(
    collectName(table),
    ['$table', '$list'],
    eachRecord(locals, get('$table'), stride, append) + get(count),
    'i32',
  );
}
