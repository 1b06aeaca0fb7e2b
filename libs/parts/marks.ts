/** The marks of a wide part's stream say where each granule starts in it. */
import { present } from '#common';

export interface Mark {
  /** Of the compressed block in which the granule starts. */
  readonly offset: number;
  readonly rows: number;
}

const markBytes = 24;
/** A block of the kernel's: a checksum, then a codec's number, the size from there on, and the size of the content. */
const block = { codecAt: 16, sizeAt: 17, contentAt: 25 };
const codecNone = 2;

/** Undefined unless the marks were written with the codec NONE, as our local tables do. */
export function decodeMarks(file: Buffer): Mark[] | undefined {
  const contents: Buffer[] = [];
  for (let start = 0; start < file.length; ) {
    if (file[start + block.codecAt] !== codecNone) return undefined;
    const end = start + block.codecAt + file.readUInt32LE(start + block.sizeAt);
    contents.push(file.subarray(start + block.contentAt, end));
    start = end;
  }
  const bytes = Buffer.concat(contents);
  return Array.from({ length: bytes.length / markBytes }, (_, index) => ({
    offset: Number(bytes.readBigUInt64LE(index * markBytes)),
    rows: Number(bytes.readBigUInt64LE(index * markBytes + 16)),
  }));
}

/** For each of our blocks of the stream, the rows for which the kernel may read it. */
export function rowsByBlock(marks: readonly Mark[], bytes: number, blockBytes: number): [number, number][] {
  const rows: ([number, number] | undefined)[] = Array.from({ length: Math.ceil(bytes / blockBytes) });
  let start = 0;
  let after = 0;
  for (const [index, mark] of marks.entries()) {
    // A granule can end inside the compressed block in which the next one starts.
    const next = marks[index + 1]?.offset ?? bytes;
    while (after < marks.length && present(marks[after]).offset <= next) after++;
    const endBytes = marks[after]?.offset ?? bytes;
    for (let at = Math.floor(mark.offset / blockBytes); at * blockBytes < endBytes; at++) {
      rows[at] = [rows[at]?.[0] ?? start, start + mark.rows];
    }
    start += mark.rows;
  }
  return rows.map((range) => range ?? [0, start]);
}
