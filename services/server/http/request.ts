/** Reads a statement, its data and its settings from an HTTP request. */
import type { IncomingMessage } from 'node:http';
import type { Transform } from 'node:stream';
import { createBrotliDecompress, createGunzip, createInflate } from 'node:zlib';
import { type Bytes, peek, prepend, QueryError } from '#common';
import { limits, parseStatement, stringLiteral } from '#sql';
import type { Request } from '../server.ts';

/** Names and values are byte strings. */
export type Parameters = ReadonlyMap<string, string>;

/** Any other parameter is a setting. */
const notSettings =
  /^(query|query_id|database|default_format|user|password|quota_key|session_id|session_timeout|session_check|close_session|wait_end_of_query|buffer_size|client_protocol_version|compress|decompress|stacktrace|param_.*)$/;

const sessionSeconds = { usual: 60, max: 3600 };

const decompressors = new Map<string, () => Transform>([
  ['gzip', () => createGunzip({ chunkSize: 1 << 18 })],
  ['deflate', () => createInflate({ chunkSize: 1 << 18 })],
  ['br', () => createBrotliDecompress({ chunkSize: 1 << 18 })],
]);

/** URLSearchParams would replace bytes that are not UTF-8. */
export function parseParameters(url: string): Parameters {
  const decode = (text: string) =>
    text.replace(/\+|%[\da-f]{2}/gi, (code) =>
      code === '+' ? ' ' : String.fromCharCode(Number.parseInt(code.slice(1), 16)),
    );
  const pairs = url.includes('?') ? url.slice(url.indexOf('?') + 1).split('&') : [];
  return new Map(
    pairs.filter(Boolean).map((pair) => {
      const [name = '', ...value] = pair.split('=');
      return [decode(name), decode(value.join('='))];
    }),
  );
}

/** Leaving early leaves the connection open, so that the client can be told why. */
export async function* bodyOf(message: IncomingMessage): AsyncGenerator<Uint8Array> {
  const encoding = message.headers['content-encoding']?.toLowerCase() ?? 'identity';
  if (encoding === 'identity') return yield* message.iterator({ destroyOnReturn: false });
  const decompressor = decompressors.get(encoding)?.();
  if (!decompressor) {
    throw new QueryError(
      'UNKNOWN_COMPRESSION_METHOD',
      `Content-Encoding ${encoding} is not supported. Use gzip, deflate or br`,
    );
  }
  message.once('error', (error) => decompressor.destroy(error));
  try {
    yield* message.pipe(decompressor);
  } catch (error) {
    throw new QueryError('CANNOT_DECOMPRESS', `The body is not valid ${encoding}: ${(error as Error).message}`);
  } finally {
    message.unpipe();
  }
}

export function sessionOf(parameters: Parameters): Request['session'] {
  const id = parameters.get('session_id');
  const seconds = Number(parameters.get('session_timeout')) || sessionSeconds.usual;
  return id ? { id, timeoutSeconds: Math.min(Math.max(seconds, 0), sessionSeconds.max) } : undefined;
}

export async function readRequest(
  message: IncomingMessage,
  body: Bytes,
  parameters: Parameters,
): Promise<Omit<Request, 'queryId' | 'signal'>> {
  for (const name of ['compress', 'decompress']) {
    if ((parameters.get(name) ?? '0') !== '0') throw new QueryError('NOT_IMPLEMENTED', `${name}=1 is not supported`);
  }
  // One byte past the limit is enough for the parser to refuse a statement that is too long.
  const { head, rest } = await peek(body, limits.queryBytesMax + 1);
  const query = parameters.get('query') ?? '';
  const opening = query === '' || query.endsWith('\n') ? query : `${query}\n`;
  const text = opening + head.toString('latin1');
  const statement = parseStatement(text);
  const offset = statement.kind === 'insert' && statement.source.kind === 'data' ? statement.source.offset : 0;
  const inUrl = Buffer.from(query.slice(offset), 'latin1');
  const inBody = head.subarray(Math.max(0, offset - opening.length));
  const header = (name: string) => message.headers[name] as string | undefined;
  return {
    statement,
    sql: (offset > 0 ? text.slice(0, offset) : text).trim(),
    client: parameters.get('quota_key') ?? parameters.get('session_id') ?? message.socket.remoteAddress ?? '',
    session: sessionOf(parameters),
    data: prepend(
      inUrl.length > 0 && inBody.length > 0 ? Buffer.from(opening.slice(offset), 'latin1') : inUrl,
      prepend(inBody, rest),
    ),
    database: parameters.get('database') || header('x-clickhouse-database') || 'default',
    defaultFormat: parameters.get('default_format') || header('x-clickhouse-format') || 'TabSeparated',
    settings: [...parameters].flatMap(([name, value]) =>
      notSettings.test(name) ? [] : { name, value: stringLiteral(value) },
    ),
    readOnlyReason:
      message.method === 'POST' ? undefined : 'For queries over HTTP, method GET implies readonly. Use POST',
  };
}
