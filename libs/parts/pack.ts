import { readFileSync } from 'node:fs';
import { open, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import type { Column } from '#catalog';
import { type Bytes, invariant } from '#common';
import type { ObjectStore } from '#vfs';
import { type Bundle, encodeIndex, type PartObject, pathOf, type StoredFile } from './format.ts';
import { type LocalFile, layOut } from './layout.ts';
import { decodeMarks, rowsByBlock } from './marks.ts';

const blockBytesMin = 64 << 10;
const blockBytesMax = 4 << 20;
/** Blocks grow with their file, which keeps the index small. */
const blocksWanted = 512;
const chunkBytes = 1 << 20;

/** Uploads the MergeTree part in `directory`. */
export async function packPart(
  store: ObjectStore,
  objectKey: string,
  directory: string,
  columns: readonly Column[],
  signal: AbortSignal,
): Promise<PartObject> {
  const layout = layOut(directory, columns);
  let objectBytes = 0;
  let indexOffset = 0;
  let granuleRows: number[] = [];

  async function* contentsOf(files: readonly LocalFile[]): AsyncGenerator<Uint8Array, StoredFile[]> {
    const stored: StoredFile[] = [];
    for (const { name, bytes, marks: marksName } of files) {
      const blockBytes = Math.min(blockBytesMax, blockBytesMin * Math.ceil((bytes + 1) / blocksWanted / blockBytesMin));
      const checksums = yield* readBlocks(join(directory, pathOf(name)), bytes, blockBytes);
      const marks = marksName && bytes > blockBytes && decodeMarks(await readFile(join(directory, marksName)));
      if (marks) granuleRows = marks.map(({ rows }) => rows);
      const rows = marks ? rowsByBlock(marks, bytes, blockBytes) : undefined;
      stored.push({ name, offset: objectBytes, bytes, blockBytes, checksums, rows });
      objectBytes += bytes;
    }
    return stored;
  }

  async function* contents(): Bytes {
    const bundles: Bundle[] = [];
    for (const { neededBy, files } of layout.bundles) bundles.push({ neededBy, files: yield* contentsOf(files) });
    indexOffset = objectBytes;
    const chunks: Uint8Array[] = [];
    const headFiles = contentsOf(layout.head);
    let next = await headFiles.next();
    for (; !next.done; next = await headFiles.next()) chunks.push(next.value);
    const index = encodeIndex({ columns, bundles, head: next.value, columnSizes: layout.columnSizes, granuleRows });
    objectBytes += index.length;
    // Most of these files are tiny, so they share a chunk.
    yield Buffer.concat([...chunks, index]);
  }

  await store.put(objectKey, contents(), signal);
  return { objectKey, objectBytes, indexOffset };
}

/** Yields the file, and returns the checksums of its blocks. */
async function* readBlocks(path: string, bytes: number, blockBytes: number): AsyncGenerator<Uint8Array, number[]> {
  if (bytes <= blockBytesMin) {
    const whole = readFileSync(path);
    invariant(whole.length === bytes, 'A file of a part changed while it was packed');
    yield whole;
    return bytes > 0 ? [crc32(whole)] : [];
  }
  const checksums: number[] = [];
  const step = blockBytes * Math.ceil(chunkBytes / blockBytes);
  const file = await open(path);
  try {
    for (let start = 0; start < bytes; start += step) {
      const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(Math.min(step, bytes - start)));
      invariant(bytesRead === buffer.length, 'A file of a part changed while it was packed');
      for (let at = 0; at < bytesRead; at += blockBytes) checksums.push(crc32(buffer.subarray(at, at + blockBytes)));
      yield buffer;
    }
  } finally {
    await file.close();
  }
  return checksums;
}
