import { randomBytes, timingSafeEqual } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import type { Socket } from 'node:net';
import { asQueryError, type Bytes, log, Progress, QueryError, Timings, withProgress } from '#common';
import { frameHeader, jsonFrame } from './frames.ts';
import { Link } from './link.ts';
import {
  bearerOf,
  type CallHead,
  heartbeatMs,
  idleMsMax,
  type Method,
  pathHeader,
  protocolVersion,
  type Reply,
  versionHeader,
} from './protocol.ts';

const callerGone = new QueryError('QUERY_WAS_CANCELLED', 'The caller closed the connection');
const callSeconds = new Timings('cubehouse_call_seconds', 'Calls from other roles that this process has answered', [
  'method',
  'outcome',
]);
const alive = jsonFrame('alive', null);
const bareEnd = jsonFrame('end', null);

function isSame(given: string, expected: string): boolean {
  const [a, b] = [Buffer.from(given), Buffer.from(expected)];
  return a.length === b.length && timingSafeEqual(a, b);
}

async function* dataOf(link: Link, { hasData }: CallHead, signal: AbortSignal): Bytes {
  while (hasData) {
    // Once the call is over, what comes on the link is another's.
    const frame = signal.aborted ? undefined : await link.next();
    if (!frame) throw callerGone;
    if (frame.kind !== 'data') return;
    yield frame.bytes;
  }
}

async function send({ value, body = new Uint8Array() }: Reply, link: Link, signal: AbortSignal): Promise<void> {
  const { socket } = link;
  const isWhole = body instanceof Uint8Array;
  const head = jsonFrame('value', { value, isWhole });
  if (isWhole) return void socket.write(Buffer.concat([head, frameHeader('data', body.length), body, bareEnd]));
  try {
    socket.write(head);
    for (;;) {
      const next = await body.next();
      if (next.done) return void socket.write(jsonFrame('end', next.value));
      await link.write(frameHeader('data', next.value.length), next.value);
      signal.throwIfAborted();
    }
  } finally {
    await body.return(undefined);
  }
}

/** Answers the calls of other roles. Callers are trusted completely, so each must show two things. */
export class RpcServer {
  /** Random, and published only in the catalog: even with no cluster secret, a stranger on this host cannot call. */
  readonly path = `/rpc/${randomBytes(16).toString('hex')}`;
  readonly #bearer: string;
  readonly #methods: ReadonlyMap<string, Method>;
  /** Each link, with the call that is running on it. */
  readonly #links = new Map<Link, AbortController | undefined>();

  constructor(secret: string, methods: Readonly<Record<string, Method>>) {
    this.#bearer = bearerOf(secret);
    this.#methods = new Map(Object.entries(methods));
  }

  /** The HTTP status for a caller that is turned away. */
  refusalOf(headers: IncomingHttpHeaders): number | undefined {
    if (!isSame(headers.authorization ?? '', this.#bearer)) return 401;
    if (headers[versionHeader] !== protocolVersion) return 426;
    return isSame(String(headers[pathHeader]), this.path) ? undefined : 404;
  }

  /** For any CONNECT request. */
  async accept(headers: IncomingHttpHeaders, socket: Socket, head: Buffer): Promise<void> {
    const status = this.refusalOf(headers);
    if (status)
      return void socket.on('error', () => undefined).end(`HTTP/1.1 ${status} No\r\n\r\n`, () => socket.destroy());
    const link = new Link(socket, head);
    this.#links.set(link, undefined);
    socket.on('close', () => this.#links.get(link)?.abort(callerGone));
    socket.setTimeout(idleMsMax).on('timeout', () => this.#links.get(link) ?? socket.destroy());
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    for (let frame = await link.next(); frame && socket.writable; frame = await link.next()) {
      // Anything else is data that the last call left unread.
      if (frame.kind === 'value') await this.#answer(frame.json as CallHead, link);
    }
    this.#links.delete(link);
    socket.destroySoon();
  }

  closeIdleLinks(): void {
    for (const [{ socket }, call] of this.#links) if (!call) socket.destroySoon();
  }

  closeAllLinks(): void {
    for (const { socket } of this.#links.keys()) socket.destroy();
  }

  async #answer(call: CallHead, link: Link): Promise<void> {
    const { method: name, queryId } = call;
    const { socket } = link;
    const controller = new AbortController();
    this.#links.set(link, controller);
    const progress = call.wantsProgress ? new Progress() : undefined;
    const signal = withProgress(controller.signal, progress);
    const beat = () => socket.writableNeedDrain || socket.write(jsonFrame('alive', progress?.total));
    const heartbeat = setInterval(beat, heartbeatMs);
    // A caller with data waits for this before it sends any.
    if (call.hasData) socket.write(alive);
    const startedMs = performance.now();
    let failure: QueryError | undefined;
    try {
      const method = this.#methods.get(name);
      if (!method) throw new QueryError('NOT_IMPLEMENTED', `This process has no method ${name}`);
      await send(await method(call.args as never, dataOf(link, call, signal), signal), link, signal);
    } catch (error) {
      failure = signal.aborted ? callerGone : asQueryError(error);
      socket.write(jsonFrame('error', failure));
    } finally {
      clearInterval(heartbeat);
      controller.abort(callerGone);
      this.#links.set(link, undefined);
      const ms = performance.now() - startedMs;
      callSeconds.observe(ms, name, failure ? 'error' : 'ok');
      log.info({ queryId, method: name, ms: Math.round(ms), error: failure?.codeName }, 'call');
    }
  }
}
