/** Reads a statement, its data and its settings from an HTTP request. */
import type { IncomingMessage } from 'node:http';
import { type Bytes, type Peeked, peek, prepend, QueryError } from '#common';
import { limits, type Setting, stringLiteral } from '#sql';
import { decodeContent, decompressBlocks, parcelFormats, Reader } from '#wire';
import { type ExternalTable, withExternalTables } from '../external-tables.ts';
import type { Request, Server } from '../server.ts';
import { isSet, numberIn, type Parameters } from './parameters.ts';

/** Any other parameter is a setting. */
const notSettings =
  /^(query|query_id|database|default_format|user|password|quota_key|session_id|session_timeout|session_check|close_session|wait_end_of_query|buffer_size|client_protocol_version|compress|decompress|stacktrace)$/;

const sessionSeconds = { usual: 60, max: 3600 };

/** Leaving early leaves the connection open, so that the client can be told why. */
export async function* bodyOf(message: IncomingMessage, parameters: Parameters): AsyncGenerator<Uint8Array> {
  const sent = message.iterator({ destroyOnReturn: false });
  const encoding = message.headers['content-encoding']?.trim().toLowerCase() || 'identity';
  const decoded = encoding === 'identity' ? sent : decodeContent(sent, encoding);
  try {
    if (!isSet(parameters, 'decompress')) return yield* decoded;
    const trustsBlocks = isSet(parameters, 'http_native_compression_disable_checksumming_on_decompress');
    yield* decompressBlocks(new Reader(decoded), !trustsBlocks);
  } finally {
    await decoded[Symbol.asyncIterator]().return?.();
    await sent.return?.();
  }
}

const noBytes: Bytes = { async *[Symbol.asyncIterator]() {} };

/** One byte past the limit is enough for the parser to refuse a statement that is too long. */
function startOf(message: IncomingMessage, body: Bytes, parameters: Parameters): Peeked | Promise<Peeked> {
  const isPlain = !message.headers['content-encoding'] && !isSet(parameters, 'decompress');
  // Most statements have come whole by now, and reading them as a stream would cost more than parsing them.
  if (isPlain && message.complete && !message.readableDidRead)
    return { head: message.read() ?? Buffer.alloc(0), rest: noBytes, ended: true };
  return peek(body, limits.queryBytesMax + 1);
}

export function sessionOf(parameters: Parameters): Request['session'] {
  const id = parameters.get('session_id');
  if (!id) return undefined;
  const seconds = Number(parameters.get('session_timeout')) || sessionSeconds.usual;
  return {
    id,
    timeoutSeconds: Math.min(Math.max(seconds, 0), sessionSeconds.max),
    mustExist: isSet(parameters, 'session_check'),
    closes: isSet(parameters, 'close_session'),
  };
}

export async function readRequest(
  message: IncomingMessage,
  body: Bytes,
  parameters: Parameters,
  { server, queryId, external }: { server: Server; queryId: string; external: readonly ExternalTable[] },
): Promise<Omit<Request, 'signal'>> {
  if (parameters.has('role'))
    throw new QueryError('NOT_IMPLEMENTED', 'The parameter role is refused: there are no roles');
  const { head, rest } = await startOf(message, body, parameters);
  const query = parameters.get('query') ?? '';
  const opening = query === '' || query.endsWith('\n') ? query : `${query}\n`;
  const text = opening + head.toString('latin1');
  const values = new Map<string, string>();
  const settings: Setting[] = [];
  for (const [name, value] of parameters) {
    if (name.startsWith('param_')) values.set(name.slice('param_'.length), value);
    else if (!notSettings.test(name)) settings.push({ name, value: stringLiteral(value) });
  }
  const header = (name: string) => message.headers[name] as string | undefined;
  const database = parameters.get('database') || header('x-clickhouse-database') || undefined;
  const scope = { queryId, database, door: 'http', session: sessionOf(parameters), parameters: values } as const;
  const statement = withExternalTables(server.parse(text, scope), external);
  const offset = statement.kind === 'insert' && statement.source.kind === 'data' ? statement.source.offset : 0;
  const data = () => {
    const inBody = head.subarray(Math.max(0, offset - opening.length));
    const inUrl = (query.length > offset && inBody.length > 0 ? opening : query).slice(offset);
    return prepend(Buffer.from(inUrl, 'latin1'), prepend(inBody, rest));
  };
  const defaultFormat = parameters.get('default_format') || header('x-clickhouse-format') || 'TabSeparated';
  // The kernel writes only revision 0 of Native.
  const needsParcels =
    numberIn(parameters, 'client_protocol_version') && (statement.format ?? defaultFormat).toLowerCase() === 'native';
  return {
    statement: needsParcels ? { ...statement, format: undefined } : statement,
    defaultFormat: needsParcels ? parcelFormats.rows : defaultFormat,
    sql: (offset > 0 ? text.slice(0, offset) : text).trim(),
    client:
      parameters.get('quota_key') ??
      header('x-clickhouse-quota') ??
      parameters.get('session_id') ??
      message.socket.remoteAddress ??
      '',
    data: statement.kind === 'insert' ? data() : noBytes,
    settings,
    readOnlyReason:
      message.method === 'POST' ? undefined : 'For queries over HTTP, method GET implies readonly. Use POST',
    ...scope,
  };
}
