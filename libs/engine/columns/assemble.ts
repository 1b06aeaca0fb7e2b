/** Joins the blocks that the kernel sent into one array, with strings as dictionary codes. */
import { invariant } from '#common';
import { arrayOf, type NativeColumn, type NumericArray, type ScalarType } from '#kernel';
import { decline } from '#planner';
import type { Dictionary } from './dictionary.ts';

export interface Assembled {
  /** A NULL holds a neighbour's value, so that it widens no range and indexes no table out of bounds. */
  readonly values: NumericArray;
  readonly nulls?: Uint8Array<ArrayBuffer>;
}

export const dictionaryEntriesMax = 1 << 18;
const dictionaryBytesMax = 64 << 20;

/** A string column has too many distinct values to be coded. */
export class TooManyStrings extends Error {}

function recode(codes: Uint32Array, strings: readonly string[], nulls: Uint8Array | undefined, dictionary: Dictionary) {
  const known = new Int32Array(strings.length).fill(-1);
  for (let row = 0; row < codes.length; row++) {
    const index = codes[row] as number;
    let code = known[index] as number;
    if (code < 0 && !nulls?.[row]) {
      if (dictionary.strings.length >= dictionaryEntriesMax || dictionary.bytes > dictionaryBytesMax) {
        throw new TooManyStrings();
      }
      code = dictionary.intern(strings[index] as string);
      known[index] = code;
    }
    codes[row] = code;
  }
}

export function assemble(
  blocks: readonly NativeColumn[],
  type: ScalarType,
  rows: number,
  dictionary: Dictionary | undefined,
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

function fillNulls(values: NumericArray, nulls: Uint8Array): void {
  const first = nulls.indexOf(0);
  if (first < 0) {
    new Uint8Array(values.buffer).fill(0);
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
