/**
 * The common text formats, byte for byte as the kernel writes them. A trip to the kernel costs more than many whole
 * queries, so small results of plain types are written here.
 */
import { isUtf8 } from 'node:buffer';
import { type Scalar, type ScalarType, scalarType } from '#kernel';
import type { ReadStatistics, ResultColumn } from '#planner';

export interface TextResult {
  readonly header: readonly ResultColumn[];
  readonly rows: readonly (readonly Scalar[])[];
  readonly beforeLimit?: number;
  readonly statistics: ReadStatistics;
  readonly elapsedSeconds: number;
}

interface Syntax {
  readonly null: string;
  readonly isJson?: true;
  quote(text: string): string;
}

const escapes: Readonly<Record<string, string>> = {
  '\b': '\\b',
  '\f': '\\f',
  '\n': '\\n',
  '\r': '\\r',
  '\t': '\\t',
  '\0': '\\0',
};

const tsv: Syntax = {
  null: '\\N',
  quote: (text) => text.replace(/[\b\f\n\r\t\0'\\]/g, (char) => escapes[char] ?? `\\${char}`),
};
const csv: Syntax = { null: '\\N', quote: (text) => `"${text.replaceAll('"', '""')}"` };
const json: Syntax = {
  null: 'null',
  isJson: true,
  quote: (text) =>
    JSON.stringify(text).replace(/\\u00..|\\.|\/|\xe2\x80[\xa8\xa9]/g, (match) => {
      if (match[0] === '\\') return match.length > 2 ? `\\u${match.slice(2).toUpperCase()}` : match;
      return match === '/' ? '\\/' : match.endsWith('\xa8') ? '\\u2028' : '\\u2029';
    }),
};

function floatText(value: number): string {
  if (Number.isFinite(value)) return Object.is(value, -0) ? '-0' : String(value).replace('e+', 'e');
  return Number.isNaN(value) ? 'nan' : value > 0 ? 'inf' : '-inf';
}

const timeText = (seconds: number, length: number) =>
  new Date(1000 * seconds).toISOString().slice(0, length).replace('T', ' ');

function valueWriter(
  type: ScalarType,
  syntax: Syntax,
  quotesWideIntegers: boolean,
): ((value: Scalar) => string) | undefined {
  if (type.name === 'Bool') return (value) => String(Number(value) !== 0);
  if (type.family === 'integer')
    return syntax.isJson && quotesWideIntegers && type.storage.endsWith('64') ? (value) => `"${value}"` : String;
  if (type.name === 'Float64')
    return (value) => (syntax.isJson && !Number.isFinite(value) ? 'null' : floatText(value as number));
  if (type.name === 'String') return (value) => syntax.quote(value as string);
  if (type.name === 'Date') return (value) => syntax.quote(timeText(86_400 * Number(value), 10));
  if (type.family === 'dateTime' && type.storage === 'u32' && type.utc)
    return (value) => syntax.quote(timeText(Number(value), 19));
  return undefined;
}

type Layout = (cells: readonly (readonly string[])[], result: TextResult) => string;

function lines(syntax: Syntax, headerLines: number, join: (cells: readonly string[]) => string): Layout {
  return (cells, { header }) => {
    const headers = [header.map(({ name }) => syntax.quote(name)), header.map(({ type }) => syntax.quote(type))];
    return [...headers.slice(0, headerLines), ...cells].map((row) => `${join(row)}\n`).join('');
  };
}

const namesOf = ({ header }: TextResult) => header.map(({ name }) => json.quote(name));
const jsonArray = (cells: readonly string[]) => `[${cells.join(', ')}]`;

const jsonEachRow: Layout = (cells, result) => {
  const names = namesOf(result);
  return cells.map((row) => `{${row.map((cell, index) => `${names[index]}:${cell}`).join(',')}}\n`).join('');
};

function jsonDocument(compact: boolean): Layout {
  const object = (members: readonly string[]) => `\t\t{\n\t\t\t${members.join(',\n\t\t\t')}\n\t\t}`;
  return (cells, result) => {
    const { header, beforeLimit, statistics, elapsedSeconds } = result;
    const names = namesOf(result);
    const meta = header.map(({ type }, index) => object([`"name": ${names[index]}`, `"type": ${json.quote(type)}`]));
    const data = cells.map((row) =>
      compact ? `\t\t${jsonArray(row)}` : object(row.map((cell, index) => `${names[index]}: ${cell}`)),
    );
    const figures = [
      `"elapsed": ${elapsedSeconds.toFixed(9)}`,
      `"rows_read": ${statistics.rowsRead}`,
      `"bytes_read": ${statistics.bytesRead}`,
    ];
    const sections = [
      `"meta":\n\t[\n${meta.join(',\n')}\n\t]`,
      `"data":\n\t[\n${data.join(',\n')}\n\t]`,
      `"rows": ${cells.length}`,
      ...(beforeLimit === undefined ? [] : [`"rows_before_limit_at_least": ${beforeLimit}`]),
      `"statistics":\n\t{\n\t\t${figures.join(',\n\t\t')}\n\t}`,
    ];
    return `{\n\t${sections.join(',\n\n\t')}\n}\n`;
  };
}

const formats = new Map<string, { syntax: Syntax; layout: Layout; validatesUtf8?: true }>([
  ['JSON', { syntax: json, layout: jsonDocument(false), validatesUtf8: true }],
  ['JSONCompact', { syntax: json, layout: jsonDocument(true), validatesUtf8: true }],
  ...['JSONEachRow', 'JSONLines', 'NDJSON'].map((name) => [name, { syntax: json, layout: jsonEachRow }] as const),
  ...['', 'WithNames', 'WithNamesAndTypes'].flatMap((suffix, headerLines) => {
    const tabs = { syntax: tsv, layout: lines(tsv, headerLines, (cells) => cells.join('\t')) };
    return [
      [`TabSeparated${suffix}`, tabs],
      [`TSV${suffix}`, tabs],
      [`CSV${suffix}`, { syntax: csv, layout: lines(csv, headerLines, (cells) => cells.join(',')) }],
      [`JSONCompactEachRow${suffix}`, { syntax: json, layout: lines(json, headerLines, jsonArray) }],
    ] as const;
  }),
]);

/** Returns a writer, unless the format or a type is left to the kernel. The writer may still leave a result to it. */
export function textWriter(format: string, header: readonly ResultColumn[], quotesWideIntegers: boolean) {
  const { syntax, layout, validatesUtf8 } = formats.get(format) ?? {};
  if (!syntax || !layout) return undefined;
  const writers = header.flatMap(({ type }) => {
    const scalar = scalarType(type);
    return (scalar && valueWriter(scalar, syntax, quotesWideIntegers)) ?? [];
  });
  if (writers.length < header.length) return undefined;
  return (result: TextResult): Buffer | undefined => {
    const cells = result.rows.map((row) =>
      writers.map((write, index) => (row[index] === null ? syntax.null : write(row[index] as Scalar))),
    );
    const bytes = Buffer.from(layout(cells, result), 'latin1');
    return validatesUtf8 && !isUtf8(bytes) ? undefined : bytes;
  };
}
