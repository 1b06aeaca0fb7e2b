/** ClickHouse's HTTP interface. */
import type { Socket } from 'node:net';
import { asQueryError, memoize, QueryError } from '#common';
import type { Handler } from '#role';
import { clientGone, queryIdFrom } from '../doors.ts';
import { authenticate } from '../login.ts';
import type { Server } from '../server.ts';
import { credentialsOf, refuseForeignPages } from './access.ts';
import { readForm } from './form.ts';
import { parseParameters } from './parameters.ts';
import { bodyOf, readRequest, sessionOf } from './request.ts';
import { Response } from './response.ts';

const closings = new WeakMap<Socket, AbortSignal>();

/** One for all the requests of a connection, since a signal is slow to make. */
function closingOf(socket: Socket): AbortSignal {
  return memoize(closings, socket, () => {
    const controller = new AbortController();
    socket.once('close', () => controller.abort(clientGone));
    return controller.signal;
  });
}

export function httpDoor(server: Server, adminPassword: string): Handler {
  return async (message, raw) => {
    const { headers } = message;
    const inUrl = parseParameters(message.url ?? '');
    const response = new Response(raw, inUrl);
    const body = bodyOf(message, inUrl);
    const signal = closingOf(message.socket);

    async function read(queryId: string) {
      const type = headers['content-type'] ?? '';
      const isForm = /^multipart\/form-data/i.test(type);
      const { parameters, tables } = isForm ? await readForm(type, body, inUrl) : { parameters: inUrl, tables: [] };
      return readRequest(message, body, parameters, { server, queryId, external: tables });
    }

    try {
      const queryId = queryIdFrom(inUrl.get('query_id') ?? headers['x-clickhouse-query-id']?.toString());
      response.head.set('X-ClickHouse-Query-Id', queryId);
      refuseForeignPages(headers, adminPassword !== '');
      if (message.method !== 'POST' && !inUrl.has('query')) return response.head.end(200, Buffer.from('Ok.\n'));
      authenticate(credentialsOf(headers, inUrl), adminPassword);
      const request = await read(queryId).catch((error) => {
        server.refuse(sessionOf(inUrl), error instanceof QueryError ? error : clientGone);
        throw error;
      });
      await server.execute({ signal, progress: response.head.reportProgress(), ...request }, (answer, running) =>
        response.send(answer, running),
      );
    } catch (error) {
      if (raw.destroyed || raw.writableEnded || message.errored) return;
      await response.fail(asQueryError(error), server.version).catch(() => raw.destroy());
    } finally {
      // A client that is still sending may not read our answer until it has finished.
      body.return(undefined).then(
        () => message.resume(),
        () => undefined,
      );
    }
  };
}
