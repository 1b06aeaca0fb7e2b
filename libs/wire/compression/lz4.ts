/** LZ4 blocks, and the frame format that wraps them for `Content-Encoding: lz4`. */
import { setImmediate } from 'node:timers/promises';
import lz4 from 'lz4-napi';
import pLimit from 'p-limit';
import { type Bytes, QueryError } from '#common';
import { bytesOf, int32 } from '../fields.ts';
import { asBuffer, type Reader, within } from '../reader.ts';
import { decodeFrames, requireChecksum, sharedXxhash } from './frames.ts';

/** Larger blocks let other work go first. */
const inlineBytesMax = 1 << 16;
const magic = 0x184d2204;
const historyBytes = 1 << 16;
const storedFlag = 2 ** 31;

const oneAtATime = pLimit(1);

/**
 * The library puts a block's plain size, in four bytes, before it. On another thread it would hold each input until
 * a full garbage collection, and those cost more than compressing.
 */
export async function compressSized(plain: Uint8Array): Promise<Buffer> {
  const compress = () => lz4.compressSync(asBuffer(plain));
  return plain.length <= inlineBytesMax ? compress() : oneAtATime(() => setImmediate().then(compress));
}

export async function decompressSized(block: Buffer, history?: Uint8Array): Promise<Buffer> {
  const isSmall = block.readUInt32LE(0) <= inlineBytesMax;
  return isSmall ? lz4.uncompressSync(block, history) : lz4.uncompress(block, history);
}

/** Independent blocks of up to 4 MiB, with no checksums. The last byte is the hash of the two before it. */
export const frameStart = bytesOf(`${int32(magic)}\x60\x70\x73`);
export const frameBlockBytesMax = 4 << 20;
export const frameEnd = bytesOf(int32(0));

export async function frameBlock(plain: Uint8Array): Promise<Uint8Array> {
  const block = await compressSized(plain);
  if (block.length - 4 >= plain.length) return Buffer.concat([bytesOf(int32(storedFlag + plain.length)), plain]);
  block.writeUInt32LE(block.length - 4);
  return block;
}

function* descriptor(reader: Reader) {
  const flags = yield* reader.byte();
  const sizeCode = (yield* reader.byte()) >> 4;
  if (flags >> 6 !== 1 || flags & 1 || sizeCode < 4 || sizeCode > 7) {
    throw new QueryError('CANNOT_DECOMPRESS', 'a frame has an unknown version or size, or needs a dictionary');
  }
  yield* reader.skip(flags & 8 ? 9 : 1);
  const blockBytesMax = 1 << (8 + 2 * sizeCode);
  return { blockBytesMax, isLinked: !(flags & 32), hashesBlocks: flags & 16, hashesContent: flags & 4 };
}

async function* decodeFrame(reader: Reader): Bytes {
  const { blockBytesMax, isLinked, hashesBlocks, hashesContent } = await reader.read(descriptor(reader));
  const { h32Raw, create32 } = await sharedXxhash();
  const content = hashesContent ? create32() : undefined;
  let history: Uint8Array = new Uint8Array();
  for (;;) {
    const head = await reader.read(reader.integer(4));
    if (head === 0) break;
    const block = await reader.read(reader.bytes(within(head % storedFlag, blockBytesMax, "a block's size")));
    if (hashesBlocks) await requireChecksum(reader, h32Raw(block));
    // The library allocates what it is told, and no byte stands for more than 255.
    const room = bytesOf(int32(Math.min(blockBytesMax, 255 * block.length)));
    const plain = head >= storedFlag ? block : await decompressSized(Buffer.concat([room, block]), history);
    if (isLinked)
      history = (plain.length < historyBytes ? Buffer.concat([history, plain]) : plain).subarray(-historyBytes);
    content?.update(plain);
    yield plain;
  }
  if (content) await requireChecksum(reader, content.digest());
}

export const decodeLz4Frames = (source: Bytes): Bytes => decodeFrames(source, magic, decodeFrame);
