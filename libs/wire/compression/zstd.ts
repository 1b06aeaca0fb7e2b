/**
 * Zstandard. The native library takes only whole frames, and allocates whatever they ask for. So frames are walked
 * here first, and one that could be large goes block by block through a slower decoder.
 */
import zstd from '@mongodb-js/zstd';
import { Decompress } from 'fzstd';
import type { Bytes } from '#common';
import { bytesOf, int32 } from '../fields.ts';
import { asBuffer, joined, type Parse, type Reader, within } from '../reader.ts';
import { decodeFrames, requireChecksum, sharedXxhash } from './frames.ts';

const magic = 0xfd2fb528;
const blockBytesMax = 128 << 10;
/** Of a frame that is decoded whole: 64 MiB. */
const wholeBlocksMax = 512;
const windowBytesMax = 128 << 20;

export const compressZstd = (plain: Uint8Array, level: number) => zstd.compress(asBuffer(plain), level);

/** Returns whether the frame ends with a checksum. */
function* frameHeader(reader: Reader): Parse<boolean> {
  const flags = yield* reader.byte();
  const isOneSegment = (flags & 32) !== 0;
  const window = isOneSegment ? 0 : yield* reader.byte();
  yield* reader.skip((1 << (flags & 3)) >> 1);
  const contentBytes = yield* reader.integer(flags >> 6 === 0 ? Number(isOneSegment) : 1 << (flags >> 6));
  within(isOneSegment ? contentBytes : 2 ** (10 + (window >> 3)), windowBytesMax, "a frame's window");
  return (flags & 4) !== 0;
}

/** Returns whether it is its frame's last. */
function* block(reader: Reader): Parse<boolean> {
  const head = yield* reader.integer(3);
  const size = within(head >> 3, blockBytesMax, "a block's size");
  const isOneByteRepeated = (head & 6) === 2;
  yield* reader.skip(isOneByteRepeated ? 1 : size);
  return (head & 1) !== 0;
}

async function* decodeFrame(reader: Reader): Bytes {
  const start = [bytesOf(int32(magic))];
  const hasChecksum = await reader.read(reader.keep(frameHeader(reader), start));
  const held: Uint8Array[][] = [start];
  const readBlock = () => {
    const pieces: Uint8Array[] = [];
    held.push(pieces);
    return reader.read(reader.keep(block(reader), pieces));
  };
  let hasEnded = false;
  while (!hasEnded && held.length <= wholeBlocksMax) hasEnded = await readBlock();
  if (hasEnded) {
    held.push(await reader.read(reader.pieces(hasChecksum ? 4 : 0)));
    return yield await zstd.decompress(joined(held.flat()));
  }

  const content = (await sharedXxhash()).create64();
  const plain: Uint8Array[] = [];
  const decoder = new Decompress((bytes) => plain.push(bytes));
  for (let pieces = held.shift(); pieces; pieces = held.shift()) {
    decoder.push(joined(pieces));
    for (const bytes of plain.splice(0)) {
      if (hasChecksum) content.update(bytes);
      yield bytes;
    }
    if (held.length === 0 && !hasEnded) hasEnded = await readBlock();
  }
  if (hasChecksum) await requireChecksum(reader, Number(BigInt.asUintN(32, content.digest())));
}

export const decodeZstdFrames = (source: Bytes): Bytes => decodeFrames(source, magic, decodeFrame);
