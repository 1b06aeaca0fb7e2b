import { once } from 'node:events';
import { Agent, type ClientRequest, type IncomingMessage, request } from 'node:http';
import { type Bytes, type ErrorJson, progressOf, QueryError, type ReadCounts } from '#common';
import { type Frame, frameHeader, jsonFrame, readFrames } from './frames.ts';
import {
  bearerOf,
  heartbeatMs,
  progressHeader,
  protocolVersion,
  queryIdHeader,
  queryIdOf,
  versionHeader,
} from './protocol.ts';

/** The peer is dead, stalled or leaving. Whatever it was asked may be asked of another. */
export class Unreachable extends QueryError {
  constructor(url: string, cause: string) {
    super('NETWORK_ERROR', `The process at ${new URL(url).host} ${cause}`);
  }
}

export interface CallOptions {
  /** Read only once the peer has shown that it is alive, so a call that fails earlier can be made again. */
  readonly data?: Bytes;
  readonly signal: AbortSignal;
}

/** Counted in ticks and not in time, so that a pause of our own is not taken for the peer's. */
const silentBeatsMax = 4;
/** Shorter than a peer keeps an idle connection, so that we never write to one that it is closing. */
const idleMsMax = 30_000;

async function upload(outgoing: ClientRequest, data: Bytes, closed: AbortSignal): Promise<void> {
  for await (const chunk of data) {
    if (chunk.length === 0) continue;
    outgoing.write(frameHeader('data', chunk.length));
    if (!outgoing.write(chunk)) await once(outgoing, 'drain', { signal: closed }).catch(() => undefined);
    if (closed.aborted) return;
  }
  outgoing.end(jsonFrame('end', null));
}

export class RpcClient {
  readonly #agent = new Agent({ keepAlive: true, timeout: idleMsMax });
  readonly #headers: Readonly<Record<string, string>>;

  constructor(secret: string) {
    this.#headers = { authorization: bearerOf(secret), [versionHeader]: protocolVersion };
  }

  /** For a method that returns a value and no stream. */
  async call<Value>(url: string, method: string, args: unknown, options: CallOptions): Promise<Value> {
    const { value, body } = await this.stream<Value, unknown>(url, method, args, options);
    await body.next();
    return value;
  }

  /** The connection is held until `body` is read to its end or returned, or the signal aborts. */
  async stream<Value, End>(url: string, method: string, args: unknown, options: CallOptions) {
    const frames = this.#exchange(url, method, args, options);
    const first = await frames.next();
    async function* body(): AsyncGenerator<Uint8Array, End> {
      let end: unknown;
      for await (const frame of frames) {
        if (frame.kind === 'data') yield frame.bytes;
        else end = frame.json;
      }
      return end as End;
    }
    return { value: (first.value as { json: Value }).json, body: body() };
  }

  close(): void {
    this.#agent.destroy();
  }

  /** Yields a value, any data, and an end, or throws. */
  async *#exchange(url: string, method: string, args: unknown, { data, signal }: CallOptions): AsyncGenerator<Frame> {
    signal.throwIfAborted();
    const progress = progressOf(signal);
    const headers = { ...this.#headers, [queryIdHeader]: queryIdOf(signal), ...(progress && { [progressHeader]: 1 }) };
    const outgoing = request(`${url}/${method}`, { method: 'POST', agent: this.#agent, headers });
    const closed = new AbortController();
    let failure: unknown;
    const fail = (error: unknown) => {
      failure ??= error;
      clearInterval(silence);
      outgoing.destroy();
    };
    const abort = () => fail(signal.reason);
    // While our reader is busy we do not listen, and the silence is our own.
    let isListening = true;
    let silentBeats = 0;
    const silence = setInterval(() => {
      if (isListening && ++silentBeats >= silentBeatsMax) fail(new Unreachable(url, 'stopped answering'));
    }, heartbeatMs);
    signal.addEventListener('abort', abort);
    outgoing.on('error', () => undefined);
    let hasEnded = false;
    try {
      outgoing[data ? 'write' : 'end'](jsonFrame('value', args));
      const [incoming] = (await once(outgoing, 'response')) as [IncomingMessage];
      if (incoming.statusCode !== 200) throw refusal(url, incoming.statusCode);
      if (data) upload(outgoing, data, closed.signal).catch(fail);
      for await (const frame of readFrames(incoming)) {
        silentBeats = 0;
        if (frame.kind === 'alive') {
          if (frame.json) progress?.report(outgoing, frame.json as ReadCounts);
          continue;
        }
        if (frame.kind === 'error') throw QueryError.fromJSON(frame.json as ErrorJson);
        hasEnded = frame.kind === 'end';
        isListening = false;
        yield frame;
        isListening = true;
      }
      if (!hasEnded) throw new Unreachable(url, 'cut its answer short');
    } catch (error) {
      const code = (error as NodeJS.ErrnoException).code;
      throw (
        failure ?? (error instanceof QueryError ? error : new Unreachable(url, `cannot be reached (${code ?? error})`))
      );
    } finally {
      clearInterval(silence);
      signal.removeEventListener('abort', abort);
      closed.abort(null);
      if (!hasEnded || !outgoing.writableEnded) outgoing.destroy();
    }
  }
}

function refusal(url: string, status: number | undefined): QueryError {
  const { host } = new URL(url);
  if (status === 401)
    return new QueryError('AUTHENTICATION_FAILED', `The process at ${host} has another CUBEHOUSE_CLUSTER_SECRET`);
  if (status === 426) return new Unreachable(url, 'runs another version of Cubehouse');
  return new Unreachable(url, status === 503 ? 'is shutting down' : `answered with status ${status}`);
}
