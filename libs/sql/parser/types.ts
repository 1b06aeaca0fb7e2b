/** Data types and index types. Each is read and at once spelled out again, since the tree keeps them as text. */
import type { Expr } from '../ast.ts';
import { isPlainWord, quoteAsKernel, quoteIdentifier, quoteString } from '../quote.ts';
import { type Cursor, isName, notImplemented } from './cursor.ts';
import { parseConstant } from './literals.ts';

/** `sql` is printable ASCII. `kernel` is what ClickHouse puts in CAST's string, which shows in column names. */
export type Spelling = 'sql' | 'kernel';

/** As a column's type, these would start a clause, and could smuggle in an expression. */
const columnWords = new Set(
  'ALIAS AUTO_INCREMENT CODEC COLLATE COMMENT DEFAULT EPHEMERAL MATERIALIZED NOT NULL PRIMARY SETTINGS STATISTICS TTL'.split(
    ' ',
  ),
);

/** Element names that ClickHouse quotes although they are plain words. */
const quotedWords = new Set('ALL DISTINCT FROM NULL SELECT TABLE VALUES'.split(' '));

const literalWords = new Set(['NULL', 'TRUE', 'FALSE', 'INF', 'INFINITY', 'NAN']);
const characterSuffixes = [['LARGE', 'OBJECT'], ['VARYING']] as const;

/** The SQL standard's names of several words, by their first word. Longer endings come first. */
const suffixes = new Map<string, readonly (readonly [string, string?, string?])[]>([
  ['DOUBLE', [['PRECISION']]],
  ['BINARY', characterSuffixes],
  ['CHAR', characterSuffixes],
  ['CHARACTER', characterSuffixes],
  ['NCHAR', characterSuffixes],
  [
    'NATIONAL',
    [['CHARACTER', 'LARGE', 'OBJECT'], ['CHARACTER', 'VARYING'], ['CHAR', 'VARYING'], ['CHARACTER'], ['CHAR']],
  ],
]);

export function atType(c: Cursor): boolean {
  return isName(c.token) && isPlainWord(c.token.value) && !columnWords.has(c.token.value.toUpperCase());
}

export function parseType(c: Cursor, spelling: Spelling): string {
  if (!atType(c)) c.fail('data type');
  const name = parseTypeName(c);
  if (!c.accept('(')) return name;
  c.enter();
  const args: string[] = [];
  while (!c.at(')')) {
    args.push(name.toUpperCase() === 'JSON' ? parseJsonArgument(c, spelling) : parseArgument(c, name, spelling));
    if (!c.accept(',')) break;
  }
  c.expect(')');
  c.leave();
  return args.length === 0 ? name : `${name}(${args.join(', ')})`;
}

function parseTypeName(c: Cursor): string {
  const name = c.name();
  const upper = name.toUpperCase();
  if (upper.includes('INT')) {
    // MySQL's display width means nothing to ClickHouse.
    if (c.at('(') && c.peek(1).kind === 'number' && c.peek(2).key === ')') c.advance(3);
    else c.accept('(', ')');
    const sign = c.acceptOneOf(['SIGNED', 'UNSIGNED']);
    return sign ? `${upper} ${sign}` : name;
  }
  const suffix = suffixes.get(upper)?.find((words) => c.accept(...words));
  return suffix ? `${upper} ${suffix.join(' ')}` : name;
}

function parseArgument(c: Cursor, owner: string, spelling: Spelling): string {
  if ((owner === 'Tuple' || owner === 'Nested') && isName(c.token) && isName(c.peek(1))) {
    return `${spellName(c.name(), spelling)} ${parseType(c, spelling)}`;
  }
  if (isName(c.token) && !literalWords.has(c.token.key) && c.peek(1).key !== '=') return parseType(c, spelling);
  return parseOption(c, spelling);
}

/** `1`, `'a' = 1` or `max_types = 1`. */
function parseOption(c: Cursor, spelling: Spelling): string {
  const named = isName(c.token) && c.peek(1).key === '=';
  const left = named ? spellName(c.name(), spelling) : spellConstant(parseConstant(c), spelling);
  return c.accept('=') ? `${left} = ${spellConstant(parseConstant(c), spelling)}` : left;
}

