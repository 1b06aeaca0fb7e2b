/** A real cluster: etcd, MinIO, and each role in a process of its own. */
import { spawnSync } from 'node:child_process';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { vi } from 'vitest';
import { openStore } from '#vfs';
import { startS3Proxy } from './s3-proxy.ts';
import { hasEtcd, hasMinio, startEtcd, startMinio } from './servers.ts';
import { cli, clientOf, startCommand, temporaryFolder } from './warehouse.ts';

export const canCluster = hasEtcd && hasMinio;

export const eventually = (check: () => unknown, timeout = 30_000) => vi.waitFor(check, { timeout, interval: 100 });

/** It takes `etcd` over. If it `isProxied`, the roles reach MinIO through `s3`, which can fail them. */
export async function startCluster({ etcd: given = undefined, isProxied = false } = {}) {
  const [etcd, minio, folder] = await Promise.all([given ?? startEtcd(), startMinio(), temporaryFolder()]);
  const s3 = isProxied ? await startS3Proxy(minio.endpoint) : undefined;
  const location = `s3://${minio.bucket}/house`;
  const env = {
    ...minio.env,
    CUBEHOUSE_CLUSTER_SECRET: 'for this test only',
    CUBEHOUSE_CATALOG: etcd.url,
    CUBEHOUSE_STORAGE: location,
    CUBEHOUSE_S3_ENDPOINT: s3?.url ?? minio.endpoint,
  };
  const processes = [];

  /** With the `cache` of an earlier process, it takes that one's place. */
  async function start(
    role: string,
    args: string[] = [],
    { cache = join(folder, `${role}-${processes.length}`), env: own = {} } = {},
  ) {
    const starting = startCommand([role, '--port', '0', '--cache-dir', cache, ...args], { ...env, ...own });
    processes.push(starting);
    const command = await starting;
    /** The sum of a metric over the series that match. */
    async function metric(pattern: RegExp) {
      const lines = (await (await fetch(`${command.url}/metrics`)).text()).split('\n');
      return lines
        .filter((line) => pattern.test(line) && !line.startsWith('#'))
        .reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
    }
    const signal = (name: NodeJS.Signals) => process.kill(command.pid, name);
    return { ...command, ...clientOf(command.url), cache, metric, signal };
  }

  return {
    etcd,
    minio,
    env,
    s3,
    folder,
    start,
    /** Runs `check`, `backup` or `restore`, past the proxy, which could not answer while this blocks. */
    maintain(command: string, ...args: string[]) {
      const options = { env: { ...process.env, ...env }, encoding: 'utf8' } as const;
      const all = [cli, command, '--s3-endpoint', minio.endpoint, ...args];
      const { status, stdout, stderr } = spawnSync(process.execPath, all, options);
      return { status, output: stdout + stderr };
    },
    /** The keys of the parts in the bucket. */
    async storedParts() {
      for (const [name, value] of Object.entries(minio.env)) vi.stubEnv(name, value);
      const store = await openStore(location, { s3Endpoint: minio.endpoint });
      const keys: string[] = [];
      for await (const { key } of store.list('default/parts/')) keys.push(key);
      await store.close();
      return keys;
    },
    async stop() {
      await Promise.allSettled(processes.map(async (command) => (await command).kill()));
      s3?.close();
      await Promise.all([etcd.stop(), minio.stop()]);
      await rm(folder, { recursive: true, force: true, maxRetries: 3 });
    },
  };
}
