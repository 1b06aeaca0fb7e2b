/**
 * Counts the rows of a small insert, and finds whether its bytes can be followed by another's. In the text formats a
 * line gives one row at most. So if the kernel finds as many rows as there were lines, none has run into the next.
 */
import type { Column } from '#catalog';
import { type Bytes, QueryError } from '#common';
import type { Vocabulary } from '#kernel';
import { isOn, type SmallInsert } from '#planner';
import type { Setting } from '#sql';
import { asBuffer, Reader, readBlock } from '#wire';
import { refuseStrangeNames } from './check-names.ts';
import { checkValues } from './check-values.ts';
import { prepareDelimited } from './delimited.ts';
import { isSensitive } from './sensitive-values.ts';

export interface WholeRows {
  /** As the kernel spells it. */
  readonly format: string;
  readonly count: number;
  /** What comes once, before the rows of all the inserts. Like `text`, it is a byte string. */
  readonly header: string;
  readonly text: string;
  /** The client's own may override these. */
  readonly defaults: readonly Setting[];
  /** Set for VALUES that are not all literals. */
  readonly hasExpressions?: boolean;
  /** Set for VALUES that must not follow the expressions of another insert. */
  readonly isSensitive?: boolean;
}

export interface ScanContext {
  readonly vocabulary: Vocabulary;
  /** All those of the table. */
  readonly columns: readonly Column[];
}

type Scanner = (
  insert: SmallInsert,
  format: string,
  context: ScanContext,
) => Promise<Omit<WholeRows, 'format'> | undefined>;

/** Past this, a statement of its own costs less than looking at its rows does. */
const scannedBytesMax = 64 << 10;
/** They cut blocks, skip rows or change what ends one. */
const unusualSettings =
  /block_size|allow_errors|^compatibility$|^(input_)?format_(csv|tsv)_(?!delimiter|null_representation|empty_as_default)|^input_format_(native_decode|values_)/;

/** A byte order mark, an empty line, a lone carriage return or an escaped line feed means something only in its place. */
const irregularLines = /^[\xef\xfe\xff]|(^|\n)[ \t]*\r?\n|\r(?!\n)|\n\r|\\\r?\n/;

async function* streamOf({ data }: SmallInsert): Bytes {
  yield data;
}

const scanValues: Scanner = async (insert, _, { vocabulary, columns }) => {
  const types = insert.columns.map((name) => columns.find((column) => column.name === name)?.type);
  for await (const batch of checkValues(streamOf(insert), insert.columns, vocabulary)) {
    const { text, ends, hasExpressions } = batch;
    const traits = { hasExpressions, isSensitive: isSensitive(batch, types, vocabulary) };
    return { count: ends.length, header: '', text: `${text.replace(/^[\s,]+/, '')}\n`, defaults: [], ...traits };
  }
  return undefined;
};

function parsedJson(line: string): unknown {
  try {
    return JSON.parse(line);
  } catch {
    return undefined;
  }
}

const scanJsonLines: Scanner = async (insert, format) => {
  const text = asBuffer(insert.data).toString('latin1');
  const lines = text.split('\n').filter((line) => !/^[ \t\r]*$/.test(line));
  for (const row of lines.map(parsedJson)) {
    if (!(row instanceof Object) || Array.isArray(row) !== (format === 'JSONCompactEachRow')) return undefined;
    if (!Array.isArray(row)) refuseStrangeNames(Object.keys(row), insert);
  }
  return { count: lines.length, header: '', text: `${text}\n`, defaults: [] };
};

const scanDelimited: Scanner = async (insert, format) => {
  const { data, defaults } = await prepareDelimited(streamOf(insert), format, insert);
  const isCsv = format.startsWith('CSV');
  let text = '';
  for await (const chunk of data) text += asBuffer(chunk).toString('latin1');
  const hasHeader = format.endsWith('WithNames');
  const start = hasHeader ? text.indexOf('\n') + 1 : 0;
  if (!hasHeader && isOn(defaults, `input_format_${isCsv ? 'csv' : 'tsv'}_detect_header`, false)) return undefined;
  const rows = text.slice(start);
  if (!rows.endsWith('\n') || irregularLines.test(text) || irregularLines.test(rows)) return undefined;
  // The kernel refuses a carriage return at the end of TSV's first row, and keeps those of later ones.
  if (!isCsv && text.includes('\r')) return undefined;
  return { count: rows.split('\n').length - 1, header: text.slice(0, start), text: rows, defaults };
};

const scanNative: Scanner = async (insert) => {
  const reader = new Reader(streamOf(insert));
  let count = 0;
  while (await reader.hasMore()) {
    const block = await reader.read(readBlock(reader, () => true));
    // The kernel stops at an empty block.
    if (!block || block.rows === 0 || block.fields.length === 0) return undefined;
    const names = block.fields.map(({ name }) => name);
    if (names.length !== insert.columns.length || !insert.columns.every((name) => names.includes(name)))
      return undefined;
    count += block.rows;
  }
  return { count, header: '', text: asBuffer(insert.data).toString('latin1'), defaults: [] };
};

const scanners: readonly (readonly [RegExp, Scanner])[] = [
  [/^Values$/, scanValues],
  [/^(JSON(Compact)?EachRow|JSONL|JSONLines|NDJSON)$/, scanJsonLines],
  [/^(CSV|TSV|TabSeparated)(WithNames)?$/, scanDelimited],
  [/^Native$/, scanNative],
];

/** Nothing for an insert that has no rows, may be at fault or is hard to judge. Loading it alone will tell. */
export async function wholeRowsOf(insert: SmallInsert, context: ScanContext): Promise<WholeRows | undefined> {
  const format = context.vocabulary.findFormat(insert.format)?.name ?? '';
  const [, scan] = scanners.find(([formats]) => formats.test(format)) ?? [];
  const isUsual =
    insert.data.length <= scannedBytesMax && !insert.settings.some(({ name }) => unusualSettings.test(name));
  if (!scan || !isUsual) return undefined;
  try {
    const rows = await scan(insert, format, context);
    return rows?.count ? { ...rows, format } : undefined;
  } catch (error) {
    if (error instanceof QueryError) return undefined;
    throw error;
  }
}
