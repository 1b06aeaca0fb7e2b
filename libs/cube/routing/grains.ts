/** Functions that give one value for a whole bucket of time, and when one such function follows from another. */
import { fullTypeName, type ScalarType } from '#kernel';
import { castTo, columnParts } from '#planner';
import { type Call, call, type Expr, integerLiteral, stringLiteral } from '#sql';

export const secondsPerDay = 86_400;

/** Seconds are counted from 1970 in UTC. Days and months are those of the zone. */
export interface Step {
  readonly unit: 'second' | 'day' | 'month';
  readonly count: number;
}

/** How a bucket is named: by its first moment or day, or by a number. */
export type Label = 'start' | 'toYear' | 'toYYYYMM' | 'toYYYYMMDD';

export interface Grain extends Step {
  readonly column: Expr;
  readonly type: ScalarType;
  readonly zone: string;
  /** Absent if different buckets can have one value, as with the hour of the day. */
  readonly label?: Label;
}

export type TypeOfColumn = (column: Expr) => ScalarType | undefined;

/** Roughly, in seconds. */
export const lengthOf = ({ unit, count }: Step) =>
  count * { second: 1, day: secondsPerDay, month: 30 * secondsPerDay }[unit];

const seconds = (count: number): Step => ({ unit: 'second', count });
const months = (count: number): Step => ({ unit: 'month', count });
const day: Step = { unit: 'day', count: 1 };

const units: Readonly<Record<string, Step>> = {
  second: seconds(1),
  minute: seconds(60),
  hour: seconds(3600),
  day,
  week: { unit: 'day', count: 7 },
  month: months(1),
  quarter: months(3),
  year: months(12),
};

const table = (label: Label | undefined, entries: readonly (readonly [string, Step])[]) =>
  entries.flatMap(([names, step]) => names.split(' ').map((name) => [name, { ...step, label }] as const));

const functions = new Map([
  ...table('start', [
    ['toStartOfSecond', seconds(1)],
    ['toStartOfMinute', seconds(60)],
    ['toStartOfFiveMinutes', seconds(300)],
    ['toStartOfTenMinutes', seconds(600)],
    ['toStartOfFifteenMinutes', seconds(900)],
    ['toStartOfHour', seconds(3600)],
    ['toStartOfDay toDate toDate32', day],
    ['toStartOfMonth', months(1)],
    ['toStartOfQuarter', months(3)],
    ['toStartOfYear', months(12)],
  ]),
  ...table('toYYYYMMDD', [['toYYYYMMDD', day]]),
  ...table('toYYYYMM', [['toYYYYMM', months(1)]]),
  ...table('toYear', [['toYear', months(12)]]),
  ...table(undefined, [
    ['toMinute', seconds(60)],
    ['toHour', seconds(3600)],
    ['toDayOfWeek toDayOfMonth toDayOfYear toRelativeDayNum toRelativeWeekNum toDaysSinceYearZero', day],
    ['toMonday toStartOfWeek toLastDayOfWeek toWeek toYearWeek toISOWeek toISOYear toStartOfISOYear', day],
    ['toMonth monthName toLastDayOfMonth toRelativeMonthNum', months(1)],
    ['toQuarter toRelativeQuarterNum', months(3)],
  ]),
]);

export const isGrainFunction = (name: string) => functions.has(name) || /^(toStartOfInterval|dateTrunc)$/.test(name);

/** What `formatDateTime` prints, finest first. */
const specifiers: readonly (readonly [string, Step])[] = [
  ['iR', seconds(60)],
  ['HkhIlp', seconds(3600)],
  ['deFDjaWuwVGg', day],
  ['mbcQ', months(1)],
  ['YyC%', months(12)],
];

function ofFormat(format: string): Step | undefined {
  const used = [...format.matchAll(/%(.?)/gs)].map(([, letter]) =>
    specifiers.findIndex(([letters]) => letter && letters.includes(letter)),
  );
  return specifiers[Math.min(...used)]?.[1];
}

const textOf = (expr: Expr | undefined) =>
  expr?.kind === 'literal' && expr.type === 'string' ? expr.value : undefined;

function countOf(expr: Expr | undefined): number | undefined {
  const count = expr?.kind === 'literal' && expr.type === 'integer' ? Number(expr.value) : 0;
  return count > 0 && count < 2 ** 31 ? count : undefined;
}

type Shape = Step & { readonly label?: Label; readonly value?: Expr; readonly rest: readonly Expr[] };

function ofInterval(interval: Expr | undefined): Step | undefined {
  if (interval?.kind !== 'call') return undefined;
  const [name, count] = [interval.name.replace(/^toInterval/, '').toLowerCase(), countOf(interval.args[0])];
  if (name === 'millisecond') return count && count % 1000 === 0 ? seconds(count / 1000) : undefined;
  const unit = Object.hasOwn(units, name) && interval.name.startsWith('toInterval') ? units[name] : undefined;
  return unit && count ? { ...unit, count: unit.count * count } : undefined;
}

