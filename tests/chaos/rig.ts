/** Three members of etcd, MinIO behind a proxy, and two of each role, all in a hurry to merge and collect. */
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { startCluster } from '../support/cluster.ts';
import { startEtcdCluster } from '../support/servers.ts';
import { openDisk } from './disk.ts';

export const roles = ['server', 'read-worker', 'write-worker'] as const;
export type Role = (typeof roles)[number];
export type Rig = Awaited<ReturnType<typeof startRig>>;

const everyRole = ['--lease-seconds', '3', '--threads', '1'];
const upkeep = ['--retention-seconds', '2', '--sweep-seconds', '1'];

/** It lasts as long as the running test. */
export async function startRig() {
  const cluster = await startCluster({ etcd: await startEtcdCluster(3), isProxied: true });
  onTestFinished(() => cluster.stop());
  /** Of the first worker of each kind. */
  const disks = Object.fromEntries(roles.slice(1).map((role) => [role, openDisk(join(cluster.folder, role))]));
  onTestFinished(() => Object.values(disks).forEach((disk) => void disk.remove()));
  const processes = { server: [], 'read-worker': [], 'write-worker': [] };
  /** Of servers that were killed too. */
  const servers = [];

  async function start(role: Role, index: number) {
    const cache = (index === 0 && disks[role]?.folder) || join(cluster.folder, `${role}-${index}`);
    const started = await cluster.start(role, role === 'server' ? [...everyRole, ...upkeep] : everyRole, { cache });
    processes[role][index] = started;
    if (role === 'server') servers.push(started);
  }

  await start('server', 0);
  await Promise.all(roles.flatMap((role) => [0, 1].map((index) => processes[role][index] ?? start(role, index))));
  const serverLogs = () => servers.map((server) => server.output()).join('');
  return { cluster, disks, processes, start, serverLogs };
}
