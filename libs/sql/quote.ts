// biome-ignore-all lint/suspicious/noControlCharactersInRegex: control characters are what this file escapes
import { invariant } from '#common';

const unsafeInString = /[^ -&(-[\]-~]/g;
const unsafeInName = /[^ -[\]-_a-~]/g;

function escapeByte(char: string): string {
  if (char === '\\' || char === "'" || char === '`') return `\\${char}`;
  const byte = char.charCodeAt(0);
  invariant(byte <= 0xff, 'SQL text must be a byte string');
  return `\\x${byte.toString(16).toUpperCase().padStart(2, '0')}`;
}

/** A string literal in printable ASCII. */
export function quoteString(bytes: string): string {
  return `'${bytes.replace(unsafeInString, escapeByte)}'`;
}

/** A name in printable ASCII. It is always quoted, so it can never act as a keyword. */
export function quoteIdentifier(bytes: string): string {
  return `\`${bytes.replace(unsafeInName, escapeByte)}\``;
}

export function isPlainWord(bytes: string): boolean {
  return /^[A-Za-z_]\w*$/.test(bytes);
}

const shortEscapes: Readonly<Record<string, string>> = {
  '\0': '0',
  '\b': 'b',
  '\t': 't',
  '\n': 'n',
  '\f': 'f',
  '\r': 'r',
};

/** Quotes as ClickHouse does when it spells a type, which it then shows in column names. Other bytes stay raw. */
export function quoteAsKernel(bytes: string, quote: "'" | '`'): string {
  const escaped = bytes.replace(/[\x00\x08\t\n\f\r\\'`]/g, (char) => {
    if (char === '\\' || char === quote) return `\\${char}`;
    return char in shortEscapes ? `\\${shortEscapes[char]}` : char;
  });
  return quote + escaped + quote;
}
