/**
 * The kernel evaluates expressions in VALUES, so the allow lists must see them. Literals pass as they are; any other
 * value is parsed, checked and printed again.
 */
import { type Bytes, QueryError } from '#common';
import type { Vocabulary } from '#kernel';
import { checkStandalone } from '#planner';
import { fromByteString, parseExpression, printExpr } from '#sql';

/** Whole rows, checked. */
export interface Batch {
  text: string;
  /** Where each row ends in `text`. */
  readonly ends: number[];
  readonly rowsBefore: number;
  hasExpressions?: true;
}

interface Value {
  text: string;
  isLiteral: boolean;
}

/** A comment, a heredoc, a run of plain characters, or any one other. Unclosed ones run to the end of the text. */
const token = /(--|\/\/|#[ !])[^\n]*|(\/\*).*?(?:\*\/|$)|\$(\w*)\$.*?(?:\$\3\$|$)|[^'"`()[\]{},/;#$-]+|./sy;

/** Text from which no name, comment or call can be made. */
const literalWord = String.raw`\b(?:null|true|false|nan|inf|default)\b|(?<=[\d.])e(?=[-+\d]|$)`;
const literalWords = new RegExp(literalWord, 'gi');
const literalPunctuation = /^[\s\d.,+[\]{}():-]*$/;
/** Most rows match this. Its repeats are bounded, because each takes room on the matcher's stack. */
const literalRow = new RegExp(
  String.raw`[\s,]*\((?:[\s\d.,+[\]{}:]|-(?!-)|'[^'\\]*(?:\\.[^'\\]*){0,200}'|${literalWord}){0,5000}\)`,
  'isy',
);

const batchBytesMin = 32 << 20;
const rowBytesMax = 128 << 20;

export function placeInData(row: number, column?: string): string {
  return ` (at row ${row}${column === undefined ? '' : `, column ${fromByteString(column)}`})`;
}

function endOfQuoted(text: string, start: number): number {
  let at = start + 1;
  while (at < text.length && text[at] !== text[start]) at += text[at] === '\\' ? 2 : 1;
  return Math.min(at + 1, text.length);
}

type Scan =
  | { readonly kind: 'row'; readonly values: readonly Value[]; readonly end: number }
  | { readonly kind: 'blank' }
  | { readonly kind: 'unfinished'; readonly column: number }
  | { readonly kind: 'stray'; readonly text: string; readonly end: number };

/** Splits the row at `start` into values, and drops its comments. */
export function scanRow(text: string, start: number): Scan {
  const values: Value[] = [];
  let value: Value = { text: '', isLiteral: true };
  let depth = 0;
  let isClosed = false;
  for (let end = start; end < text.length; ) {
    token.lastIndex = end;
    const [opening = '', lineComment, blockComment] = token.exec(text) ?? [];
    const piece = /^['"`]/.test(opening) ? text.slice(end, endOfQuoted(text, end)) : opening;
    end += piece.length;
    if (lineComment || blockComment) {
      value.text += ' ';
    } else if (depth === 0) {
      isClosed ||= piece === ';';
      if (piece === '(' && !isClosed) depth = 1;
      else if (!/^[\s,;]*$/.test(piece)) return { kind: 'stray', text: piece.trim().slice(0, 40), end };
    } else if (depth === 1 && (piece === ',' || piece === ')')) {
      values.push(value);
      if (piece === ')') return { kind: 'row', values, end };
      value = { text: '', isLiteral: true };
    } else {
      depth = Math.max(1, depth + Number('([{'.includes(piece)) - Number(')]}'.includes(piece)));
      value.text += piece;
      value.isLiteral &&= opening === "'" || literalPunctuation.test(piece.replace(literalWords, ''));
    }
  }
  return depth === 0 ? { kind: 'blank' } : { kind: 'unfinished', column: values.length };
}

class Checker {
  readonly #columns: readonly string[];
  readonly #vocabulary: Vocabulary;
  batch: Batch = { text: '', ends: [], rowsBefore: 0 };

  constructor(columns: readonly string[], vocabulary: Vocabulary) {
    this.#columns = columns;
    this.#vocabulary = vocabulary;
  }

  takeBatch(): Batch {
    const { batch } = this;
    this.batch = { text: '', ends: [], rowsBefore: batch.rowsBefore + batch.ends.length };
    return batch;
  }

  /** Adds the complete rows that `text` starts with to the batch, and returns the rest. */
  check(text: string, isLast: boolean): string {
    const { batch } = this;
    for (let start = 0; ; ) {
      let end = start;
      for (literalRow.lastIndex = start; literalRow.test(text); end = literalRow.lastIndex) {
        batch.ends.push(batch.text.length + literalRow.lastIndex - start);
      }
      batch.text += text.slice(start, end);
      const scan = scanRow(text, end);
      // Stray text at the very end may be the first half of a comment's opening.
      if (scan.kind === 'stray' && (isLast || scan.end < text.length)) {
        throw new QueryError('SYNTAX_ERROR', `Expected '(' and found '${fromByteString(scan.text)}'${this.#place()}`);
      }
      if (scan.kind === 'unfinished' && isLast) {
        throw new QueryError('SYNTAX_ERROR', `The data ends inside a row${this.#place(scan.column)}`);
      }
      if (scan.kind !== 'row') return text.slice(end);
      batch.text += ` (${scan.values.map((value, column) => this.#printed(value, column)).join(',')})`;
      batch.ends.push(batch.text.length);
      start = scan.end;
    }
  }

  #printed({ text, isLiteral }: Value, column: number): string {
    if (isLiteral) return text;
    this.batch.hasExpressions = true;
    try {
      return printExpr(checkStandalone(parseExpression(text), this.#vocabulary));
    } catch (error) {
      if (!(error instanceof QueryError)) throw error;
      throw error.reworded(error.message + this.#place(column));
    }
  }

  #place(column = -1): string {
    return placeInData(this.batch.rowsBefore + this.batch.ends.length + 1, this.#columns[column]);
  }
}

export async function* checkValues(
  data: Bytes,
  columns: readonly string[],
  vocabulary: Vocabulary,
): AsyncGenerator<Batch> {
  const checker = new Checker(columns, vocabulary);
  let pending = '';
  // An unfinished row is read again only once it has doubled, which keeps the work linear.
  let retryLength = 0;
  for await (const chunk of data) {
    pending += Buffer.from(chunk.buffer, chunk.byteOffset, chunk.length).toString('latin1');
    if (pending.length < retryLength) continue;
    pending = checker.check(pending, false);
    if (pending.length > rowBytesMax)
      throw new QueryError('INCORRECT_DATA', `A row of VALUES is longer than ${rowBytesMax} bytes`);
    retryLength = 2 * pending.length;
    if (checker.batch.text.length >= batchBytesMin) yield checker.takeBatch();
  }
  checker.check(pending, true);
  if (checker.batch.ends.length > 0) yield checker.batch;
}
