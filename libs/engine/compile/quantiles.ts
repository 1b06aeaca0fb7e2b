/**
 * Exact quantiles. The scan lists pairs of group and value, by the partition of the group. Once the groups of a
 * partition are merged, each gets a run of one array for its values, from which its quantiles are selected.
 */
import { present } from '#common';
import { directoryEntryBytes, type TableShape } from '../runtime/job.ts';
import type { ConstantPool } from './constants.ts';
import { append, type Cursor, combinedCursor, partitioning } from './hashing.ts';
import type { Node } from './ir.ts';
import type { KeyedTable } from './keyed-table.ts';
import type { Operator, OperatorCode, ScanCode } from './operator.ts';
import { selectFunctions } from './quickselect.ts';
import { described, eachListed, type Field, fieldTypeOf, read, write } from './records.ts';
import { ScalarCode } from './scalar.ts';
import { get, i32, indexed, Locals, set, whileBelow } from './wat.ts';

export interface Level {
  readonly level: number;
  /** Whether the median of an even number of values is the lower of the two in the middle. */
  readonly isLow: boolean;
}

interface Target {
  readonly groups: KeyedTable;
  /** The number of values, in a group's record. */
  readonly count: Node;
  /** Where the group's next value goes. */
  readonly cursor: Field;
  readonly quantiles: readonly (Level & { readonly field: Field })[];
}

const bytesOf = ({ type }: Pick<Field, 'type'>) => (type === 'i32' ? 4 : 8);

export class Quantiles implements Operator {
  readonly table: TableShape;
  readonly nodes: readonly Node[];
  readonly signature: string;
  readonly #target: Target;
  /** The group's words, then the value. */
  readonly #pair: readonly (Field & { readonly node: Node })[];
  readonly #type: 'i32' | 'i64';
  readonly #flag: Node | undefined;

  /** Without a flag, every row has a value. */
  constructor(digit: Node, flag: Node | undefined, target: Target) {
    let stride = 0;
    this.#pair = [...target.groups.words, digit].map((node) => {
      const field = { node, type: fieldTypeOf(node), offset: stride };
      stride += bytesOf(field);
      return field;
    });
    this.#type = fieldTypeOf(digit);
    this.table = { kind: 'list', stride, capacity: bytesOf({ type: this.#type }) };
    this.nodes = [...this.#pair.map(({ node }) => node), target.count, ...(flag ? [flag] : [])];
    this.signature = `quantiles ${this.#pair.map(({ type }) => type)} ${JSON.stringify([target.cursor, target.quantiles])}`;
    this.#target = target;
    this.#flag = flag;
  }

  scan({ vector, descriptor, scalar }: ScanCode): OperatorCode {
    const { locals, setup } = vector;
    const { groups } = this.#target;
    const directory = vector.hoist('i32', described('directory', descriptor));
    const [pair, partition] = [locals.add('i32'), locals.add('i32')];
    const hashing = groups.isArray ? undefined : partitioning(groups.layout, locals, descriptor);
    if (hashing) setup.push(hashing.open);
    const values = this.#pair.map((field) => scalar(field.node, field.type));
    const flag = this.#flag && scalar(this.#flag, 'i32');
    const row = (ahead: number) => {
      const words = values.map((value) => value(ahead));
      const entry = indexed(directory, get(partition), directoryEntryBytes);
      const add = `${hashing?.choose(partition, words) ?? ''}
        ${append(descriptor, get(partition), entry, pair, this.table.stride)}
        ${this.#pair.map((field, index) => write(field, get(pair), present(words[index]))).join(' ')}`;
      return flag ? `(if ${flag(ahead)} (then ${add}))` : add;
    };
    return { row };
  }

  functions(index: number, pool: ConstantPool): string {
    const { groups } = this.#target;
    const inTable = this.#scatter(`scatter${index}`, (locals) => groups.cursor(locals, get('$groups')));
    const inPartition = groups.isArray
      ? ''
      : this.#scatter(`scatterCombined${index}`, (locals) => combinedCursor(groups.layout, locals, get('$groups')));
    const select = selectFunctions(`select${index}`, this.#type);
    return this.#place(index, pool) + inTable + inPartition + this.#resolve(index, pool) + select;
  }

  /** Runs `body` for each listed group, with the number of its values. */
  #eachGroup(locals: Locals, pool: ConstantPool, body: (group: string, count: string) => string): string {
    return eachListed(locals, (record) =>
      new ScalarCode(locals, pool, { record }).using(this.#target.count, (it) => body(record, `(i32.wrap_i64 ${it})`)),
    );
  }

  /** `place(list, count, values)` gives each group its run. */
  #place(index: number, pool: ConstantPool): string {
    const locals = new Locals();
    const visit = (group: string, count: string) =>
      write(this.#target.cursor, group, get('$values')) +
      set('$values', indexed(get('$values'), count, this.table.capacity));
    return locals.func(`place${index}`, ['$list', '$count', '$values'], this.#eachGroup(locals, pool, visit));
  }

  /** It moves the values of a run of pairs to their groups. `$groups` describes their table, or a partition's slots. */
  #scatter(name: string, cursorOf: (locals: Locals) => Cursor): string {
    const { cursor: next, groups } = this.#target;
    const locals = new Locals();
    const [group, at] = [cursorOf(locals), locals.add('i32')];
    const words = this.#pair.map((field) => read(field, get('$pair')));
    const claim = (bytes: string) => `${group.find(words.slice(0, -1))}
      ${write(next, group.record, `(i32.add (local.tee ${at} ${read(next, group.record)}) ${bytes})`)}`;
    const [allBytes, { stride, capacity }] = ['(i32.sub (local.get $end) (local.get $pair))', this.table];
    const body =
      groups.words.length === 0
        ? `${claim(allBytes)} (memory.copy ${get(at)} (local.get $pair) ${allBytes})`
        : whileBelow(
            '$pair',
            get('$end'),
            stride,
            `${claim(i32(capacity))} (${this.#type}.store ${get(at)} ${words.at(-1)})`,
          );
    return locals.func(name, ['$groups', '$pair', '$end'], group.open + body);
  }

  /** `resolve(list, count)` writes each group's quantiles. */
  #resolve(index: number, pool: ConstantPool): string {
    const locals = new Locals();
    const [start, wanted] = [locals.add('i32'), locals.add('i32')];
    const visit = (group: string, count: string) => {
      const [end, last] = [read(this.#target.cursor, group), `(i32.sub ${count} ${i32(1)})`];
      const selects = this.#target.quantiles.map(({ level, isLow, field }) => {
        const share = `(i32.trunc_f64_u (f64.mul (f64.const ${level}) (f64.convert_i32_u ${count})))`;
        const rank = level === 1 ? last : isLow && level === 0.5 ? `(i32.shr_u ${last} ${i32(1)})` : share;
        return `(call $select${index} ${get(start)} ${end} (local.tee ${wanted} ${indexed(get(start), rank, this.table.capacity)}))
          ${write(field, group, `(${this.#type}.load ${get(wanted)})`)}`;
      });
      return `(if ${count} (then ${set(start, indexed(end, count, -this.table.capacity))} ${selects.join('\n')}))`;
    };
    return locals.func(`resolve${index}`, ['$list', '$count'], this.#eachGroup(locals, pool, visit));
  }
}
