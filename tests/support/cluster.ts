/** A real cluster: etcd, MinIO, and each role in a process of its own. */
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { vi } from 'vitest';
import { hasEtcd, hasMinio, startEtcd, startMinio } from './servers.ts';
import { clientOf, startCommand, temporaryFolder } from './warehouse.ts';

export const canCluster = hasEtcd && hasMinio;

export const eventually = (check: () => unknown, timeout = 30_000) => vi.waitFor(check, { timeout, interval: 100 });

/** `etcd` and `s3Endpoint` stand in for the defaults, for tests that break them. */
export async function startCluster({
  etcd: given = undefined,
  minio: givenMinio = undefined,
  s3Endpoint = undefined,
} = {}) {
  const [etcd, minio, folder] = await Promise.all([
    given ?? startEtcd(),
    givenMinio ?? startMinio(),
    temporaryFolder(),
  ]);
  const env = { ...minio.env, CUBEHOUSE_CLUSTER_SECRET: 'for this test only' };
  const storage = [
    '--catalog',
    etcd.url,
    '--storage',
    `s3://${minio.bucket}/house`,
    '--s3-endpoint',
    s3Endpoint ?? minio.endpoint,
  ];
  const processes = [];

  /** With the `cache` of an earlier process, it takes that one's place. */
  async function start(
    role: string,
    args: string[] = [],
    { cache = join(folder, `${role}-${processes.length}`), env: own = {} } = {},
  ) {
    const starting = startCommand([role, ...storage, '--port', '0', '--cache-dir', cache, ...args], { ...env, ...own });
    processes.push(starting);
    const command = await starting;
    /** The sum of a metric over the series that match. */
    async function metric(pattern: RegExp) {
      const lines = (await (await fetch(`${command.url}/metrics`)).text()).split('\n');
      return lines
        .filter((line) => pattern.test(line) && !line.startsWith('#'))
        .reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
    }
    return { ...command, ...clientOf(command.url), cache, metric };
  }

  return {
    etcd,
    minio,
    env,
    storage,
    start,
    async stop() {
      await Promise.allSettled(processes.map(async (command) => (await command).kill()));
      await Promise.all([etcd.stop(), minio.stop()]);
      await rm(folder, { recursive: true, force: true, maxRetries: 3 });
    },
  };
}
