/** Blocks of the Native format. The kernel reads and writes revision 0, and clients have revisions of their own. */
import { QueryError } from '#common';
import { bytesOf, int32, sized, varint } from '../fields.ts';
import { type Parse, type Reader, within } from '../reader.ts';
import { revisions } from '../revisions.ts';
import { nameBytesMax, skipColumn } from './columns.ts';

export interface Field {
  readonly name: string;
  readonly type: string;
}

export interface Block {
  readonly rows: number;
  /** The bytes of each column, in pieces. */
  readonly columns: readonly (readonly Uint8Array[])[];
}

export const noRows: Block = { rows: 0, columns: [] };

const columnsMax = 100_000;
/** Not an overflow row, and in no bucket. */
const blockInfo = `\x01\x00\x02${int32(-1)}\x00`;

function* dimensions(reader: Reader): Parse<{ width: number; rows: number }> {
  const width = within(yield* reader.varint(), columnsMax, "The number of a block's columns");
  return { width, rows: within(yield* reader.varint(), 2 ** 32, "The number of a block's rows") };
}

function* field(reader: Reader): Parse<Field> {
  const name = yield* reader.string("a column's name", nameBytesMax);
  return { name, type: yield* reader.string("a column's type", nameBytesMax) };
}

/** Reads a block of revision 0. Gives up at the first column that `accepts` does not. */
export function* readBlock(
  reader: Reader,
  accepts: (type: string) => boolean,
): Parse<(Block & { fields: Field[] }) | undefined> {
  const { width, rows } = yield* dimensions(reader);
  const block = { rows, fields: [] as Field[], columns: [] as Uint8Array[][] };
  while (block.fields.length < width) {
    const next = yield* field(reader);
    if (!accepts(next.type)) return undefined;
    const pieces: Uint8Array[] = [];
    yield* reader.keep(skipColumn(reader, next.type, rows), pieces);
    block.fields.push(next);
    block.columns.push(pieces);
  }
  return block;
}

/**
 * Copies a client's block to `out` at revision 0, and tells `onField` of each column. Returns false for the block
 * of no columns that ends the data.
 */
export function* copyBlock(
  reader: Reader,
  revision: number,
  out: Uint8Array[],
  onField?: (field: Field) => void,
): Parse<boolean> {
  for (let tag = yield* reader.varint(); tag !== 0; tag = yield* reader.varint()) {
    if (tag > 2) throw new QueryError('INCORRECT_DATA', `A block starts with the unknown field ${tag}`);
    yield* reader.skip(tag === 1 ? 1 : 4);
  }
  const { width, rows } = yield* dimensions(reader);
  if (width === 0) return false;
  out.push(bytesOf(varint(width) + varint(rows)));
  for (let index = 0; index < width; index++) {
    const next = yield* reader.keep(field(reader), out);
    onField?.(next);
    if (revision >= revisions.customSerialization && (yield* reader.byte()) !== 0) {
      throw new QueryError('NOT_IMPLEMENTED', 'A sparse column cannot be read from a Native block');
    }
    yield* reader.keep(skipColumn(reader, next.type, rows), out);
  }
  return true;
}

/** For a revision other than 0. */
export function writeBlock(fields: readonly Field[], { rows, columns }: Block, revision: number): Uint8Array[] {
  const serialization = revision >= revisions.customSerialization ? '\x00' : '';
  const pieces: Uint8Array[] = [bytesOf(blockInfo + varint(fields.length) + varint(rows))];
  for (const [index, { name, type }] of fields.entries()) {
    const known = revision < revisions.timeZoneInType && type.startsWith('DateTime(') ? 'DateTime' : type;
    pieces.push(bytesOf(sized(name) + sized(known) + serialization));
    for (const piece of columns[index] ?? []) pieces.push(piece);
  }
  return pieces;
}
