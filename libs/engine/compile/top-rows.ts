/**
 * ORDER BY with LIMIT: a binary heap of the best rows so far, with the worst at its root. A record is the sort key's
 * digits and then the row's position, each in 64 bits. The heap starts full of records that any row beats.
 */
import type { Heap } from '../columns/heap.ts';
import type { Loaded } from '../columns/loader.ts';
import { bytesOf } from '../columns/storage.ts';
import type { TopRowsScan } from '../plan/plan.ts';
import type { TableShape } from '../runtime/job.ts';
import { isFloatNode, laneOf, type Node } from './ir.ts';
import type { Lowering } from './lower.ts';
import type { Operator, OperatorCode, ScanCode, Sink } from './operator.ts';
import { keyOf, ordinalOf } from './ordinals.ts';
import { collectFunction, described, eachRecord } from './records.ts';
import { rowFields } from './row-fields.ts';
import { compareVectors } from './simd.ts';
import { get, i32, indexed, Locals, set } from './wat.ts';

class TopRows implements Operator {
  readonly table: TableShape;
  readonly nodes: readonly Node[];
  readonly signature = 'top rows';

  constructor(digits: readonly Node[], count: number) {
    this.nodes = digits;
    this.table = { kind: 'heap', stride: 8 * (digits.length + 1), capacity: count };
  }

  /** Most rows lose to the root on their first digit. */
  prefilter({ vector, descriptor }: ScanCode): string | undefined {
    const [first] = this.nodes;
    if (!first) return undefined;
    const lane = laneOf(first);
    const worst = vector.hoist('v128', `(v128.load${8 * bytesOf(lane)}_splat ${described('address', descriptor)})`);
    return vector.narrowMask(
      vector.vectors(first).map((digits) => compareVectors('lessOrEquals', lane, digits, worst)),
    );
  }

  scan({ vector, descriptor, scalar }: ScanCode): OperatorCode {
    const { stride } = this.table;
    // The table has one spare record, for the candidate.
    const spare = vector.hoist(
      'i32',
      indexed(described('address', descriptor), described('capacity', descriptor), stride),
    );
    const digits = this.nodes.map((digit) => scalar(digit, 'i64'));
    const row = (ahead: number) => `
      ${digits.map((digit, index) => `(i64.store offset=${8 * index} ${spare} ${digit(ahead)})`).join('\n')}
      (i32.store offset=${stride - 8} ${spare} (i32.add (local.get $start) (i32.add (local.get $row) ${i32(ahead)})))
      (i32.store offset=${stride - 4} ${spare} (i32.load (local.get $slice)))
      (call $offer ${descriptor} ${spare})`;
    return { row };
  }

  functions(): string {
    const { stride } = this.table;
    const offsets = Array.from({ length: stride / 8 }, (_, word) => 8 * word);
    const wordOf = (record: string, offset: number) => `(i64.load offset=${offset} ${record})`;
    const decide = (offset: number) => {
      const words = `${wordOf(get('$a'), offset)} ${wordOf(get('$b'), offset)}`;
      return `(if (i64.ne ${words}) (then (return (i64.lt_u ${words}))))`;
    };
    const precedes = new Locals().func('precedes', ['$a', '$b'], `${offsets.map(decide).join('\n')} ${i32(0)}`, 'i32');

    const locals = new Locals();
    const [hole, child] = [locals.add('i32'), locals.add('i32')];
    const at = (index: string) => indexed(described('address', get('$heap')), index, stride);
    const sibling = `(i32.add ${get(child)} ${i32(1)})`;
    const exists = (index: string) => `(i32.lt_u ${index} ${described('capacity', get('$heap'))})`;
    const fillHole = (from: string) =>
      offsets.map((offset) => `(i64.store offset=${offset} ${at(get(hole))} ${wordOf(from, offset)})`).join('\n');
    const replaceRoot = `
      (if (i32.eqz (call $precedes (local.get $candidate) ${at(i32(0))})) (then (return)))
      (block $placed (loop $down
        ${set(child, indexed(i32(1), get(hole), 2))}
        (br_if $placed (i32.eqz ${exists(get(child))}))
        (if ${exists(sibling)} (then ${set(child, `(i32.add ${get(child)} (call $precedes ${at(get(child))} ${at(sibling)}))`)}))
        (br_if $placed (i32.eqz (call $precedes (local.get $candidate) ${at(get(child))})))
        ${fillHole(at(get(child)))}
        ${set(hole, get(child))}
        (br $down)))
      ${fillHole(get('$candidate'))}`;
    const offer = locals.func('offer', ['$heap', '$candidate'], replaceRoot);

    const merging = new Locals();
    const offerEach = eachRecord(
      merging,
      get('$from'),
      stride,
      (record) => `(call $offer (local.get $into) ${record})`,
    );
    const isRow = (record: string) => `(i64.ne ${wordOf(record, stride - 8)} (i64.const -1))`;
    return (
      precedes +
      offer +
      merging.func('merge0', ['$into', '$from'], offerEach) +
      collectFunction(new Locals(), stride, isRow)
    );
  }
}

export function topRowsSink(scan: TopRowsScan, lowering: Lowering, heap: Heap, loaded: Loaded): Sink {
  const { ir } = lowering;
  const digits = scan.order.flatMap(({ term, descending, nullsFirst }) => {
    const value = lowering.number(term);
    // Adding zero turns -0 into 0, which it ties with.
    const node = isFloatNode(value.node) ? ir.floatArithmetic('add', value.node, ir.float(0)) : value.node;
    const ordinal = ordinalOf(lowering, { ...value, node }, { descending, nanFirst: nullsFirst });
    return keyOf(lowering, ordinal, value.isNull, nullsFirst).nodes;
  });
  const operator = new TopRows(digits, scan.count);
  const { view } = heap;
  const { stride } = operator.table;

  const position = {
    slice: (record: number) => view.getUint32(record + stride - 4, true),
    row: (record: number) => view.getUint32(record + stride - 8, true),
  };
  const compare = (a: number, b: number) => {
    for (let offset = 0; offset < stride; offset += 8) {
      const high = view.getUint32(a + offset + 4, true) - view.getUint32(b + offset + 4, true);
      const difference = high || view.getUint32(a + offset, true) - view.getUint32(b + offset, true);
      if (difference !== 0) return difference;
    }
    return 0;
  };
  const fields = rowFields(scan, loaded, heap, position);
  return { operators: [operator], priority: digits[0], read: (_, used) => ({ fields, records: used.sort(compare) }) };
}
