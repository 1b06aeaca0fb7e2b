import { randomBytes, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { Histogram } from 'prom-client';
import { asQueryError, type Bytes, log, Progress, QueryError, withProgress } from '#common';
import { type Frame, frameHeader, jsonFrame, readFrames } from './frames.ts';
import {
  bearerOf,
  heartbeatMs,
  type Method,
  progressHeader,
  protocolVersion,
  queryIdHeader,
  type Reply,
  versionHeader,
} from './protocol.ts';

const callerGone = new QueryError('QUERY_WAS_CANCELLED', 'The caller closed the connection');
const callSeconds = new Histogram({
  name: 'cubehouse_call_seconds',
  help: 'Calls from other roles that this process has answered',
  labelNames: ['method', 'outcome'],
});
const alive = jsonFrame('alive', null);

function isSame(given: string, expected: string): boolean {
  const [a, b] = [Buffer.from(given), Buffer.from(expected)];
  return a.length === b.length && timingSafeEqual(a, b);
}

async function* dataOf(frames: AsyncIterator<Frame>): Bytes {
  for (;;) {
    const next = await frames.next().catch(() => undefined);
    if (!next || next.done) throw callerGone;
    if (next.value.kind !== 'data') return;
    yield next.value.bytes;
  }
}

/** Answers the calls of other roles. Callers are trusted completely, so each must show two things. */
export class RpcServer {
  /** Random, and published only in the catalog: even with no cluster secret, a stranger on this host cannot call. */
  readonly path = `/rpc/${randomBytes(16).toString('hex')}`;
  readonly #bearer: string;
  readonly #methods: ReadonlyMap<string, Method>;

  constructor(secret: string, methods: Readonly<Record<string, Method>>) {
    this.#bearer = bearerOf(secret);
    this.#methods = new Map(Object.entries(methods));
  }

  /** For any request under `/rpc/`. */
  async handle(message: IncomingMessage, response: ServerResponse): Promise<void> {
    const { url = '', headers } = message;
    const name = url.slice(this.path.length + 1);
    const method = isSame(url.slice(0, this.path.length), this.path) && this.#methods.get(name);
    const isKnown = isSame(headers.authorization ?? '', this.#bearer);
    const status = !isKnown ? 401 : headers[versionHeader] !== protocolVersion ? 426 : 404;
    if (status !== 404 || !method) return void response.writeHead(status, { connection: 'close' }).end();

    const connection = new AbortController();
    response.once('close', () => connection.abort(callerGone));
    const progress = headers[progressHeader] ? new Progress() : undefined;
    withProgress(connection.signal, progress);
    const beat = () => response.writableNeedDrain || response.write(jsonFrame('alive', progress?.total));
    const heartbeat = setInterval(beat, heartbeatMs);
    // A caller with data waits for this before it sends any.
    if (headers['transfer-encoding']) response.write(alive);
    const elapsed = callSeconds.startTimer();
    let failure: QueryError | undefined;
    try {
      const frames = readFrames(message.iterator({ destroyOnReturn: false }));
      const args = ((await frames.next()).value as { json: never }).json;
      await send(await method(args, dataOf(frames), connection.signal), response, connection.signal);
    } catch (error) {
      failure = connection.signal.aborted ? callerGone : asQueryError(error);
      response.end(jsonFrame('error', failure));
    } finally {
      clearInterval(heartbeat);
      const ms = 1000 * elapsed({ method: name, outcome: failure ? 'error' : 'ok' });
      log.info({ queryId: headers[queryIdHeader], method: name, ms: Math.round(ms), error: failure?.codeName }, 'call');
    }
  }
}

async function send(
  { value, body = new Uint8Array() }: Reply,
  response: ServerResponse,
  signal: AbortSignal,
): Promise<void> {
  if (body instanceof Uint8Array) {
    return void response.end(
      Buffer.concat([jsonFrame('value', value), frameHeader('data', body.length), body, jsonFrame('end', null)]),
    );
  }
  try {
    response.write(jsonFrame('value', value));
    for (;;) {
      const next = await body.next();
      if (next.done) return void response.end(jsonFrame('end', next.value));
      response.write(frameHeader('data', next.value.length));
      if (!response.write(next.value)) await once(response, 'drain', { signal });
    }
  } finally {
    await body.return(undefined);
  }
}
