/** A table of records by key: an array where the key space is small, and a hash table elsewhere. */
import type { TableShape } from '../runtime/job.ts';
import { type Cursor, combineFunction, hashCursor, runCursor } from './hashing.ts';
import type { Node } from './ir.ts';
import type { Operator, OperatorCode, RowCode, ScanCode } from './operator.ts';
import { type Accumulator, collectFunction, described, eachListed, eachRecord, RecordLayout, read } from './records.ts';
import { get, i32, indexed, Locals, set, whileBelow } from './wat.ts';

type AddRecord = (record: string, slot?: string) => string;

export class KeyedTable implements Operator {
  readonly words: readonly Node[];
  readonly layout: RecordLayout;
  readonly table: TableShape;
  readonly nodes: readonly Node[];
  readonly signature: string;

  /** An array is chosen if it takes no more than `arrayBytesMax`. */
  constructor(
    words: readonly Node[],
    accumulators: readonly Accumulator[],
    tallies: readonly Node[],
    arrayBytesMax: number,
  ) {
    const array = new RecordLayout([], accumulators, tallies);
    const slots = Number((words[0]?.max ?? 0n) + 1n);
    const isArray = words.length === 0 || (words.length === 1 && slots * array.stride <= arrayBytesMax);
    this.words = words;
    this.layout = isArray ? array : new RecordLayout(words, accumulators, tallies);
    const { stride } = this.layout;
    this.table = isArray
      ? { kind: 'array', stride, capacity: slots, isDivisible: true }
      : { kind: 'hash', stride, capacity: 0 };
    this.nodes = [...words, ...accumulators.map(({ node }) => node)];
    this.signature = `${this.table.kind} ${words.length} ${this.layout.signature}`;
  }

  get isArray(): boolean {
    return this.table.kind === 'array';
  }

  scan(code: ScanCode): OperatorCode {
    const { layout } = this;
    // Filling the tallies meets every group anyway.
    if (layout.tallies.length > 0 && layout.accumulators.length === 0) return {};
    const { locals, setup } = code.vector;
    const cursor = this.isArray ? this.cursor(locals, code.descriptor) : runCursor(layout, code);
    setup.push(cursor.open);
    const key = this.words.map((word, index) => code.scalar(word, layout.words[index]?.type ?? 'i32'));
    const values = layout.accumulators.map(({ node, type }) => code.scalar(node, type));
    const row = (ahead: number) => {
      const at = (scalars: readonly RowCode[]) => scalars.map((scalar) => scalar(ahead));
      return cursor.find(at(key)) + layout.addRow(locals, cursor.record, at(values));
    };
    return { before: cursor.before, row, after: cursor.close };
  }

  /** An array has `merge`. A hash table has `insert` for a list of records, `take` for a run of them, and `combine`. */
  functions(index: number): string {
    const { layout } = this;
    const adding = (name: string, parameters: string[], loop: (locals: Locals, add: AddRecord) => string) => {
      const locals = new Locals();
      const cursor = this.cursor(locals, get('$into'));
      const add: AddRecord = (record, slot) =>
        cursor.find(this.isArray && slot ? [slot] : layout.keyOf(record)) +
        layout.addRecord(locals, cursor.record, record);
      return locals.func(`${name}${index}`, ['$into', ...parameters], cursor.open + loop(locals, add) + cursor.close);
    };
    const collect = collectFunction(new Locals(), layout.stride, (record) => read(layout.count, record), index);
    if (this.isArray)
      return (
        collect + adding('merge', ['$from'], (locals, add) => eachRecord(locals, get('$from'), layout.stride, add))
      );
    const take = adding('take', ['$record', '$end'], (_, add) =>
      whileBelow('$record', get('$end'), layout.stride, add(get('$record'))),
    );
    return collect + take + adding('insert', ['$list', '$count'], eachListed) + combineFunction(layout, index);
  }

  cursor(locals: Locals, descriptor: string): Cursor {
    if (!this.isArray) return hashCursor(this.layout, locals, descriptor);
    const [table, record] = [locals.add('i32'), locals.add('i32')];
    return {
      open: set(table, described('address', descriptor)),
      find: ([slot = i32(0)]) => set(record, indexed(get(table), slot, this.layout.stride)),
      record: get(record),
      close: '',
    };
  }
}
