/** Reads binary data that arrives in chunks, without joining them and without a promise for each field. */
import { type Bytes, QueryError } from '#common';

/** It yields when it has used up the chunk at hand. */
export type Parse<T = void> = Generator<void, T, void>;

export const asBuffer = (bytes: Uint8Array) => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);

export const sizeOf = (pieces: readonly Uint8Array[]) => pieces.reduce((size, piece) => size + piece.length, 0);

export const joined = (pieces: readonly Uint8Array[]): Buffer =>
  pieces.length === 1 ? asBuffer(pieces[0] as Uint8Array) : Buffer.concat(pieces);

export function within(value: number, max: number, what: string): number {
  if (value <= max) return value;
  throw new QueryError('INCORRECT_DATA', `${what} is ${value}, and the limit is ${max}`);
}

const varintBytesMax = 10;

export class Reader {
  readonly #chunks: AsyncIterator<Uint8Array>;
  #chunk: Buffer = Buffer.alloc(0);
  #offset = 0;

  constructor(source: Bytes) {
    this.#chunks = source[Symbol.asyncIterator]();
  }

  /** Bytes that have arrived and are not yet read. */
  get available(): number {
    return this.#chunk.length - this.#offset;
  }

  /** Waits for a byte. False at the end of the source. */
  async hasMore(): Promise<boolean> {
    while (this.available === 0) {
      const next = await this.#chunks.next();
      if (next.done) return false;
      this.#chunk = asBuffer(next.value);
      this.#offset = 0;
    }
    return true;
  }

  /** `pause` is awaited before each wait for more. */
  async read<T>(parse: Parse<T>, pause?: () => Promise<unknown>): Promise<T> {
    for (;;) {
      const step = parse.next();
      if (step.done) return step.value;
      if (pause) await pause();
      if (!(await this.hasMore())) throw new QueryError('CANNOT_READ_ALL_DATA', 'The data is cut short');
    }
  }

  /** Adds the bytes that `parse` goes over to `pieces`, uncopied. */
  *keep<T>(parse: Parse<T>, pieces: Uint8Array[]): Parse<T> {
    for (;;) {
      const start = this.#offset;
      const step = parse.next();
      if (this.#offset > start) pieces.push(this.#chunk.subarray(start, this.#offset));
      if (step.done) return step.value;
      yield;
    }
  }

  *byte(): Parse<number> {
    if (this.available === 0) yield;
    return this.#chunk[this.#offset++] as number;
  }

  /** Inexact past 2^53, which no limit allows. */
  *varint(): Parse<number> {
    let value = 0;
    for (let index = 0; index < varintBytesMax; index++) {
      if (this.available === 0) yield;
      const byte = this.#chunk[this.#offset++] as number;
      value += (byte & 127) * 128 ** index;
      if (byte < 128) return value;
    }
    throw new QueryError('INCORRECT_DATA', 'A number is longer than ten bytes');
  }

  *bigVarint(): Parse<bigint> {
    const pieces: Uint8Array[] = [];
    yield* this.keep(this.varint(), pieces);
    return joined(pieces).reduceRight((value, byte) => value * 128n + BigInt(byte & 127), 0n);
  }

  /** Little-endian and unsigned. */
  *integer(size: number): Parse<number> {
    let value = 0;
    for (let index = 0; index < size; index++) {
      if (this.available === 0) yield;
      value += (this.#chunk[this.#offset++] as number) * 256 ** index;
    }
    return value;
  }

  *skip(size: number): Parse {
    let left = size;
    while (left > this.available) {
      left -= this.available;
      this.#offset = this.#chunk.length;
      yield;
    }
    this.#offset += left;
  }

  /** Memory is taken as the bytes arrive, so a size that lies costs nothing. */
  *pieces(size: number): Parse<Uint8Array[]> {
    const pieces: Uint8Array[] = [];
    yield* this.keep(this.skip(size), pieces);
    return pieces;
  }

  *bytes(size: number): Parse<Buffer> {
    return joined(yield* this.pieces(size));
  }

  /** A byte string, with its length before it. */
  *string(what: string, sizeMax: number): Parse<string> {
    const size = within(yield* this.varint(), sizeMax, `The length of ${what}`);
    return size === 0 ? '' : (yield* this.bytes(size)).toString('latin1');
  }

  *skipStrings(count: number): Parse {
    for (let left = this.#skipShortStrings(count); left > 0; left = this.#skipShortStrings(left - 1)) {
      yield* this.skip(yield* this.varint());
    }
  }

  /** Stops at a string that is long or runs past the chunk, and returns how many are left. */
  #skipShortStrings(count: number): number {
    const chunk = this.#chunk;
    const end = chunk.length - 1;
    let offset = this.#offset;
    let left = count;
    while (left > 0 && offset < end) {
      const low = chunk[offset] as number;
      let next = offset + 1 + low;
      if (low >= 128) {
        const high = chunk[offset + 1] as number;
        if (high >= 128) break;
        next += (high << 7) - 127;
      }
      if (next > end) break;
      offset = next;
      left--;
    }
    this.#offset = offset;
    return left;
  }
}
