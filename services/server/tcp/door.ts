/** ClickHouse's TCP protocol. */
import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { log } from '#common';
import type { ListenerOptions } from '#role';
import { Connection, type Host } from './connection.ts';

export interface TcpDoor {
  readonly port: number;
  /** Takes no more statements, and waits for those that are running. */
  close(): Promise<void>;
}

const connectionsMax = 4096;

export async function tcpDoor(host: Host, options: ListenerOptions): Promise<TcpDoor> {
  const connections = new Set<Connection>();
  const listener = createServer({ noDelay: true, keepAlive: true, keepAliveInitialDelay: 60_000 }, (socket) => {
    const connection = new Connection(socket, host);
    connections.add(connection);
    void connection.serve().finally(() => connections.delete(connection));
  });
  listener.maxConnections = connectionsMax;
  await once(listener.listen(options.port, options.host), 'listening');
  listener.on('error', (error) => log.warn(error, 'could not accept a TCP connection'));
  return {
    port: (listener.address() as AddressInfo).port,
    async close() {
      listener.close();
      await Promise.all([...connections].map((connection) => connection.close(options.drainSeconds * 1000)));
    },
  };
}
