/** Data made by SQL. Each value is a hash of the seed, its row and its column, so any run gives the same. */
import { existsSync } from 'node:fs';
import { mkdir, rename } from 'node:fs/promises';
import { dirname } from 'node:path';
import type { Session } from 'chdb';

const seed = 1;

export interface Table {
  readonly name: string;
  readonly columns: string;
  /** What it is sorted by. */
  readonly key: string;
  /** Its rows, as Parquet. */
  readonly files: readonly string[];
}

/** A list, or its members with commas between them. */
type Words = readonly string[] | string;

export const array = (words: readonly string[]) => `[${words.map((word) => `'${word}'`).join(', ')}]`;

/** Independent draws for the row that `row` numbers. Each of the 16 streams has up to 255 of them. */
export function drawsOf(stream: number, row: string) {
  let column = 0;
  const bits = () => `intHash64(${row} * 4096 + ${seed * 2 ** 48 + stream * 256 + ++column})`;
  const between = (min: number, max: number) => `(${min} + ${bits()} % ${max - min + 1})`;
  const oneOf = (words: Words): string =>
    typeof words === 'string' ? oneOf(words.split(',')) : `${array(words)}[${between(1, words.length)}]`;
  /** From 0 up to 1. The higher the power, the more of them are near 0. */
  const fraction = (power = 1) => `pow(bitShiftRight(${bits()}, 11) / ${2 ** 53}, ${power})`;
  return {
    bits,
    between,
    oneOf,
    fraction,
    words: (...lists: Words[]) => `concatWithSeparator(' ', ${lists.map(oneOf).join(', ')})`,
    chance: (share: number) => `(${bits()} % 1000000 < ${Math.round(share * 1e6)})`,
    skewed: (count: number, power: number) => `toUInt64(${count} * ${fraction(power)})`,
  };
}

export type Draws = ReturnType<typeof drawsOf>;

/** Leaves alone a file that an earlier run wrote. */
export async function writeParquet(session: Session, path: string, columns: string, rows: string): Promise<void> {
  if (existsSync(path)) return;
  await mkdir(dirname(path), { recursive: true });
  await session.queryAsync(
    `INSERT INTO FUNCTION file('${path}.new', Parquet, '${columns}')
      SETTINGS engine_file_truncate_on_insert = 1, output_format_parquet_compression_method = 'lz4' ${rows}`,
  );
  await rename(`${path}.new`, path);
}
