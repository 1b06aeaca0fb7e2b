/**
 * Assembles a module around a filter and its operators. A batch of rows goes through SIMD loops, which compute the
 * filter and every expression, and then through a scalar loop over the rows that passed, which updates tables.
 */
import { present } from '#common';
import { pageBytes } from '../columns/heap.ts';
import { blockRows, vectorRows } from '../columns/vector.ts';
import { frameHeadBytes } from '../runtime/job.ts';
import type { ConstantPool } from './constants.ts';
import { type FilterStages, type Need, readsOf, stagesOf } from './filter-stages.ts';
import type { Node } from './ir.ts';
import type { Operator, ScanCode } from './operator.ts';
import { descriptorOf } from './records.ts';
import { RowValues } from './row-values.ts';
import { RowList, VectorList } from './selection.ts';
import { VectorCode } from './simd.ts';
import { get, i32, Locals, set, whileBelow } from './wat.ts';

/**
 * What is kept between the loops should stay in the first-level cache. Where few rows pass, little is kept, and a
 * longer batch lets their reads from memory overlap.
 */
const batchRows = { usual: 2048, sparse: 16_384 };
/** An operator may keep a record for each row of a batch. */
const longBatchStrideMax = 64;
const rowsUnrolled = 8;
const unfiltered: FilterStages = { stages: [], rest: [], perRow: [], areRowsFew: false };
const parameters = ['$frame', '$constants', '$slice', '$start', '$rows'];

export interface ScanSource {
  readonly text: string;
  /** A thread's own memory: its table descriptors, then what a batch keeps between its loops. */
  readonly frameBytes: number;
}

/** The rows of a last, partial vector that exist. */
const liveRows = `(i8x16.lt_s (v128.const i8x16 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
  (i8x16.splat (select (i32.const 16) (i32.sub (local.get $rows) (local.get $row))
    (i32.gt_u (i32.sub (local.get $rows) (local.get $row)) (i32.const 16)))))`;

const allOf = (masks: readonly string[]) => masks.reduce((all, next) => `(v128.and ${all} ${next})`);

