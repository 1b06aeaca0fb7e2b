/** Makes a statement of a Query packet. */
import { Readable } from 'node:stream';
import { QueryError } from '#common';
import { fromByteString, limits, type Setting, type Statement, stringLiteral } from '#sql';
import { type NamedValue, parcelFormats, type QueryPacket, revisions } from '#wire';
import { queryIdFrom } from '../doors.ts';
import { type ExternalTable, withExternalTables } from '../external-tables.ts';
import type { Request, Server } from '../server.ts';

export interface Sender extends Pick<Request, 'session' | 'client'> {
  readonly revision: number;
}

const escapes: Readonly<Record<string, string>> = {
  0: '\0',
  a: '\x07',
  b: '\b',
  f: '\f',
  n: '\n',
  r: '\r',
  t: '\t',
  v: '\v',
  N: '',
};
const withoutDictionaries: Setting = { name: 'low_cardinality_allow_in_native_format', value: stringLiteral('0') };

function textOf({ name, value, isCustom }: NamedValue): string {
  if (!isCustom) return value;
  if (value.length > 1 && value.startsWith("'") && value.endsWith("'")) {
    return value.slice(1, -1).replace(/\\x([\da-f]{2})|\\(.)|''/gis, (whole, hex?: string, char = "'") => {
      if (hex) return String.fromCharCode(Number.parseInt(hex, 16));
      return escapes[char] ?? (/[\\'"`/=]/.test(char) ? char : whole);
    });
  }
  const number = /^(?:U?Int\d+|Float64|Bool)_(.*)$/.exec(value)?.[1];
  if (number !== undefined) return number;
  throw new QueryError('BAD_ARGUMENTS', `The value of ${fromByteString(name)} must be a string in single quotes`);
}

/** `sendsBlocks` marks an INSERT whose rows are not in its text. */
export function requestOf(
  server: Server,
  query: Omit<QueryPacket, 'isCompressed'>,
  external: readonly ExternalTable[],
  { revision, session, client }: Sender,
): Omit<Request, 'signal'> & { readonly sendsBlocks: boolean } {
  if (!query.isComplete)
    throw new QueryError(
      'NOT_IMPLEMENTED',
      'A query cannot be run only up to a stage, as remote() and Distributed ask',
    );
  const parameters = new Map(query.parameters.map((parameter) => [parameter.name, textOf(parameter)]));
  // One byte past the limit is enough for the parser to refuse a statement that is too long.
  const text = query.text.toString('latin1', 0, limits.queryBytesMax + 1);
  const scope = { queryId: queryIdFrom(query.id), door: 'tcp', session, parameters } as const;
  const parsed = withExternalTables(server.parse(text, scope), external);
  // Files and formats are the client's business.
  let statement: Statement = { ...parsed, clientFile: undefined, format: undefined };
  const offset = statement.kind === 'insert' && statement.source.kind === 'data' ? statement.source.offset : undefined;
  const sendsBlocks = offset !== undefined && text.length === query.text.length && /^[\s;]*$/.test(text.slice(offset));
  if (sendsBlocks && statement.kind === 'insert')
    statement = { ...statement, source: { ...statement.source, kind: 'data', format: 'Native', offset } };
  const settings = query.settings.map((setting) => ({ name: setting.name, value: stringLiteral(textOf(setting)) }));
  return {
    ...scope,
    statement,
    sendsBlocks,
    sql: text.slice(0, offset).trim(),
    data: Readable.from(offset === undefined ? [] : [query.text.subarray(offset)]),
    client: query.quotaKey || client,
    defaultFormat: parsed.format?.toLowerCase() === 'null' ? 'Null' : parcelFormats.all,
    settings: revision < revisions.lowCardinality ? [...settings, withoutDictionaries] : settings,
  };
}
