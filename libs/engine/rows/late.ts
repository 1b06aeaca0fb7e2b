/** Late reading: the scan finds where the rows are, and the kernel reads their columns from there alone. */
import type { Part } from '#catalog';
import { memoize, present, rowsIn } from '#common';
import { scannedSlices, type TableScan } from '#parts';
import { Declined } from '#planner';
import { bytesOf } from '../columns/storage.ts';
import type { Relation } from '../compile/operator.ts';
import { leavesOf, type Plan } from '../plan/plan.ts';

export interface RowPlace {
  readonly part: Part;
  readonly offset: number;
}

/** The engine declines the query, but knows that these rows are all that it needs. */
export class Located extends Declined {
  readonly places: readonly RowPlace[];

  constructor({ records, fields }: Relation, table: TableScan) {
    super('the kernel reads the columns of its rows');
    const slices = scannedSlices(table);
    const [sliceOf, rowOf] = fields.map((field) => (record: number) => Number(field(record)));
    this.places = Array.from(records, (record) => {
      const { part, start } = present(slices[present(sliceOf)(record)]);
      return { part, offset: start + present(rowOf)(record) };
    });
  }
}

/** A table of this many rows is loaded whole sooner than it is read twice. */
const smallRowsMax = 100_000;
/** A guess at what a string adds to its code. */
const stringBytes = 32;
/** Of the cache, for columns that are only ever read a few rows at a time. */
const budgetShareMax = 0.5;

const lateForms = new WeakMap<Plan, Plan>();

/** The plan without the columns that it only selects. It is the plan itself if that has none. */
export function lateForm(plan: Plan): Plan {
  const { scan, filter } = plan;
  if (scan.kind !== 'topRows' || scan.fields.length === 0) return plan;
  return memoize(lateForms, plan, () => {
    const late = { ...scan, fields: [] };
    const leaves = leavesOf(filter, late);
    return leaves.length === plan.leaves.length ? plan : { ...plan, scan: late, leaves };
  });
}

export const isLate = ({ scan }: Plan) => scan.kind === 'topRows' && scan.fields.length === 0;

/** Whether to keep the selected columns in memory too. */
export function keepsFields({ leaves }: Plan, { parts }: TableScan, areRowsFew: boolean, cacheBytes: number): boolean {
  const rows = rowsIn(parts);
  const width = leaves.reduce((sum, { type }) => {
    if (type.family !== 'string') return sum + bytesOf(type.storage);
    return sum + (type.lowCardinality ? 2 : bytesOf(type.storage) + stringBytes);
  }, 0);
  return rows <= smallRowsMax || (areRowsFew && rows * width <= budgetShareMax * cacheBytes);
}
