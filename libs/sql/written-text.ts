/** Pieces of a stored definition as they are written there, which is how ClickHouse shows them. */
import type { Expr, Query } from './ast.ts';
import type { TableDefinition } from './ast-tables.ts';
import { Cursor, Parser } from './parser/cursor.ts';
import { parseDefinition } from './parser/definitions.ts';
import { parseAliased, parseExpression } from './parser/expressions.ts';
import { parseQuery, parseSubquery } from './parser/queries.ts';
import { isPlainWord, quoteAsKernel } from './quote.ts';

class RecordingParser extends Parser {
  readonly texts = new Map<Expr, string>();

  expression(): Expr {
    return this.#record(() => parseExpression(this));
  }

  aliased(implicit = false): Expr {
    return this.#record(() => parseAliased(this, implicit));
  }

  subquery(first?: Query): Query {
    return first ? parseQuery(this, first) : parseSubquery(this);
  }

  #record(rule: () => Expr): Expr {
    const { start } = this.token;
    const expr = rule();
    if (!this.texts.has(expr)) this.texts.set(expr, this.text.slice(start, this.token.start).trimEnd());
    return expr;
  }
}

export interface WrittenDefinition {
  readonly definition: TableDefinition;
  /** Of each whole expression, and each argument or element in one. */
  readonly texts: ReadonlyMap<Expr, string>;
}

export function parseWrittenDefinition(text: string): WrittenDefinition {
  const parser = new RecordingParser(text);
  return { definition: parser.run(parseDefinition), texts: parser.texts };
}

/** What follows the first `keyword` outside parentheses, without a closing COMMENT. Empty if there is none. */
export function textAfter(keyword: string, text: string): string {
  const c = new Cursor(text);
  let start = -1;
  for (let depth = 0; c.token.kind !== 'end' && c.token.kind !== 'error'; ) {
    if (c.at('COMMENT') && c.peek(1).kind === 'string' && c.peek(2).kind === 'end') break;
    const { key, end } = c.advance();
    depth += key === '(' ? 1 : key === ')' ? -1 : 0;
    if (start < 0 && depth === 0 && key === keyword) start = end;
  }
  return start < 0 ? '' : text.slice(start, c.token.start).trim();
}

const quotedWords = /^(all|distinct|from|null|select|some|table|top|values)$/i;

/** A name as ClickHouse shows it, with quotes only where it needs them. */
export function showName(name: string): string {
  return isPlainWord(name) && !quotedWords.test(name) ? name : quoteAsKernel(name, '`');
}
