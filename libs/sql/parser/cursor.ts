import { present, QueryError } from '#common';
import type { Expr, Query } from '../ast.ts';
import { fromByteString } from '../bytes.ts';
import { limits, tooDeep } from '../limits.ts';
import { nextToken, type Source, type Token } from './lexer.ts';

/** A node under construction. */
export type Draft<T> = { -readonly [K in keyof T]: T[K] };

/** Thrown by `fail`. One shared object, so that a failed attempt costs no stack trace. */
const mismatch = new Error('The text does not match the grammar');

/** Words that cannot be an alias without AS, because they may follow an expression or a table. */
const clauseWords = new Set(
  `ALL ANTI ANY ARRAY ASOF BETWEEN CROSS ELSE EXCEPT FINAL FORMAT FROM FULL GLOBAL GROUP HAVING ILIKE INNER INTERSECT
   INTO JOIN LEFT LIKE LIMIT NATURAL NOT OFFSET ON ONLY ORDER PARALLEL PASTE PREWHERE QUALIFY RIGHT SAMPLE SELECT SEMI
   SETTINGS STREAM UNION USING WHERE WINDOW WITH`.split(/\s+/),
);

export function isName(token: Token): boolean {
  return token.kind === 'word' || (token.kind === 'quoted' && token.value !== '');
}

export function notImplemented(what: string): never {
  throw new QueryError('NOT_IMPLEMENTED', `${what} is not supported`);
}

export function queryTooLong(): QueryError {
  return new QueryError('SYNTAX_ERROR', `Syntax error: Max query size exceeded (${limits.queryBytesMax} bytes)`);
}

/** A position among the tokens of one text, which are read only as far as the grammar looks. */
export class Cursor {
  /** The text, cut just past the size limit. */
  readonly text: string;
  token: Token;
  readonly #source: Source;
  readonly #tokens: Token[];
  #index = 0;
  #depth = 0;
  #rereadTokens = 0;
  #failedAt = -1;
  #expected = new Set<string>();
  readonly #parameters: ReadonlyMap<string, string> | undefined;

