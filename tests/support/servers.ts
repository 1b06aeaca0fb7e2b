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
  /** Like `kill -9`. Its data stays. */
  kill(): Promise<void>;
  /** Kills it if it runs, and starts it on the same ports with its data. Resolves once it serves, so needs a quorum. */
  restart(): Promise<void>;
  /** Ends it for good, and deletes its data. */
  stop(): Promise<void>;
}

export interface EtcdCluster {
  /** Every member's, as a catalog's location. */
  readonly url: string;
  readonly members: readonly EtcdServer[];
  /** Waits until a running member says that it leads. */
  leader(): Promise<EtcdServer>;
  stop(): Promise<void>;
}

export interface MinioServer {
  readonly endpoint: string;
  readonly bucket: string;
  /** The AWS variables that open the bucket. */
  readonly env: Readonly<Record<'AWS_ACCESS_KEY_ID' | 'AWS_SECRET_ACCESS_KEY' | 'AWS_EC2_METADATA_DISABLED', string>>;
  stop(): Promise<void>;
}

export async function startEtcd(): Promise<EtcdServer> {
  return (await startEtcdCluster(1)).members[0];
}

export async function startEtcdCluster(size: number): Promise<EtcdCluster> {
  const members = await start('etcd', size, async (places) => {
    const peerUrls = await freeUrls(size);
    // With short timeouts, members on a busy machine would keep deposing each other.
    const heartbeatMs = size === 1 ? 10 : 50;
    return places.map(({ directory, url }, index) => {
      const flags = {
        name: `member${index}`,
        'data-dir': directory,
        'listen-client-urls': url,
        'advertise-client-urls': url,
        'listen-peer-urls': peerUrls[index],
        'initial-advertise-peer-urls': peerUrls[index],
        'initial-cluster': peerUrls.map((peerUrl, peer) => `member${peer}=${peerUrl}`).join(),
        'heartbeat-interval': heartbeatMs,
        'election-timeout': 10 * heartbeatMs,
      };
      return { args: Object.entries(flags).map(([name, value]) => `--${name}=${value}`), healthPath: '/health' };
    });
  });
  return {
    url: members.map(({ url }) => url).join(),
    members,
    async leader() {
      for (const deadline = Date.now() + startMsMax; Date.now() < deadline; await setTimeout(25)) {
        for (const member of members) {
          if (/^etcd_server_is_leader 1$/m.test((await fetchText(`${member.url}/metrics`)) ?? '')) return member;
        }
      }
      throw new Error('No member of etcd leads');
    },
    stop: () => stopAll(members),
  };
}

export async function startMinio(): Promise<MinioServer> {
  const bucket = 'cubehouse';
  const env = {
    AWS_ACCESS_KEY_ID: 'test-access-key',
    AWS_SECRET_ACCESS_KEY: 'test-secret-key',
    AWS_EC2_METADATA_DISABLED: 'true',
  };
  const [{ url, stop }] = await start('minio', 1, async ([{ directory, url }]) => {
    // MinIO takes a folder for a bucket, which spares the tests that do not need it from loading the SDK.
    await mkdir(join(directory, 'data', bucket), { recursive: true });
    const launch = {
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
    return [launch];
  });
  return { endpoint: url, bucket, env, stop };
}

interface Launch {
  readonly args: readonly string[];
  readonly env?: Readonly<Record<string, string>>;
  readonly healthPath: string;
}

interface Place {
  readonly directory: string;
  readonly url: string;
}

async function start(name: string, count: number, plan: (places: Place[]) => Promise<Launch[]>): Promise<EtcdServer[]> {
  const program = findTool(name);
  if (!program) throw new Error(`${name} is not installed`);
  // Another process can take a free port before the server does.
  for (let attempt = 1; ; attempt++) {
    const placeAt = async (url: string) => ({ url, directory: await mkdtemp(join(tmpdir(), `cubehouse-${name}-`)) });
    const places = await Promise.all((await freeUrls(count)).map(placeAt));
    const servers = (await plan(places)).map((launch, index) => serverOf(program, places[index], launch));
    try {
      await Promise.all(servers.map((server) => server.restart()));
      return servers;
    } catch (error) {
      await stopAll(servers);
      if (attempt === startAttemptsMax) throw error;
    }
  }
}

function serverOf(program: string, { directory, url }: Place, { args, env, healthPath }: Launch): EtcdServer {
  let kill = async () => {};
  return {
    url,
    kill: () => kill(),
    async restart() {
      await kill();
      const child = spawn(program, args, { env: { PATH: process.env.PATH, HOME: directory, ...env } });
      let output = '';
      for (const stream of [child.stdout, child.stderr]) {
        stream.on('data', (chunk) => {
          output = (output + chunk).slice(-4000);
        });
      }
      const closed = once(child, 'close');
      const signal = () => child.kill('SIGKILL');
      process.once('exit', signal);
      kill = async () => {
        process.off('exit', signal);
        signal();
        await closed;
      };

      for (
        const deadline = Date.now() + startMsMax;
        child.exitCode === null && !child.killed && Date.now() < deadline;
      ) {
        if ((await fetchText(url + healthPath)) !== undefined) return;
        await setTimeout(25);
      }
      throw new Error(`${program} did not start:\n${output}`);
    },
    async stop() {
      await kill();
      await rm(directory, { recursive: true, force: true });
    },
  };
}

async function stopAll(servers: readonly EtcdServer[]): Promise<void> {
  await Promise.all(servers.map((server) => server.stop()));
}

/** Undefined unless the answer is a success. */
async function fetchText(url: string): Promise<string | undefined> {
  try {
    const response = await fetch(url, { signal: AbortSignal.timeout(2000) });
    const text = await response.text();
    return response.ok ? text : undefined;
  } catch {
    return undefined;
  }
}

/** They are held together, so no two are the same. */
async function freeUrls(count: number): Promise<string[]> {
  const servers = Array.from({ length: count }, () => createServer().listen(0, '127.0.0.1'));
  await Promise.all(servers.map((server) => once(server, 'listening')));
  const urls = servers.map((server) => `http://127.0.0.1:${(server.address() as AddressInfo).port}`);
  await Promise.all(servers.map((server) => once(server.close(), 'close')));
  return urls;
}
