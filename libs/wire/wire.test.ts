import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { brotliCompressSync, deflateSync, gzipSync } from 'node:zlib';
import zstd from '@mongodb-js/zstd';
import lz4 from 'lz4-napi';
import { expect, test } from 'vitest';
import { sharedXxhash } from './compression/frames.ts';
import { bytesOf, int32, sized, varint } from './fields.ts';
import { decodeContent, Reader, readBlock, withoutLowCardinality, withoutQuoted } from './index.ts';

const inChunks = (bytes: Uint8Array, size: number) =>
  Readable.from(
    Array.from({ length: Math.ceil(bytes.length / size) }, (_, at) => bytes.subarray(at * size, (at + 1) * size)),
  );
const word = (value: number) => `${int32(value)}\0\0\0\0`;

async function blockOf(type: string, rows: number, data: string, chunkBytes = 1000) {
  const reader = new Reader(inChunks(bytesOf(`\x01${varint(rows)}${sized('c')}${sized(type)}${data}`), chunkBytes));
  const block = await reader.read(readBlock(reader, () => true));
  return Buffer.concat(block.columns[0]).toString('latin1');
}

test('a column ends at the same byte however its chunks fall', async () => {
  const strings = [0, 1, 127, 128, 129, 16_383, 16_384, 5].map((size) => sized('x'.repeat(size))).join('');
  const data = word(3) + word(8) + strings;
  for (const chunkBytes of [1, 2, 3, 129, 1 << 20])
    expect(await blockOf('Array(String)', 2, `${data}after`, chunkBytes)).toBe(data);
});

test.each([
  ['Array(UInt8)', word(2 ** 31 - 1), /cut short/],
  ['FixedString(0)', '', /FixedString cannot be read/],
  ['AggregateFunction(sum, UInt8)', '', /AggregateFunction cannot be read/],
  [`${'Array('.repeat(200)}UInt8${')'.repeat(200)}`, '', /nesting/],
  ['Dynamic', `${word(2)}\x01${sized('Dynamic')}${word(0)}`.repeat(200), /nesting/],
  ['JSON', word(2) + varint(1e9), /paths/],
])('a column that lies is refused (%#)', async (type, data, message) => {
  await expect(blockOf(type, 1, data)).rejects.toThrow(message);
});

test('LowCardinality is taken out at any depth', () => {
  const type =
    "Map(LowCardinality(String), Tuple(`a b` LowCardinality(Nullable(String)), e Enum8('LowCardinality(' = 1)))";
  expect(withoutLowCardinality(type)).toBe(
    "Map(String, Tuple(`a b` Nullable(String), e Enum8('LowCardinality(' = 1)))",
  );
});

test('quoted text of any length is taken out', () => {
  expect(withoutQuoted(`a '${"x\\'`".repeat(5_000_000)}' b \`'\\\\\` c`)).toBe('a  b  c');
});

test.each([
  ['deflate', [deflateSync('1'), deflateSync('2')]],
  ['br', [brotliCompressSync('1'), brotliCompressSync('2')]],
  ['gzip', [gzipSync('1'), Buffer.of(0), gzipSync('2')]],
])('data after the end of a %s stream is not dropped', async (name, streams) => {
  for (const chunkBytes of [1, streams[0].length, 1000]) {
    expect(String(await buffer(decodeContent(inChunks(streams[0], chunkBytes), name)))).toBe('1');
    await expect(buffer(decodeContent(inChunks(Buffer.concat(streams), chunkBytes), name))).rejects.toThrow(/goes on/);
  }
});

test('several frames, and foreign ones between them, are one body', async () => {
  const foreign = bytesOf(`${int32(0x184d2a51)}${int32(2)}ab`);
  for (const [name, frame] of [
    ['lz4', lz4.compressFrameSync('text')],
    ['zstd', await zstd.compress(Buffer.from('text'))],
  ] as const) {
    expect(String(await buffer(decodeContent(inChunks(Buffer.concat([frame, foreign, frame]), 3), name)))).toBe(
      'texttext',
    );
  }
});

test('a long zstd frame comes in small pieces, and its checksum counts', async () => {
  const plain = Buffer.alloc(70 << 20, 'some text, ');
  const frame = await zstd.compress(plain, 1);
  // Says that a checksum follows.
  frame[4] |= 4;
  const checksum = Number(BigInt.asUintN(32, (await sharedXxhash()).create64().update(plain).digest()));
  const decode = (end: number) =>
    Readable.from(decodeContent(inChunks(Buffer.concat([frame, bytesOf(int32(end))]), 999), 'zstd')).toArray();
  const pieces = await decode(checksum);
  expect(Math.max(...pieces.map(({ length }) => length))).toBe(128 << 10);
  expect(Buffer.concat(pieces).equals(plain)).toBe(true);
  await expect(decode(checksum ^ 1)).rejects.toThrow(/wrong checksum/);
});

test('a zstd frame that asks for a huge window is refused', async () => {
  await expect(buffer(decodeContent(inChunks(bytesOf('\x28\xb5\x2f\xfd\x00\xf8'), 9), 'zstd'))).rejects.toThrow(
    /window/,
  );
});
