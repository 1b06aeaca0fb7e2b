import { nextToken } from './parser/lexer.ts';

/** Undoes the escapes of a TSV field or a query parameter, which are those of a string literal. */
export function unescapeText(text: string): string {
  if (!text.includes('\\')) return text;
  const quoted = text.replace(/\\.|['\\]/gs, (match) => (match.length === 1 ? `\\${match}` : match));
  return nextToken({ text: `'${quoted}'` }, undefined).value;
}
