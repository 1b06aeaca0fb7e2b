/**
 * The kernel skips a header's unknown names and fills the columns that it lacks with defaults. So a file with another
 * separator, or a title above its header, would load as rows of defaults without a word.
 */
import { type Bytes, peek, prepend, QueryError } from '#common';
import { type DataInsert, findSetting, isOn } from '#planner';
import { fromByteString } from '#sql';

const headerBytesMax = 1 << 16;
const separatorNames = { ',': 'commas', ';': 'semicolons', '\t': 'tabs', '|': 'bars' };

const loosely = (name: string) => name.toLowerCase().replace(/[^a-z\d\x80-\xff]/g, '');

function namesIn(line: string, separator: string, isCsv: boolean): string[] {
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

/** Returns the same bytes. */
export async function checkHeader(data: Bytes, format: string, { columns, settings }: DataInsert): Promise<Bytes> {
  const hasNames = /^(CSV|TSV|TabSeparated)(Raw)?WithNames/.test(format);
  if (!hasNames || !isOn(settings, 'input_format_with_names_use_header', true)) return data;
  const { head, rest } = await peek(data, headerBytesMax);
  const isCsv = format.startsWith('CSV');
  const skipped = Number(findSetting(settings, `input_format_${isCsv ? 'csv' : 'tsv'}_skip_first_lines`) ?? 0);
  const text = head.toString('latin1').replace(/^\xef\xbb\xbf/, '');
  const line = text.split(isCsv ? /\r\n?|\n/ : /\r?\n/, skipped + 1)[skipped];
  const separator = isCsv ? (findSetting(settings, 'format_csv_delimiter') ?? ',') : '\t';
  if (text !== '' && line !== undefined) checkNames(line, separator, isCsv, columns);
  return prepend(head, rest);
}

function checkNames(line: string, separator: string, isCsv: boolean, columns: readonly string[]): void {
  const known = new Set(columns.map((column) => column.toLowerCase()));
  const isKnown = (name: string) => known.has(name.toLowerCase());
  const names = namesIn(line, separator, isCsv);
  const refuse = (message: string) => new QueryError('INCORRECT_DATA', fromByteString(`${message} (at row 1)`));

  const given = new Set(names.map((name) => name.toLowerCase()));
  const missing = new Map(
    columns.filter((column) => !given.has(column.toLowerCase())).map((column) => [loosely(column), column]),
  );
  for (const name of names.filter((candidate) => !isKnown(candidate))) {
    const meant = missing.get(loosely(name));
    if (meant !== undefined && loosely(name) !== '')
      throw refuse(`The header has '${name}' where the table has the column '${meant}'`);
  }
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
