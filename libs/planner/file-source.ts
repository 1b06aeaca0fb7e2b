import { stringLiteral, type TableFunction, toByteString } from '#sql';

/** Reads a scratch file of our own. No client's query can name `file`. */
export const fileSource = (path: string, structure: string, format = 'Native'): TableFunction => ({
  kind: 'tableFunction',
  name: 'file',
  args: [toByteString(path), format, structure].map(stringLiteral),
});
