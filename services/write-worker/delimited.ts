/** CSV and TSV: what the kernel would misread in silence, or refuse without saying where. */
import { type Bytes, peek, prepend, QueryError } from '#common';
import { type DataInsert, findSetting, isOn } from '#planner';
import { boolLiteral, type Setting } from '#sql';
import { checkHeader, headBytes, matcherOf, namesIn } from './check-names.ts';

const quote = '"'.charCodeAt(0);
const newline = Buffer.from('\n');
const carriedBytesMax = 1024;

/** Returns the data to load, and settings that the client's own may override. Other formats pass as they are. */
export async function prepareDelimited(
  given: Bytes,
  format: string,
  { columns, settings }: DataInsert,
): Promise<{ data: Bytes; defaults: Setting[] }> {
  if (!/^(CSV|TSV|TabSeparated)/.test(format)) return { data: given, defaults: [] };
  const isCsv = format.startsWith('CSV');
  const prefix = `input_format_${isCsv ? 'csv' : 'tsv'}`;
  const separator = isCsv ? (findSetting(settings, 'format_csv_delimiter') ?? ',') : '\t';
  const { head, rest } = await peek(given, headBytes);
  const skipped = Number(findSetting(settings, `${prefix}_skip_first_lines`) ?? 0);
  const text = head.toString('latin1').replace(/^\xef\xbb\xbf/, '');
  const line = text.split(isCsv ? /\r\n?|\n/ : /\r?\n/, skipped + 1)[skipped];
  const usesHeader = format.includes('WithNames') && isOn(settings, 'input_format_with_names_use_header', true);
  if (usesHeader && text !== '' && line !== undefined) checkHeader(line, separator, isCsv, columns);

  // The kernel would take such data for one long header, and load no row.
  const endsLinesWithCr = /\r[^\n]/.test(text) && !text.trimEnd().includes('\n');
  if (endsLinesWithCr && !isCsv && usesHeader) {
    throw new QueryError(
      'INCORRECT_DATA',
      'The lines end with a carriage return alone, and TSV needs a line feed (at row 1)',
    );
  }

  const defaults = [
    { name: 'input_format_csv_allow_cr_end_of_line', value: boolLiteral(endsLinesWithCr) },
    // With one column, an empty line is a row.
    { name: `${prefix}_skip_trailing_empty_lines`, value: boolLiteral(columns.length > 1) },
    // Looking for a header costs the kernel its account of a bad first row.
    {
      name: `${prefix}_detect_header`,
      value: boolLiteral(namesIn(line ?? '', separator, isCsv).some(matcherOf(columns))),
    },
  ];
  const data = withFinalNewline(prepend(head, rest));
  const hasPlainQuotes =
    isOn(settings, 'format_csv_allow_double_quotes', true) && !isOn(settings, 'format_csv_allow_single_quotes', false);
  return { data: isCsv && hasPlainQuotes ? checkQuotesClose(data, separator) : data, defaults };
}

/** The kernel can describe a bad last row only if something follows it. */
async function* withFinalNewline(data: Bytes): Bytes {
  let last: number | undefined;
  for await (const chunk of data) {
    last = chunk.at(-1) ?? last;
    yield chunk;
  }
  if (last !== undefined && !'\n\r\\'.includes(String.fromCharCode(last))) yield newline;
}

/**
 * The kernel lets a quote that never closes swallow the rest of the data. Only the last unpaired quote can tell, so
 * each chunk is searched from its end. One that starts a field and cannot end one has been left open.
 */
export async function* checkQuotesClose(data: Bytes, separator: string): Bytes {
  const isAmong = (chars: string, byte = 0) => chars.includes(String.fromCharCode(byte));
  let unclosed: string | undefined;
  let carried: Uint8Array = newline;
  for await (const chunk of data) {
    const isSelfContained = carried.length === 1 && carried[0] !== quote && chunk.length > 0 && chunk[0] !== quote;
    const bytes = isSelfContained
      ? Buffer.from(chunk.buffer, chunk.byteOffset, chunk.length)
      : Buffer.concat([carried, chunk]);
    // Quotes at the very end wait for the byte after them.
    const last = bytes.findLastIndex((byte) => byte !== quote);
    carried = bytes.subarray(Math.max(last, bytes.length - carriedBytesMax));
    for (let end = last > 0 ? bytes.lastIndexOf(quote, last) : -1; end > 0; ) {
      let before = end;
      while (bytes[before] === quote) before--;
      if ((end - before) % 2 === 1) {
        const isOpen = isAmong(`${separator}\n`, bytes[before]) && !isAmong(`${separator}\n\r\t `, bytes[end + 1]);
        unclosed = isOpen ? bytes.toString('utf8', end, end + 40).split('\n')[0] : undefined;
        break;
      }
      end = before > 0 ? bytes.lastIndexOf(quote, before) : -1;
    }
    yield chunk;
  }
  if (unclosed !== undefined) {
    throw new QueryError('INCORRECT_DATA', `The data ends inside the quoted value that starts with ${unclosed}`);
  }
}