  constructor(text: string, parameters?: ReadonlyMap<string, string>) {
    this.text = text.slice(0, limits.queryBytesMax + 1);
    this.#source = { text: this.text };
    this.token = nextToken(this.#source, undefined);
    this.#tokens = [this.token];
    this.#parameters = parameters;
  }

  /** Runs a whole parse. A mismatch is reported at the furthest token that any attempt reached. */
  run<T>(rule: (cursor: this) => T): T {
    try {
      return rule(this);
    } catch (error) {
      // The depth limit leaves stack to spare, unless the caller is itself deep in a walk.
      if (error instanceof RangeError) throw tooDeep();
      throw error === mismatch ? this.#syntaxError() : error;
    }
  }

  peek(ahead: number): Token {
    const tokens = this.#tokens;
    while (tokens.length <= this.#index + ahead) tokens.push(nextToken(this.#source, tokens[tokens.length - 1]));
    return tokens[this.#index + ahead] as Token;
  }

  advance(count = 1): Token {
    const passed = this.token;
    this.token = this.peek(count);
    this.#index += count;
    return passed;
  }

  at(first: string, second?: string, third?: string): boolean {
    if (this.token.key !== first) return false;
    return second === undefined || (this.peek(1).key === second && (third === undefined || this.peek(2).key === third));
  }

  atEnd(): boolean {
    return this.token.kind === 'end' || this.token.key === ';';
  }

  accept(first: string, second?: string, third?: string): boolean {
    if (!this.at(first, second, third)) return false;
    this.advance(third ? 3 : second ? 2 : 1);
    return true;
  }

  acceptOneOf<const K extends string>(keys: readonly K[]): K | undefined {
    return (keys as readonly string[]).includes(this.token.key) ? (this.advance().key as K) : undefined;
  }

  expect(key: string): void {
    if (!this.accept(key)) this.fail(/^\w/.test(key) ? key : `'${key}'`);
  }

  expectOneOf<const K extends string>(keys: readonly K[]): K {
    return this.acceptOneOf(keys) ?? this.fail(keys.join(', '));
  }

  expectEnd(): void {
    if (this.token.kind !== 'end') this.fail('end of query');
  }

  string(): string {
    return this.token.kind === 'string' ? this.advance().value : this.fail('string literal');
  }

  atNameParameter(ahead = 0): boolean {
    return this.peek(ahead).key === '{' && this.peek(ahead + 3).value === 'Identifier';
  }

  /** A bare or quoted name. The tree has no room for a parameter here, so `{name:Identifier}` is replaced at once. */
  name(): string {
    if (isName(this.token)) return this.advance().value;
    if (!this.atNameParameter()) this.fail('identifier');
    const value = this.parameterValue(() => this.advance());
    if (value) return value;
    throw new QueryError('BAD_QUERY_PARAMETER', 'A parameter of the type Identifier cannot be empty');
  }

  /** Reads `{name:Type}`, and returns the text that the client gave for it. */
  parameterValue(skipType: () => unknown): string {
    this.expect('{');
    const name = this.advance().value;
    this.expect(':');
    skipType();
    this.expect('}');
    const value = this.#parameters?.get(name);
    if (value !== undefined) return value;
    throw new QueryError('UNKNOWN_QUERY_PARAMETER', `Substitution \`${fromByteString(name)}\` is not set`);
  }

  /** `AS name`, or where `implicit` just the name. */
  alias(implicit: boolean): string | undefined {
    if (this.accept('AS')) return this.name();
    if (!implicit || !isName(this.token) || clauseWords.has(this.token.key)) return undefined;
    return this.at('COMMENT') && this.peek(1).kind === 'string' ? undefined : this.name();
  }

  /** One or more items with commas between. */
  list<T>(item: (cursor: this) => T): T[] {
    const items = [item(this)];
    while (this.accept(',')) items.push(item(this));
    return items;
  }

  /** `(a, b)`, with one item or more. */
  parenthesizedList<T>(item: (cursor: this) => T): T[] {
    this.expect('(');
    const items = this.list(item);
    this.expect(')');
    return items;
  }

  /** Tries a rule, and steps back if it fails or returns nothing. Once the budget is spent, a failure is final. */
  attempt<T>(rule: (cursor: this) => T | undefined): T | undefined {
    const index = this.#index;
    const depth = this.#depth;
    try {
      const result = rule(this);
      if (result !== undefined) return result;
    } catch (error) {
      if (error !== mismatch) throw error;
      // Unwinding costs about as much as reading this many tokens.
      this.#rereadTokens += 8;
    }
    this.#rereadTokens += this.#index - index;
    if (this.#rereadTokens > limits.rereadTokensMax) this.fail('fewer keywords used as names');
    this.#index = index;
    this.#depth = depth;
    this.token = this.peek(0);
    return undefined;
  }

  /** Every cycle of rules passes through `enter`, which bounds the parser's own stack. */
  enter(): void {
    if (++this.#depth > limits.treeDepthMax) throw tooDeep();
  }

  leave(): void {
    this.#depth--;
  }

  fail(expected: string): never {
    if (this.#index > this.#failedAt) {
      this.#failedAt = this.#index;
      this.#expected = new Set();
    }
    if (this.#index === this.#failedAt) this.#expected.add(expected);
    throw mismatch;
  }

  #syntaxError(): QueryError {
    const { kind, value, start, end } = present(this.#tokens[this.#failedAt]);
    if (end > limits.queryBytesMax) return queryTooLong();
    const excerpt = (until: number) => fromByteString(this.text.slice(start, until));
    const lines = this.text.slice(0, start).split('\n');
    const place = `(line ${lines.length}, col ${present(lines.at(-1)).length + 1})`;
    const found = kind === 'end' ? 'end of query' : excerpt(Math.min(end, start + 40));
    const expected = kind === 'error' ? value : [...this.#expected].join(', ');
    return new QueryError(
      'SYNTAX_ERROR',
      `Syntax error: failed at position ${start + 1} (${found}) ${place}: ${excerpt(start + 160)}. ` +
        `Expected ${expected.includes(', ') ? 'one of: ' : ''}${expected}`,
    );
  }
}

/** Expressions and queries hold each other. Rules reach them through these methods, so the files form no cycle. */
export abstract class Parser extends Cursor {
  /** Names seen so far that a generated lambda's parameter could capture. */
  readonly takenNames = new Set<string>();
  generatedNameIndex = 0;
  /** By the position of an opening bracket, how many tokens of constants it starts. */
  readonly constantLengths = new Map<number, number>();

  abstract expression(): Expr;
  /** An expression with an optional alias. */
  abstract aliased(implicit?: boolean): Expr;
  /** What stands between a subquery's parentheses, or the rest of a chain that starts with `first`. */
  abstract subquery(first?: Query): Query;
}
