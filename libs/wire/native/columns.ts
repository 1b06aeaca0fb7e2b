/**
 * Finds the end of a column in the Native format, which gives no sizes. A column has the prefixes of all its nested
 * types first, and then their values.
 */
import { QueryError } from '#common';
import { type Parse, type Reader, within } from '../reader.ts';
import { elementType, splitType } from './type-names.ts';

type Values = (rows: number) => Parse;

export const nameBytesMax = 1 << 20;
const depthMax = 128;
const listMax = 100_000;

const widths = new Map(
  Object.entries({
    1: 'UInt8 Int8 Bool Enum8 Nothing',
    2: 'UInt16 Int16 Enum16 Date BFloat16',
    4: 'UInt32 Int32 Float32 Date32 DateTime DateTime32 Time IPv4 Decimal32',
    8: 'UInt64 Int64 Float64 DateTime64 Time64 Decimal64',
    16: 'UInt128 Int128 UUID IPv6 Decimal128',
    32: 'UInt256 Int256 Decimal256',
  }).flatMap(([width, families]) => families.split(' ').map((family) => [family, Number(width)] as const)),
);

const aliases = new Map(
  Object.entries({
    Point: 'Tuple(Float64, Float64)',
    Ring: 'Array(Point)',
    LineString: 'Array(Point)',
    Polygon: 'Array(Ring)',
    MultiLineString: 'Array(Ring)',
    MultiPolygon: 'Array(Polygon)',
    Geometry: 'Variant(LineString, MultiLineString, MultiPolygon, Point, Polygon, Ring)',
  }),
);

/** Where a Dynamic keeps the values that have no variant of their own, as strings. */
const sharedVariant = 'SharedVariant';

const unreadable = (what: string) => new QueryError('NOT_IMPLEMENTED', `${what} cannot be read from a Native block`);

/** Zero or NaN for a type whose values differ in size. */
function widthOf(family: string, [first = '', second = '']: readonly string[]): number {
  if (family === 'FixedString') return Number(first);
  if (family === 'Decimal') return 4 << [9, 18, 38].filter((digits) => Number(first) > digits).length;
  if (family === 'QBit') return 8 * (widths.get(first) ?? 0) * Math.ceil(Number(second) / 8);
  return family.startsWith('Interval') ? 8 : (widths.get(family) ?? 0);
}

export function* skipColumn(reader: Reader, type: string, rows: number): Parse {
  if (rows > 0) yield* (yield* prefix(reader, type, 0))(rows);
}

function* prefix(reader: Reader, type: string, outerDepth: number): Parse<Values> {
  const depth = within(outerDepth + 1, depthMax, 'The nesting of a type');
  const { family, args } = splitType(aliases.get(type) ?? type);
  const width = widthOf(family, args);
  if (width > 0 && Number.isInteger(width)) return (rows) => reader.skip(rows * width);
  switch (family) {
    case 'String':
    case sharedVariant:
      return (rows) => reader.skipStrings(rows);
    case 'SimpleAggregateFunction':
      return yield* prefix(reader, args.at(-1) ?? '', depth);
    case 'Nullable':
      return sideBySide(yield* prefixes(reader, ['UInt8', ...args], depth));
    case 'Tuple':
      return sideBySide(yield* prefixes(reader, args.length > 0 ? args.map(elementType) : ['Nothing'], depth));
    case 'Array':
    case 'Map':
    case 'Nested':
      return arrays(reader, sideBySide(yield* prefixes(reader, args.map(elementType), depth)));
    case 'LowCardinality':
      yield* reader.skip(8);
      return dictionary(reader, yield* prefix(reader, args.join().replace(/^Nullable\((.*)\)$/s, '$1'), depth));
    case 'Variant':
      return yield* variant(reader, args, depth);
    case 'Dynamic':
      return yield* dynamic(reader, depth);
    case 'JSON':
      return yield* json(reader, args, depth);
    default:
      throw unreadable(`The type ${family.slice(0, 100)}`);
  }
}

function* prefixes(reader: Reader, types: readonly string[], depth: number): Parse<Values[]> {
  const all: Values[] = [];
  for (const type of types) all.push(yield* prefix(reader, type, depth));
  return all;
}

function sideBySide(columns: readonly Values[]): Values {
  return function* (rows) {
    for (const values of columns) yield* values(rows);
  };
}

function arrays(reader: Reader, items: Values): Values {
  return function* (rows) {
    if (rows === 0) return;
    yield* reader.skip(8 * (rows - 1));
    yield* items(yield* reader.integer(8));
  };
}

function dictionary(reader: Reader, keys: Values): Values {
  return function* (rows) {
    if (rows === 0) return;
    const indexWidth = 1 << within((yield* reader.integer(8)) % 256, 3, "The kind of a dictionary's indexes");
    yield* keys(yield* reader.integer(8));
    yield* reader.skip(indexWidth * (yield* reader.integer(8)));
  };
}

/** Each row names its variant, and a number past the last is NULL. Then come the values of each variant. */
function discriminated(reader: Reader, variants: readonly Values[], width: 1 | 2): Values {
  return function* (rows) {
    const counts = new Float64Array(variants.length + 1);
    for (let left = rows; left > 0; left -= 1 << 16) {
      const bytes = yield* reader.bytes(width * Math.min(left, 1 << 16));
      for (let at = 0; at < bytes.length; at += width) {
        const choice = width === 1 ? (bytes[at] as number) : bytes.readUInt16LE(at);
        (counts[Math.min(choice, variants.length)] as number)++;
      }
    }
    for (const [index, values] of variants.entries()) yield* values(counts[index] as number);
  };
}

function* variant(reader: Reader, types: readonly string[], depth: number): Parse<Values> {
  if ((yield* reader.integer(8)) !== 0) throw unreadable('A Variant with compact discriminators');
  return discriminated(reader, yield* prefixes(reader, types.toSorted(), depth), 1);
}

function* dynamic(reader: Reader, depth: number): Parse<Values> {
  const version = yield* reader.integer(8);
  if (version < 1 || version > 3) throw unreadable(`Version ${version} of Dynamic`);
  const isFlat = version === 3;
  if (version === 1) yield* reader.varint();
  const types: string[] = [];
  const count = within(yield* reader.varint(), isFlat ? 65_535 : 254, "The number of a Dynamic's types");
  for (let bytesLeft = nameBytesMax; types.length < count; bytesLeft -= types.at(-1)?.length ?? 0) {
    types.push(yield* reader.string("a Dynamic's types", bytesLeft));
  }
  if (!isFlat) return yield* variant(reader, [...types, sharedVariant], depth);
  return discriminated(reader, yield* prefixes(reader, types, depth), count < 256 ? 1 : 2);
}

function* json(reader: Reader, args: readonly string[], depth: number): Parse<Values> {
  const version = yield* reader.integer(8);
  if (version > 3) throw unreadable(`Version ${version} of JSON`);
  if (version === 1) return (rows) => reader.skipStrings(rows);
  if (version === 0) yield* reader.varint();
  const paths = within(yield* reader.varint(), listMax, "The number of a JSON's paths");
  yield* reader.skipStrings(paths);
  const typed = args.filter((arg) => !/^(SKIP |\w+ ?=)/.test(arg)).map(elementType);
  const shared = version === 3 ? [] : ['Map(String, String)'];
  return sideBySide(yield* prefixes(reader, [...typed, ...Array<string>(paths).fill('Dynamic'), ...shared], depth));
}