function shapeOf({ name, args }: Call): Shape | undefined {
  const [first, second, ...others] = args;
  const known = functions.get(name === 'DATE' ? 'toDate' : name);
  if (known) return { ...known, value: first, rest: args.slice(1) };
  if (name === 'toStartOfInterval') {
    const step = ofInterval(second);
    // An origin would move the buckets.
    return step && others.every(textOf) ? { ...step, label: 'start', value: first, rest: others } : undefined;
  }
  if (name === 'dateTrunc' || name === 'dateName') {
    const unit = textOf(first)?.toLowerCase() ?? '';
    const label = name === 'dateTrunc' ? 'start' : undefined;
    return Object.hasOwn(units, unit) ? { ...(units[unit] as Step), label, value: second, rest: others } : undefined;
  }
  if (name === 'formatDateTime') {
    const step = ofFormat(textOf(second) ?? '');
    return step && { ...step, value: first, rest: others };
  }
  if (name === 'CAST' && /^(Date|Nullable\(Date\))$/i.test(textOf(second) ?? ''))
    return { ...day, label: 'start', value: first, rest: [] };
  const count = name === 'intDiv' ? countOf(second) : undefined;
  const isEpoch = first?.kind === 'call' && /^(toUInt32|toUnixTimestamp)$/.test(first.name) && first.args.length === 1;
  return count && isEpoch ? { ...seconds(count), value: first.args[0], rest: [stringLiteral('UTC')] } : undefined;
}

/** Dashboards convert a time column before they take its bucket. The last zone that they name holds. */
function unconverted(expr: Expr): { column: Expr; zone?: string } {
  const isConversion = expr.kind === 'call' && /^(toDateTime|toDateTime64|toTime[zZ]one)$/.test(expr.name);
  const [value, ...rest] = isConversion ? expr.args : [];
  if (!value || !rest.every((it) => it.kind === 'literal' && (it.type === 'integer' || textOf(it))))
    return { column: expr };
  const { column, zone } = unconverted(value);
  return { column, zone: textOf(rest.at(-1)) ?? zone };
}

export const zoneOf = ({ name }: ScalarType) => /'(.*)'/.exec(name)?.[1] ?? 'UTC';

export function grainOf(expr: Expr, typeOf: TypeOfColumn): Grain | undefined {
  const shape = expr.kind === 'call' ? shapeOf(expr) : undefined;
  if (!shape?.value || !shape.rest.every(({ kind }) => kind === 'literal')) return undefined;
  const { value, rest, ...step } = shape;
  const { column, zone: converted } = unconverted(value);
  const type = columnParts(column) && typeOf(column);
  const isOfDate = type?.family === 'date' && step.unit !== 'second' && column === value;
  if (!type || (type.family !== 'dateTime' && !isOfDate)) return undefined;
  const zone = isOfDate ? 'UTC' : (rest.map(textOf).findLast(Boolean) ?? converted ?? zoneOf(type));
  return { ...step, column, type, zone };
}

/** Whether its buckets have plain edges, and its value says which bucket a row is in. */
export function isBucketing({ label, unit, count }: Grain): boolean {
  return (
    label !== undefined &&
    { second: secondsPerDay % count === 0, day: count === 1, month: [1, 3, 12].includes(count) }[unit]
  );
}

/** The zone's clocks differ from UTC by a multiple of this many seconds, and change only at such a multiple. */
export interface Alignment {
  readonly zone: string;
  readonly seconds: number;
}

/** Every zone in use today is aligned to this. */
const quarterHour = 900;

export function alignmentsOf(bucket: Grain, zone = bucket.zone): Alignment[] {
  const step = bucket.unit === 'second' ? bucket.count : quarterHour;
  return [...new Set([bucket.zone, zone])].flatMap((it) =>
    it === 'UTC' ? [] : { zone: it, seconds: quarterHour % step === 0 ? quarterHour : step },
  );
}

/** Whether `grain` has one value for each bucket, provided that `alignmentsOf` both hold. */
export function followsFrom(grain: Grain, bucket: Grain): boolean {
  switch (bucket.unit) {
    case 'second':
      return grain.unit !== 'second' || grain.count % bucket.count === 0;
    case 'day': {
      const isWholeDays = grain.unit !== 'second' || (bucket.zone === 'UTC' && grain.count % secondsPerDay === 0);
      return grain.zone === bucket.zone && isWholeDays;
    }
    case 'month':
      return grain.zone === bucket.zone && grain.unit === 'month' && grain.count % bucket.count === 0;
  }
}

function firstDay(label: Label | undefined, value: Expr): Expr {
  const [one, hundred] = [integerLiteral(1), integerLiteral(100)];
  if (label === 'toYear') return call('makeDate', value, one, one);
  if (label === 'toYYYYMM')
    return call('makeDate', call('intDiv', value, hundred), call('modulo', value, hundred), one);
  return label === 'toYYYYMMDD' ? call('YYYYMMDDToDate', value) : value;
}

/** The first moment of the bucket that has this value, in the type of its column. */
export function startOf(bucket: Grain, value: Expr, valueType: ScalarType): Expr {
  const { type, zone, label } = bucket;
  if (fullTypeName(valueType) === fullTypeName(type)) return value;
  const start = firstDay(label, value);
  const isDay = type.family === 'dateTime' && valueType.family !== 'dateTime';
  return castTo(isDay ? call('toDateTime', start, stringLiteral(zone)) : start, fullTypeName(type));
}

/** Beyond these years, functions of wide types and of other zones saturate or wrap. */
export const plainYears = { firstDay: 365, endDay: 47_482 };

export const isPlainInAllYears = ({ type, zone }: Grain) => zone === 'UTC' && type.storage.startsWith('u');
