/** Feeds an INSERT's data to a staging table. */
import { Readable } from 'node:stream';
import type { Bytes } from '#common';
import { type FormatInfo, streamInput, type Vocabulary } from '#kernel';
import type { DataInsert } from '#planner';
import { integerLiteral, printSettings, quoteIdentifier, quoteString, type Setting } from '#sql';
import { blameData } from './blame-data.ts';
import { checkFields } from './check-names.ts';
import { checkValues } from './check-values.ts';
import { prepareDelimited } from './delimited.ts';
import { loadBatch } from './load-values.ts';
import { parallelSettings } from './parallel-load.ts';
import type { Inlet } from './staging-tables.ts';

const setting = (name: string, value: number): Setting => ({ name, value: integerLiteral(value) });

/** The kernel holds a few copies of a block while it sorts, so these bound an insert's memory. */
export const blockLimits = [
  setting('min_insert_block_size_bytes', 96 << 20),
  setting('max_insert_block_size_bytes', 96 << 20),
  setting('input_format_parquet_memory_high_watermark', 256 << 20),
  // Bounded in bytes already. Fewer, larger blocks mean fewer dictionaries to merge.
  setting('input_format_parquet_max_block_size', 1 << 20),
];

export const columnList = (columns: readonly string[]) => columns.map(quoteIdentifier).join(', ');

export const expressionsInValues = [
  setting('input_format_values_interpret_expressions', 1),
  setting('input_format_values_deduce_templates_of_expressions', 1),
];

export function insertStatement(
  { name }: Inlet,
  columns: readonly string[],
  quotedPath: string,
  chosen: readonly Setting[],
  format: string,
): string {
  const settings = printSettings([...blockLimits, ...chosen]);
  return `INSERT INTO ${name} (${columnList(columns)}) FROM INFILE ${quotedPath} SETTINGS ${settings} FORMAT ${format}`;
}

function parallelStatement(
  { name }: Inlet,
  columns: readonly string[],
  quotedPath: string,
  chosen: readonly Setting[],
  format: string,
  structure: string,
): string {
  return `INSERT INTO ${name} (${columnList(columns)}) SETTINGS ${printSettings([...blockLimits, ...parallelSettings, ...chosen])}
    SELECT * FROM file(${quotedPath}, ${quoteString(format)}, ${quoteString(structure)})`;
}

export interface Load {
  readonly staging: Inlet;
  readonly insert: DataInsert;
  readonly format: FormatInfo;
  readonly vocabulary: Vocabulary;
  readonly signal: AbortSignal;
  /** Set if blocks may be written side by side. */
  readonly structure?: string;
}

/** Returns the number of rows. After a failure the table may hold some of them. */
export async function loadData(
  { staging, insert, format, vocabulary, signal, structure }: Load,
  data: Bytes,
): Promise<number> {
  const { process } = staging;
  let rows = 0;
  const load = (bytes: Bytes, columns: readonly string[], chosen: readonly Setting[]) => {
    const statement = (path: string) =>
      structure && format.name !== 'Values'
        ? parallelStatement(staging, columns, path, chosen, format.name, structure)
        : insertStatement(staging, columns, path, chosen, format.name);
    return streamInput(process, statement, bytes, {
      signal,
      database: insert.database,
      seekable: format.randomAccess,
      inspect: checkFields(process, format.name, insert, signal),
    }).then(
      ({ rowsRead }) => {
        rows += rowsRead;
      },
      (error) => blameData(error, format.name),
    );
  };

  if (format.name !== 'Values') {
    const prepared = await prepareDelimited(data, format.name, insert);
    await load(prepared.data, insert.columns, [...prepared.defaults, ...insert.settings]);
    return rows;
  }
  for await (const batch of checkValues(data, insert.columns, vocabulary)) {
    await loadBatch(batch, insert.columns, (text, columns) =>
      load(Readable.from(Buffer.from(text, 'latin1')), columns, [...insert.settings, ...expressionsInValues]),
    );
  }
  return rows;
}
