/** The kernel's types that are one number or one string, which is what pruning and the compiled engine work on. */

export type IntStorage = 'u8' | 'i8' | 'u16' | 'i16' | 'u32' | 'i32' | 'u64' | 'i64';
export type Storage = IntStorage | 'f32' | 'f64';

export interface ScalarType {
  /** Without Nullable and LowCardinality. */
  readonly name: string;
  /** An `ordinal` is stored as an integer that sorts and groups as it does, and means something else. */
  readonly family: 'integer' | 'float' | 'decimal' | 'string' | 'date' | 'dateTime' | 'ordinal';
  /** For a string, that of its dictionary code. */
  readonly storage: Storage;
  /** A decimal of 128 bits. Its storage holds the low 64. */
  readonly isDoubleWord: boolean;
  /** The bytes of a FixedString or a UUID, whose values are strings without their trailing zeros. Otherwise zero. */
  readonly width: number;
  readonly nullable: boolean;
  readonly lowCardinality: boolean;
  /** Digits after the point, in a Decimal or DateTime64. */
  readonly scale: number;
  readonly utc: boolean;
}

/** An integer, date, ordinal or a decimal's digits as a bigint, a float as a number, a string as a byte string. */
export type Scalar = bigint | number | string | null;

export const arrayOf = {
  u8: Uint8Array,
  i8: Int8Array,
  u16: Uint16Array,
  i16: Int16Array,
  u32: Uint32Array,
  i32: Int32Array,
  u64: BigUint64Array,
  i64: BigInt64Array,
  f32: Float32Array,
  f64: Float64Array,
} as const;

export type NumericArray = InstanceType<(typeof arrayOf)[Storage]>;

const simpleTypes: Readonly<Record<string, readonly [ScalarType['family'], Storage]>> = {
  UInt8: ['integer', 'u8'],
  UInt16: ['integer', 'u16'],
  UInt32: ['integer', 'u32'],
  UInt64: ['integer', 'u64'],
  Int8: ['integer', 'i8'],
  Int16: ['integer', 'i16'],
  Int32: ['integer', 'i32'],
  Int64: ['integer', 'i64'],
  Bool: ['integer', 'u8'],
  Float32: ['float', 'f32'],
  Float64: ['float', 'f64'],
  String: ['string', 'u32'],
  FixedString: ['string', 'u32'],
  UUID: ['string', 'u32'],
  Date: ['date', 'u16'],
  Date32: ['date', 'i32'],
  DateTime: ['dateTime', 'u32'],
  DateTime64: ['dateTime', 'i64'],
  Enum8: ['ordinal', 'i8'],
  Enum16: ['ordinal', 'i16'],
  IPv4: ['ordinal', 'u32'],
  // The type of a bare NULL.
  Nothing: ['ordinal', 'u8'],
};

export const uuidBytes = 16;

function unwrap(type: string, wrapper: string): string {
  return type.startsWith(`${wrapper}(`) ? type.slice(wrapper.length + 1, -1) : type;
}

/** Reads a type's name as the kernel prints it. */
export function scalarType(type: string): ScalarType | undefined {
  const plain = unwrap(type, 'LowCardinality');
  const name = unwrap(plain, 'Nullable');
  const [, stem = '', args = ''] = /^(\w+)(?:\((.*)\))?$/s.exec(name) ?? [];
  const [precision = 0, decimals = 0] = args.split(',').map(Number);
  const isDecimal = stem === 'Decimal' && precision <= 38;
  const layout = isDecimal ? (['decimal', precision <= 9 ? 'i32' : 'i64'] as const) : simpleTypes[stem];
  if (!layout) return undefined;
  const timeZone = /'(.*)'/.exec(args)?.[1];
  return {
    name,
    family: layout[0],
    storage: layout[1],
    isDoubleWord: isDecimal && precision > 18,
    width: stem === 'UUID' ? uuidBytes : stem === 'FixedString' ? precision : 0,
    nullable: name !== plain,
    lowCardinality: plain !== type,
    scale: stem === 'DateTime64' ? precision : isDecimal ? decimals : 0,
    utc: timeZone === undefined || timeZone === 'UTC',
  };
}

export function fullTypeName(type: ScalarType): string {
  const plain = type.nullable ? `Nullable(${type.name})` : type.name;
  return type.lowCardinality ? `LowCardinality(${plain})` : plain;
}
