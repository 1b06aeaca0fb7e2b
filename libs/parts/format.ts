/**
 * A part's object: the files of one MergeTree part end to end, then a JSON index of them, then a footer of four
 * little-endian words: the index's length, its CRC-32, the format version and "CHPT".
 */
import { open, readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { crc32 } from 'node:zlib';
import type { Column, NewPart } from '#catalog';
import { type Bytes, invariant, QueryError } from '#common';
import type { ObjectStore } from '#vfs';

const formatVersion = 1;
const magic = 'CHPT';
const footerBytes = 16;
const chunkBytes = 1 << 20;

interface PartIndex {
  /** The files carry the names that the columns had when the part was written. */
  readonly columns: readonly Column[];
  readonly files: readonly { readonly name: string; readonly bytes: number; readonly crc32: number }[];
}

export type PartObject = Pick<NewPart, 'objectKey' | 'objectBytes' | 'indexOffset'>;

/** Uploads the MergeTree part in `directory`. */
export async function packPart(
  store: ObjectStore,
  objectKey: string,
  directory: string,
  columns: readonly Column[],
  signal: AbortSignal,
): Promise<PartObject> {
  let indexOffset = 0;
  let objectBytes = 0;

  async function* contents(): Bytes {
    const files: PartIndex['files'][number][] = [];
    // Most files are tiny, so they share chunks.
    let chunk = Buffer.allocUnsafe(chunkBytes);
    let filled = 0;
    for (const name of (await readdir(directory)).sort()) {
      const entry = { name, bytes: 0, crc32: 0 };
      const file = await open(join(directory, name));
      try {
        for (let full = true; full; ) {
          const { bytesRead } = await file.read(chunk, filled, chunkBytes - filled);
          entry.crc32 = crc32(chunk.subarray(filled, filled + bytesRead), entry.crc32);
          entry.bytes += bytesRead;
          filled += bytesRead;
          full = bytesRead > 0;
          if (filled < chunkBytes) continue;
          yield chunk;
          chunk = Buffer.allocUnsafe(chunkBytes);
          filled = 0;
        }
      } finally {
        await file.close();
      }
      files.push(entry);
      indexOffset += entry.bytes;
    }
    const index = Buffer.from(JSON.stringify({ columns, files } satisfies PartIndex));
    const footer = Buffer.alloc(footerBytes);
    footer.writeUInt32LE(index.length, 0);
    footer.writeUInt32LE(crc32(index), 4);
    footer.writeUInt32LE(formatVersion, 8);
    footer.write(magic, 12);
    objectBytes = indexOffset + index.length + footerBytes;
    yield Buffer.concat([chunk.subarray(0, filled), index, footer]);
  }

  await store.put(objectKey, contents(), signal);
  return { objectKey, objectBytes, indexOffset };
}

function damaged({ objectKey }: PartObject, what: string): QueryError {
  return new QueryError('CHECKSUM_DOESNT_MATCH', `The part in object ${objectKey} is damaged: ${what}`);
}

function parseIndex(tail: Buffer, part: PartObject): PartIndex {
  const footer = tail.subarray(-footerBytes);
  const index = tail.subarray(0, -footerBytes);
  if (footer.toString('latin1', 12) !== magic) throw damaged(part, 'its footer is missing');
  const version = footer.readUInt32LE(8);
  if (version !== formatVersion) {
    const message = `Object ${part.objectKey} has part format ${version}; this Cubehouse reads ${formatVersion}`;
    throw new QueryError('UNKNOWN_FORMAT_VERSION', message);
  }
  if (footer.readUInt32LE(0) !== index.length || footer.readUInt32LE(4) !== crc32(index)) {
    throw damaged(part, 'its index does not match its checksum');
  }
  return JSON.parse(index.toString());
}

/** Downloads a part's files into `directory`, and checks each. */
export async function unpackPart(store: ObjectStore, part: PartObject, directory: string): Promise<void> {
  const { objectKey, objectBytes, indexOffset } = part;
  // One request fetches a small part whole.
  const tailStart = objectBytes <= chunkBytes ? 0 : indexOffset;
  const tail = await buffer(await store.get(objectKey, { start: tailStart, end: objectBytes }));
  const { files } = parseIndex(tail.subarray(indexOffset - tailStart), part);
  const body: AsyncIterator<Uint8Array> | Iterator<Uint8Array> =
    tailStart === 0
      ? [tail].values()
      : (await store.get(objectKey, { start: 0, end: indexOffset }))[Symbol.asyncIterator]();
  let chunk: Uint8Array = new Uint8Array();
  try {
    for (const entry of files) {
      invariant(!entry.name.includes('/'), 'A part names a file outside its folder');
      const file = await open(join(directory, entry.name), 'wx');
      let checksum = 0;
      try {
        for (let remaining = entry.bytes; remaining > 0; ) {
          if (chunk.length === 0) {
            const next = await body.next();
            if (next.done) throw damaged(part, `it ends inside ${entry.name}`);
            chunk = next.value;
          }
          const { bytesWritten } = await file.write(chunk.subarray(0, remaining));
          checksum = crc32(chunk.subarray(0, bytesWritten), checksum);
          chunk = chunk.subarray(bytesWritten);
          remaining -= bytesWritten;
        }
      } finally {
        await file.close();
      }
      if (checksum !== entry.crc32) throw damaged(part, `${entry.name} does not match its checksum`);
    }
  } finally {
    await body.return?.();
  }
}
