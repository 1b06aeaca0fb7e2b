/**
 * The kernel skips the names that it does not know and fills the other columns with defaults. So a file with another
 * separator, a title above its header, or other names would load as rows of defaults without a word.
 */
import { QueryError } from '#common';
import type { KernelProcess } from '#kernel';
import { type DataInsert, findSetting } from '#planner';
import { fromByteString, quoteString } from '#sql';

/** How much of the data is searched for names. */
export const headBytes = 1 << 16;
const sampledRows = 100;
const formatsWithFields =
  /^(Parquet|ORC|Arrow(Stream)?|Avro|Native|TSKV|NDJSON|BSONEachRow|JSON(L|Lines|(Strings)?EachRow|Columns.*)?|(JSON|RowBinary).*WithNames.*)$/;
const separatorNames = { ',': 'commas', ';': 'semicolons', '\t': 'tabs', '|': 'bars' };

const loosely = (name: string) => name.toLowerCase().replace(/[^a-z\d\x80-\xff]/g, '');

export function namesIn(line: string, separator: string, isCsv: boolean): string[] {
  if (!isCsv) return line.split(separator).map((name) => name.replace(/\\(.)/g, '$1'));
  const fields =
    line.match(new RegExp(`(?:"[^"]*"|[^\\u${separator.charCodeAt(0).toString(16).padStart(4, '0')}])+`, 'g')) ?? [];
  return fields.map((field) =>
    field
      .trim()
      .replace(/^"(.*)"$/s, '$1')
      .replaceAll('""', '"'),
  );
}

/** For formats that name their columns, other than CSV and TSV: a check of a file that holds at least the start of the data. */
export function checkFields(
  process: KernelProcess,
  format: string,
  insert: DataInsert,
  signal: AbortSignal,
): ((quotedPath: string) => Promise<void>) | undefined {
  if (!formatsWithFields.test(format) || takesAnyNames(insert)) return undefined;
  return async (path) => {
    const sql = `DESCRIBE file(${path}, ${quoteString(format)}) SETTINGS schema_inference_use_cache_for_file = 0,
      input_format_max_rows_to_read_for_schema_inference = ${sampledRows},
      input_format_max_bytes_to_read_for_schema_inference = ${headBytes}`;
    // What cannot be described is left to the insert, whose errors are better.
    const described = await process.rows(sql, { signal }).catch(() => []);
    refuseStrangeNames(
      described.map(([name = '']) => name),
      insert,
    );
  };
}

/** A client that sets this itself, either way, has said what it wants. */
const takesAnyNames = ({ settings }: DataInsert) => findSetting(settings, 'input_format_skip_unknown_fields');

export function refuseStrangeNames(names: readonly string[], insert: DataInsert): void {
  const { columns } = insert;
  if (names.every((name) => columns.includes(name)) || takesAnyNames(insert)) return;
  const remedy = '. To load it anyway, set input_format_skip_unknown_fields = 1';
  refuseMisspelling(names, columns, remedy);
  if (names.some(matcherOf(columns))) return;
  throw refuse(`The data (${names.slice(0, 10).join(', ')}) has none of the columns (${columns.join(', ')})${remedy}`);
}

const refuse = (message: string) => new QueryError('INCORRECT_DATA', fromByteString(`${message} (at row 1)`));

/** A field `n` can fill the columns `n.a` and `n.b` of a Nested. */
export function matcherOf(columns: readonly string[]): (name: string) => boolean {
  const known = new Set(columns.flatMap((column) => [column, column.split('.')[0]]).map((name) => name?.toLowerCase()));
  return (name) => known.has(name.toLowerCase());
}

function refuseMisspelling(names: readonly string[], columns: readonly string[], remedy = ''): void {
  const isKnown = matcherOf(columns);
  const given = new Set(names.map((name) => name.toLowerCase()));
  const missing = new Map(
    columns.filter((column) => !given.has(column.toLowerCase())).map((column) => [loosely(column), column]),
  );
  for (const name of names.filter((candidate) => !isKnown(candidate))) {
    const meant = missing.get(loosely(name));
    if (meant !== undefined && loosely(name) !== '')
      throw refuse(`The data has '${name}' where the table has the column '${meant}'${remedy}`);
  }
}

export function checkHeader(line: string, separator: string, isCsv: boolean, columns: readonly string[]): void {
  const isKnown = matcherOf(columns);
  const names = namesIn(line, separator, isCsv);
  refuseMisspelling(names, columns);
  if (names.some(isKnown)) return;

  for (const [other, name] of Object.entries(separatorNames)) {
    if (other === separator || !namesIn(line, other, true).some(isKnown)) continue;
    const remedy =
      other === '\t' ? 'Use FORMAT TSVWithNames' : `Use FORMAT CSVWithNames and set format_csv_delimiter = '${other}'`;
    throw refuse(`The header's separator is '${other}': its names are separated by ${name}. ${remedy}`);
  }
  const remedy = `set input_format_${isCsv ? 'csv' : 'tsv'}_skip_first_lines to skip a title, or input_format_with_names_use_header = 0 to go by position`;
  throw refuse(
    `The header '${line.slice(0, 100)}' names none of the columns (${columns.join(', ')}). Correct it, ${remedy}`,
  );
}
