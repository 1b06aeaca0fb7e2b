/** Feeds an INSERT's data to a staging table. */
import { Readable } from 'node:stream';
import { type Bytes, QueryError } from '#common';
import { type FormatInfo, streamInput, type Vocabulary } from '#kernel';
import type { LocalTable } from '#parts';
import type { DataInsert } from '#planner';
import { integerLiteral, printSettings, quoteIdentifier, type Setting } from '#sql';
import { checkFields, checkHeader } from './check-names.ts';
import { checkValues } from './check-values.ts';
import { loadBatch } from './load-values.ts';

const setting = (name: string, value: number): Setting => ({ name, value: integerLiteral(value) });

/** The kernel holds a few copies of a block while it sorts, so these bound an insert's memory. */
export const blockLimits = [
  setting('min_insert_block_size_bytes', 96 << 20),
  setting('max_insert_block_size_bytes', 96 << 20),
  setting('input_format_parquet_memory_high_watermark', 256 << 20),
];

export const columnList = (columns: readonly string[]) => columns.map(quoteIdentifier).join(', ');

const expressionsInValues = [
  setting('input_format_values_interpret_expressions', 1),
  setting('input_format_values_deduce_templates_of_expressions', 1),
];

/** Decoders report damaged input under codes that otherwise mean a fault of the server, which clients retry. */
function blameData(error: unknown, format: string): never {
  if (!(error instanceof QueryError)) throw error;
  if (error.codeName === 'ATTEMPT_TO_READ_AFTER_EOF') {
    throw error.reworded(`The data ends inside its last row. ${error.message}`);
  }
  const isDamage = /^(STD_EXCEPTION|UNKNOWN_EXCEPTION|CORRUPTED_DATA|CHECKSUM_DOESNT_MATCH)$/.test(error.codeName);
  throw isDamage ? new QueryError('INCORRECT_DATA', `The data is not valid ${format}: ${error.message}`) : error;
}

export interface Load {
  readonly staging: LocalTable;
  readonly insert: DataInsert;
  readonly format: FormatInfo;
  readonly vocabulary: Vocabulary;
  readonly signal: AbortSignal;
}

export async function loadData({ staging, insert, format, vocabulary, signal }: Load, data: Bytes): Promise<void> {
  const { process, name } = staging;
  const load = (bytes: Bytes, columns: readonly string[], more: readonly Setting[]) => {
    const settings = printSettings([...blockLimits, ...insert.settings, ...more]);
    const statement = (path: string) =>
      `INSERT INTO ${name} (${columnList(columns)}) FROM INFILE ${path} SETTINGS ${settings} FORMAT ${format.name}`;
    return streamInput(process, statement, bytes, {
      signal,
      database: insert.database,
      seekable: format.randomAccess,
      inspect: checkFields(process, format.name, insert, signal),
    }).catch((error) => blameData(error, format.name));
  };

  if (format.name !== 'Values')
    return void (await load(await checkHeader(data, format.name, insert), insert.columns, []));
  for await (const batch of checkValues(data, insert.columns, vocabulary)) {
    await loadBatch(batch, insert.columns, (rows, columns) =>
      load(Readable.from(Buffer.from(rows, 'latin1')), columns, expressionsInValues),
    );
  }
}