function needOf(operators: readonly Operator[]): Need {
  if (operators.every(({ nodes }) => nodes.length === 0)) return 'count';
  return operators.some((operator) => operator.readsVectors || operator.prefilter) ? 'vectors' : 'rows';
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
  const need = needOf(operators);
  const { stages, rest, perRow, areRowsFew } = filter ? stagesOf(filter, need) : unfiltered;
  // A prefilter tightens only between batches.
  const mustBeShort = operators.some((operator) => operator.prefilter || operator.table.stride > longBatchStrideMax);
  const rowsMax = (stages.length > 0 || areRowsFew) && !mustBeShort ? batchRows.sparse : batchRows.usual;
  let frameBytes = frameHeadBytes(operators.length);
  const reserve = (bytes: number) => {
    frameBytes += bytes;
    return `(i32.add (local.get $frame) ${i32(frameBytes - bytes)})`;
  };
  const reserveForRows = (bytes: number) => reserve(rowsMax * bytes);

  const passedVectors = new VectorList(locals, reserve, stages.length > 0 ? rowsMax : 0);
  const eachVector = (stage: number, body: string) =>
    stage > 0 ? passedVectors.each(body) : whileBelow('$row', get('$rows'), vectorRows, body);
  const masksOf = (stage: number, nodes: readonly Node[]) => [
    ...(stage > 0 ? [passedVectors.mask] : []),
    ...nodes.map((node) => vector.mask(node)),
  ];
  const stageLoops = stages.map((nodes, stage) => {
    vector.emit(passedVectors.add(vector.define(allOf(masksOf(stage, nodes)))));
    const loop = eachVector(stage, vector.take());
    vector.forget();
    return loop;
  });
  if (stages.length > 0 && need === 'vectors') {
    const reads = readsOf(operators.flatMap(({ nodes }) => nodes));
    stageLoops.push(passedVectors.touch(reads.flatMap((node) => (node.op === 'input' ? vector.addressOf(node) : []))));
  }

  const values = new RowValues(vector, pool, reserveForRows, areRowsFew);
  const codeFor = (index: number, mask: string | undefined): ScanCode => ({
    vector,
    mask,
    index,
    scalar: values.scalar,
    reserve: reserveForRows,
    descriptor: descriptorOf(index),
  });
  const prefilters = operators.flatMap((operator, index) => operator.prefilter?.(codeFor(index, undefined)) ?? []);
  const masks = [...masksOf(stages.length, rest), ...(filter ? [liveRows] : []), ...prefilters];
  const mask = masks.length > 0 ? vector.define(allOf(masks)) : undefined;
  const filtering = vector.take();
  const codes = operators.map((operator, index) => operator.scan(codeFor(index, mask)));
  const visitsRows = codes.some((code) => code.row);
  const passedRows = visitsRows && mask ? new RowList(locals, reserve, rowsMax) : undefined;
  const computing = vector.take() + (mask ? (passedRows?.add(mask) ?? '') : '');
  const vectorBody =
    filtering + (prefilters.length > 0 ? `(if (v128.any_true ${mask}) (then ${computing}))` : computing);

  const rowFilter = (rows: RowList) => {
    const passes = () => perRow.map((node) => values.scalar(node, 'i32')(0)).reduce((a, b) => `(i32.and ${a} ${b})`);
    return rows.filter(values.forRow(() => rows.keepIf(passes())));
  };
  const rowAt = (ahead: number) => values.forRow(() => codes.map((code) => code.row?.(ahead) ?? '').join('\n'));
  const everyRow = () => {
    const unrolled = Array.from({ length: rowsUnrolled }, (_, ahead) => rowAt(ahead)).join('\n');
    return set('$row', i32(0)) + whileBelow('$row', get('$rows'), rowsUnrolled, unrolled);
  };
  const rowLoops = `${perRow.length > 0 ? rowFilter(present(passedRows)) : ''}
    ${codes.map((code) => code.before?.(passedRows?.size ?? get('$rows')) ?? '').join('\n')}
    ${visitsRows ? (passedRows?.each(rowAt(0)) ?? everyRow()) : ''}`;
  const body = `
    ${vector.setup.join('\n')}
    ${stageLoops.join('\n')}
    ${vectorBody.trim() && eachVector(stages.length, vectorBody)}
    ${rowLoops}
    ${codes.map((code) => code.after ?? '').join('\n')}`;

  // `$row` is a parameter only so that it has a name and starts at zero.
  const batch = locals.func(`${name}Batch`, [...parameters, '$row'], body);
  const step = visitsRows || stages.length > 0 ? rowsMax : blockRows;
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
 * Exports `scan0`, for blocks in which every row passes, and then one more for each filter. Its `fill` and `copy` are
 * for the runtime, since JavaScript writes shared memory a byte at a time.
 */
export function scanModule(
  filters: readonly Node[],
  operators: readonly Operator[],
  pool: ConstantPool,
  heapBytes: number,
): ScanSource {
  const scans = [undefined, ...filters].map((filter, index) => scanFunction(`scan${index}`, filter, operators, pool));
  const pages = heapBytes / pageBytes;
  const text = `(module
    (import "heap" "memory" (memory ${pages} ${pages} shared))
    (import "heap" "extend" (func $extend (param i32 i32) (result i32)))
    (import "heap" "setBits" (global $setBits i32))
    (func (export "copy") (param i32 i32 i32) (memory.copy (local.get 0) (local.get 1) (local.get 2)))
    (func (export "fill") (param i32 i32 i32) (memory.fill (local.get 0) (local.get 1) (local.get 2)))
    ${scans.map((scan) => scan.text).join('\n')}
    ${operators.map((operator, index) => operator.functions(index, pool)).join('\n')})`;
  return { text, frameBytes: Math.max(...scans.map((scan) => scan.frameBytes)) };
}
