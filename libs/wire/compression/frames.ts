/** What the frame formats of LZ4 and zstd have in common. */
import loadXxhash from 'xxhash-wasm';
import { type Bytes, QueryError } from '#common';
import { type Parse, Reader } from '../reader.ts';

let xxhash: ReturnType<typeof loadXxhash> | undefined;

export function sharedXxhash(): ReturnType<typeof loadXxhash> {
  xxhash ??= loadXxhash();
  return xxhash;
}

/** A stream may hold frames that only other programs understand. */
function* skipForeignFrame(reader: Reader, frameMagic: number): Parse {
  if (frameMagic >>> 4 !== 0x184d2a5) throw new QueryError('CANNOT_DECOMPRESS', 'a frame starts with the wrong bytes');
  yield* reader.skip(yield* reader.integer(4));
}

export async function requireChecksum(reader: Reader, expected: number): Promise<void> {
  if ((await reader.read(reader.integer(4))) !== expected) throw new QueryError('CANNOT_DECOMPRESS', 'wrong checksum');
}

/** Decodes each frame that starts with `magic`. */
export async function* decodeFrames(source: Bytes, magic: number, decodeFrame: (reader: Reader) => Bytes): Bytes {
  const reader = new Reader(source);
  while (await reader.hasMore()) {
    const frameMagic = await reader.read(reader.integer(4));
    if (frameMagic === magic) yield* decodeFrame(reader);
    else await reader.read(skipForeignFrame(reader, frameMagic));
  }
}
