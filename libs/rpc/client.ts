import { type IncomingMessage, request } from 'node:http';
import type { Socket } from 'node:net';
import { memoize, onceAborted, QueryError } from '#common';
import { Call, type CallOptions, silentBeatsMax } from './call.ts';
import { Link } from './link.ts';
import {
  bearerOf,
  heartbeatMs,
  idleMsMax,
  pathHeader,
  protocolVersion,
  type ReplyHead,
  Unreachable,
  versionHeader,
} from './protocol.ts';

const idleLinksPerPeerMax = 256;
const abandoned = new QueryError('QUERY_WAS_CANCELLED', 'The reply is no longer read');

function refusal(url: string, status: number | undefined): QueryError {
  const { host } = new URL(url);
  if (status === 401)
    return new QueryError('AUTHENTICATION_FAILED', `The process at ${host} has another CUBEHOUSE_CLUSTER_SECRET`);
  return new Unreachable(url, status === 426 ? 'runs another version of Cubehouse' : `answered with status ${status}`);
}

async function* bodyOf<End>(call: Call): AsyncGenerator<Uint8Array, End> {
  try {
    for (;;) {
      const frame = await call.next();
      if (frame.kind !== 'data') return frame.json as End;
      yield frame.bytes;
    }
  } finally {
    call.close(abandoned);
  }
}

export class RpcClient {
  readonly #headers: Readonly<Record<string, string>>;
  readonly #links = new Set<Link>();
  /** By the URL of the peer, the latest last. */
  readonly #idle = new Map<string, Link[]>();

  constructor(secret: string) {
    this.#headers = { authorization: bearerOf(secret), [versionHeader]: protocolVersion };
  }

  /** For a method that returns a value and no stream. */
  async call<Value>(url: string, method: string, args: unknown, options: CallOptions): Promise<Value> {
    return (await this.stream<Value, unknown>(url, method, args, options)).value;
  }

  /** A body that was sent whole comes whole. A stream holds its connection until it ends, is returned or is aborted. */
  async stream<Value, End>(url: string, method: string, args: unknown, options: CallOptions) {
    const { signal } = options;
    signal.throwIfAborted();
    const link = this.#takeIdle(url) ?? (await this.#connect(url, signal));
    if (signal.aborted) this.#keep(url, link);
    signal.throwIfAborted();
    const call = new Call(url, link, options, () => this.#keep(url, link));
    call.start(method, args);
    const { value, isWhole } = ((await call.next()) as { json: ReplyHead<Value> }).json;
    if (!isWhole) return { value, body: bodyOf<End>(call) };
    const pieces: Uint8Array[] = [];
    for (let frame = await call.next(); frame.kind === 'data'; frame = await call.next()) pieces.push(frame.bytes);
    return { value, body: Buffer.concat(pieces) };
  }

  close(): void {
    for (const { socket } of this.#links) socket.destroy();
  }

  #takeIdle(url: string): Link | undefined {
    const link = this.#idle.get(url)?.pop();
    return link?.socket.destroyed ? this.#takeIdle(url) : link;
  }

  #keep(url: string, link: Link): void {
    const idle = memoize(this.#idle, url, () => []);
    if (idle.length < idleLinksPerPeerMax && !link.socket.destroyed) idle.push(link);
    else link.socket.destroy();
  }

  #adopt(url: string, link: Link): Link {
    const { socket } = link;
    this.#links.add(link);
    // Sooner than the peer would, so that we never write to a link that it is closing.
    socket.setTimeout(idleMsMax / 2).on('timeout', () => this.#idle.get(url)?.includes(link) && socket.destroy());
    socket.on('close', () => {
      this.#links.delete(link);
      const others = this.#idle.get(url)?.filter((other) => other !== link) ?? [];
      if (others.length > 0) this.#idle.set(url, others);
      else this.#idle.delete(url);
    });
    return link;
  }

  /** HTTP only opens the link. Its own cost for each request would be more than that of a small query. */
  #connect(url: string, signal: AbortSignal): Promise<Link> {
    const { host, pathname } = new URL(url);
    const headers = { [pathHeader]: pathname, ...this.#headers };
    const outgoing = request(url, { method: 'CONNECT', path: host, agent: false, headers });
    return new Promise((resolve, reject) => {
      let beats = 0;
      const fail = (error: unknown) => {
        reject(error);
        outgoing.destroy();
      };
      const tick = () => ++beats >= silentBeatsMax && fail(new Unreachable(url, 'stopped answering'));
      const silence = setInterval(tick, heartbeatMs);
      const stopFollowing = onceAborted(signal, () => fail(signal.reason));
      outgoing.on('close', () => {
        clearInterval(silence);
        stopFollowing();
      });
      outgoing.on('error', (error: NodeJS.ErrnoException) =>
        fail(new Unreachable(url, `cannot be reached (${error.code ?? error})`)),
      );
      outgoing.on('connect', ({ statusCode }: IncomingMessage, socket: Socket, head: Buffer) => {
        if (statusCode === 200) return resolve(this.#adopt(url, new Link(socket, head)));
        socket.destroy();
        reject(refusal(url, statusCode));
      });
      outgoing.end();
    });
  }
}