function parseJsonArgument(c: Cursor, spelling: Spelling): string {
  if (c.peek(1).key === '=') return parseOption(c, spelling);
  if (c.accept('SKIP', 'REGEXP')) return `SKIP REGEXP ${spellString(c.string(), spelling)}`;
  const skip = c.accept('SKIP');
  const path = [c.name()];
  while (c.accept('.')) path.push(c.name());
  const spellPart = (part: string) =>
    /^(?:skip|regexp)$/i.test(part) ? quoteIdentifier(part) : spellName(part, spelling);
  return skip ? `SKIP ${path.map(spellPart).join('.')}` : `${spellPart(path.join('.'))} ${parseType(c, spelling)}`;
}

/** Arguments are constants. An expression here would be hidden from the checks on the tree. */
export function parseIndexType(c: Cursor): string {
  const name = spellName(c.name(), 'sql');
  if (!c.accept('(')) return name;
  const args = c.at(')') ? [] : c.list(parseIndexArgument);
  c.expect(')');
  return `${name}(${args.join(', ')})`;
}

const tokenizers = new Set(['array', 'asciiCJK', 'ngrams', 'sparseGrams', 'splitByNonAlpha', 'splitByString']);

/** The index's type is kept as text, where no check on the tree would see a call. So only these may be called. */
const textFunctions = new Set(
  `lower lowerUTF8 upper upperUTF8 caseFoldUTF8 removeDiacriticsUTF8 normalizeUTF8NFC normalizeUTF8NFD normalizeUTF8NFKC
   normalizeUTF8NFKD extractTextFromHTML decodeURLComponent concat replaceAll replaceRegexpAll substring substringIndex
   trimBoth toString`.split(/\s+/),
);

function parsePreprocessor(c: Cursor): string {
  if (!isName(c.token)) return spellConstant(parseConstant(c), 'sql');
  const name = c.name();
  if (!c.at('(')) return quoteIdentifier(name);
  if (!textFunctions.has(name)) notImplemented(`The function ${name} in the preprocessor of an index`);
  c.enter();
  const args = c.parenthesizedList(() => parsePreprocessor(c));
  c.leave();
  return `${name}(${args.join(', ')})`;
}

function parseIndexArgument(c: Cursor): string {
  if (c.accept('PREPROCESSOR', '=')) return `preprocessor = ${parsePreprocessor(c)}`;
  if (c.peek(1).key !== '=' || !isName(c.peek(2)) || literalWords.has(c.peek(2).key)) return parseOption(c, 'sql');
  if (c.token.value !== 'tokenizer' || !tokenizers.has(c.peek(2).value))
    notImplemented('An expression in an index type');
  c.advance(2);
  const name = c.name();
  if (!c.at('(') || c.accept('(', ')')) return `tokenizer = ${name}`;
  return `tokenizer = ${name}(${c.parenthesizedList(() => spellConstant(parseConstant(c), 'sql')).join(', ')})`;
}

function spellName(name: string, spelling: Spelling): string {
  if (isPlainWord(name) && !quotedWords.has(name.toUpperCase())) return name;
  return spelling === 'sql' ? quoteIdentifier(name) : quoteAsKernel(name, '`');
}

function spellString(bytes: string, spelling: Spelling): string {
  return spelling === 'sql' ? quoteString(bytes) : quoteAsKernel(bytes, "'");
}

function spellConstant(constant: Expr, spelling: Spelling): string {
  if (constant.kind === 'literal') {
    if (constant.type === 'null') return 'NULL';
    return constant.type === 'string' ? spellString(constant.value, spelling) : String(constant.value);
  }
  if (constant.kind !== 'call' || constant.name === 'map') notImplemented('A map in a type');
  const items = constant.args.map((item) => spellConstant(item, spelling)).join(', ');
  return constant.name === 'array' ? `[${items}]` : `(${items})`;
}
