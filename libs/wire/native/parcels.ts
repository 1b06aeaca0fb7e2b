/**
 * A result on its way from the kernel to a door that sends Native blocks. Unlike the Native format it gives every
 * size, has a header even with no rows, and holds totals and extremes.
 */
import { type Bytes, present } from '#common';
import { bytesOf, sized, varint } from '../fields.ts';
import { type Parse, Reader, sizeOf } from '../reader.ts';
import type { Block, Field } from './blocks.ts';

/** The names by which a door asks for parcels. The first has only what the Native format has. */
export const parcelFormats = { rows: 'Native blocks', all: 'Native blocks with totals' } as const;

export const isParcelFormat = (format: string) => format === parcelFormats.rows || format === parcelFormats.all;

export type Parcel =
  | { readonly kind: 'header'; readonly fields: readonly Field[] }
  | ({ readonly kind: 'rows' | 'totals' | 'extremes' } & Block)
  | { readonly kind: 'beforeLimit'; readonly rows: number };

const kinds = ['header', 'rows', 'totals', 'extremes', 'beforeLimit'] as const;
/** A smaller parcel is cheaper to copy than to pass on in pieces. */
const joinedBytesMax = 1 << 16;

export function writeParcel(parcel: Parcel): Uint8Array[] {
  const kind = varint(kinds.indexOf(parcel.kind));
  if (parcel.kind === 'beforeLimit') return [bytesOf(kind + varint(parcel.rows))];
  if (parcel.kind === 'header') {
    const fields = parcel.fields.map(({ name, type }) => sized(name) + sized(type));
    return [bytesOf(kind + varint(fields.length) + fields.join(''))];
  }
  const sizes = parcel.columns.map((column) => varint(sizeOf(column)));
  const pieces = [
    bytesOf(kind + varint(sizes.length) + varint(parcel.rows) + sizes.join('')),
    ...parcel.columns.flat(),
  ];
  return sizeOf(pieces) <= joinedBytesMax ? [Buffer.concat(pieces)] : pieces;
}

function* parcel(reader: Reader): Parse<Parcel> {
  const kind = present(kinds[yield* reader.varint()]);
  const count = yield* reader.varint();
  if (kind === 'beforeLimit') return { kind, rows: count };
  if (kind === 'header') {
    const text = () => reader.string('a name', Number.POSITIVE_INFINITY);
    const fields: Field[] = [];
    while (fields.length < count) fields.push({ name: yield* text(), type: yield* text() });
    return { kind, fields };
  }
  const rows = yield* reader.varint();
  const sizes: number[] = [];
  while (sizes.length < count) sizes.push(yield* reader.varint());
  const columns: Uint8Array[][] = [];
  for (const size of sizes) columns.push(yield* reader.pieces(size));
  return { kind, rows, columns };
}

export async function* readParcels(source: Bytes): AsyncGenerator<Parcel> {
  const reader = new Reader(source);
  while (await reader.hasMore()) yield await reader.read(parcel(reader));
}
