/** ClickHouse's HTTP interface. */
import { randomUUID } from 'node:crypto';
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import fastify from 'fastify';
import { QueryError } from '#common';
import type { Server } from '../server.ts';
import { authenticate, isLoopback, refuseForeignPages } from './access.ts';
import { asQueryError } from './errors.ts';
import { bodyOf, parseParameters, readRequest } from './request.ts';
import { Response } from './response.ts';

export interface DoorOptions {
  readonly host: string;
  readonly port: number;
  /** Of the user `default`. Empty is allowed on loopback only. */
  readonly adminPassword: string;
}

export interface Door {
  readonly url: string;
  close(): Promise<void>;
}

const urlBytesMax = 1 << 20;
const closeGraceMs = 5000;
const clientGone = new QueryError('QUERY_WAS_CANCELLED', 'The client closed the connection');

async function handle(
  server: Server,
  { adminPassword }: DoorOptions,
  message: IncomingMessage,
  raw: ServerResponse,
): Promise<void> {
  const response = new Response(raw);
  const body = bodyOf(message);
  const connection = new AbortController();
  raw.once('close', () => connection.abort(clientGone));
  try {
    const parameters = parseParameters(message.url ?? '');
    const queryId = parameters
      .get('query_id')
      ?.replace(/[^ -~]/g, '?')
      .slice(0, 1024);
    raw.setHeader('X-ClickHouse-Query-Id', queryId || randomUUID());
    refuseForeignPages(message.headers, adminPassword !== '');
    if (message.method !== 'POST' && !parameters.has('query')) return void raw.end('Ok.\n');
    authenticate(message.headers, parameters, adminPassword);
    const outcome = await server.execute(await readRequest(message, body, parameters, connection.signal));
    const waitsForEnd = ['wait_end_of_query', 'http_wait_end_of_query'].some((name) => parameters.get(name) === '1');
    await response.send(outcome, waitsForEnd, connection.signal);
  } catch (error) {
    if (!raw.destroyed && !message.errored) response.fail(asQueryError(error), server.version);
  } finally {
    // A client that is still sending may not read our answer until it has finished.
    body.return(undefined).then(
      () => message.resume(),
      () => undefined,
    );
  }
}

export async function openHttpDoor(server: Server, options: DoorOptions): Promise<Door> {
  const { host, port } = options;
  if (!isLoopback(host) && options.adminPassword === '') {
    throw new Error(`Set CUBEHOUSE_ADMIN_PASSWORD before listening on ${host}: it is not a loopback address`);
  }
  const app = fastify({ http: { maxHeaderSize: urlBytesMax }, routerOptions: { querystringParser: () => ({}) } });
  app.get('/ping', (_, reply) => reply.type('text/plain; charset=UTF-8').send('Ok.\n'));
  app.route({
    method: ['GET', 'POST'],
    url: '/',
    // Taken over before fastify reads the body, which is a stream of any size and type.
    onRequest: (request, reply) => void handle(server, options, request.raw, reply.hijack().raw),
    handler: () => undefined,
  });
  await app.listen({ host, port });
  const address = app.server.address() as AddressInfo;
  return {
    url: `http://${address.family === 'IPv6' ? `[${address.address}]` : address.address}:${address.port}`,
    async close() {
      const timer = setTimeout(() => app.server.closeAllConnections(), closeGraceMs);
      await app.close();
      clearTimeout(timer);
    },
  };
}
