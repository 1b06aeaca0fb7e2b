/**
 * The kernel evaluates expressions in VALUES, so the allow lists must see them. Literals stream through as they are;
 * any other value is parsed, checked and printed again.
 */
import { type Bytes, QueryError } from '#common';
import type { Vocabulary } from '#kernel';
import { checkStandalone } from '#planner';
import { fromByteString, parseExpression, printExpr } from '#sql';

/** A quoted string, a comment, or one character. Unclosed ones run to the end of the text. */
const token =
  /'[^'\\]*(?:\\.?[^'\\]*)*'?|"[^"\\]*(?:\\.?[^"\\]*)*"?|`[^`]*`?|--[^\n]*|\/\*.*?(?:\*\/|$)|[^'"`()[\]{},/;-]+|./sy;

/** Text from which no name, comment or call can be made. */
const literalText = String.raw`[\s\d.,+[\]{}:]|-(?!-)|'[^'\\]*(?:\\.[^'\\]*)*'|\b(?:null|true|false|nan|inf|default)\b|(?<=[\d.])e(?=[-+\d])`;
const literalValue = new RegExp(`^(?:${literalText}|[()])*$`, 'is');
const literalRow = new RegExp(String.raw`[\s,]*\((?:${literalText})*\)`, 'isy');

const rowBytesMax = 128 << 20;

class Rows {
  readonly #columns: readonly string[];
  readonly #vocabulary: Vocabulary;
  #count = 0;
  #ended = false;

  constructor(columns: readonly string[], vocabulary: Vocabulary) {
    this.#columns = columns;
    this.#vocabulary = vocabulary;
  }

  /** Checks the complete rows that `text` starts with. Returns them, and where the rest begins. */
  check(text: string, isLast: boolean): { checked: string; end: number } {
    let checked = '';
    let end = 0;
    for (;;) {
      const start = end;
      for (literalRow.lastIndex = end; !this.#ended && literalRow.test(text); this.#count++) end = literalRow.lastIndex;
      checked += text.slice(start, end);
      const row = this.#row(text, end, isLast);
      if (!row) return { checked: checked.replace(/^[\s,]+/, ' '), end };
      checked += ` (${row.values.map((value, index) => this.#value(value, index)).join(',')})`;
      end = row.end;
      this.#count++;
    }
  }

  #row(text: string, start: number, isLast: boolean): { values: string[]; end: number } | undefined {
    const values: string[] = [];
    let value = '';
    let depth = 0;
    token.lastIndex = start;
    for (let match = token.exec(text); match; match = token.exec(text)) {
      const [piece] = match;
      if (/^(--|\/\*)/.test(piece)) {
        value += ' ';
      } else if (depth === 0) {
        // It may be the first half of a comment's opening.
        if (!isLast && token.lastIndex === text.length) break;
        this.#ended ||= piece === ';';
        if (piece === '(' && !this.#ended) depth = 1;
        else if (!/^[\s,;]*$/.test(piece)) throw this.#error(`Expected '(' and found '${piece.trim().slice(0, 40)}'`);
      } else if (depth === 1 && (piece === ',' || piece === ')')) {
        values.push(value);
        value = '';
        if (piece === ')') return { values, end: token.lastIndex };
      } else {
        depth = Math.max(1, depth + Number('([{'.includes(piece)) - Number(')]}'.includes(piece)));
        value += piece;
      }
    }
    if (depth > 0 && isLast) throw this.#error('The data ends inside a row', values.length);
    return undefined;
  }

  #value(text: string, column: number): string {
    if (literalValue.test(text)) return text;
    try {
      return printExpr(checkStandalone(parseExpression(text), this.#vocabulary));
    } catch (error) {
      if (!(error instanceof QueryError)) throw error;
      throw new QueryError({ code: error.code, name: error.codeName }, `${error.message}${this.#place(column)}`);
    }
  }

  #error(message: string, column?: number): QueryError {
    return new QueryError('SYNTAX_ERROR', `${fromByteString(message)}${this.#place(column)}`);
  }

  #place(column: number | undefined): string {
    const name = column === undefined ? undefined : this.#columns[column];
    return ` (at row ${this.#count + 1}${name === undefined ? '' : `, column ${fromByteString(name)}`})`;
  }
}

export async function* checkValues(data: Bytes, columns: readonly string[], vocabulary: Vocabulary): Bytes {
  const rows = new Rows(columns, vocabulary);
  let pending = '';
  // An unfinished row is read again only once it has doubled, which keeps the work linear.
  let retryLength = 0;
  for await (const chunk of data) {
    pending += Buffer.from(chunk.buffer, chunk.byteOffset, chunk.length).toString('latin1');
    if (pending.length < retryLength) continue;
    const { checked, end } = rows.check(pending, false);
    pending = pending.slice(end);
    if (pending.length > rowBytesMax)
      throw new QueryError('INCORRECT_DATA', `A row of VALUES is longer than ${rowBytesMax} bytes`);
    retryLength = 2 * pending.length;
    yield Buffer.from(checked, 'latin1');
  }
  yield Buffer.from(rows.check(pending, true).checked, 'latin1');
}
