/** Cuts SQL into tokens, one at a time. It never throws: what follows an INSERT's header need not be SQL at all. */

export interface Token {
  readonly kind: 'word' | 'quoted' | 'string' | 'number' | 'symbol' | 'end' | 'error';
  /** What the grammar matches on: a word in upper case, or a symbol. Empty for the rest. */
  readonly key: string;
  /** The text, with quotes and escapes undone. For an error, what was expected. */
  readonly value: string;
  readonly start: number;
  readonly end: number;
}

const unicodeSpace =
  /\xc2[\x85\xa0]|\xe1\xa0\x8e|\xe2\x80[\x80-\x8d\xa8\xa9\xaf]|\xe2\x81[\x9f\xa0]|\xe3\x80\x80|\xef\xbb\xbf/y;
const longSymbol = /<=>|<=|>=|<>|!=|==|->|::|\|\||@@/y;
const shortSymbols = '()[]{},;.*/%+-=<>?:^@';
const heredocTag = /\$\w*\$/y;
const tupleIndex = /\d+(?:_\d+)*/y;
const hexNumber =
  /0x[\da-f]+(?:_[\da-f]+)*(?:\.(?:[\da-f]+(?:_[\da-f]+)*)?)?(?:p[+-]?\d+(?:_\d+)*)?|0b[01]+(?:_[01]+)*/iy;
const decimalNumber = /(?:\d+(?:_\d+)*(?:\.(?:\d+(?:_\d+)*)?)?|\.\d+(?:_\d+)*)(?:e[+-]?\d+(?:_\d+)*)?/iy;
const encodedString = /x'[\da-f]*'|b'[01]*'/iy;

const escapes: Readonly<Record<string, string>> = {
  '0': '\0',
  a: '\x07',
  b: '\b',
  e: '\x1b',
  f: '\f',
  n: '\n',
  r: '\r',
  t: '\t',
  v: '\v',
  N: '',
};

function token(kind: Token['kind'], key: string, value: string, start: number, end: number): Token {
  return { kind, key, value, start, end };
}

function isDigit(code: number): boolean {
  return code >= 48 && code <= 57;
}

/** Letters, digits, `_` and `$`. */
function isWordByte(code: number): boolean {
  return (code >= 97 && code <= 122) || (code >= 65 && code <= 90) || isDigit(code) || code === 95 || code === 36;
}

/** Where a sticky pattern's match at `start` ends, or 0. */
function matchEnd(pattern: RegExp, text: string, start: number): number {
  pattern.lastIndex = start;
  return pattern.test(text) ? pattern.lastIndex : 0;
}

export interface Source {
  readonly text: string;
  /** Where each `$tag$` last occurs. Searching anew for each tag that is never closed would take quadratic time. */
  lastTags?: ReadonlyMap<string, number>;
}

export function nextToken(source: Source, previous: Token | undefined): Token {
  const { text } = source;
  let at = previous?.end ?? 0;
  while (at < text.length) {
    const code = text.charCodeAt(at);
    if (code === 32 || (code >= 9 && code <= 13)) {
      at++;
      continue;
    }
    const end = isWordByte(code) ? 0 : blankEnd(text, at);
    if (end === 0) return readToken(source, at, previous);
    if (end < 0) return token('error', '', 'the end of the comment', at, text.length);
    at = end;
  }
  return token('end', '', '', text.length, text.length);
}

/** The end of the comment or Unicode space at `start`: 0 if there is none, -1 if it is never closed. */
function blankEnd(text: string, start: number): number {
  const first = text.charAt(start);
  const second = text.charAt(start + 1);
  if (first === '#' ? second === ' ' || second === '!' : first === second && (first === '-' || first === '/')) {
    return text.indexOf('\n', start) + 1 || text.length;
  }
  if (first !== '/' || second !== '*') return first >= '\xc2' ? matchEnd(unicodeSpace, text, start) : 0;
  let depth = 0;
  for (let at = start; at < text.length; at++) {
    const step = text.startsWith('/*', at) ? 1 : text.startsWith('*/', at) ? -1 : 0;
    if (step === 0) continue;
    depth += step;
    at++;
    if (depth === 0) return at + 1;
  }
  return -1;
}

