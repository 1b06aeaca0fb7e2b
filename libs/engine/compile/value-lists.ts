/**
 * Every value of every group, for exact quantiles. The scan lists pairs of group and value. Once the groups are
 * merged, each gets a run of one array, and its tally tells where the run ends.
 */
import { present } from '#common';
import type { TableShape } from '../runtime/job.ts';
import type { ConstantPool } from './constants.ts';
import { append } from './hashing.ts';
import type { Node } from './ir.ts';
import type { KeyedTable } from './keyed-table.ts';
import type { Operator, OperatorCode, ScanCode } from './operator.ts';
import { isNarrow } from './ordinals.ts';
import { described, descriptorOf, eachListed, type Field, read, write } from './records.ts';
import { ScalarCode } from './scalar.ts';
import { get, i32, indexed, Locals, set, whileBelow } from './wat.ts';

interface Target {
  readonly groups: KeyedTable;
  readonly tally: Field;
  /** The number of values, in a group's record. */
  readonly count: Node;
}

export const valueBytes = (digit: Node) => (isNarrow(digit) ? 4 : 8);

export class ValueList implements Operator {
  readonly table: TableShape;
  readonly nodes: readonly Node[];
  readonly signature: string;
  readonly #target: Target;
  /** The group's words, then the value. */
  readonly #pair: readonly (Field & { readonly node: Node })[];
  readonly #flag: Node | undefined;

  /** Without a flag, every row has a value. */
  constructor(digit: Node, flag: Node | undefined, target: Target) {
    let stride = 0;
    this.#pair = [...target.groups.words, digit].map((node) => {
      stride += valueBytes(node);
      return { node, type: isNarrow(node) ? 'i32' : 'i64', offset: stride - valueBytes(node) };
    });
    this.table = { kind: 'list', stride, capacity: valueBytes(digit) };
    this.nodes = [...this.#pair.map(({ node }) => node), target.count, ...(flag ? [flag] : [])];
    this.signature = `values ${this.#pair.map(({ type }) => type)} ${target.tally.offset}`;
    this.#target = target;
    this.#flag = flag;
  }

  scan({ vector, descriptor, scalar }: ScanCode): OperatorCode {
    const entry = vector.hoist('i32', described('directory', descriptor));
    const pair = vector.locals.add('i32');
    const values = this.#pair.map((field) => ({ field, value: scalar(field.node, field.type) }));
    const flag = this.#flag && scalar(this.#flag, 'i32');
    const row = (ahead: number) => {
      const writes = values.map(({ field, value }) => write(field, get(pair), value(ahead)));
      const add = append(descriptor, i32(0), entry, pair, this.table.stride) + writes.join(' ');
      return flag ? `(if ${flag(ahead)} (then ${add}))` : add;
    };
    return { row };
  }

  functions(index: number, pool: ConstantPool): string {
    return this.#place(index, pool) + this.#scatter(index) + selectFunctions(index, present(this.#pair.at(-1)).type);
  }

  /** `place(list, count, values)` has each listed group's tally point at the start of its run. */
  #place(index: number, pool: ConstantPool): string {
    const { tally, count } = this.#target;
    const locals = new Locals();
    const skip = (values: string) =>
      set('$values', indexed(get('$values'), `(i32.wrap_i64 ${values})`, this.table.capacity));
    const visit = (group: string) =>
      write(tally, group, get('$values')) + new ScalarCode(locals, pool, { record: group }).using(count, skip);
    return locals.func(`place${index}`, ['$list', '$count', '$values'], eachListed(locals, visit));
  }

  /** `scatter(frame, pair, end)` moves the values of a run of pairs to their groups. */
  #scatter(index: number): string {
    const { groups, tally } = this.#target;
    const locals = new Locals();
    const cursor = groups.cursor(locals, descriptorOf(0));
    const [at, { type }] = [locals.add('i32'), present(this.#pair.at(-1))];
    const words = this.#pair.map((field) => read(field, get('$pair')));
    const step = `${cursor.find(words.slice(0, -1))}
      (${type}.store (local.tee ${at} ${read(tally, cursor.record)}) ${words.at(-1)})
      ${write(tally, cursor.record, `(i32.add ${get(at)} ${i32(this.table.capacity)})`)}`;
    const body = cursor.open + whileBelow('$pair', get('$end'), this.table.stride, step);
    return locals.func(`scatter${index}`, ['$frame', '$pair', '$end'], body);
  }
}

/** Defines `select{index}(start, end, wanted)`, a quickselect that leaves at `wanted` what a sort would. */
function selectFunctions(index: number, type: Field['type']): string {
  const bytes = type === 'i32' ? 4 : 8;
  // It moves the values that pass to the front, and returns where they end. Swapping them all spares a branch.
  const partition = (name: string, test: string) => {
    const locals = new Locals();
    const [front, value] = [locals.add('i32'), locals.add(type)];
    const step = `${set(value, `(${type}.load (local.get $at))`)}
      (${type}.store (local.get $at) (${type}.load ${get(front)}))
      (${type}.store ${get(front)} ${get(value)})
      ${set(front, indexed(get(front), `(${type}.${test} ${get(value)} (local.get $pivot))`, bytes))}`;
    const body = set(front, get('$at')) + whileBelow('$at', get('$end'), bytes, step) + get(front);
    return locals.func(`${name}${index}`, ['$at', '$end', ['$pivot', type]], body, 'i32');
  };
  const locals = new Locals();
  const [random, pivot, cut] = [locals.add('i32'), locals.add(type), locals.add('i32')];
  const [start, end, wanted] = ['$start', '$end', '$wanted'].map(get) as [string, string, string];
  const length = `(i32.div_u (i32.sub ${end} ${start}) ${i32(bytes)})`;
  // If nothing is less than the pivot, the values equal to it are set apart.
  const body = `(loop $again
    (if (i32.le_u ${length} ${i32(1)}) (then (return)))
    ${set(random, `(i32.mul (i32.add (i32.rotl ${get(random)} ${i32(13)}) ${end}) ${i32(-1640531535)})`)}
    ${set(pivot, `(${type}.load ${indexed(start, `(i32.rem_u (i32.shr_u ${get(random)} ${i32(3)}) ${length})`, bytes)})`)}
    ${set(cut, `(call $below${index} ${start} ${end} ${get(pivot)})`)}
    (if (i32.eq ${get(cut)} ${start}) (then
      ${set(cut, `(call $upTo${index} ${start} ${end} ${get(pivot)})`)}
      (if (i32.lt_u ${wanted} ${get(cut)}) (then (return)))))
    (if (i32.lt_u ${wanted} ${get(cut)}) (then ${set('$end', get(cut))}) (else ${set('$start', get(cut))}))
    (br $again))`;
  const select = locals.func(`select${index}`, ['$start', '$end', '$wanted'], body);
  return partition('below', 'lt_u') + partition('upTo', 'le_u') + select;
}
