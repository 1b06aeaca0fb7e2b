/** Wires up `cubehouse serve`, and each role as a process of its own. Each returns the address that it listens on. */
import { join, resolve } from 'node:path';
import type { Catalog, MemberInfo } from '#catalog';
import { Schemas } from '#parts';
import { readWorkerMethods, remoteReadWorker } from '#read-worker';
import { isLoopback, type Listener, listen } from '#role';
import { RpcClient, RpcServer } from '#rpc';
import { clusterDirectory, httpDoor, localDirectory, Server, startUpkeep } from '#server';
import { remoteWriteWorker, writeWorkerMethods } from '#write-worker';
import { type Assembly, type Flags, workerName } from './assembly.ts';

export interface ServerFlags extends Flags {
  readonly retentionSeconds: number;
  readonly sweepSeconds: number;
  readonly merges: number;
  readonly mergeWarehouse?: string;
}

export interface WorkerFlags extends Flags {
  readonly warehouse: string;
}

/** Secrets come from the environment, where other users cannot read them as they can a command line. */
export function secret(name: 'CUBEHOUSE_ADMIN_PASSWORD' | 'CUBEHOUSE_CLUSTER_SECRET', { host }: Flags): string {
  const value = process.env[name] ?? '';
  if (value === '' && !isLoopback(host))
    throw new Error(`Set ${name} before listening on ${host}: it is not a loopback address`);
  return value;
}

function requireEtcd({ catalog = '' }: Flags): void {
  if (!/^https?:\/\//.test(catalog))
    throw new Error('The roles of a cluster share a catalog in etcd: give --catalog http://HOST:2379');
}

function keepUp(assembly: Assembly, server: Server, flags: ServerFlags): void {
  assembly.own(
    startUpkeep(server.storage, {
      ...flags,
      retentionMs: flags.retentionSeconds * 1000,
      sweepIntervalMs: flags.sweepSeconds * 1000,
    }),
  );
}

/** At shutdown the member leaves first, so that no new work comes while the listener drains. */
async function announce(
  assembly: Assembly,
  catalog: Catalog,
  listener: Listener,
  member: Omit<MemberInfo, 'url'>,
): Promise<string> {
  const { leave } = await catalog.join({ ...member, url: listener.rpcUrl });
  assembly.own({ close: leave });
  listener.markReady();
  return listener.url;
}

export async function startAll(assembly: Assembly, flags: ServerFlags): Promise<string> {
  const password = secret('CUBEHOUSE_ADMIN_PASSWORD', flags);
  const data = await assembly.lock(resolve(flags.data));
  const cache = resolve(flags.cacheDir ?? join(data, 'cache'));
  const base = await assembly.openBase(cache === data ? cache : await assembly.lock(cache));
  const mounts = await assembly.openMounts(base);
  const directory = localDirectory({
    read: assembly.readWorker(base, mounts),
    write: assembly.writeWorker(base, mounts),
  });
  const server = new Server({ ...base, directory, schemas: new Schemas(base.kernel) });
  keepUp(assembly, server, flags);
  const listener = assembly.own(await listen(flags, { door: httpDoor(server, password) }));
  listener.markReady();
  return listener.url;
}

export async function startServer(assembly: Assembly, flags: ServerFlags): Promise<string> {
  requireEtcd(flags);
  const [password, clusterSecret] = [
    secret('CUBEHOUSE_ADMIN_PASSWORD', flags),
    secret('CUBEHOUSE_CLUSTER_SECRET', flags),
  ];
  const base = await assembly.openBase(await assembly.lockCacheOf('server'));
  const client = assembly.own(new RpcClient(clusterSecret));
  const directory = clusterDirectory(base.catalog, {
    read: (url) => remoteReadWorker(client, url),
    write: (url) => remoteWriteWorker(client, url),
  });
  const schemas = new Schemas(base.kernel);
  const server = new Server({ ...base, directory, client, schemas, engine: assembly.engine(base, schemas) });
  keepUp(assembly, server, flags);
  const routes = { door: httpDoor(server, password), rpc: new RpcServer(clusterSecret, server.methods) };
  return announce(assembly, base.catalog, assembly.own(await listen(flags, routes)), { role: 'server' });
}

export async function startWorker(
  role: 'read-worker' | 'write-worker',
  assembly: Assembly,
  flags: WorkerFlags,
): Promise<string> {
  requireEtcd(flags);
  const clusterSecret = secret('CUBEHOUSE_CLUSTER_SECRET', flags);
  const base = await assembly.openBase(await assembly.lockCacheOf(role));
  const mounts = await assembly.openMounts(base);
  const methods =
    role === 'read-worker'
      ? readWorkerMethods(assembly.readWorker(base, mounts))
      : writeWorkerMethods(assembly.writeWorker(base, mounts));
  const listener = assembly.own(await listen(flags, { rpc: new RpcServer(clusterSecret, methods) }));
  return announce(assembly, base.catalog, listener, { role, warehouse: flags.warehouse, name: await workerName(base) });
}
