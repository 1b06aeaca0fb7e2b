/** A table of records by key: an array where the key space is small, and a hash table with linear probing elsewhere. */
import { present } from '#common';
import { descriptorFields, type TableShape } from '../runtime/job.ts';
import type { Node } from './ir.ts';
import type { Operator, OperatorCode, RowCode, ScanCode } from './operator.ts';
import { type Accumulator, collectFunction, described, eachRecord, RecordLayout, read, write } from './records.ts';
import { advance, get, i32, indexed, Locals, set } from './wat.ts';

/** 2^64 over the golden ratio. */
const multiplier = '(i64.const 0x9e3779b97f4a7c15)';

/** Code that finds records in one table within one function. */
export interface Cursor {
  readonly open: string;
  /** Sets `record` to the address of the key's record, which it claims if the key is new. */
  find(key: readonly string[]): string;
  readonly record: string;
  readonly close: string;
}

export class KeyedTable implements Operator {
  readonly words: readonly Node[];
  readonly layout: RecordLayout;
  readonly table: TableShape;
  readonly nodes: readonly Node[];
  readonly signature: string;

  /** An array is chosen if it takes no more than `arrayBytesMax`. */
  constructor(words: readonly Node[], accumulators: readonly Accumulator[], tallies: number, arrayBytesMax: number) {
    const array = new RecordLayout([], accumulators, tallies);
    const slots = Number((words[0]?.max ?? 0n) + 1n);
    const isArray = words.length === 0 || (words.length === 1 && slots * array.stride <= arrayBytesMax);
    this.words = words;
    this.layout = isArray ? array : new RecordLayout(words, accumulators, tallies);
    const { stride } = this.layout;
    this.table = isArray ? { kind: 'array', stride, capacity: slots } : { kind: 'hash', stride, capacity: 0 };
    this.nodes = [...words, ...accumulators.map(({ node }) => node)];
    this.signature = `${this.table.kind} ${words.length} ${this.layout.signature}`;
  }

  get isArray(): boolean {
    return this.table.kind === 'array';
  }

  scan(code: ScanCode): OperatorCode {
    const { layout } = this;
    const { locals, setup } = code.vector;
    const cursor = this.cursor(locals, code.descriptor);
    setup.push(cursor.open);
    const key = this.words.map((word, index) => code.scalar(word, layout.words[index]?.type ?? 'i32'));
    const values = layout.accumulators.map(({ node, type }) => code.scalar(node, type));
    const row = (ahead: number) => {
      const at = (scalars: readonly RowCode[]) => scalars.map((scalar) => scalar(ahead));
      return cursor.find(at(key)) + layout.addRow(locals, cursor.record, at(values));
    };
    return { row, after: cursor.close };
  }

  functions(index: number): string {
    const { layout } = this;
    const locals = new Locals();
    const cursor = this.cursor(locals, get('$into'));
    const mergeRecord = (record: string, key: readonly string[]) => {
      const values = layout.accumulators.map((field) => read(field, record));
      return cursor.find(key) + layout.addRecord(locals, cursor.record, read(layout.count, record), values);
    };
    const body = cursor.open + this.eachUsed(locals, get('$from'), mergeRecord) + cursor.close;
    const merge = locals.func(`merge${index}`, ['$into', '$from'], body);
    return index > 0
      ? merge
      : merge + collectFunction(new Locals(), layout.stride, (record) => read(layout.count, record));
  }

  /** Runs `body` with the address and the key words of each record in use. */
  eachUsed(locals: Locals, descriptor: string, body: (record: string, key: readonly string[]) => string): string {
    const { layout } = this;
    return eachRecord(locals, descriptor, layout.stride, (record, index) => {
      const key = this.isArray ? [index] : layout.words.map((word) => read(word, record));
      return `(if ${read(layout.count, record)} (then ${body(record, key)}))`;
    });
  }

  cursor(locals: Locals, descriptor: string): Cursor {
    const { stride, words, count } = this.layout;
    const [table, record] = [locals.add('i32'), locals.add('i32')];
    const open = set(table, described('address', descriptor));
    const moveTo = (slot: string) => set(record, indexed(get(table), slot, stride));
    if (this.isArray) return { open, find: (key) => moveTo(key[0] ?? i32(0)), record: get(record), close: '' };

    const [lastSlot, shift, size, slot] = [locals.add('i32'), locals.add('i64'), locals.add('i32'), locals.add('i32')];
    const held = words.map((word) => ({ word, local: locals.add(word.type) }));
    const seed = locals.add('i64');
    const hash = held
      .map(({ word, local }) => (word.type === 'i32' ? `(i64.extend_i32_u ${get(local)})` : get(local)))
      .reduce((all, word) => `(i64.rotl (i64.mul (i64.xor ${all} ${word}) ${multiplier}) (i64.const 32))`, get(seed));
    const isSame = held
      .map(({ word, local }) => `(${word.type}.eq ${read(word, get(record))} ${get(local)})`)
      .reduce((all, next) => `(i32.and ${all} ${next})`);
    // The top bits pick the slot, so tables of any size keep one order and a merge walks both in step.
    const find = (key: readonly string[]) => `
      ${held.map(({ local }, index) => set(local, present(key[index]))).join(' ')}
      ${set(slot, `(i32.wrap_i64 (i64.shr_u (i64.mul ${hash} ${multiplier}) ${get(shift)}))`)}
      (block $found (loop $probe
        ${moveTo(get(slot))}
        (if (i32.eqz ${read(count, get(record))}) (then
          ${held.map(({ word, local }) => write(word, get(record), get(local))).join(' ')}
          ${advance(size, 1)}
          (br $found)))
        (br_if $found ${isSame})
        ${set(slot, `(i32.and (i32.add ${get(slot)} ${i32(1)}) ${get(lastSlot)})`)}
        (br $probe)))`;
    return {
      open: `${open}
        ${set(lastSlot, `(i32.sub ${described('capacity', descriptor)} ${i32(1)})`)}
        ${set(shift, `(i64.clz (i64.extend_i32_u ${get(lastSlot)}))`)}
        ${set(seed, `(i64.extend_i32_u ${described('seed', descriptor)})`)}
        ${set(size, described('size', descriptor))}`,
      find,
      record: get(record),
      close: `(i32.store offset=${descriptorFields.size} ${descriptor} ${get(size)})`,
    };
  }
}
