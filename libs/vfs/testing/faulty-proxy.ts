import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { onTestFinished } from 'vitest';

/** One client's connection through the proxy. */
export interface Link {
  readonly client: Socket;
  readonly server: Socket;
}

/** Returns true to keep a chunk from passing. */
type Interceptor = (chunk: Buffer, link: Link) => boolean;

export interface FaultyProxy {
  readonly url: string;
  onRequest?: Interceptor;
  onReply?: Interceptor;
  /** While set, new connections are dropped. */
  isDown: boolean;
  cut(): void;
}

/** A TCP proxy to a test's own server on loopback, which lasts as long as the running test. */
export async function startProxy(targetUrl: string): Promise<FaultyProxy> {
  const sockets = new Set<Socket>();
  const listener = createServer({ noDelay: true }, (client) => {
    if (proxy.isDown) return void client.destroy();
    const server = connect({ host: '127.0.0.1', port: Number(new URL(targetUrl).port), noDelay: true });
    const link = { client, server };
    for (const socket of [client, server]) sockets.add(socket.on('error', () => {}));
    client.on('data', (chunk) => proxy.onRequest?.(chunk, link) || server.write(chunk));
    server.on('data', (chunk) => proxy.onReply?.(chunk, link) || client.write(chunk));
    // The server's side outlives the client's, so that a test can deliver a request late.
    server.on('close', () => client.end());
  });
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  const proxy: FaultyProxy = {
    url: `http://127.0.0.1:${(listener.address() as AddressInfo).port}`,
    isDown: false,
    cut() {
      for (const socket of sockets) socket.destroy();
      sockets.clear();
    },
  };
  onTestFinished(() => {
    listener.close();
    proxy.cut();
  });
  return proxy;
}
