/** ClickHouse's Native format, revision 0, for scalar types: how columns travel to and from the kernel. */
import { invariant, present } from '#common';
import { type Parcel, sized, varint, writeParcel } from '#wire';
import {
  arrayOf,
  fullTypeName,
  type NumericArray,
  type Scalar,
  type ScalarType,
  type Storage,
  scalarType,
} from './types.ts';
import { fixedBytes, fixedValue } from './values.ts';

export interface NativeColumn {
  readonly type: ScalarType;
  /** For strings, indexes into `strings`. What stands under a NULL is arbitrary. */
  readonly values: NumericArray;
  readonly strings?: readonly string[];
  /** The upper words of 128-bit decimals, if any of them needs one. */
  readonly highs?: BigInt64Array;
  /** One where the row is NULL. */
  readonly nulls?: Uint8Array;
}

export interface OutputColumn {
  readonly name: string;
  readonly type: ScalarType;
  /** Integers may be numbers or bigints. */
  readonly valueAt: (row: number) => Scalar;
  /** Its bytes as a column that is not LowCardinality, if there is a faster way to them than value by value. */
  plain?(): Uint8Array[] | undefined;
}

const indexStorages = ['u8', 'u16', 'u32'] as const;
/** Says that a LowCardinality column brings its own dictionary. */
const ownKeysFlags = 0x600;

class Reader {
  readonly #buffer: Buffer;
  #offset = 0;

