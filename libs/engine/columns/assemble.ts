/** Joins the blocks that the kernel sent into one array, with strings as dictionary codes. */
import { invariant } from '#common';
import { arrayOf, type NativeColumn, type NumericArray, type ScalarType } from '#kernel';
import { decline } from '#planner';
import type { HeapDictionary } from './heap-dictionary.ts';

export interface Assembled {
  /** A NULL holds a neighbour's value, so that it widens no range and indexes no table out of bounds. */
  readonly values: NumericArray;
  readonly nulls?: Uint8Array<ArrayBuffer>;
}

/** Strings that no row has stay out of the dictionary. */
function recode(codes: Uint32Array, strings: readonly string[], nulls: Uint8Array | undefined, into: HeapDictionary) {
  const places = new Int32Array(strings.length);
  const used: string[] = [];
  for (let row = 0; row < codes.length; row++) {
    const index = codes[row] as number;
    if (!nulls?.[row]) places[index] ||= used.push(strings[index] as string);
  }
  const known = into.internAll(used);
  for (let row = 0; row < codes.length; row++) codes[row] = known[(places[codes[row] as number] as number) - 1] ?? 0;
}

export function assemble(
  blocks: readonly NativeColumn[],
  type: ScalarType,
  rows: number,
  dictionary: HeapDictionary | undefined,
): Assembled {
  const values = new arrayOf[type.storage](rows);
  let nulls: Uint8Array<ArrayBuffer> | undefined;
  let start = 0;
  for (const block of blocks) {
    invariant(block.type.storage === type.storage, `The kernel sent ${block.type.name} for ${type.name}`);
    if (block.highs) decline('a decimal needs more than 64 bits');
    const end = start + block.values.length;
    values.set(block.values as never, start);
    if (block.strings && dictionary)
      recode(values.subarray(start, end) as Uint32Array, block.strings, block.nulls, dictionary);
    if (block.nulls?.some((flag) => flag !== 0)) {
      nulls ??= new Uint8Array(rows);
      nulls.set(block.nulls, start);
    }
    start = end;
  }
  invariant(start === rows, `The kernel sent ${start} rows for ${rows}`);
  if (nulls) fillNulls(values, nulls);
  return { values, nulls };
}

export function fillNulls(values: NumericArray, nulls: Uint8Array): void {
  const first = nulls.indexOf(0);
  if (first < 0) {
    new Uint8Array(values.buffer, values.byteOffset, values.byteLength).fill(0);
    return;
  }
  for (let row = 0; row < nulls.length; row++) {
    if (!nulls[row]) continue;
    nulls[row] = 1;
    values[row] = values[Math.max(row - 1, first)] as never;
  }
}

export function rowsOf({ values, nulls }: Assembled, start: number, rows: number): Assembled {
  const flags = nulls?.subarray(start, start + rows);
  return { values: values.subarray(start, start + rows), nulls: flags?.includes(1) ? flags : undefined };
}
