/** Writes columns of finished groups as the Native format has them, so that JavaScript need not read a large result. */
import { present } from '#common';
import type { ScalarType } from '#kernel';
import { unlessDeclinedNow } from '#planner';
import { HeapDictionary } from '../columns/heap-dictionary.ts';
import { entryBytes } from '../columns/routines/interning.ts';
import { bytesOf } from '../columns/storage.ts';
import type { Term } from '../plan/plan.ts';
import type { TableShape } from '../runtime/job.ts';
import type { ConstantPool } from './constants.ts';
import { isFloatNode, type Node } from './ir.ts';
import type { Lowering, Value } from './lower.ts';
import type { Finished, Operator, OperatorCode, Records } from './operator.ts';
import { eachListed } from './records.ts';
import { isCompilable, ScalarCode } from './scalar.ts';
import { advance, get, i32, indexed, Locals, set } from './wat.ts';

interface Column extends Value {
  readonly type: ScalarType;
}

const stepRecords = 16_384;
/** The code of a string that is NULL, and is written as an empty one. */
const noCode = -1;
const lengthBytesMax = 5;

const widthOf = ({ isDoubleWord, storage }: ScalarType) => (isDoubleWord ? 16 : bytesOf(storage));
const keyOf = (term: Term) => (term.kind === 'field' ? term.index : term);

function store({ type, node, dictionary }: Column, value: string, isNull: string): string {
  const [at, bits] = [get('$values'), 8 * bytesOf(type.storage)];
  if (isFloatNode(node)) {
    const float = `(select (f64.const 0) ${value} ${isNull})`;
    return bits === 32 ? `(f32.store ${at} (f32.demote_f64 ${float}))` : `(f64.store ${at} ${float})`;
  }
  const integer = `(select (i64.const ${dictionary ? noCode : 0}) ${value} ${isNull})`;
  const sign = type.isDoubleWord ? `(i64.store offset=8 ${at} (i64.shr_s ${integer} (i64.const 63)))` : '';
  return `(i64.store${bits < 64 ? bits : ''} ${at} ${integer}) ${sign}`;
}

/** `textBytes(entries, list, count)` adds up the lengths of the listed codes, and `writeTexts(.., to)` returns its end. */
function textFunctions(): string {
  const entry = (code: string) => indexed(get('$entries'), code, entryBytes);
  const lengthOf = (code: string) =>
    `(if (result i32) (i32.eq ${code} ${i32(noCode)}) (then ${i32(0)}) (else (i32.load offset=4 ${entry(code)})))`;
  const adding = new Locals();
  const sum = adding.add('f64');
  const add = (code: string) => set(sum, `(f64.add ${get(sum)} (f64.convert_i32_u ${lengthOf(code)}))`);

  const writing = new Locals();
  const [length, rest] = [writing.add('i32'), writing.add('i32')];
  const write = (code: string) => `${set(rest, `(local.tee ${length} ${lengthOf(code)})`)}
    (loop $digits
      (i32.store8 (local.get $to) (i32.or ${get(rest)} (i32.shl (i32.gt_u ${get(rest)} ${i32(127)}) ${i32(7)})))
      ${advance('$to', 1)}
      (br_if $digits (local.tee ${rest} (i32.shr_u ${get(rest)} ${i32(7)}))))
    (if ${get(length)} (then (memory.copy (local.get $to) (i32.load ${entry(code)}) ${get(length)})))
    ${set('$to', `(i32.add (local.get $to) ${get(length)})`)}`;
  const parameters = ['$entries', '$list', '$count'];
  return (
    adding.func('textBytes', parameters, eachListed(adding, add) + get(sum), 'f64') +
    writing.func('writeTexts', [...parameters, '$to'], eachListed(writing, write) + get('$to'), 'i32')
  );
}

/** It takes no rows, and has no use for its table. */
export class Encoder implements Operator {
  readonly table: TableShape = { kind: 'array', stride: 1, capacity: 0 };
  readonly nodes: readonly Node[];
  readonly signature: string;
  readonly #columns: Column[] = [];
  readonly #places = new Map<Term | number, number>();

  /** It leaves out the terms that only JavaScript can compute. The lowering must know the fields. */
  constructor(lowering: Lowering, terms: readonly Term[]) {
    for (const term of terms) {
      const { type } = term;
      const isTaken = term.kind === 'field' || (term.kind === 'call' && isCompilable(term));
      const value = isTaken && !this.#places.has(keyOf(term)) && unlessDeclinedNow(() => lowering.number(term));
      const isPlain = type.family === 'string' ? value && value.dictionary instanceof HeapDictionary : true;
      if (value && isPlain && isFloatNode(value.node) === (type.family === 'float'))
        this.#places.set(keyOf(term), this.#columns.push({ ...value, type }) - 1);
    }
    this.nodes = this.#columns.flatMap(({ node, isNull }) => [node, isNull]);
    this.signature = `encoder ${this.#columns.map(({ type }) => `${type.family} ${widthOf(type)}`)}`;
  }

  scan(): OperatorCode {
    return {};
  }

  functions(_: number, pool: ConstantPool): string {
    const functions = this.#columns.map((column, index) => {
      const locals = new Locals();
      const write = (record: string) => {
        const code = new ScalarCode(locals, pool, { record });
        const [value, isNull] = [code.value(column.node), code.value(column.isNull)];
        return `${code.take()} ${store(column, value, isNull)} (i32.store8 (local.get $nulls) ${isNull})
          ${advance('$values', widthOf(column.type))} ${advance('$nulls', 1)}`;
      };
      const parameters = ['$constants', '$table', '$list', '$count', '$values', '$nulls'];
      return locals.func(`encode${index}`, parameters, eachListed(locals, write));
    });
    return functions.join('\n') + (this.#columns.some(({ dictionary }) => dictionary) ? textFunctions() : '');
  }

  /** The flags of NULL if the term's type has them, and then the values. */
  encode(term: Term, records: Records, finished: Finished): Uint8Array[] | undefined {
    const index = this.#places.get(keyOf(term));
    if (index === undefined) return undefined;
    const { type, dictionary } = present(this.#columns[index]);
    const { heap, exports, constants, table, borrowing } = finished;
    const copyOf = (start: number, end: number) => Buffer.from(heap.bytes.subarray(start, end));
    const texts = (codes: number, count: number) => {
      const strings = dictionary as HeapDictionary;
      if (type.width) return strings.padded(new Uint32Array(heap.buffer, codes, count), type);
      const { entries } = strings;
      const bytes = present(exports.textBytes)(entries, codes, count) + lengthBytesMax * count;
      return borrowing(bytes, (to) => copyOf(to, present(exports.writeTexts)(entries, codes, count, to) >>> 0));
    };
    const [flags, chunks]: [Uint8Array[], Uint8Array[]] = [[], []];
    for (let start = 0; start < records.length; start += stepRecords) {
      const count = Math.min(stepRecords, records.length - start);
      borrowing(count * (4 + widthOf(type) + 1), (list) => {
        const [values, nulls] = [list + 4 * count, list + count * (4 + widthOf(type))];
        new Uint32Array(heap.buffer, list, count).set(records.slice(start, start + count));
        present(exports[`encode${index}`])(constants, table, list, count, values, nulls);
        if (type.nullable) flags.push(copyOf(nulls, nulls + count));
        chunks.push(dictionary ? texts(values, count) : copyOf(values, nulls));
      });
    }
    return [...flags, ...chunks];
  }
}