  constructor(bytes: Uint8Array) {
    this.#buffer = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  }

  get done(): boolean {
    return this.#offset >= this.#buffer.length;
  }

  varint(): number {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = this.#buffer.readUInt8(this.#offset++);
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
  }

  string(length = this.varint()): string {
    this.#offset += length;
    return this.#buffer.toString('latin1', this.#offset - length, this.#offset);
  }

  word(): number {
    this.#offset += 8;
    return Number(this.#buffer.readBigUInt64LE(this.#offset - 8));
  }

  array(storage: Storage, length: number): NumericArray {
    const Type = arrayOf[storage];
    const start = this.#buffer.byteOffset + this.#offset;
    const bytes = length * Type.BYTES_PER_ELEMENT;
    this.#offset += bytes;
    invariant(this.#offset <= this.#buffer.length, 'A block from the kernel is cut short');
    const buffer = this.#buffer.buffer as ArrayBuffer;
    return start % Type.BYTES_PER_ELEMENT === 0
      ? new Type(buffer, start, length)
      : new Type(buffer.slice(start, start + bytes));
  }
}

function readDoubleWords(reader: Reader, rows: number): Pick<NativeColumn, 'values' | 'highs'> {
  const words = reader.array('i32', 4 * rows) as Int32Array;
  const [lows, highs] = [new Int32Array(2 * rows), new Int32Array(2 * rows)];
  let differences = 0;
  for (let at = 0; at < 2 * rows; at += 2) {
    const sign = (words[2 * at + 1] as number) >> 31;
    for (let half = 0; half < 2; half++) {
      lows[at + half] = words[2 * at + half] as number;
      highs[at + half] = words[2 * at + half + 2] as number;
      differences |= (highs[at + half] as number) ^ sign;
    }
  }
  return { values: new BigInt64Array(lows.buffer), highs: differences ? new BigInt64Array(highs.buffer) : undefined };
}

function readColumn(reader: Reader, type: ScalarType, rows: number): NativeColumn {
  if (!type.lowCardinality) {
    const nulls = type.nullable ? (reader.array('u8', rows) as Uint8Array) : undefined;
    if (type.isDoubleWord) return { type, nulls, ...readDoubleWords(reader, rows) };
    if (type.family !== 'string') return { type, nulls, values: reader.array(type.storage, rows) };
    const strings = Array.from({ length: rows }, () =>
      type.width ? fixedValue(type, reader.string(type.width)) : reader.string(),
    );
    return { type, nulls, strings, values: Uint32Array.from(strings, (_, row) => row) };
  }
  reader.word();
  const indexStorage = present(indexStorages[reader.word() & 0xff]);
  const keys = readColumn(reader, { ...type, nullable: false, lowCardinality: false }, reader.word());
  const indexes = reader.array(indexStorage, reader.word()) as Uint32Array<ArrayBuffer>;
  let nulls: Uint8Array | undefined;
  if (type.nullable) {
    nulls = new Uint8Array(rows);
    for (let row = 0; row < rows; row++) nulls[row] = indexes[row] === 0 ? 1 : 0;
  }
  if (keys.strings) return { type, nulls, strings: keys.strings, values: indexes };
  const values = new arrayOf[type.storage](rows);
  for (let row = 0; row < rows; row++) values[row] = keys.values[indexes[row] as number] as never;
  return { type, nulls, values };
}

/** Each block's columns. The arrays may be views of `bytes`. */
export function decodeNative(bytes: Uint8Array): NativeColumn[][] {
  const reader = new Reader(bytes);
  const blocks: NativeColumn[][] = [];
  while (!reader.done) {
    const width = reader.varint();
    const rows = reader.varint();
    const block = Array.from({ length: width }, () => {
      reader.string();
      const type = present(scalarType(reader.string()));
      return readColumn(reader, rows === 0 ? { ...type, lowCardinality: false } : type, rows);
    });
    if (rows > 0) blocks.push(block);
  }
  return blocks;
}

export function scalarAt({ type, values, strings, highs, nulls }: NativeColumn, row: number): Scalar {
  if (nulls?.[row]) return null;
  const value = present(values[row]);
  if (strings) return present(strings[Number(value)]);
  if (highs) return (present(highs[row]) << 64n) + BigInt.asUintN(64, BigInt(value));
  return type.family === 'float' ? value : BigInt(value);
}

function plainColumn(type: ScalarType, valueAt: OutputColumn['valueAt'], rows: number): Uint8Array[] {
  const nulls = new Uint8Array(type.nullable ? rows : 0);
  const values = new arrayOf[type.storage](type.family === 'string' ? 0 : type.isDoubleWord ? 2 * rows : rows);
  const isWide = type.storage === 'u64' || type.storage === 'i64';
  let strings = '';
  for (let row = 0; row < rows; row++) {
    const value = valueAt(row);
    if (value === null) nulls[row] = 1;
    if (type.width) strings += fixedBytes(type, (value ?? '') as string);
    else if (type.family === 'string') strings += sized((value ?? '') as string);
    else if (value !== null && type.isDoubleWord) values.set([BigInt(value), BigInt(value) >> 64n] as never, 2 * row);
    else if (value !== null) values[row] = (isWide ? BigInt(value) : Number(value)) as never;
  }
  return [nulls, new Uint8Array(values.buffer), Buffer.from(strings, 'latin1')];
}

/** The first key stands for NULL, and the default value must come before any other. */
function dictionaryColumn(type: ScalarType, valueAt: OutputColumn['valueAt'], rows: number): Uint8Array[] {
  const byDefault = type.family === 'string' ? '' : type.family === 'float' ? 0 : 0n;
  const keys: Scalar[] = type.nullable ? [null, byDefault] : [byDefault];
  const positions = new Map<Scalar | undefined, number>(keys.map((key, position) => [key, position]));
  const indexes = Array.from({ length: rows }, (_, row) => {
    const given = valueAt(row);
    const value = typeof given === 'number' && type.family !== 'float' ? BigInt(given) : given;
    // A Map takes -0 for 0.
    const key = Object.is(value, -0) ? undefined : value;
    if (!positions.has(key)) positions.set(key, keys.push(value) - 1);
    return positions.get(key) as number;
  });
  const width = keys.length <= 1 << 8 ? 0 : keys.length <= 1 << 16 ? 1 : 2;
  const words = (...values: number[]) => new Uint8Array(BigUint64Array.from(values, BigInt).buffer);
  return [
    words(1, ownKeysFlags + width, keys.length),
    ...plainColumn({ ...type, nullable: false }, (position) => keys[position] as Scalar, keys.length),
    words(rows),
    new Uint8Array(new arrayOf[present(indexStorages[width])](indexes).buffer),
  ];
}

/** One block, with every LowCardinality column written plain. */
export function encodeNative(columns: readonly OutputColumn[], rows: number): Buffer {
  const chunks = columns.flatMap(({ name, type, valueAt, plain }) => [
    Buffer.from(sized(name) + sized(fullTypeName({ ...type, lowCardinality: false })), 'latin1'),
    ...(plain?.() ?? plainColumn(type, valueAt, rows)),
  ]);
  return Buffer.concat([Buffer.from(varint(columns.length) + varint(rows), 'latin1'), ...chunks]);
}

/** A whole result, for a door that sends Native blocks. */
export function encodeParcels(columns: readonly OutputColumn[], rows: number, beforeLimit?: number): Buffer {
  const fields = columns.map(({ name, type }) => ({ name, type: fullTypeName(type) }));
  const parcels: Parcel[] = [{ kind: 'header', fields }];
  const encode = ({ type, valueAt, plain }: OutputColumn) =>
    type.lowCardinality ? dictionaryColumn(type, valueAt, rows) : (plain?.() ?? plainColumn(type, valueAt, rows));
  if (rows > 0) parcels.push({ kind: 'rows', rows, columns: columns.map(encode) });
  if (beforeLimit !== undefined) parcels.push({ kind: 'beforeLimit', rows: beforeLimit });
  return Buffer.concat(parcels.flatMap(writeParcel));
}
