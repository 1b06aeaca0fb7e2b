/** A plan made ready for one set of loaded columns. It can be run again and again with other arguments. */
import { rowsIn } from '#common';
import type { Heap } from '../columns/heap.ts';
import { bytesOf } from '../columns/storage.ts';
import { blockRows } from '../columns/vector.ts';
import type { ConstantPool } from '../compile/constants.ts';
import { splitByLookups } from '../compile/filter-stages.ts';
import { laneOf } from '../compile/ir.ts';
import { type Columns, Lowering } from '../compile/lower.ts';
import type { Modules } from '../compile/modules.ts';
import type { Sink } from '../compile/operator.ts';
import type { Parameters } from '../compile/parameters.ts';
import { sinkOf } from '../compile/sinks.ts';
import type { Plan } from '../plan/plan.ts';
import type { Program, TableShape } from './job.ts';
import type { MorselSource } from './morsels.ts';
import { boundsOf, testOf } from './zones.ts';

export interface CompiledScan extends MorselSource {
  /** Kept here once it has been compiled. */
  program?: Program;
  compile(): Promise<Program>;
  readonly pool: ConstantPool;
  readonly parameters: Parameters;
  readonly sink: Sink;
  readonly tables: readonly TableShape[];
  /** For each slice, its index and then the address of each input. */
  readonly sliceWords: readonly number[];
  readonly rowBytes: number;
  readonly readsNothing: boolean;
  /** Of its largest array, which each run must clear and search. */
  readonly arrayBytes: number;
  /** The same scan, laid out for a few rows. */
  forFewRows?: CompiledScan;
  /** A scan that only counts the rows that pass the filter. */
  counting?: CompiledScan;
}

/** The tables are laid out for a scan of `expectedRows`, or else of all. */
export function compileScan(
  plan: Plan,
  columns: Columns,
  heap: Heap,
  modules: Modules,
  expectedRows?: number,
): CompiledScan {
  const { loaded } = columns;
  const { slices } = loaded;
  const rows = rowsIn(slices);
  const lowering = new Lowering(columns, heap);
  const filter = lowering.holds(plan.filter);
  const sink = sinkOf(plan, lowering, heap, loaded, expectedRows ?? rows);
  const split = rows > blockRows ? splitByLookups(lowering.ir, filter) : undefined;
  const { pool, compile } = modules.prepare(split ? [filter, split.plain] : [filter], sink.operators);
  const { inputs, parameters } = lowering;
  const rowBytes = pool.nodes.reduce((sum, node) => sum + (node.op === 'input' ? bytesOf(laneOf(node)) : 0), 0);
  return {
    compile,
    pool,
    parameters,
    sink,
    tables: sink.operators.map((operator) => operator.table),
    slices,
    sliceWords: slices.flatMap((_, index) => [index, ...inputs.map((vectors) => vectors[index]?.address ?? 0)]),
    sliceBytes: 4 * (inputs.length + 1),
    test: testOf(filter, inputs),
    lookupsTest: split && testOf(split.lookups, inputs),
    order: sink.priority && boundsOf(sink.priority, inputs),
    rowBytes,
    readsNothing: rowBytes === 0 && sink.operators.every((operator) => operator.nodes.length === 0),
    arrayBytes: Math.max(
      0,
      ...sink.operators.map(({ table }) => (table.kind === 'array' ? table.stride * table.capacity : 0)),
    ),
  };
}
