/**
 * Assembles a module around a filter and its operators. A batch of rows goes through a SIMD loop, which computes
 * the filter and every expression, and then through a scalar loop over the rows that passed, which updates tables.
 */
import { memoize } from '#common';
import { pageBytes } from '../columns/heap.ts';
import { bytesOf } from '../columns/storage.ts';
import { blockRows, vectorRows } from '../columns/vector.ts';
import { descriptorBytes } from '../runtime/job.ts';
import type { ConstantPool } from './constants.ts';
import { laneOf, type Node } from './ir.ts';
import type { Operator, ScanCode } from './operator.ts';
import { VectorCode } from './simd.ts';
import { get, i32, indexed, Locals, load, set, type ValueType, whileBelow } from './wat.ts';

/** What is kept between the two loops should stay in the first-level cache. */
const batchRows = 2048;
const rowsUnrolled = 8;
const parameters = ['$frame', '$constants', '$slice', '$start', '$rows'];

export interface ScanSource {
  readonly text: string;
  /** A thread's own memory: its table descriptors, then what a batch keeps between its loops. */
  readonly frameBytes: number;
}

/** A cast of an integer keeps its value, so the row loop can read what was cast. */
const uncast = (node: Node): Node => (node.op === 'cast' && node.lane !== 'f64' ? uncast(node.args[0] as Node) : node);

/** The rows of a last, partial vector that exist. */
const liveRows = `(i8x16.lt_s (v128.const i8x16 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
  (i8x16.splat (select (i32.const 16) (i32.sub (local.get $rows) (local.get $row))
    (i32.gt_u (i32.sub (local.get $rows) (local.get $row)) (i32.const 16)))))`;

/** Visits the set bits of the batch's bitmap. */
function passedRows(locals: Locals, bitmapOffset: number, body: string): string {
  const [base, word] = [locals.add('i32'), locals.add('i64')];
  const eachBit = `
    ${set(word, `(i64.load offset=${bitmapOffset} (i32.add (local.get $frame) (i32.shr_u ${get(base)} ${i32(3)})))`)}
    (if (i64.ne ${get(word)} (i64.const 0)) (then (loop
      ${set('$row', `(i32.add ${get(base)} (i32.wrap_i64 (i64.ctz ${get(word)})))`)}
      ${body}
      ${set(word, `(i64.and ${get(word)} (i64.sub ${get(word)} (i64.const 1)))`)}
      (br_if 0 (i64.ne ${get(word)} (i64.const 0))))))`;
  return whileBelow(base, get('$rows'), 64, eachBit);
}

/** Without a filter, the function may assume whole vectors. */
function scanFunction(
  name: string,
  filter: Node | undefined,
  operators: readonly Operator[],
  pool: ConstantPool,
): ScanSource {
  const locals = new Locals();
  const vector = new VectorCode(locals, pool);
  const bitmapOffset = descriptorBytes * (operators.length + 1);
  let frameBytes = bitmapOffset + batchRows / 8;

  const kept = new Map<Node, string>();
  const keep = (node: Node) => {
    const bytes = bytesOf(laneOf(node));
    const address = indexed(`(i32.add (local.get $frame) ${i32(frameBytes)})`, get('$row'), bytes);
    frameBytes += batchRows * bytes;
    for (const [index, value] of vector.vectors(node).entries())
      vector.emit(`(v128.store offset=${16 * index} ${address} ${value})`);
    return address;
  };
  const scalar = (given: Node, type: ValueType) => {
    const node = uncast(given);
    const address = node.op === 'input' ? vector.addressOf(node) : memoize(kept, node, () => keep(node));
    return (ahead: number) => load(type, laneOf(node), address, ahead * bytesOf(laneOf(node)));
  };
  const codeFor = (index: number, mask: string | undefined): ScanCode => ({
    vector,
    mask,
    scalar,
    descriptor: `(i32.add (local.get $frame) ${i32(index * descriptorBytes)})`,
  });

  const prefilters = operators.flatMap((operator, index) => operator.prefilter?.(codeFor(index, undefined)) ?? []);
  const masks = [...(filter ? [vector.mask(filter), liveRows] : []), ...prefilters];
  const mask = masks.length > 0 ? vector.define(masks.reduce((all, next) => `(v128.and ${all} ${next})`)) : undefined;
  const filtering = vector.take();
  const codes = operators.map((operator, index) => operator.scan(codeFor(index, mask)));
  const computing = vector.take();
  const visitsRows = codes.some((code) => code.row);
  const rowAt = (ahead: number) => codes.map((code) => code.row?.(ahead) ?? '').join('\n');

  const bitmap = (index: string) =>
    `offset=${bitmapOffset} (i32.add (local.get $frame) (i32.shr_u ${index} ${i32(3)}))`;
  const vectorBody = `${filtering}
    ${visitsRows && mask ? `(i32.store16 ${bitmap(get('$row'))} (i8x16.bitmask ${mask}))` : ''}
    ${prefilters.length > 0 ? `(if (v128.any_true ${mask}) (then ${computing}))` : computing}`;
  const everyRow = () => {
    const unrolled = Array.from({ length: rowsUnrolled }, (_, ahead) => rowAt(ahead)).join('\n');
    return set('$row', i32(0)) + whileBelow('$row', get('$rows'), rowsUnrolled, unrolled);
  };
  const lastWord = `(i32.and (i32.sub (local.get $rows) ${i32(1)}) ${i32(-64)})`;
  const body = `
    ${vector.setup.join('\n')}
    ${visitsRows && mask ? `(i64.store ${bitmap(lastWord)} (i64.const 0))` : ''}
    ${vectorBody.trim() && whileBelow('$row', get('$rows'), vectorRows, vectorBody)}
    ${!visitsRows ? '' : mask ? passedRows(locals, bitmapOffset, rowAt(0)) : everyRow()}
    ${codes.map((code) => code.after ?? '').join('\n')}`;

  // `$row` is a parameter only so that it has a name and starts at zero.
  const batch = locals.func(`${name}Batch`, [...parameters, '$row'], body);
  const step = visitsRows ? batchRows : blockRows;
  const remaining = '(i32.sub (local.get $rows) (local.get $start))';
  const loop = `
    ${set('$rows', '(i32.add (local.get $start) (local.get $rows))')}
    ${whileBelow(
      '$start',
      get('$rows'),
      step,
      `(call $${name}Batch ${parameters.slice(0, -1).map(get).join(' ')}
        (select ${i32(step)} ${remaining} (i32.gt_u ${remaining} ${i32(step)})) ${i32(0)})`,
    )}`;
  return { text: `${batch}\n${new Locals().func(name, parameters, loop)}`, frameBytes };
}

/**
 * Exports `scanSome`, which applies the filter, and `scanAll`, for blocks in which every row passes it. Its `fill`
 * is for the runtime, since JavaScript fills shared memory a byte at a time.
 */
export function scanModule(
  filter: Node,
  operators: readonly Operator[],
  pool: ConstantPool,
  heapBytes: number,
): ScanSource {
  const some = scanFunction('scanSome', filter, operators, pool);
  const all = scanFunction('scanAll', undefined, operators, pool);
  const pages = heapBytes / pageBytes;
  const text = `(module
    (import "heap" "memory" (memory ${pages} ${pages} shared))
    (func (export "fill") (param i32 i32 i32) (memory.fill (local.get 0) (local.get 1) (local.get 2)))
    ${some.text}
    ${all.text}
    ${operators.map((operator, index) => operator.functions(index)).join('\n')})`;
  return { text, frameBytes: Math.max(some.frameBytes, all.frameBytes) };
}
