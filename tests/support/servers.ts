/** Real etcd and MinIO for tests, each on free loopback ports with a temporary folder. */
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import {
  type Backing,
  bucket,
  etcdAt,
  fetchText,
  freeUrls,
  minioAt,
  type Place,
} from '../../services/cli/local/backing.ts';
import { Child } from '../../services/cli/local/child.ts';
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
    return places.map((place, index) => etcdAt(place, peerUrls, index));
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
  const env = {
    AWS_ACCESS_KEY_ID: 'test-access-key',
    AWS_SECRET_ACCESS_KEY: 'test-secret-key',
    AWS_EC2_METADATA_DISABLED: 'true',
  };
  const [{ url, stop }] = await start('minio', 1, async ([place]) => [minioAt(place, env)]);
  return { endpoint: url, bucket, env, stop };
}

async function start(
  name: 'etcd' | 'minio',
  count: number,
  plan: (places: Place[]) => Promise<Backing[]>,
): Promise<EtcdServer[]> {
  const program = findTool(name);
  if (!program) throw new Error(`${name} is not installed`);
  // Another process can take a free port before the server does.
  for (let attempt = 1; ; attempt++) {
    const placeAt = async (url: string) => ({
      program,
      url,
      directory: await mkdtemp(join(tmpdir(), `cubehouse-${name}-`)),
    });
    const places = await Promise.all((await freeUrls(count)).map(placeAt));
    const servers = (await plan(places)).map((backing, index) => serverOf(places[index], backing));
    try {
      await Promise.all(servers.map((server) => server.restart()));
      return servers;
    } catch (error) {
      await stopAll(servers);
      if (attempt === startAttemptsMax) throw error;
    }
  }
}

function serverOf({ directory, url }: Place, backing: Backing): EtcdServer {
  let child: Child | undefined;
  const kill = async () => child?.stop('SIGKILL');
  return {
    url,
    kill,
    async restart() {
      await kill();
      child = new Child({ ...backing, logPath: join(directory, 'log') });
      await child.until(() => fetchText(backing.healthUrl));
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
