/** An HTTP proxy to a test's own MinIO on loopback, which sees each request and can fail it. */
import { once } from 'node:events';
import { createServer, request } from 'node:http';
import type { AddressInfo } from 'node:net';
import { pipeline } from 'node:stream';

/** With 'lose reply' the request takes effect. With 'cut reply' half of the first chunk arrives. */
export type S3Fault = 'error' | 'lose reply' | 'cut reply';

export interface S3Proxy {
  readonly url: string;
  /** Each as `METHOD /path?query`. */
  readonly requests: string[];
  /** The request stalls until this resolves. */
  intercept?: (line: string) => Promise<S3Fault | undefined> | S3Fault | undefined;
  /** Stalls the requests that match until `release`. */
  hold(pattern: RegExp): { readonly held: string[]; release(): void };
  close(): void;
}

export async function startS3Proxy(target: string): Promise<S3Proxy> {
  const server = createServer(async (message, response) => {
    const { method, url, headers } = message;
    const line = `${method} ${decodeURIComponent(url)}`;
    proxy.requests.push(line);
    const fault = await proxy.intercept?.(line);
    if (fault === 'error') {
      message.resume();
      return void response.writeHead(503).end('<Error><Code>SlowDown</Code><Message>Injected</Message></Error>');
    }
    const forwarded = request(target + url, { method, headers }, (reply) => {
      if (fault === 'lose reply') return void forwarded.destroy(new Error(fault));
      response.writeHead(reply.statusCode, reply.headers);
      if (fault !== 'cut reply') return void pipeline(reply, response, () => undefined);
      reply.once('end', () => response.destroy());
      reply.once('data', (chunk) => {
        response.write(chunk.subarray(0, chunk.length >> 1), () => forwarded.destroy(new Error(fault)));
      });
      reply.once('close', () => response.destroy());
    });
    forwarded.on('error', () => response.destroy());
    pipeline(message, forwarded, () => undefined);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const proxy: S3Proxy = {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    requests: [],
    hold(pattern) {
      const held: string[] = [];
      const releases = [];
      proxy.intercept = (line) => {
        if (!pattern.test(line)) return undefined;
        held.push(line);
        return new Promise((resolve) => releases.push(resolve));
      };
      return {
        held,
        release() {
          proxy.intercept = undefined;
          for (const release of releases) release();
        },
      };
    },
    close() {
      server.close();
      server.closeAllConnections();
    },
  };
  return proxy;
}
