/**
 * A part's object. First come the bundles: files that are fetched only when a query needs their columns. From
 * `indexOffset` on comes the head, which one request fetches: the other files, then a deflated JSON index, then a
 * footer of four little-endian words: the index's length, its CRC-32, the format version and "CHPT".
 */
import { crc32, deflateRawSync, inflateRawSync } from 'node:zlib';
import type { Column, NewPart } from '#catalog';
import { invariant, QueryError } from '#common';

const formatVersion = 2;
const magic = 'CHPT';
const footerBytes = 16;

export type PartObject = Pick<NewPart, 'objectKey' | 'objectBytes' | 'indexOffset'>;

/** A file is fetched and checked in blocks of one size. */
export interface StoredFile {
  /** A projection's files are in a folder, for whose slash a colon stands. */
  readonly name: string;
  /** In the object. */
  readonly offset: number;
  readonly bytes: number;
  readonly blockBytes: number;
  /** The CRC-32 of each block. */
  readonly checksums: readonly number[];
  /** For each block, the first row that needs it and the row after the last. Absent if any row may need any. */
  readonly rows?: readonly (readonly [start: number, end: number])[];
}

export interface Bundle {
  /** What needs it: any of these columns, the skip indexes, the projections, or every read. */
  readonly neededBy: readonly string[] | 'indexes' | 'projections' | 'all';
  readonly files: readonly StoredFile[];
}

/** Bounds on the size by which the kernel ranks a column. They differ if some of its files are named by a hash. */
export interface ColumnSize {
  readonly name: string;
  readonly bytesMin: number;
  readonly bytesMax: number;
}

export interface PartIndex {
  /** The files carry the names that the columns had when the part was written. */
  readonly columns: readonly Column[];
  readonly bundles: readonly Bundle[];
  readonly head: readonly StoredFile[];
  /** Smallest first. Empty in a compact part, which has one file for all columns. */
  readonly columnSizes: readonly ColumnSize[];
  /** The rows in each granule, if any file has `rows`. */
  readonly granuleRows: readonly number[];
}

export const pathOf = (name: string) => name.replace(':', '/');

/** The projection's folder, for one of its files. */
export const projectionOf = (name: string) => /^(.*):/s.exec(name)?.[1];

export const bytesOf = (files: readonly { readonly bytes: number }[]) =>
  files.reduce((sum, { bytes }) => sum + bytes, 0);

export function damaged({ objectKey }: PartObject, what: string): QueryError {
  return new QueryError('CHECKSUM_DOESNT_MATCH', `The part in object ${objectKey} is damaged: ${what}`);
}

/** With its footer. */
export function encodeIndex(index: PartIndex): Buffer {
  const deflated = deflateRawSync(JSON.stringify(index));
  const footer = Buffer.alloc(footerBytes);
  footer.writeUInt32LE(deflated.length, 0);
  footer.writeUInt32LE(crc32(deflated), 4);
  footer.writeUInt32LE(formatVersion, 8);
  footer.write(magic, 12);
  return Buffer.concat([deflated, footer]);
}

/** `tail` ends where the object does. */
export function decodeIndex(tail: Buffer, part: PartObject): PartIndex {
  const footer = tail.subarray(-footerBytes);
  if (footer.toString('latin1', 12) !== magic) throw damaged(part, 'its footer is missing');
  const version = footer.readUInt32LE(8);
  if (version < 1 || version > formatVersion) {
    const message = `Object ${part.objectKey} has part format ${version}; this Cubehouse reads up to ${formatVersion}`;
    throw new QueryError('UNKNOWN_FORMAT_VERSION', message);
  }
  const deflated = tail.subarray(-footerBytes - footer.readUInt32LE(0), -footerBytes);
  if (footer.readUInt32LE(0) !== deflated.length || footer.readUInt32LE(4) !== crc32(deflated)) {
    throw damaged(part, 'its index does not match its checksum');
  }
  const index: PartIndex = JSON.parse(inflateRawSync(deflated).toString());
  const files = [...index.head, ...index.bundles.flatMap((bundle) => bundle.files)];
  invariant(!files.some(({ name }) => name.includes('/')), 'A part names a file outside its folder');
  return index;
}
