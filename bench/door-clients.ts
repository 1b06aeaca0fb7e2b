/** The ways into Cubehouse, and the same work on embedded ClickHouse, behind one interface. */
import { once } from 'node:events';
import { createReadStream } from 'node:fs';
import { Agent, type IncomingMessage, request } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import type { Session } from 'chdb';
import type { TcpClient } from '../tests/clients/tcp-client.ts';

export type Sink = (bytes: Uint8Array) => void;

export interface Transfer {
  readonly format: string;
  readonly encoding?: 'gzip' | 'lz4' | 'zstd';
}

export interface Door {
  /** Gives `sink` the result as it is sent, or as plain Native over TCP. */
  read(sql: string, transfer: Transfer, sink: Sink): Promise<unknown>;
  /** The file is already in the transfer's format and encoding. */
  insert(table: string, transfer: Transfer, path: string): Promise<unknown>;
}

const fileStream = (path: string) => createReadStream(path, { highWaterMark: 1 << 20 });

export function httpDoor(url: string): Door & { close(): void } {
  const agent = new Agent({ keepAlive: true });
  async function send(query: string, headers: Record<string, string>, sink: Sink, path?: string) {
    const parameters = new URLSearchParams({ query, use_result_cache: '0', use_cubes: '0' });
    const outgoing = request(`${url}/?${parameters}`, { method: 'POST', agent, headers });
    const sent = path ? pipeline(fileStream(path), outgoing) : outgoing.end();
    const [[incoming]] = (await Promise.all([once(outgoing, 'response'), sent])) as [[IncomingMessage], unknown];
    if (incoming.statusCode !== 200) throw new Error(await text(incoming));
    await once(incoming.on('data', sink), 'end');
  }
  return {
    read: (sql, { format, encoding = 'identity' }, sink) =>
      send(`${sql} FORMAT ${format}`, { 'accept-encoding': encoding }, sink),
    insert: (table, { format, encoding = 'identity' }, path) =>
      send(`INSERT INTO ${table} FORMAT ${format}`, { 'content-encoding': encoding }, () => undefined, path),
    close: () => agent.destroy(),
  };
}

export function tcpDoor(client: TcpClient): Door {
  const settings = { use_result_cache: 0, use_cubes: 0 };
  return {
    read: (sql, _, sink) => client.query(sql, { settings, onRows: (pieces) => pieces.map(sink) }),
    insert: (table, _, path) => client.query(`INSERT INTO ${table} FORMAT Native`, { rows: fileStream(path) }),
  };
}

export const compressionClause = ({ encoding }: Transfer) => (encoding ? `COMPRESSION '${encoding}'` : '');

/** It has no network. A large result goes to a file, and a small one to memory. */
export function embeddedDoor(session: Session, directory: string): Door & { readSmall: Door['read'] } {
  const path = join(directory, 'result');
  return {
    readSmall: async (sql, { format }, sink) => sink((await session.queryAsync(sql, { format })).bytes()),
    read(sql, transfer) {
      // Its server's default over HTTP. LZ4 would switch to its slow variant at that level.
      const level = transfer.encoding ? `LEVEL ${transfer.encoding === 'lz4' ? 1 : 3}` : '';
      const into = `INTO OUTFILE '${path}' TRUNCATE ${compressionClause(transfer)} ${level}`;
      return session.queryAsync(`${sql} ${into} FORMAT ${transfer.format}`);
    },
    insert: (table, transfer, path) =>
      session.queryAsync(
        `INSERT INTO ${table} FROM INFILE '${path}' ${compressionClause(transfer)} FORMAT ${transfer.format}`,
      ),
  };
}
