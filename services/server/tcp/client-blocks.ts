/** Blocks that a client sends: external tables, and the rows of an INSERT. They come out at revision 0. */
import { QueryError } from '#common';
import { quoteIdentifier } from '#sql';
import { clientPackets, copyBlock, decompressBlocks, type Field, joined, Reader, readName, sizeOf } from '#wire';
import { type ExternalTable, externalBytesMax, tooMuchExternalData } from '../external-tables.ts';

export interface BlockSink {
  /** Takes the block's bytes a few at a time, so a block of any size needs little memory. */
  write(pieces: Uint8Array[]): Promise<void> | void;
  onField?(field: Field): void;
}

/** Reads what follows the table's name in a Data packet. Returns false for the empty block that ends the data. */
export async function readClientBlock(
  reader: Reader,
  revision: number,
  isCompressed: boolean,
  { write, onField }: BlockSink,
): Promise<boolean> {
  const plain = isCompressed ? new Reader(decompressBlocks(reader)) : reader;
  const pieces: Uint8Array[] = [];
  const flush = async () => write(pieces.splice(0));
  const hasColumns = await plain.read(copyBlock(plain, revision, pieces, onField), flush);
  if (isCompressed && plain.available > 0)
    throw new QueryError('INCORRECT_DATA', 'Compressed data goes on after its block');
  await flush();
  return hasColumns;
}

/** Every query is followed by its external tables, if any, and an empty block. */
export async function readExternalTables(
  reader: Reader,
  revision: number,
  isCompressed: boolean,
): Promise<ExternalTable[]> {
  const tables = new Map<string, { columns: Set<string>; pieces: Uint8Array[] }>();
  for (let bytes = 0; ; ) {
    if ((await reader.read(reader.varint())) !== clientPackets.data) {
      throw new QueryError('UNEXPECTED_PACKET_FROM_CLIENT', 'A query must be followed by Data packets');
    }
    const name = await reader.read(readName(reader, "a table's name"));
    const table = tables.get(name) ?? { columns: new Set(), pieces: [] };
    bytes += name.length;
    const hasColumns = await readClientBlock(reader, revision, isCompressed, {
      onField: (field) => table.columns.add(`${quoteIdentifier(field.name)} ${field.type}`),
      write(pieces) {
        bytes += sizeOf(pieces);
        if (bytes > externalBytesMax) throw tooMuchExternalData();
        table.pieces.push(Buffer.concat(pieces));
      },
    });
    if (!hasColumns) break;
    tables.set(name, table);
  }
  return Array.from(tables, ([name, { columns, pieces }]) => ({
    name: name || '_data',
    format: 'Native',
    structure: [...columns].join(', '),
    data: joined(pieces).toString('latin1'),
  }));
}
