/** Reads the columns of the rows that a scan chose, where they lie. */
import { present } from '#common';
import type { NumericArray, Scalar } from '#kernel';
import type { Heap } from '../columns/heap.ts';
import type { Loaded, LoadedInput, LoadedLookup, Vectors } from '../columns/loader.ts';
import { valuesOf } from '../columns/vector.ts';
import type { TopRowsScan } from '../plan/plan.ts';
import type { Reader } from './ordinals.ts';

interface Position {
  readonly slice: Reader<number>;
  readonly row: Reader<number>;
}

type Stored = number | bigint | null;

function vectorReader(heap: Heap, vectors: Vectors): (row: number) => Stored {
  let views: readonly [NumericArray, NumericArray | undefined] | undefined;
  return (row) => {
    views ??= [valuesOf(heap, vectors.values), vectors.nulls && valuesOf(heap, vectors.nulls)];
    return views[1]?.[row] ? null : present(views[0][row]);
  };
}

function storedReader(leaf: LoadedInput | LoadedLookup, heap: Heap, position: Position): Reader<Stored> {
  if (leaf.kind === 'input') {
    const slices = leaf.pieces.map((piece) => vectorReader(heap, piece));
    return (record) => present(slices[position.slice(record)])(position.row(record));
  }
  const { column, first, piece } = leaf;
  const [index, table] = [storedReader(column, heap, position), vectorReader(heap, piece)];
  return (record) => table(Number(index(record) ?? column.max + 1) - first);
}

/** A scan that has no fields gives each row's slice, and its place there. */
export function rowFields({ fields }: TopRowsScan, loaded: Loaded, heap: Heap, position: Position): Reader<Scalar>[] {
  if (fields.length === 0) return [position.slice, position.row];
  return fields.map(({ sql }) => {
    const leaf = present(loaded.leaves.get(sql));
    const [read, { dictionary }] = [storedReader(leaf, heap, position), leaf];
    if (!dictionary) return read;
    return (record) => {
      const code = read(record);
      return code === null ? null : dictionary.at(code as number);
    };
  });
}
