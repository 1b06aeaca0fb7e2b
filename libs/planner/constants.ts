/** Constant expressions, and what they mean beside a column. */
import { LRUCache } from 'lru-cache';
import { memoizeAsync, present, QueryError } from '#common';
import { decodeNative, type Kernel, type Scalar, type ScalarType, scalarAt, scalarType } from '#kernel';
import { call, type Expr, type Literal, printExpr, stringLiteral } from '#sql';
import { decline, isPure } from './resolve.ts';

export interface Constant {
  readonly type: ScalarType;
  readonly value: Scalar;
}

const secondsPerDay = 86_400n;
/** Years that every date and time type holds in every time zone. */
const plainTime = /^(19(?:7[1-9]|[89]\d)|20\d\d)-\d\d-\d\d( \d\d:\d\d:\d\d)?$/;

const typeNamed = (name: string) => present(scalarType(name));

function literalConstant(literal: Literal): Constant {
  switch (literal.type) {
    case 'null':
      return { type: typeNamed('Nullable(Nothing)'), value: null };
    case 'bool':
      return { type: typeNamed('Bool'), value: BigInt(literal.value) };
    case 'string':
      return { type: typeNamed('String'), value: literal.value };
    case 'float':
      return { type: typeNamed('Float64'), value: Number(literal.value.replace('inf', 'Infinity')) };
    case 'integer': {
      const value = BigInt(literal.value);
      const signed = value < 0n;
      const bits = [8, 16, 32].find((size) => (signed ? BigInt.asIntN : BigInt.asUintN)(size, value) === value) ?? 64;
      return { type: typeNamed(`${signed ? 'Int' : 'UInt'}${bits}`), value };
    }
  }
}

/** A query parameter arrives as `_CAST(value, 'Type')`. */
export function castParts(expr: Expr): { value: Expr; type: string } | undefined {
  const [value, type] = expr.kind === 'call' && expr.name === '_CAST' && expr.args.length === 2 ? expr.args : [];
  return value && type?.kind === 'literal' && type.type === 'string' ? { value, type: type.value } : undefined;
}

/** A whole number cast to a type that stores it as it is. */
function castConstant(expr: Expr): Constant | undefined {
  const cast = castParts(expr);
  if (cast?.value.kind !== 'literal' || cast.value.type !== 'integer') return undefined;
  if (!/^(U?Int(8|16|32|64)|Date|DateTime)$/.test(cast.type)) return undefined;
  const [type, value] = [typeNamed(cast.type), BigInt(cast.value.value)];
  const wrap = type.storage.startsWith('i') ? BigInt.asIntN : BigInt.asUintN;
  return wrap(Number(type.storage.slice(1)), value) === value ? { type, value } : undefined;
}

export class Constants {
  readonly #kernel: Kernel;
  readonly #cache = new LRUCache<string, Promise<Constant>>({ max: 10_000 });

  constructor(kernel: Kernel) {
    this.#kernel = kernel;
  }

  /** Evaluates a resolved expression that reads no column. Declines where its value may change, or is no scalar. */
  evaluate(expr: Expr): Promise<Constant> {
    const plain = expr.kind === 'literal' ? literalConstant(expr) : castConstant(expr);
    if (plain) return Promise.resolve(plain);
    if (!isPure(expr, this.#kernel.vocabulary)) decline(`${printExpr(expr)} is not deterministic`);
    return memoizeAsync(this.#cache, printExpr(expr), async () => present((await this.evaluateTogether([expr]))[0]));
  }

  /** Evaluates in one statement, so that all see one `now()`. */
  async evaluateTogether(exprs: readonly Expr[]): Promise<Constant[]> {
    const process = await this.#kernel.process();
    const list = exprs.map((expr, index) => `${printExpr(expr)} AS c${index}`).join(', ');
    try {
      const { bytes } = await process.run(`SELECT ${list} FORMAT Native`);
      return present(decodeNative(bytes)[0]).map((column) => ({ type: column.type, value: scalarAt(column, 0) }));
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
    if (value === null) return undefined;
    const isNumber = own.family === 'integer' || own.family === 'float';
    switch (type.family) {
      case 'integer':
      case 'float':
        return isNumber ? value : undefined;
      case 'string':
        return typeof value === 'string' ? value : undefined;
      case 'date': {
        if (typeof value !== 'string') return own.family === 'date' ? value : undefined;
        const seconds = value.length === 10 ? utcSeconds(value) : undefined;
        return seconds === undefined ? undefined : seconds / secondsPerDay;
      }
      case 'dateTime':
        return this.#comparedTime(constant, type);
      case 'ordinal':
        return undefined;
    }
  }

  async #comparedTime({ value, type: own }: Constant, type: ScalarType): Promise<bigint | undefined> {
    const ticks = (units: bigint, scale = 0) => units * 10n ** BigInt(type.scale - scale);
    if (typeof value === 'string') {
      const seconds = utcSeconds(value);
      if (seconds === undefined || type.utc) return seconds === undefined ? undefined : ticks(seconds);
      return (await this.evaluate(call('CAST', stringLiteral(value), stringLiteral(type.name)))).value as bigint;
    }
    if (typeof value !== 'bigint') return undefined;
    if (own.family === 'dateTime') return own.scale <= type.scale ? ticks(value, own.scale) : undefined;
    const isPlainDay = own.family === 'date' && type.utc && value > 0n && value < 49_000n;
    if (isPlainDay) return ticks(value * secondsPerDay);
    return own.family === 'integer' && type.storage === 'u32' && value >= 0n ? value : undefined;
  }
}

function utcSeconds(text: string): bigint | undefined {
  if (!plainTime.test(text)) return undefined;
  const iso = `${text.slice(0, 10)}T${text.slice(11) || '00:00:00'}.000Z`;
  const milliseconds = Date.parse(iso);
  // Date.parse rolls 30 February over.
  const isReal = !Number.isNaN(milliseconds) && new Date(milliseconds).toISOString() === iso;
  return isReal ? BigInt(milliseconds / 1000) : undefined;
}

export function listItems(list: Expr): readonly Expr[] {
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
  return list.kind === 'call' && (list.name === 'tuple' || list.name === 'array') ? list.args : [list];
}

/** IN converts its items to the column's type, which is the same as comparing only for these pairs. */
export function isPlainMember(item: ScalarType, column: ScalarType): boolean {
  if (column.family === 'integer') return item.family === 'integer' && column.name !== 'Bool';
  return column.family !== 'float' && (item.family === 'string' || item.name === column.name);
}
