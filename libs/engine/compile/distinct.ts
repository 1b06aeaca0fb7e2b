/** Exact distinct counts. The scan collects pairs of group and value; `fold` then counts them into their groups. */
import { present } from '#common';
import type { TableShape } from '../runtime/job.ts';
import type { Node } from './ir.ts';
import { KeyedTable } from './keyed-table.ts';
import type { Lowering } from './lower.ts';
import type { Operator, OperatorCode, ScanCode } from './operator.ts';
import { addTo, described, descriptorOf, eachListed, eachRecord, type Field, write } from './records.ts';
import { get, i32, indexed, Locals, set } from './wat.ts';

/** Where the counts go. */
interface Target {
  readonly groups: KeyedTable;
  readonly tally: Field;
  /** Whether the value's first digit is zero in rows that do not count. */
  readonly skipsZero: boolean;
}

const groupsDescriptor = descriptorOf(0);

/** Any thread may count a pair, and its own groups may lack the pair's. */
const countInto = ({ groups, tally }: Target, record: string, count: string) =>
  write(groups.layout.count, record, i32(1)) + addTo(tally, record, count);

/** A bit for each possible pair, in whole words for each group. */
class DistinctBitmap implements Operator {
  readonly table: TableShape;
  readonly nodes: readonly [Node];
  readonly signature: string;
  readonly #target: Target;

  constructor(bit: Node, words: number, target: Target) {
    this.table = { kind: 'array', stride: 8, capacity: words, isDivisible: true };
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

    const { groups, skipsZero } = this.#target;
    const locals = new Locals();
    const cursor = groups.cursor(locals, groupsDescriptor);
    const [perGroup, position, bits] = [locals.add('i32'), locals.add('i32'), locals.add('i64')];
    const skipZero = `(if (i32.eqz (i32.rem_u ${get(position)} ${get(perGroup)}))
      (then ${set(bits, `(i64.and ${get(bits)} (i64.const -2))`)}))`;
    const countWord = (word: string, at: string) => `
      (if (i64.ne (local.tee ${bits} (i64.load ${word})) (i64.const 0)) (then
        ${set(position, `(i32.add ${described('first', get('$words'))} ${at})`)}
        ${skipsZero ? skipZero : ''}
        ${cursor.find([`(i32.div_u ${get(position)} ${get(perGroup)})`])}
        ${countInto(this.#target, cursor.record, `(i32.wrap_i64 (i64.popcnt ${get(bits)}))`)}))`;
    const body = `${cursor.open}
      ${set(perGroup, `(i32.div_u ${described('capacity', descriptorOf(index))} ${described('capacity', groupsDescriptor)})`)}
      ${eachRecord(locals, get('$words'), 8, countWord)}`;
    return merge + locals.func(`fold${index}`, ['$frame', '$words'], body);
  }
}

class DistinctSet extends KeyedTable {
  override readonly signature: string;
  readonly #target: Target;

  constructor(digits: readonly Node[], target: Target) {
    super([...target.groups.words, ...digits], [], [], 0);
    this.signature = `set ${this.layout.signature} ${target.tally.offset} ${target.skipsZero}`;
    this.#target = target;
  }

  override functions(index: number): string {
    const { groups, skipsZero } = this.#target;
    const locals = new Locals();
    const cursor = groups.cursor(locals, groupsDescriptor);
    const groupWords = groups.words.length;
    const countPair = (pair: string) => {
      const key = this.layout.keyOf(pair);
      const isZero = `(${present(this.layout.words[groupWords]).type}.eqz ${key[groupWords]})`;
      const count = skipsZero ? `(i32.eqz ${isZero})` : i32(1);
      return cursor.find(key.slice(0, groupWords)) + countInto(this.#target, cursor.record, count);
    };
    const body = cursor.open + eachListed(locals, countPair) + cursor.close;
    return super.functions(index) + locals.func(`fold${index}`, ['$frame', '$list', '$count'], body);
  }
}

export function distinctOperator(
  { ir }: Lowering,
  digits: readonly Node[],
  target: Target,
  bitmapBytesMax: number,
): Operator {
  const { groups } = target;
  const [digit, second] = digits as [Node, Node?];
  const wordsPerGroup = digit.max / 64n + 1n;
  const words = Number(wordsPerGroup) * groups.table.capacity;
  if (second || !groups.isArray || 8 * words > bitmapBytesMax) return new DistinctSet(digits, target);
  const [slot] = groups.words;
  const first = slot && ir.integerArithmetic('mul', slot, ir.integer(64n * wordsPerGroup));
  return new DistinctBitmap(first ? ir.integerArithmetic('add', first, digit) : digit, words, target);
}
