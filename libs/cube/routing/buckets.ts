/** Cuts a range of time into the whole buckets that a cuboid holds, and the edges that must be read raw. */
import { present } from '#common';
import type { ScalarType } from '#kernel';
import { type Comparison, type Constants, castTo, decline } from '#planner';
import { allOf, call, type Expr, integerLiteral, stringLiteral } from '#sql';
import { type Grain, isPlainInAllYears, plainYears, secondsPerDay } from './grains.ts';

export type Inequality = Exclude<Comparison, 'equals' | 'notEquals'>;

/** A condition on the column of a grain, with that column on its left. */
export interface TimeBound {
  readonly comparison: Inequality;
  readonly constant: Expr;
}

/** Where a bucket starts. `day` is its number in the grain's zone. */
interface Boundary {
  readonly seconds: number;
  readonly day: number;
}

export interface WholeBuckets {
  readonly from?: Boundary;
  readonly to?: Boundary;
  /** Whether rows outside them can be in the range. */
  readonly hasEdges: boolean;
}

const msPerDay = 1000 * secondsPerDay;
const floorTo = (value: number, step: number) => Math.floor(value / step) * step;

class Calendar {
  readonly #grain: Grain;
  readonly #constants: Constants;

  constructor(grain: Grain, constants: Constants) {
    this.#grain = grain;
    this.#constants = constants;
  }

  /** The start of the bucket that holds this moment, or of a later one. */
  async boundary(seconds: number, bucketsLater: number): Promise<Boundary> {
    const { unit, count } = this.#grain;
    if (unit === 'second') return { seconds: floorTo(seconds, count) + bucketsLater * count, day: Number.NaN };
    const today = await this.#dayOf(seconds);
    const date = new Date(today * msPerDay);
    const month = floorTo(date.getUTCMonth(), count) + bucketsLater * count;
    const day = unit === 'day' ? today + bucketsLater : Date.UTC(date.getUTCFullYear(), month) / msPerDay;
    return { day, seconds: await this.#startOfDay(day) };
  }

  #dayOf(seconds: number): number | Promise<number> {
    if (this.#grain.zone === 'UTC') return Math.floor(seconds / secondsPerDay);
    // Days start on a quarter of an hour, so few different questions reach the kernel.
    return this.#inZone('toDate', castTo(integerLiteral(floorTo(seconds, 900)), 'DateTime'));
  }

  #startOfDay(day: number): number | Promise<number> {
    return this.#grain.zone === 'UTC'
      ? day * secondsPerDay
      : this.#inZone('toDateTime', castTo(integerLiteral(day), 'Date'));
  }

  async #inZone(name: string, value: Expr): Promise<number> {
    return Number((await this.#constants.evaluate(call(name, value, stringLiteral(this.#grain.zone)))).value);
  }
}

/** The first moment on the later side of the bound, in seconds rounded down, and whether it is a whole second. */
async function thresholdOf({ comparison, constant }: TimeBound, type: ScalarType, constants: Constants) {
  const written = await constants.evaluate(constant);
  const fraction = typeof written.value === 'string' && /^[\d-]{10} [\d:]{8}\.(\d+)$/.exec(written.value)?.[1];
  const isOwnType = fraction && fraction.length <= type.scale;
  const known = isOwnType ? await constants.evaluate(castTo(constant, type.name)) : written;
  const scale = type.family === 'dateTime' ? Math.max(type.scale, known.type.scale) : 0;
  const value = await constants.comparedValue(known, typeof known.value === 'string' ? type : { ...type, scale });
  if (typeof value !== 'bigint' || value < 0n) decline('a bound of its time range is not a plain time');
  const finer = 10n ** BigInt(scale - type.scale);
  const isAfter = comparison === 'greater' || comparison === 'lessOrEquals';
  const ticks = isAfter ? value / finer + 1n : (value + finer - 1n) / finer;
  if (type.family === 'date') return { seconds: Number(ticks) * secondsPerDay, isWhole: true };
  const perSecond = 10n ** BigInt(type.scale);
  return { seconds: Number(ticks / perSecond), isWhole: ticks % perSecond === 0n };
}

/** Declines if the range holds no whole bucket. */
export async function wholeBuckets(
  grain: Grain,
  bounds: readonly TimeBound[],
  constants: Constants,
): Promise<WholeBuckets> {
  const calendar = new Calendar(grain, constants);
  const firstDay = isPlainInAllYears(grain) ? 0 : plainYears.firstDay;
  let [from, to]: (Boundary | undefined)[] = [];
  let hasEdges = false;
  for (const bound of bounds) {
    const { seconds, isWhole } = await thresholdOf(bound, grain.type, constants);
    if (seconds < firstDay * secondsPerDay || seconds > plainYears.endDay * secondsPerDay)
      decline('its time range reaches beyond the years 1971 to 2099');
    const start = await calendar.boundary(seconds, 0);
    const isAligned = isWhole && start.seconds === seconds;
    hasEdges ||= !isAligned;
    if (bound.comparison.startsWith('less')) {
      if (!to || start.seconds < to.seconds) to = start;
    } else {
      const next = isAligned ? start : await calendar.boundary(seconds, 1);
      if (!from || next.seconds > from.seconds) from = next;
    }
  }
  if (hasEdges && from && to && from.seconds >= to.seconds) decline('its time range holds no whole bucket');
  return { from, to, hasEdges };
}

/** A constant that compares with values of `type` as the boundary does. */
function constantOf({ seconds, day }: Boundary, type: ScalarType, label?: Grain['label']): Expr {
  if (type.family === 'dateTime') return castTo(integerLiteral(seconds), 'DateTime');
  if (type.family === 'date') return castTo(integerLiteral(day), 'Date');
  const digits = new Date(day * msPerDay).toISOString().replaceAll('-', '');
  return integerLiteral(Number(digits.slice(0, label === 'toYear' ? 4 : label === 'toYYYYMM' ? 6 : 8)));
}

/** Holds within the buckets, for a grain's column or, with its label, for its value. */
export function isWithinBuckets(
  { from, to }: WholeBuckets,
  value: Expr,
  type: ScalarType,
  label?: Grain['label'],
): Expr {
  const sides = [
    from && call('greaterOrEquals', value, constantOf(from, type, label)),
    to && call('less', value, constantOf(to, type, label)),
  ];
  return present(allOf(sides.flatMap((side) => side ?? [])));
}
