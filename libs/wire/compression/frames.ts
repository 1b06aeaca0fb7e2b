/** What the frame formats of LZ4 and zstd have in common. */
import loadXxhash from 'xxhash-wasm';
import { QueryError } from '#common';
import type { Parse, Reader } from '../reader.ts';

let xxhash: ReturnType<typeof loadXxhash> | undefined;

export function sharedXxhash(): ReturnType<typeof loadXxhash> {
  xxhash ??= loadXxhash();
  return xxhash;
}

/** A stream may hold frames that only other programs understand. */
export function* skipForeignFrame(reader: Reader, frameMagic: number): Parse {
  if (frameMagic >>> 4 !== 0x184d2a5) throw new QueryError('CANNOT_DECOMPRESS', 'a frame starts with the wrong bytes');
  yield* reader.skip(yield* reader.integer(4));
}

export async function requireChecksum(reader: Reader, expected: number): Promise<void> {
  if ((await reader.read(reader.integer(4))) !== expected) throw new QueryError('CANNOT_DECOMPRESS', 'wrong checksum');
}
