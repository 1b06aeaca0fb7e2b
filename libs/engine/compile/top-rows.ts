/** ORDER BY with LIMIT: a heap of the best rows so far. A record is the sort key's digits, then the row's position. */
import type { Heap } from '../columns/heap.ts';
import type { Loaded } from '../columns/loader.ts';
import { bytesOf } from '../columns/storage.ts';
import type { TopRowsScan } from '../plan/plan.ts';
import type { TableShape } from '../runtime/job.ts';
import { heapFunctions, spareRecord, wordOf } from './best-records.ts';
import { laneOf, type Node } from './ir.ts';
import type { Lowering } from './lower.ts';
import type { Operator, OperatorCode, ScanCode, Sink } from './operator.ts';
import { sortDigits } from './ordinals.ts';
import { collectFunction, described } from './records.ts';
import { rowFields } from './row-fields.ts';
import { compareVectors } from './simd.ts';
import { i32, Locals } from './wat.ts';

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
    const spare = vector.hoist('i32', spareRecord(descriptor, stride));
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
    const isRow = (record: string) => `(i64.ne ${wordOf(record, stride - 8)} (i64.const -1))`;
    return heapFunctions(stride, 0) + collectFunction(new Locals(), stride, isRow);
  }
}

export function topRowsSink(scan: TopRowsScan, lowering: Lowering, heap: Heap, loaded: Loaded): Sink {
  const digits = scan.order.flatMap((key) => sortDigits(lowering, key));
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
  return {
    operators: [operator],
    priority: digits[0],
    read: ({ records }) => ({ fields, records: records.sort(compare) }),
  };
}
