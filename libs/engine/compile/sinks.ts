import { rowsIn } from '#common';
import type { Heap } from '../columns/heap.ts';
import type { Loaded } from '../columns/loader.ts';
import type { Plan } from '../plan/plan.ts';
import { groupSink } from './groups.ts';
import type { Lowering } from './lower.ts';
import type { Sink } from './operator.ts';
import { topRowsSink } from './top-rows.ts';

/** Its tables are laid out for a scan of `expectedRows`. */
export function sinkOf(plan: Plan, lowering: Lowering, heap: Heap, loaded: Loaded, expectedRows: number): Sink {
  const { scan } = plan;
  return scan.kind === 'groups'
    ? groupSink({ ...plan, scan }, lowering, heap, rowsIn(loaded.slices), expectedRows)
    : topRowsSink(scan, lowering, heap, loaded);
}
