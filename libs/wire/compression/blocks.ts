/**
 * ClickHouse's own compressed blocks: a checksum in 16 bytes, the method in one, the size with these nine bytes in
 * four, the plain size in four, and the data.
 */
import { Readable } from 'node:stream';
import { type Bytes, QueryError } from '#common';
import { bytesOf, int32 } from '../fields.ts';
import { joined, type Parse, type Reader, within } from '../reader.ts';
import { loadCityHash } from './city-hash.ts';
import { compressSized, decompressSized } from './lz4.ts';
import { compressZstd, decodeZstdFrames } from './zstd.ts';

export type BlockCodec = { readonly method: 'none' | 'lz4' } | { readonly method: 'zstd'; readonly level: number };

const methods = { none: 0x02, lz4: 0x82, zstd: 0x90 };
const [checksumBytes, headerBytes] = [16, 9];
const writtenBytesMax = 1 << 20;
/** clickhouse-driver and old Go clients put a whole insert block in one. */
const readBytesMax = 1 << 30;

/** Groups pieces, in order, into buffers of `size` bytes and a last one that may be smaller. */
export function* regrouped(pieces: readonly Uint8Array[], size: number): Generator<Buffer> {
  let group: Uint8Array[] = [];
  let room = size;
  for (let piece of pieces) {
    while (piece.length >= room) {
      yield joined([...group, piece.subarray(0, room)]);
      [piece, group, room] = [piece.subarray(room), [], size];
    }
    if (piece.length > 0) group.push(piece);
    room -= piece.length;
  }
  if (group.length > 0) yield joined(group);
}

async function compress(plain: Uint8Array, codec: BlockCodec): Promise<Uint8Array> {
  if (codec.method === 'zstd') return compressZstd(plain, codec.level);
  return codec.method === 'lz4' ? (await compressSized(plain)).subarray(4) : plain;
}

export async function compressBlocks(pieces: readonly Uint8Array[], codec: BlockCodec): Promise<Uint8Array[]> {
  const hash = await loadCityHash();
  const blocks = Array.from(regrouped(pieces, writtenBytesMax), async (plain) => {
    const data = await compress(plain, codec);
    const sizes = int32(headerBytes + data.length) + int32(plain.length);
    const header = bytesOf(String.fromCharCode(methods[codec.method]) + sizes);
    return [hash(header, data), header, data];
  });
  return (await Promise.all(blocks)).flat();
}

function* block(reader: Reader): Parse<{ checksum: Buffer; bytes: Buffer }> {
  const checksum = yield* reader.bytes(checksumBytes);
  const header = yield* reader.bytes(headerBytes);
  if (!Object.values(methods).includes(header.readUInt8(0))) {
    const method = `0x${header.toString('hex', 0, 1)}`;
    throw new QueryError('UNKNOWN_COMPRESSION_METHOD', `A compressed block has the method ${method}, not LZ4 or ZSTD`);
  }
  const size = within(header.readUInt32LE(1), readBytesMax, "A compressed block's size");
  within(header.readUInt32LE(5), readBytesMax, "A compressed block's plain size");
  return { checksum, bytes: joined([header, ...(yield* reader.pieces(Math.max(0, size - headerBytes)))]) };
}

async function decompress(bytes: Buffer): Promise<Uint8Array> {
  const data = bytes.subarray(headerBytes);
  if (bytes[0] === methods.none) return data;
  if (bytes[0] === methods.lz4) return decompressSized(bytes.subarray(headerBytes - 4));
  const pieces: Uint8Array[] = [];
  let room = bytes.readUInt32LE(5);
  for await (const piece of decodeZstdFrames(Readable.from([data]))) {
    pieces.push(piece);
    room -= piece.length;
    if (room < 0) break;
  }
  return joined(pieces);
}

/** Reads a block only when the one before it is used up, so it can be left where plain data follows. */
export async function* decompressBlocks(reader: Reader, checksChecksums = true): Bytes {
  const hash = await loadCityHash();
  while (await reader.hasMore()) {
    const { checksum, bytes } = await reader.read(block(reader));
    if (checksChecksums && !hash(bytes).equals(checksum)) {
      // Not CHECKSUM_DOESNT_MATCH, which stands for our storage's faults and tells a client to retry.
      throw new QueryError('CANNOT_DECOMPRESS', "Checksum doesn't match: a compressed block is corrupted");
    }
    const plain = await decompress(bytes).catch(() => undefined);
    if (plain?.length !== bytes.readUInt32LE(5)) {
      throw new QueryError('CANNOT_DECOMPRESS', 'A compressed block does not decompress to the size that it states');
    }
    yield plain;
  }
}
