/** The HTTP listener that every role has: readiness, metrics, calls from other roles, and draining. */
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { AddressInfo, Socket } from 'node:net';
import { hostname } from 'node:os';
import fastify, { type HTTPMethods, type RouteHandlerMethod } from 'fastify';
import { register } from 'prom-client';
import type { RpcServer } from '#rpc';
import { Turns } from './turns.ts';

export type Handler = (message: IncomingMessage, response: ServerResponse) => unknown;

export interface ListenerOptions {
  readonly host: string;
  readonly port: number;
  /** The name by which other roles reach this one, if not `host`. */
  readonly advertiseHost?: string;
  /** How long running requests get to finish at shutdown. */
  readonly drainSeconds: number;
}

export interface Listener {
  readonly url: string;
  /** Where other roles call. */
  readonly rpcUrl: string;
  /** From now on `/ping` answers. */
  markReady(): void;
  /** Takes no more requests, and waits for those that are running. */
  close(): Promise<void>;
}

const urlBytesMax = 1 << 20;
const idleCheckMs = 50;
/** Connections that may wait to be accepted. The system may allow fewer. */
const backlog = 8192;

export function isLoopback(host: string): boolean {
  return /^(localhost\.?|127(\.\d{1,3}){3}|\[?::1\]?)$/i.test(host);
}

const inUrl = (host: string) => (host.includes(':') ? `[${host}]` : host);

export async function listen(
  options: ListenerOptions,
  { rpc, door }: { readonly rpc?: RpcServer; readonly door?: Handler },
): Promise<Listener> {
  const app = fastify({ http: { maxHeaderSize: urlBytesMax }, routerOptions: { querystringParser: () => ({}) } });
  // Taken over before fastify reads the body, which is a stream of any size and type.
  const takeOver = (method: HTTPMethods[], url: string, handle: Handler) =>
    app.route({
      method,
      url,
      onRequest: (request, reply) => void handle(request.raw, reply.hijack().raw),
      handler: () => undefined,
    });
  let isReady = false;
  const ping: RouteHandlerMethod = (_, reply) =>
    reply
      .code(isReady ? 200 : 503)
      .type('text/plain; charset=UTF-8')
      .send(isReady ? 'Ok.\n' : 'Not ready.\n');
  app.get('/ping', ping);
  app.get('/metrics', async (_, reply) => reply.type(register.contentType).send(await register.metrics()));
  if (rpc) {
    app.server.on('connect', ({ headers }, socket, head) => rpc.accept(headers, socket as Socket, head));
    // Earlier versions call this way, and are told why they cannot.
    takeOver(['POST'], '/rpc/*', ({ headers }, response) =>
      response.writeHead(rpc.refusalOf(headers) ?? 405, { connection: 'close' }).end(),
    );
  }
  if (door) {
    const turns = new Turns();
    app.server.on('connection', () => turns.noteConnection());
    const inTurn: Handler = (message, response) => turns.add(() => message.socket.destroyed || door(message, response));
    // ClickHouse's ODBC driver sends to /query, and its proxies check /replicas_status.
    for (const path of ['/', '/query']) takeOver(['GET', 'POST'], path, inTurn);
    app.get('/replicas_status', ping);
  }

  const sockets = new Set<Socket>();
  app.server.on('connection', (socket: Socket) => sockets.add(socket.once('close', () => sockets.delete(socket))));

  await app.listen({ host: options.host, port: options.port, backlog });
  const { address, port } = app.server.address() as AddressInfo;
  const reachable = options.advertiseHost ?? (['0.0.0.0', '::'].includes(address) ? hostname() : address);
  return {
    url: `http://${inUrl(address)}:${port}`,
    rpcUrl: `http://${inUrl(reachable)}:${port}${rpc?.path ?? ''}`,
    markReady() {
      isReady = true;
    },
    async close() {
      isReady = false;
      const deadline = setTimeout(() => {
        app.server.closeAllConnections();
        rpc?.closeAllLinks();
      }, options.drainSeconds * 1000);
      const idle = setInterval(() => {
        app.server.closeIdleConnections();
        // Node does not count one as idle before its first request.
        for (const socket of sockets) if (socket.bytesRead === 0) socket.destroy();
        rpc?.closeIdleLinks();
      }, idleCheckMs);
      await app.close();
      clearTimeout(deadline);
      clearInterval(idle);
    },
  };
}
