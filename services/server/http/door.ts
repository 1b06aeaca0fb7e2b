/** ClickHouse's HTTP interface. */
import { randomUUID } from 'node:crypto';
import { asQueryError, QueryError } from '#common';
import type { Handler } from '#role';
import type { Server } from '../server.ts';
import { authenticate, refuseForeignPages } from './access.ts';
import { bodyOf, parseParameters, readRequest, sessionOf } from './request.ts';
import { Response } from './response.ts';

const clientGone = new QueryError('QUERY_WAS_CANCELLED', 'The client closed the connection');
const queryIdLengthMax = 256;

/** `adminPassword` is that of the user `default`. Empty is for loopback only. */
export function httpDoor(server: Server, adminPassword: string): Handler {
  return async (message, raw) => {
    const response = new Response(raw);
    const body = bodyOf(message);
    const connection = new AbortController();
    raw.once('close', () => connection.abort(clientGone));
    try {
      const parameters = parseParameters(message.url ?? '');
      const queryId =
        parameters
          .get('query_id')
          ?.replace(/[^ -~]/g, '?')
          .slice(0, queryIdLengthMax) || randomUUID();
      raw.setHeader('X-ClickHouse-Query-Id', queryId);
      refuseForeignPages(message.headers, adminPassword !== '');
      if (message.method !== 'POST' && !parameters.has('query')) return void raw.end('Ok.\n');
      authenticate(message.headers, parameters, adminPassword);
      const request = await readRequest(message, body, parameters).catch((error) => {
        server.refuse(sessionOf(parameters), error instanceof QueryError ? error : clientGone);
        throw error;
      });
      const waitsForEnd = ['wait_end_of_query', 'http_wait_end_of_query'].some((name) => parameters.get(name) === '1');
      await server.execute({ ...request, queryId, signal: connection.signal }, (answer, signal) =>
        response.send(answer, waitsForEnd, signal),
      );
    } catch (error) {
      if (!raw.destroyed && !message.errored) response.fail(asQueryError(error), server.version);
    } finally {
      // A client that is still sending may not read our answer until it has finished.
      body.return(undefined).then(
        () => message.resume(),
        () => undefined,
      );
    }
  };
}
