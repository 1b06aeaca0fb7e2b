/** Finds the coarsest bucket that serves all that a query does with a time column. */
import { memoize, present } from '#common';
import { scalarType } from '#kernel';
import { type Constants, columnParts, type StarTable, unlessDeclined } from '#planner';
import { call, childrenOf, type Expr, printExpr } from '#sql';
import { boundIn } from '../routing/bounds.ts';
import { type TimeBound, wholeBuckets } from '../routing/buckets.ts';
import { type Alignment, alignmentsOf, followsFrom, type Grain, grainOf, lengthOf } from '../routing/grains.ts';

export interface Clocks {
  readonly constants: Constants;
  /** When the query ran. */
  readonly nowMs: number;
  isAligned(alignment: Alignment): Promise<boolean>;
}

/** Coarsest first. Each follows from those after it. */
const ladder = ['toDate', 'toStartOfHour', 'toStartOfFifteenMinutes', 'toStartOfFiveMinutes', 'toStartOfMinute'];
/** The two buckets that a range cuts through are read raw, so it should hold many. */
const bucketsInRangeMin = 20;
/** For a range whose bounds are not known. */
const guessedSecondsMax = 3600;

/** Whether both are buckets of one column, and the first adds nothing to the second. */
export function isCoarser(a: Expr, b: Expr): boolean {
  if (a.kind !== 'call' || b.kind !== 'call' || a.args.map(printExpr).join() !== b.args.map(printExpr).join())
    return false;
  return a.args.length === 1 && ladder.includes(a.name) && ladder.indexOf(a.name) < ladder.indexOf(b.name);
}

interface Use {
  readonly column: Expr;
  readonly grains: Grain[];
  readonly bounds: TimeBound[];
}

export class TimeUses {
  readonly #tables: readonly StarTable[];
  readonly #uses = new Map<string, Use>();

  constructor(tables: readonly StarTable[]) {
    this.#tables = tables;
  }

  /** Undefined for all but the time columns that can be put in buckets. */
  readonly #typeOf = (column: Expr) => {
    const { place = -1, name } = columnParts(column) ?? {};
    const owner = this.#tables[place];
    const type = scalarType(owner?.table.schema.columns.find((it) => it.name === name)?.type ?? '');
    return type?.family === 'dateTime' && !owner?.isLeft ? type : undefined;
  };

  #useOf(column: Expr): Use {
    return memoize(this.#uses, printExpr(column), () => ({ column, grains: [], bounds: [] }));
  }

  /** Notes the grains in an expression, and returns the columns that are outside them. */
  columnsBeside(expr: Expr): Expr[] {
    const grain = grainOf(expr, this.#typeOf);
    if (!grain) return columnParts(expr) ? [expr] : childrenOf(expr).flatMap((child) => this.columnsBeside(child));
    this.#useOf(grain.column).grains.push(grain);
    return [];
  }

  /** Whether the condition is one end of a range of time. */
  noteBound(condition: Expr): boolean {
    const bounded = boundIn(condition);
    if (!bounded || !this.#typeOf(bounded.column)) return false;
    this.#useOf(bounded.column).bounds.push(bounded.bound);
    return true;
  }

  /** One for each column that was noted, unless that is among `dimensions` itself. */
  buckets(dimensions: readonly Expr[], clocks: Clocks, isUnknown: (constant: Expr) => boolean): Promise<Expr[]> {
    const stored = new Set(dimensions.map(printExpr));
    const open = [...this.#uses].flatMap(([text, use]) => (stored.has(text) ? [] : use));
    return Promise.all(open.map((use) => this.#bucketFor(use, clocks, isUnknown)));
  }

  async #bucketFor({ column, grains, bounds }: Use, clocks: Clocks, isUnknown: (constant: Expr) => boolean) {
    const suitsRange = async (bucket: Grain) => {
      if (bounds.some(({ constant }) => isUnknown(constant))) return lengthOf(bucket) <= guessedSecondsMax;
      const whole = await unlessDeclined(wholeBuckets(bucket, bounds, clocks.constants));
      const seconds = (whole?.to?.seconds ?? clocks.nowMs / 1000) - (whole?.from?.seconds ?? 0);
      const isFinest = bucket.count === 60;
      return whole && (!whole.hasEdges || isFinest || seconds >= bucketsInRangeMin * lengthOf(bucket));
    };
    for (const expr of ladder.map((name) => call(name, column))) {
      const bucket = present(grainOf(expr, this.#typeOf));
      if (!grains.every((grain) => followsFrom(grain, bucket)) || !(await suitsRange(bucket))) continue;
      const alignments = [bucket, ...grains].flatMap(({ zone }) => alignmentsOf(bucket, zone));
      if ((await Promise.all(alignments.map((it) => clocks.isAligned(it)))).every(Boolean)) return expr;
    }
    return column;
  }
}
