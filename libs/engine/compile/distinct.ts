/** Exact distinct counts. The scan collects pairs of group and value; `fold` then counts them into their groups. */
import { present } from '#common';
import { descriptorBytes, type TableShape } from '../runtime/job.ts';
import type { Node } from './ir.ts';
import { KeyedTable } from './keyed-table.ts';
import type { Lowering } from './lower.ts';
import type { Operator, OperatorCode, ScanCode } from './operator.ts';
import type { Key } from './ordinals.ts';
import { addTo, described, eachRecord, type Field } from './records.ts';
import { get, i32, indexed, Locals, set } from './wat.ts';

/** Where the counts go. */
interface Target {
  readonly groups: KeyedTable;
  readonly tally: Field;
  /** Whether the value's first digit is zero in rows that do not count. */
  readonly skipsZero: boolean;
}

const groupsDescriptor = get('$frame');
const ownDescriptor = (index: number) => `(i32.add (local.get $frame) ${i32(index * descriptorBytes)})`;

/** A bit for each possible pair, in whole words for each group. */
class DistinctBitmap implements Operator {
  readonly table: TableShape;
  readonly nodes: readonly [Node];
  readonly signature: string;
  readonly #target: Target;

  constructor(bit: Node, words: number, target: Target) {
    this.table = { kind: 'array', stride: 8, capacity: words };
    this.nodes = [bit];
    this.signature = `bitmap ${target.tally.offset} ${target.skipsZero}`;
    this.#target = target;
  }

  scan({ vector, descriptor, scalar }: ScanCode): OperatorCode {
    const table = vector.hoist('i32', described('address', descriptor));
    const [bit, word] = [vector.locals.add('i32'), vector.locals.add('i32')];
    const bitAt = scalar(this.nodes[0], 'i32');
    const bits = vector.locals.add('i32');
    // Most bits are set already, and rows that do not write need not wait for each other.
    const row = (ahead: number) => `
      ${set(bit, bitAt(ahead))}
      ${set(word, indexed(table, `(i32.shr_u ${get(bit)} ${i32(5)})`, 4))}
      (if (i32.eqz (i32.and (i32.shr_u (local.tee ${bits} (i32.load ${get(word)})) ${get(bit)}) ${i32(1)}))
        (then (i32.store ${get(word)} (i32.or ${get(bits)} (i32.shl ${i32(1)} ${get(bit)})))))`;
    return { row };
  }

  functions(index: number): string {
    const merging = new Locals();
    const mergeWord = (word: string, position: string) => {
      const into = indexed(described('address', get('$into')), position, 8);
      return `(i64.store ${into} (i64.or (i64.load ${into}) (i64.load ${word})))`;
    };
    const merge = merging.func(`merge${index}`, ['$into', '$from'], eachRecord(merging, get('$from'), 8, mergeWord));

    const { groups, tally, skipsZero } = this.#target;
    const locals = new Locals();
    const cursor = groups.cursor(locals, groupsDescriptor);
    const [perGroup, bits] = [locals.add('i32'), locals.add('i64')];
    const countWord = (word: string, position: string) => `
      (if (i64.ne (local.tee ${bits} (i64.load ${word})) (i64.const 0)) (then
        ${skipsZero ? `(if (i32.eqz (i32.rem_u ${position} ${get(perGroup)})) (then ${set(bits, `(i64.and ${get(bits)} (i64.const -2))`)}))` : ''}
        ${cursor.find([`(i32.div_u ${position} ${get(perGroup)})`])}
        ${addTo(tally, cursor.record, `(i32.wrap_i64 (i64.popcnt ${get(bits)}))`)}))`;
    const body = `${cursor.open}
      ${set(perGroup, `(i32.div_u ${described('capacity', ownDescriptor(index))} ${described('capacity', groupsDescriptor)})`)}
      ${eachRecord(locals, ownDescriptor(index), 8, countWord)}`;
    return merge + locals.func(`fold${index}`, ['$frame'], body);
  }
}

class DistinctSet extends KeyedTable {
  override readonly signature: string;
  readonly #target: Target;

  constructor(value: Key, target: Target) {
    super([...target.groups.words, ...value.nodes], [], 0, 0);
    this.signature = `set ${this.layout.signature} ${target.tally.offset} ${target.skipsZero}`;
    this.#target = target;
  }

  override functions(index: number): string {
    const { groups, tally, skipsZero } = this.#target;
    const locals = new Locals();
    const cursor = groups.cursor(locals, groupsDescriptor);
    const groupWords = groups.words.length;
    const countPair = (_: string, key: readonly string[]) => {
      const count = cursor.find(key.slice(0, groupWords)) + addTo(tally, cursor.record, i32(1));
      const isZero = `(${present(this.layout.words[groupWords]).type}.eqz ${key[groupWords]})`;
      return skipsZero ? `(if (i32.eqz ${isZero}) (then ${count}))` : count;
    };
    const body = cursor.open + this.eachUsed(locals, ownDescriptor(index), countPair);
    return super.functions(index) + locals.func(`fold${index}`, ['$frame'], body);
  }
}

export function distinctOperator({ ir }: Lowering, value: Key, target: Target, bitmapBytesMax: number): Operator {
  const { groups } = target;
  const [digit, second] = value.nodes as [Node, Node?];
  const wordsPerGroup = digit.max / 64n + 1n;
  const words = Number(wordsPerGroup) * groups.table.capacity;
  if (second || !groups.isArray || 8 * words > bitmapBytesMax) return new DistinctSet(value, target);
  const [slot] = groups.words;
  const first = slot && ir.integerArithmetic('mul', slot, ir.integer(64n * wordsPerGroup));
  return new DistinctBitmap(first ? ir.integerArithmetic('add', first, digit) : digit, words, target);
}
