/** Conditions on a string that routines can test on its bytes. */
import { isUtf8 } from 'node:buffer';
import type { EntryFunction } from '../columns/entry-tables.ts';

const plainPattern = /^(?:[^\\_\0]|\\[\\_%])*$/;
const patternCharsMax = 1000;

export const escapedInPattern = (text: string) => text.replace(/[\\_%]/g, '\\$&');

/** Undefined for a pattern of LIKE that counts characters, or that versions of ClickHouse may read differently. */
export function likeFunction(pattern: string): EntryFunction | undefined {
  if (pattern.length > patternCharsMax || !plainPattern.test(pattern) || !isUtf8(Buffer.from(pattern, 'latin1')))
    return undefined;
  const texts = [''];
  for (const [token, escaped] of pattern.matchAll(/%+|\\(.)|[^%\\]+/g)) {
    if (token.startsWith('%')) texts.push('');
    else texts[texts.length - 1] += escaped ?? token;
  }
  return { kind: texts.length > 1 ? 'like' : 'member', texts };
}
