/** How to run etcd and MinIO on loopback. */
import { once } from 'node:events';
import { mkdirSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { join } from 'node:path';
import type { Launch } from './child.ts';

export interface Place {
  readonly program: string;
  readonly directory: string;
  readonly url: string;
}

export type Backing = Omit<Launch, 'logPath'> & { readonly healthUrl: string };

export interface AwsKeys {
  readonly AWS_ACCESS_KEY_ID: string;
  readonly AWS_SECRET_ACCESS_KEY: string;
}

export const bucket = 'cubehouse';

/** The member at `index` of those that `peerUrls` lists. */
export function etcdAt({ program, directory, url }: Place, peerUrls: readonly string[], index = 0): Backing {
  // With short timeouts, members on a busy machine would keep deposing each other.
  const heartbeatMs = peerUrls.length === 1 ? 10 : 50;
  const flags = {
    name: `member${index}`,
    'data-dir': join(directory, 'data'),
    'listen-client-urls': url,
    'advertise-client-urls': url,
    'listen-peer-urls': peerUrls[index],
    'initial-advertise-peer-urls': peerUrls[index],
    'initial-cluster': peerUrls.map((peerUrl, peer) => `member${peer}=${peerUrl}`).join(),
    'heartbeat-interval': heartbeatMs,
    'election-timeout': 10 * heartbeatMs,
  };
  const args = Object.entries(flags).map(([name, value]) => `--${name}=${value}`);
  return { name: 'etcd', program, args, env: { PATH: process.env.PATH }, healthUrl: `${url}/health` };
}

export function minioAt({ program, directory, url }: Place, keys: AwsKeys): Backing {
  // MinIO takes a folder for a bucket.
  mkdirSync(join(directory, 'data', bucket), { recursive: true });
  return {
    name: 'minio',
    program,
    args: ['server', join(directory, 'data'), '--address', new URL(url).host, '--certs-dir', join(directory, 'certs')],
    env: {
      PATH: process.env.PATH,
      HOME: directory,
      MINIO_ROOT_USER: keys.AWS_ACCESS_KEY_ID,
      MINIO_ROOT_PASSWORD: keys.AWS_SECRET_ACCESS_KEY,
      MINIO_UPDATE: 'off',
      MINIO_BROWSER: 'off',
    },
    healthUrl: `${url}/minio/health/cluster`,
  };
}

/** Undefined unless the answer is a success. */
export async function fetchText(url: string): Promise<string | undefined> {
  try {
    const response = await fetch(url, { signal: AbortSignal.timeout(2000) });
    const text = await response.text();
    return response.ok ? text : undefined;
  } catch {
    return undefined;
  }
}

/** They are held together, so no two are the same. */
export async function freeUrls(count: number): Promise<string[]> {
  const servers = Array.from({ length: count }, () => createServer().listen(0, '127.0.0.1'));
  await Promise.all(servers.map((server) => once(server, 'listening')));
  const urls = servers.map((server) => `http://127.0.0.1:${(server.address() as AddressInfo).port}`);
  await Promise.all(servers.map((server) => once(server.close(), 'close')));
  return urls;
}
