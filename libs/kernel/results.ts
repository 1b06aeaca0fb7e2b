/** A statement's result in one of the kernel's formats, or as parcels, which are made from its Native format. */

import { LRUCache } from 'lru-cache';
import { QueryError } from '#common';
import { printSettings } from '#sql';
import {
  type Field,
  holdsStates,
  isParcelFormat,
  parcelFormats,
  Reader,
  readBlock,
  withoutQuoted,
  writeParcel,
} from '#wire';
import { parcelsFromText } from './parcels-from-text.ts';
import type { KernelProcess, RunOptions } from './process.ts';
import type { KernelResult } from './protocol.ts';
import { givesSetting, settingsFrom } from './settings.ts';
import { type OutputStatement, outputClause, streamOutput } from './streams.ts';

type Output<End = KernelResult> = AsyncGenerator<Uint8Array, End>;

const describing = settingsFrom({
  print_pretty_type_names: 0,
  describe_include_subcolumns: 0,
  describe_include_virtual_columns: 0,
  extremes: 0,
  // A column is a row here.
  max_result_rows: 0,
  max_result_bytes: 0,
});

/** Shapes of query that needed a DESCRIBE. For the next of that shape, it starts along with the query. */
const needDescribing = new LRUCache<string, true>({ max: 10_000 });
const shapeCharsMax = 400;

/** Yields the statement's output, then throws its error if it has one. Leaving early kills the statement. */
export function streamQuery(process: KernelProcess, statement: OutputStatement, options: RunOptions): Output {
  return (isParcelFormat(statement.format) ? streamParcels : streamOutput)(process, statement, options);
}

async function* streamParcels(process: KernelProcess, statement: OutputStatement, options: RunOptions): Output {
  const text = `${statement.sql} ${printSettings(statement.settings)}`;
  const sets = (name: string, values: string) => givesSetting(text, name, values);
  if (sets('output_format_native_encode_types_in_binary_format', '1|true')) {
    throw new QueryError(
      'NOT_IMPLEMENTED',
      'output_format_native_encode_types_in_binary_format needs Native over HTTP, without client_protocol_version',
    );
  }
  const isAll = statement.format === parcelFormats.all;
  const hasExtras =
    isAll &&
    ((text.includes('WITH TOTALS') && withoutQuoted(text).includes('WITH TOTALS')) ||
      ['extremes', 'exact_rows_before_limit'].some((name) => sets(name, '1|true')));
  const isPlain = isAll && sets('low_cardinality_allow_in_native_format', '0|false');
  const accepts = (type: string) => !holdsStates(type) && !(isPlain && type.includes('LowCardinality('));
  const result = hasExtras ? undefined : yield* parcelsFromNative(process, statement, options, accepts);
  return result ?? (yield* parcelsFromText(process, statement, options, isPlain));
}

async function describe(process: KernelProcess, { sql, settings }: OutputStatement, options: RunOptions) {
  const clause = outputClause('TSV', [
    ...settings.filter(({ name }) => !/^(output_)?format_/.test(name)),
    ...describing,
  ]);
  const rows = await process.rows(`DESCRIBE (${sql}) ${clause}`, options);
  return rows.map(([name = '', type = '']): Field => ({ name, type }));
}

/** Yields nothing and returns nothing if a column is not accepted. */
async function* parcelsFromNative(
  process: KernelProcess,
  statement: OutputStatement,
  options: RunOptions,
  accepts: (type: string) => boolean,
): Output<KernelResult | undefined> {
  let result: KernelResult | undefined;
  const bytes = (async function* () {
    result = yield* streamOutput(process, { ...statement, format: 'Native' }, options);
  })();
  const reader = new Reader(bytes);
  const shape = statement.sql.slice(0, shapeCharsMax).replace(/\d+/g, '');
  const early = needDescribing.get(shape) && describe(process, statement, options);
  const settled = early?.catch(() => undefined);
  const header = () => {
    needDescribing.set(shape, true);
    return early ?? describe(process, statement, options);
  };
  let hasHeader = false;
  try {
    while (await reader.hasMore()) {
      const block = await reader.read(readBlock(reader, hasHeader ? () => true : accepts));
      if (!block) return undefined;
      if (!hasHeader) {
        // At revision 0, a DateTime is written without its time zone.
        const isBare = ({ type }: Field) => type === 'DateTime';
        const described = block.fields.some(isBare) ? await header() : [];
        const fields = block.fields.map((field, index) => {
          const type = described[index]?.type;
          return isBare(field) && type?.startsWith('DateTime(') ? { ...field, type } : field;
        });
        yield* writeParcel({ kind: 'header', fields });
        hasHeader = true;
      }
      yield* writeParcel({ kind: 'rows', ...block });
    }
  } finally {
    // The caller lets go of the query's tables next.
    await Promise.all([bytes.return(), settled]);
  }
  if (hasHeader || statement.format === parcelFormats.rows) return result;
  const fields = await header();
  if (!fields.every(({ type }) => accepts(type))) return undefined;
  yield* writeParcel({ kind: 'header', fields });
  return result;
}
