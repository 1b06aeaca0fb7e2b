/**
 * The common text formats, byte for byte as the kernel writes them. A trip to the kernel costs more than many whole
 * queries, so small results of plain types are written here.
 */
import { isUtf8 } from 'node:buffer';
import { memoize } from '#common';
import { type Scalar, scalarType } from '#kernel';
import type { ReadStatistics, ResultColumn } from '#planner';
import type { Records } from '../compile/operator.ts';
import type { Reader } from '../compile/ordinals.ts';
import { type CellWriter, cellWriter, csv, json, type Syntax, tsv } from './cells.ts';

export interface TextResult {
  readonly records: Records;
  readonly columns: readonly Reader<Scalar>[];
  readonly beforeLimit?: number;
  readonly statistics: ReadStatistics;
  readonly elapsedSeconds: number;
}

/** All of a format's text but its values. */
interface Frame {
  readonly head: string;
  /** For each column. */
  readonly beforeCell: readonly string[];
  readonly afterRow: string;
  readonly betweenRows: string;
  tail?(result: TextResult): string;
}

type Layout = (header: readonly ResultColumn[]) => Frame;

function lines(syntax: Syntax, headerLines: number, separator: string, open = '', close = ''): Layout {
  return (header) => {
    const headers = [header.map(({ name }) => syntax.quote(name)), header.map(({ type }) => syntax.quote(type))];
    const line = (cells: readonly string[]) => `${open}${cells.join(separator)}${close}\n`;
    return {
      head: headers.slice(0, headerLines).map(line).join(''),
      beforeCell: header.map((_, index) => (index === 0 ? open : separator)),
      afterRow: `${close}\n`,
      betweenRows: '',
    };
  };
}

const jsonEachRow: Layout = (header) => ({
  head: '',
  beforeCell: header.map(({ name }, index) => `${index === 0 ? '{' : ','}${json.quote(name)}:`),
  afterRow: '}\n',
  betweenRows: '',
});

function jsonTail({ records, beforeLimit, statistics, elapsedSeconds }: TextResult): string {
  const limited = beforeLimit === undefined ? '' : `\t"rows_before_limit_at_least": ${beforeLimit},\n\n`;
  const read = `"rows_read": ${statistics.rowsRead},\n\t\t"bytes_read": ${statistics.bytesRead}`;
  const figures = `"statistics":\n\t{\n\t\t"elapsed": ${elapsedSeconds.toFixed(9)},\n\t\t${read}\n\t}`;
  return `\n\t],\n\n\t"rows": ${records.length},\n\n${limited}\t${figures}\n}\n`;
}

function jsonDocument(compact: boolean): Layout {
  const [open, separator, close] = ['\t\t{\n\t\t\t', ',\n\t\t\t', '\n\t\t}'];
  return (header) => {
    const meta = header.map(
      ({ name, type }) => `${open}"name": ${json.quote(name)}${separator}"type": ${json.quote(type)}${close}`,
    );
    return {
      head: `{\n\t"meta":\n\t[\n${meta.join(',\n')}\n\t],\n\n\t"data":\n\t[\n`,
      beforeCell: header.map(({ name }, index) => {
        if (compact) return index === 0 ? '\t\t[' : ', ';
        return `${index === 0 ? open : separator}${json.quote(name)}: `;
      }),
      afterRow: compact ? ']' : close,
      betweenRows: ',\n',
      tail: jsonTail,
    };
  };
}

const formats = new Map<string, { syntax: Syntax; layout: Layout; validatesUtf8?: true }>([
  ['JSON', { syntax: json, layout: jsonDocument(false), validatesUtf8: true }],
  ['JSONCompact', { syntax: json, layout: jsonDocument(true), validatesUtf8: true }],
  ...['JSONEachRow', 'JSONLines', 'NDJSON'].map((name) => [name, { syntax: json, layout: jsonEachRow }] as const),
  ...['', 'WithNames', 'WithNamesAndTypes'].flatMap((suffix, headerLines) => {
    const tabs = { syntax: tsv, layout: lines(tsv, headerLines, '\t') };
    return [
      [`TabSeparated${suffix}`, tabs],
      [`TSV${suffix}`, tabs],
      [`CSV${suffix}`, { syntax: csv, layout: lines(csv, headerLines, ',') }],
      [`JSONCompactEachRow${suffix}`, { syntax: json, layout: lines(json, headerLines, ', ', '[', ']') }],
    ] as const;
  }),
]);

/** It may still leave a result to the kernel. */
type TextWriter = (result: TextResult) => Buffer | undefined;

function buildWriter(format: string, header: readonly ResultColumn[], quotesWideIntegers: boolean): TextWriter {
  const { syntax, layout, validatesUtf8 } = formats.get(format) ?? {};
  const writers = header.flatMap(({ type }) => {
    const scalar = scalarType(type);
    return (scalar && syntax && cellWriter(scalar, syntax, quotesWideIntegers)) ?? [];
  });
  if (!syntax || !layout || writers.length < header.length) return () => undefined;
  const { head, beforeCell, afterRow, betweenRows, tail } = layout(header);
  return (result) => {
    const { records, columns } = result;
    let text = head;
    for (let row = 0; row < records.length; row++) {
      if (row > 0) text += betweenRows;
      for (let index = 0; index < writers.length; index++) {
        const value = (columns[index] as Reader<Scalar>)(records[row] as number);
        text += beforeCell[index] + (value === null ? syntax.null : (writers[index] as CellWriter)(value));
      }
      text += afterRow;
    }
    const bytes = Buffer.from(tail ? text + tail(result) : text, 'latin1');
    return validatesUtf8 && !isUtf8(bytes) ? undefined : bytes;
  };
}

const writersByHeader = new WeakMap<readonly ResultColumn[], Map<string, TextWriter>>();

export function textWriter(format: string, header: readonly ResultColumn[], quotesWideIntegers: boolean): TextWriter {
  const writers = memoize(writersByHeader, header, () => new Map());
  const key = quotesWideIntegers ? `${format} quoted` : format;
  return memoize(writers, key, () => buildWriter(format, header, quotesWideIntegers));
}
