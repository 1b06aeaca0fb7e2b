/** Real etcd and MinIO for tests, each on free loopback ports with a temporary folder. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdir, mkdtemp, rm } from 'node:fs/promises';
import { type AddressInfo, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { findTool } from './tools.ts';

export const hasEtcd = findTool('etcd') !== undefined;
export const hasMinio = findTool('minio') !== undefined;

const startMsMax = 30_000;
const startAttemptsMax = 3;

export interface EtcdServer {
  readonly url: string;
  stop(): Promise<void>;
}

export interface MinioServer {
  readonly endpoint: string;
  readonly bucket: string;
  /** The AWS variables that open the bucket. */
  readonly env: Readonly<Record<'AWS_ACCESS_KEY_ID' | 'AWS_SECRET_ACCESS_KEY' | 'AWS_EC2_METADATA_DISABLED', string>>;
  stop(): Promise<void>;
}

export function startEtcd(): Promise<EtcdServer> {
  return start('etcd', async (directory, url) => {
    const peerUrl = await freeUrl();
    const flags = {
      'data-dir': directory,
      'listen-client-urls': url,
      'advertise-client-urls': url,
      'listen-peer-urls': peerUrl,
      'initial-advertise-peer-urls': peerUrl,
      'initial-cluster': `default=${peerUrl}`,
      'heartbeat-interval': 10,
      'election-timeout': 100,
    };
    return { args: Object.entries(flags).map(([name, value]) => `--${name}=${value}`), healthPath: '/health' };
  });
}

export async function startMinio(): Promise<MinioServer> {
  const bucket = 'cubehouse';
  const env = {
    AWS_ACCESS_KEY_ID: 'test-access-key',
    AWS_SECRET_ACCESS_KEY: 'test-secret-key',
    AWS_EC2_METADATA_DISABLED: 'true',
  };
  const { url, stop } = await start('minio', async (directory, url) => {
    // MinIO takes a folder for a bucket, which spares the tests that do not need it from loading the SDK.
    await mkdir(join(directory, 'data', bucket), { recursive: true });
    return {
      args: [
        'server',
        join(directory, 'data'),
        '--address',
        new URL(url).host,
        '--certs-dir',
        join(directory, 'certs'),
      ],
      env: {
        MINIO_ROOT_USER: env.AWS_ACCESS_KEY_ID,
        MINIO_ROOT_PASSWORD: env.AWS_SECRET_ACCESS_KEY,
        MINIO_UPDATE: 'off',
        MINIO_BROWSER: 'off',
      },
      healthPath: '/minio/health/cluster',
    };
  });
  return { endpoint: url, bucket, env, stop };
}

interface Launch {
  readonly args: readonly string[];
  readonly env?: Readonly<Record<string, string>>;
  readonly healthPath: string;
}

async function start(name: string, plan: (directory: string, url: string) => Promise<Launch>): Promise<EtcdServer> {
  const program = findTool(name);
  if (!program) throw new Error(`${name} is not installed`);
  let output = '';
  // Another process can take a free port before the server does.
  for (let attempt = 0; attempt < startAttemptsMax; attempt++) {
    const directory = await mkdtemp(join(tmpdir(), `cubehouse-${name}-`));
    const url = await freeUrl();
    const { args, env, healthPath } = await plan(directory, url);
    const child = spawn(program, args, { env: { PATH: process.env.PATH, HOME: directory, ...env } });
    for (const stream of [child.stdout, child.stderr]) {
      stream.on('data', (chunk) => {
        output = (output + chunk).slice(-4000);
      });
    }
    const closed = once(child, 'close');
    const kill = () => child.kill('SIGKILL');
    process.once('exit', kill);
    const stop = async () => {
      process.off('exit', kill);
      kill();
      await closed;
      await rm(directory, { recursive: true, force: true });
    };

    for (const deadline = Date.now() + startMsMax; child.exitCode === null && Date.now() < deadline; ) {
      if (await isHealthy(url + healthPath)) return { url, stop };
      await setTimeout(25);
    }
    await stop();
  }
  throw new Error(`${name} did not start:\n${output}`);
}

async function isHealthy(url: string): Promise<boolean> {
  try {
    const response = await fetch(url, { signal: AbortSignal.timeout(2000) });
    await response.arrayBuffer();
    return response.ok;
  } catch {
    return false;
  }
}

async function freeUrl(): Promise<string> {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return `http://127.0.0.1:${port}`;
}
