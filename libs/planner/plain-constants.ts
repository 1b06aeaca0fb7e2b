/** The constants that dashboards change with every query, evaluated as the kernel would and without asking it. */
import { present } from '#common';
import { type Scalar, type ScalarType, scalarType, uuidValue } from '#kernel';
import type { Expr, Literal } from '#sql';

export interface Constant {
  readonly type: ScalarType;
  readonly value: Scalar;
}

export const secondsPerDay = 86_400n;
/** Every date and time type holds the days from 1970 up to this one. */
export const plainDaysMax = 49_000n;

const wholeTypes = [8, 16, 32, 64].flatMap((bits) => [`UInt${bits}`, `Int${bits}`]);
const timeTypes = ['Date', 'DateTime', "DateTime('UTC')"];
const finerTypes = [0, 3, 6, 9].flatMap((scale) => [`DateTime64(${scale})`, `DateTime64(${scale}, 'UTC')`]);
const types = new Map(
  [...wholeTypes, ...timeTypes, ...finerTypes, 'Nullable(Nothing)', 'Bool', 'String', 'Float64', 'UUID'].map((name) => [
    name,
    present(scalarType(name)),
  ]),
);
const constant = (type: string, value: Scalar): Constant => ({ type: present(types.get(type)), value });

const plainTime = /^(19(?:7[1-9]|[89]\d)|20\d\d)-(0[1-9]|1[0-2])-(\d\d)(?: ([01]\d|2[0-3]):([0-5]\d):([0-5]\d))?$/;

/** Of a real date or time, in a year that every type holds in every time zone. */
export function utcSeconds(text: string): bigint | undefined {
  const fields = plainTime.exec(text);
  if (!fields) return undefined;
  const at = (index: number) => Number(fields[index] ?? 0);
  const isReal = at(3) >= 1 && (at(3) <= 28 || Date.UTC(at(1), at(2) - 1, at(3)) < Date.UTC(at(1), at(2), 1));
  return isReal ? BigInt(Date.UTC(at(1), at(2) - 1, at(3), at(4), at(5), at(6)) / 1000) : undefined;
}

function literalConstant(literal: Literal): Constant {
  switch (literal.type) {
    case 'null':
      return constant('Nullable(Nothing)', null);
    case 'bool':
      return constant('Bool', BigInt(literal.value));
    case 'string':
      return constant('String', literal.value);
    case 'float':
      return constant('Float64', Number(literal.value.replace('inf', 'Infinity')));
    case 'integer': {
      const value = BigInt(literal.value);
      const signed = value < 0n;
      const bits = [8, 16, 32].find((size) => (signed ? BigInt.asIntN : BigInt.asUintN)(size, value) === value) ?? 64;
      return constant(`${signed ? 'Int' : 'UInt'}${bits}`, value);
    }
  }
}

const wholeOf = (given: Constant | undefined) =>
  given?.type.family === 'integer' && given.type.name !== 'Bool' ? (given.value as bigint) : undefined;

/** A date or time, unless it is outside the plain days, where ClickHouse clamps or wraps. */
function moment(typeName: string, seconds: bigint | undefined): Constant | undefined {
  const type = types.get(typeName);
  if (!type || seconds === undefined || seconds < 0n || seconds >= plainDaysMax * secondsPerDay) return undefined;
  return { type, value: type.family === 'date' ? seconds / secondsPerDay : seconds * 10n ** BigInt(type.scale) };
}

function secondsOf({ type, value }: Constant): bigint | undefined {
  if (type.family === 'date') return (value as bigint) * secondsPerDay;
  return type.family === 'dateTime' && type.storage === 'u32' ? (value as bigint) : undefined;
}

