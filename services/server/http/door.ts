/** ClickHouse's HTTP interface. */
import { asQueryError, QueryError, withProgress } from '#common';
import type { Handler } from '#role';
import { clientGone, queryIdFrom } from '../doors.ts';
import { authenticate } from '../login.ts';
import type { Server } from '../server.ts';
import { credentialsOf, refuseForeignPages } from './access.ts';
import { readForm } from './form.ts';
import { parseParameters } from './parameters.ts';
import { bodyOf, readRequest, sessionOf } from './request.ts';
import { Response } from './response.ts';

export function httpDoor(server: Server, adminPassword: string): Handler {
  return async (message, raw) => {
    const { headers } = message;
    const inUrl = parseParameters(message.url ?? '');
    const response = new Response(raw, inUrl);
    const body = bodyOf(message, inUrl);
    const connection = new AbortController();
    raw.once('close', () => connection.abort(clientGone));

    async function read(queryId: string) {
      const type = headers['content-type'] ?? '';
      const isForm = /^multipart\/form-data/i.test(type);
      const { parameters, tables } = isForm ? await readForm(type, body, inUrl) : { parameters: inUrl, tables: [] };
      return readRequest(message, body, parameters, { server, queryId, external: tables });
    }

    try {
      const queryId = queryIdFrom(inUrl.get('query_id') ?? headers['x-clickhouse-query-id']?.toString());
      raw.setHeader('X-ClickHouse-Query-Id', queryId);
      refuseForeignPages(headers, adminPassword !== '');
      if (message.method !== 'POST' && !inUrl.has('query')) return void raw.end('Ok.\n');
      authenticate(credentialsOf(headers, inUrl), adminPassword);
      const request = await read(queryId).catch((error) => {
        server.refuse(sessionOf(inUrl), error instanceof QueryError ? error : clientGone);
        throw error;
      });
      await server.execute(
        { ...request, signal: withProgress(connection.signal, response.head.reportProgress()) },
        (answer, signal) => response.send(answer, signal),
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
