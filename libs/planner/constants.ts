/** Constant expressions, and what they mean beside a column. */
import { LRUCache } from 'lru-cache';
import { memoizeAsync, present, QueryError } from '#common';
import {
  decodeNative,
  enumMembers,
  type Kernel,
  type Scalar,
  type ScalarType,
  scalarAt,
  uuidValue,
  withoutPadding,
} from '#kernel';
import { call, type Expr, printExpr, stringLiteral } from '#sql';
import { type Constant, plainConstant, plainDaysMax, secondsPerDay, utcSeconds } from './plain-constants.ts';
import { decline, isPure } from './resolve.ts';

/** A query parameter arrives as `_CAST(value, 'Type')`. */
export function castParts(expr: Expr): { value: Expr; type: string } | undefined {
  const [value, type] = expr.kind === 'call' && expr.name === '_CAST' && expr.args.length === 2 ? expr.args : [];
  return value && type?.kind === 'literal' && type.type === 'string' ? { value, type: type.value } : undefined;
}

export class Constants {
  readonly #kernel: Kernel;
  readonly #cache = new LRUCache<string, Promise<Constant>>({ max: 10_000 });

  constructor(kernel: Kernel) {
    this.#kernel = kernel;
  }

  /** Evaluates a resolved expression that reads no column. Declines where its value may change, or is no scalar. */
  evaluate(expr: Expr): Promise<Constant> {
    const plain = plainConstant(expr);
    if (plain) return Promise.resolve(plain);
    if (!isPure(expr, this.#kernel.vocabulary)) decline(`${printExpr(expr)} is not deterministic`);
    const sql = printExpr(expr);
    return memoizeAsync(this.#cache, sql, () => this.#askKernel(sql));
  }

  async #askKernel(sql: string): Promise<Constant> {
    const process = await this.#kernel.process();
    try {
      const { bytes } = await process.run(`SELECT ${sql} AS c FORMAT Native`);
      const column = present(decodeNative(bytes)[0]?.[0]);
      return { type: column.type, value: scalarAt(column, 0) };
    } catch (error) {
      if (error instanceof QueryError) decline('a constant is not a number, a date or a string');
      throw error;
    }
  }

  /**
   * The value that a column of `type` is really compared with, in the column's own units. Undefined wherever
   * ClickHouse's conversion is less than plain.
   */
  async comparedValue(constant: Constant, type: ScalarType): Promise<Exclude<Scalar, null> | undefined> {
    const { value, type: own } = constant;
    if (value === null || (own.width && own.name !== type.name)) return undefined;
    const isNumber = own.family === 'integer' || own.family === 'float';
    switch (type.family) {
      case 'integer':
      case 'float':
        return isNumber ? value : undefined;
      case 'string':
        return typeof value === 'string' ? comparedString(value, own, type) : undefined;
      case 'date': {
        if (typeof value !== 'string') return own.family === 'date' ? value : undefined;
        const seconds = value.length === 10 ? utcSeconds(value) : undefined;
        return seconds === undefined ? undefined : seconds / secondsPerDay;
      }
      case 'dateTime':
        return this.#comparedTime(constant, type);
      case 'decimal':
        return comparedDigits(constant, type);
      case 'ordinal':
        if (own.name === type.name) return value;
        return typeof value === 'string' ? enumMembers(type)?.get(value) : undefined;
    }
  }

  async #comparedTime({ value, type: own }: Constant, type: ScalarType): Promise<bigint | undefined> {
    const ticks = (units: bigint, scale = 0) => units * 10n ** BigInt(type.scale - scale);
    if (typeof value === 'string') {
      const [, whole = value, fraction = ''] = /^(.{19})\.(\d+)$/.exec(value) ?? [];
      const seconds = fraction.length <= type.scale ? utcSeconds(whole) : undefined;
      if (seconds === undefined) return undefined;
      if (type.utc) return ticks(BigInt(`${seconds}${fraction}`), fraction.length);
      return (await this.evaluate(call('CAST', stringLiteral(value), stringLiteral(type.name)))).value as bigint;
    }
    if (typeof value !== 'bigint') return undefined;
    if (own.family === 'dateTime') return own.scale <= type.scale ? ticks(value, own.scale) : undefined;
    const isPlainDay = own.family === 'date' && type.utc && value > 0n && value < plainDaysMax;
    if (isPlainDay) return ticks(value * secondsPerDay);
    return own.family === 'integer' && type.storage === 'u32' && value >= 0n ? value : undefined;
  }
}

function comparedString(value: string, own: ScalarType, type: ScalarType): string | undefined {
  if (own.name === type.name) return value;
  if (type.name === 'UUID') return uuidValue(value);
  // IN refuses a longer one.
  return value.length <= type.width ? withoutPadding(value) : undefined;
}

/** A decimal meets a float as a float. Below this, no two decimals become the same one. */
const distinctAsFloat = 2 ** 50;

function comparedDigits({ value, type: own }: Constant, type: ScalarType): bigint | undefined {
  if (typeof value === 'number') {
    const digits = Math.round(value * 10 ** type.scale);
    const isExact = Math.abs(digits) < distinctAsFloat && type.scale <= 18 && digits / 10 ** type.scale === value;
    return isExact && own.name === 'Float64' ? BigInt(digits) : undefined;
  }
  if ((own.family !== 'integer' && own.family !== 'decimal') || own.scale > type.scale) return undefined;
  const digits = (value as bigint) * 10n ** BigInt(type.scale - own.scale);
  // ClickHouse reports an overflow for the others.
  return BigInt.asIntN(type.storage === 'i32' ? 32 : 64, digits) === digits ? digits : undefined;
}

export function listItems(list: Expr): readonly Expr[] {
  if (list.kind !== 'call') return [list];
  const cast = castParts(list);
  const itemType = /^Array\((.*)\)$/s.exec(cast?.type ?? '')?.[1];
  if (itemType && cast?.value.kind === 'call' && cast.value.name === 'array' && cast.value.args.length > 0) {
    // Items of several kinds are first brought to a common type, which casting each alone would skip.
    const { args } = cast.value;
    const kinds = new Set(args.map((item) => (item.kind === 'literal' ? item.type : 'other')));
    const arePlain = kinds.size === 1 && (kinds.has('string') || kinds.has('integer'));
    if (arePlain)
      return itemType === 'String' && kinds.has('string')
        ? args
        : args.map((item) => call('_CAST', item, stringLiteral(itemType)));
  }
  return list.name === 'tuple' || list.name === 'array' ? list.args : [list];
}

/** IN converts its items to the column's type, which is the same as comparing only for these pairs. */
export function isPlainMember(item: ScalarType, column: ScalarType): boolean {
  if (column.family === 'integer') return item.family === 'integer' && column.name !== 'Bool';
  return column.family !== 'float' && (item.family === 'string' || item.name === column.name);
}
