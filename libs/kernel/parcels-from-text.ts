/**
 * The slow way to parcels, for what the kernel's Native format cannot give: totals, extremes, and the sizes of
 * aggregate states. The result is written as text that has them, and the kernel reads that back.
 */
import { writeFile } from 'node:fs/promises';
import { QueryError } from '#common';
import { quoteString } from '#sql';
import {
  asBuffer,
  type Block,
  type Field,
  type Parse,
  parcelFormats,
  Reader,
  withoutLowCardinality,
  withoutQuoted,
  writeParcel,
} from '#wire';
import type { KernelProcess, RunOptions } from './process.ts';
import type { KernelResult } from './protocol.ts';
import { givesSetting, settingsFrom } from './settings.ts';
import { type OutputStatement, quotePath, streamOutput } from './streams.ts';

const batchBytes = 4 << 20;

/** Each value then reads back as it was. */
const writing = settingsFrom({
  date_time_output_format: 'iso',
  output_format_float_precision: 0,
  output_format_json_quote_denormals: 1,
  output_format_json_validate_utf8: 0,
  output_format_json_named_tuples_as_objects: 0,
  output_format_json_map_as_array_of_tuples: 1,
  output_format_write_statistics: 0,
});
const reading = settingsFrom({
  date_time_input_format: 'best_effort',
  input_format_json_named_tuples_as_objects: 0,
  input_format_json_map_as_array_of_tuples: 1,
  input_format_null_as_default: 0,
  input_format_parallel_parsing: 0,
  precise_float_parsing: 1,
  allow_suspicious_low_cardinality_types: 1,
  allow_suspicious_fixed_string_types: 1,
  allow_experimental_nullable_tuple_type: 1,
  flatten_nested: 0,
  max_threads: 1,
});

/** The Buffers format is Native with sizes in place of names and types. */
function* sizedBlock(reader: Reader): Parse<Block> {
  const width = yield* reader.integer(8);
  const rows = yield* reader.integer(8);
  const columns: Uint8Array[][] = [];
  while (columns.length < width) columns.push(yield* reader.pieces(yield* reader.integer(8)));
  return { rows, columns };
}

async function* blocksOf(process: KernelProcess, fields: readonly Field[], rows: string[], options: RunOptions) {
  if (rows.length === 0) return;
  const structure = quoteString(fields.map(({ type }, index) => `c${index} ${type}`).join(', '));
  const file = process.scratchFile();
  const sql = `SELECT * FROM file(${quotePath(file.path)}, JSONCompactEachRow, ${structure})`;
  const bytes = streamOutput(process, { sql, format: 'Buffers', settings: reading }, options);
  try {
    await writeFile(file.path, rows.join('\n'), 'latin1');
    const reader = new Reader(bytes);
    while (await reader.hasMore()) yield await reader.read(sizedBlock(reader));
  } finally {
    await bytes.return(undefined as never).finally(file.remove);
  }
}

function fieldsOf(meta: string, withoutDictionaries: boolean): Field[] {
  const json = meta.replace(/\\u202[89]|\\./g, (code) =>
    code.length === 2 ? code : `\xe2\x80${code.endsWith('8') ? '\xa8' : '\xa9'}`,
  );
  return (JSON.parse(json) as Field[]).map(({ name, type }) => {
    const [, family] = /(?:^|[( ])(Variant|Dynamic|JSON|Geometry)(?:$|[(),])/.exec(withoutQuoted(type)) ?? [];
    if (family) {
      const message = `A column of type ${family} cannot be sent in Native blocks with totals, extremes or aggregate states`;
      throw new QueryError('NOT_IMPLEMENTED', `${message}. Cast it to String, or use another format over HTTP`);
    }
    return { name, type: withoutDictionaries ? withoutLowCardinality(type) : type };
  });
}

export async function* parcelsFromText(
  process: KernelProcess,
  { sql, settings, format }: OutputStatement,
  options: RunOptions,
  withoutDictionaries: boolean,
): AsyncGenerator<Uint8Array, KernelResult> {
  // A query's own SETTINGS would beat ours.
  const own = writing.find(({ name }) => givesSetting(sql, name));
  if (own)
    throw new QueryError(
      'NOT_IMPLEMENTED',
      `Give ${own.name} after FORMAT in a query with totals, extremes or aggregate states`,
    );
  const statement = { sql, format: 'JSONCompactEachRowWithProgress', settings: [...settings, ...writing] };
  const text = streamOutput(process, statement, options);
  const held = { rows: [] as string[], totals: [] as string[], extremes: [] as string[] };
  let fields: Field[] = [];
  let [heldBytes, unfinished] = [0, ''];
  let beforeLimit: number | undefined;
  async function* flush(kind: keyof typeof held) {
    for await (const block of blocksOf(process, fields, held[kind].splice(0), options))
      yield* writeParcel({ kind, ...block });
  }
  try {
    for (;;) {
      const next = await text.next();
      if (next.done) {
        yield* flush('rows');
        if (format === parcelFormats.rows) return next.value;
        yield* flush('totals');
        yield* flush('extremes');
        if (beforeLimit !== undefined) yield* writeParcel({ kind: 'beforeLimit', rows: beforeLimit });
        return next.value;
      }
      const lines = asBuffer(next.value).toString('latin1').split('\n');
      lines[0] = unfinished + lines[0];
      unfinished = lines.pop() as string;
      for (const line of lines) {
        // Each is `{"key":value}`.
        const colon = line.indexOf(':');
        const [key, value] = [line.slice(2, colon - 1), line.slice(colon + 1, -1)];
        if (key === 'row') held.rows.push(value);
        else if (key === 'totals') held.totals.push(value);
        else if (key === 'min' || key === 'max') held.extremes.push(value);
        else if (key === 'rows_before_limit_at_least') beforeLimit = Number(value);
        else if (key === 'meta') {
          fields = fieldsOf(value, withoutDictionaries);
          yield* writeParcel({ kind: 'header', fields });
        }
      }
      heldBytes += next.value.length;
      if (heldBytes < batchBytes) continue;
      yield* flush('rows');
      heldBytes = 0;
    }
  } finally {
    await text.return(undefined as never);
  }
}