function converted(given: Constant, typeName: string): Constant | undefined {
  const type = types.get(typeName);
  const whole = wholeOf(given);
  if (type?.family === 'integer' && typeName !== 'Bool') {
    const wrap = type.storage.startsWith('i') ? BigInt.asIntN : BigInt.asUintN;
    const fits = whole !== undefined && wrap(Number(type.storage.slice(1)), whole) === whole;
    return fits ? { type, value: whole } : undefined;
  }
  if (type?.name === 'UUID') {
    const value = given.type.name === 'String' ? uuidValue(given.value as string) : undefined;
    return value === undefined ? undefined : { type, value };
  }
  if (type?.family !== 'date' && type?.family !== 'dateTime') return undefined;
  const isDay = type.family === 'date';
  if (given.type.width) return undefined;
  if (typeof given.value === 'string')
    return isDay && given.value.length > 10 ? undefined : moment(typeName, utcSeconds(given.value));
  return moment(typeName, whole === undefined ? secondsOf(given) : isDay ? whole * secondsPerDay : whole);
}

const unitSeconds = new Map([
  ['Second', 1n],
  ['Minute', 60n],
  ['Hour', 3600n],
  ['Day', secondsPerDay],
  ['Week', 7n * secondsPerDay],
]);

function moved(time: Constant | undefined, by: Expr, sign: bigint): Constant | undefined {
  const seconds = time && secondsOf(time);
  if (!time || seconds === undefined) return undefined;
  const own = time.type.family === 'date' ? secondsPerDay : 1n;
  const isInterval = by.kind === 'call' && by.name.startsWith('toInterval') && by.args.length === 1;
  const unit = isInterval ? unitSeconds.get(by.name.slice('toInterval'.length)) : own;
  const count = wholeOf(plainConstant(isInterval ? present(by.args[0]) : by));
  if (unit === undefined || count === undefined || unit < own) return undefined;
  return moment(time.type.name, seconds + sign * count * unit);
}

function applied(name: string, args: readonly Constant[]): Constant | undefined {
  const [first, second] = args;
  if (!first) return undefined;
  const whole = wholeOf(first);
  // Without a zone of its own, a conversion keeps that of its argument.
  const isInUtc = (count: number) =>
    args.length === count ? first.type.name.includes('UTC') : args.length === count + 1 && args[count]?.value === 'UTC';
  const timeType = (count: number, bare: string, inUtc: string) =>
    isInUtc(count) ? inUtc : args.length === count ? bare : '';
  switch (name) {
    case '_CAST':
    case 'CAST': {
      const isPlain = args.length === 2 && typeof second?.value === 'string' && !first.type.name.includes('UTC');
      return isPlain ? converted(first, second.value) : undefined;
    }
    case 'toDateTime':
      return converted(first, timeType(1, 'DateTime', "DateTime('UTC')"));
    case 'toDateTime64': {
      const scale = wholeOf(second);
      return converted(first, timeType(2, `DateTime64(${scale})`, `DateTime64(${scale}, 'UTC')`));
    }
  }
  if (args.length > 1) return undefined;
  if (/^to(Date|UUID|U?Int\d+)$/.test(name)) return converted(first, name.slice(2));
  // It takes narrower numbers for days.
  if (name === 'fromUnixTimestamp') return first.type.name === 'UInt32' ? moment('DateTime', whole) : undefined;
  if (name === 'fromUnixTimestamp64Milli')
    return whole && whole > 0n && moment('DateTime', whole / 1000n) ? constant('DateTime64(3)', whole) : undefined;
  const unit = /^toStartOf(Minute|Hour|Day)$/.test(name) && unitSeconds.get(name.slice('toStartOf'.length));
  const seconds = first.type.family === 'dateTime' ? secondsOf(first) : undefined;
  return unit && seconds !== undefined ? moment(first.type.name, seconds - (seconds % unit)) : undefined;
}

/** Undefined wherever the kernel must be asked. */
export function plainConstant(expr: Expr): Constant | undefined {
  if (expr.kind === 'literal') return literalConstant(expr);
  if (expr.kind !== 'call' || expr.parameters || expr.nulls || expr.over !== undefined) return undefined;
  const { name, args } = expr;
  if ((name === 'plus' || name === 'minus') && args.length === 2)
    return moved(plainConstant(present(args[0])), present(args[1]), name === 'plus' ? 1n : -1n);
  const values = args.map(plainConstant);
  return values.includes(undefined) ? undefined : applied(name, values as Constant[]);
}