function readToken(source: Source, start: number, previous: Token | undefined): Token {
  const { text } = source;
  const char = text.charAt(start);
  const code = text.charCodeAt(start);
  if (isDigit(code)) return readNumber(text, start, previous?.key === '.');
  if (char === '$' && matchEnd(heredocTag, text, start)) {
    const tag = text.slice(start, heredocTag.lastIndex);
    source.lastTags ??= new Map(Array.from(text.matchAll(/\$\w*(?=\$)/g), (match) => [`${match[0]}$`, match.index]));
    // Without its closing tag, this is the start of a name.
    if ((source.lastTags.get(tag) ?? 0) >= start + tag.length)
      return readVerbatim('string', text, start, tag.length, tag);
  }
  if (isWordByte(code)) {
    const end = text.charAt(start + 1) === "'" ? matchEnd(encodedString, text, start) : 0;
    return end ? token('string', '', decodeDigits(text.slice(start, end)), start, end) : readWord(text, start);
  }
  if (char === "'") return readQuoted('string', text, start);
  if (char === '`' || char === '"') return readQuoted('quoted', text, start);
  if (char === '.' && isDigit(text.charCodeAt(start + 1)) && !endsOperand(previous))
    return readNumber(text, start, false);
  if (char !== ',' && char !== '(' && char !== ')' && matchEnd(longSymbol, text, start)) {
    return token('symbol', text.slice(start, longSymbol.lastIndex), '', start, longSymbol.lastIndex);
  }
  if (shortSymbols.includes(char)) return token('symbol', char, '', start, start + 1);
  // What word processors make of a minus sign and of quotes.
  if (text.startsWith('\xe2\x88\x92', start)) return token('symbol', '-', '', start, start + 3);
  if (text.startsWith('\xe2\x80\x98', start)) return readVerbatim('string', text, start, 3, '\xe2\x80\x99');
  if (text.startsWith('\xe2\x80\x9c', start)) return readVerbatim('quoted', text, start, 3, '\xe2\x80\x9d');
  return token('error', '', 'a valid token', start, start + 1);
}

/** After these, `.1` picks a tuple's element and is not a fraction. */
function endsOperand(previous: Token | undefined): boolean {
  if (previous?.kind === 'symbol') return previous.key === ')' || previous.key === ']';
  return previous !== undefined && previous.kind !== 'string';
}

function readWord(text: string, start: number): Token {
  let end = start + 1;
  while (isWordByte(text.charCodeAt(end))) end++;
  const word = text.slice(start, end);
  return token('word', word.toUpperCase(), word, start, end);
}

function readNumber(text: string, start: number, afterDot: boolean): Token {
  const end = afterDot
    ? matchEnd(tupleIndex, text, start)
    : (text.charAt(start) === '0' && matchEnd(hexNumber, text, start)) || matchEnd(decimalNumber, text, start);
  const digits = text.slice(start, end);
  if (!isWordByte(text.charCodeAt(end))) return token('number', '', digits, start, end);
  // A name may start with digits, as in `1st`.
  return /^\w+$/.test(digits) ? readWord(text, start) : token('error', '', 'a valid number', start, end + 1);
}

/** `x'4142'` or `b'01000001'`. */
function decodeDigits(source: string): string {
  const [radix, width] = /^x/i.test(source) ? [16, 2] : [2, 8];
  const written = source.slice(2, -1);
  const digits = written.padStart(Math.ceil(written.length / width) * width, '0');
  let bytes = '';
  for (let at = 0; at < digits.length; at += width) {
    bytes += String.fromCharCode(Number.parseInt(digits.slice(at, at + width), radix));
  }
  return bytes;
}

function readVerbatim(kind: Token['kind'], text: string, start: number, openBytes: number, close: string): Token {
  const end = text.indexOf(close, start + openBytes);
  if (end < 0) return token('error', '', 'a closing quote', start, text.length);
  return token(kind, '', text.slice(start + openBytes, end), start, end + close.length);
}

function readQuoted(kind: Token['kind'], text: string, start: number): Token {
  const quote = text.charAt(start);
  let value = '';
  let copied = start + 1;
  for (let at = copied; at < text.length; at++) {
    const char = text.charAt(at);
    if (char !== quote && char !== '\\') continue;
    value += text.slice(copied, at);
    const next = text.charAt(++at);
    if (char === quote) {
      if (next !== quote) return token(kind, '', value, start, at);
      value += quote;
    } else if (next === 'x') {
      const digits = text.slice(at + 1, at + 3);
      if (!/^[\da-f]{2}$/i.test(digits)) return token('error', '', 'two hexadecimal digits after \\x', start, at + 1);
      value += String.fromCharCode(Number.parseInt(digits, 16));
      at += 2;
    } else {
      // An unknown escape keeps its backslash, which LIKE patterns and regular expressions rely on.
      value += escapes[next] ?? (next < ' ' || '\\\'"`/='.includes(next) ? next : `\\${next}`);
    }
    copied = at + 1;
  }
  return token('error', '', 'a closing quote', start, text.length);
}
