/** ClickHouse's Native format, revision 0, for scalar types: how columns travel to and from the kernel. */
import { invariant, present } from '#common';
import { arrayOf, type NumericArray, type Scalar, type ScalarType, type Storage, scalarType } from './types.ts';

export interface NativeColumn {
  readonly type: ScalarType;
  /** For strings, indexes into `strings`. What stands under a NULL is arbitrary. */
  readonly values: NumericArray;
  readonly strings?: readonly string[];
  /** One where the row is NULL. */
  readonly nulls?: Uint8Array;
}

export interface OutputColumn {
  readonly name: string;
  readonly type: ScalarType;
  /** Integers may be numbers or bigints. */
  readonly valueAt: (row: number) => Scalar;
}

const indexStorages = ['u8', 'u16', 'u32'] as const;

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

  string(): string {
    const length = this.varint();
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

function readColumn(reader: Reader, type: ScalarType, rows: number): NativeColumn {
  if (!type.lowCardinality) {
    const nulls = type.nullable ? (reader.array('u8', rows) as Uint8Array) : undefined;
    if (type.family !== 'string') return { type, nulls, values: reader.array(type.storage, rows) };
    const strings = Array.from({ length: rows }, () => reader.string());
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

export function scalarAt({ type, values, strings, nulls }: NativeColumn, row: number): Scalar {
  if (nulls?.[row]) return null;
  const value = present(values[row]);
  if (strings) return present(strings[Number(value)]);
  return type.family === 'float' ? value : BigInt(value);
}

function varint(value: number): string {
  return value < 128
    ? String.fromCharCode(value)
    : String.fromCharCode((value % 128) + 128) + varint(Math.floor(value / 128));
}

const sized = (text: string) => varint(text.length) + text;

/** One block, with every LowCardinality column written plain. */
export function encodeNative(columns: readonly OutputColumn[], rows: number): Buffer {
  const chunks: Uint8Array[] = [Buffer.from(varint(columns.length) + varint(rows), 'latin1')];
  for (const { name, type, valueAt } of columns) {
    const nulls = new Uint8Array(type.nullable ? rows : 0);
    const values = new arrayOf[type.storage](type.family === 'string' ? 0 : rows);
    const isWide = type.storage === 'u64' || type.storage === 'i64';
    let strings = '';
    for (let row = 0; row < rows; row++) {
      const value = valueAt(row);
      if (value === null) nulls[row] = 1;
      if (type.family === 'string') strings += sized((value ?? '') as string);
      else if (value !== null) values[row] = (isWide ? BigInt(value) : Number(value)) as never;
    }
    const header = sized(name) + sized(type.nullable ? `Nullable(${type.name})` : type.name);
    chunks.push(Buffer.from(header, 'latin1'), nulls, new Uint8Array(values.buffer), Buffer.from(strings, 'latin1'));
  }
  return Buffer.concat(chunks);
}
