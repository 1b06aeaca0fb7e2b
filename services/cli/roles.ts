/** Wires up `cubehouse serve`, and each role as a process of its own. Each returns where it listens. */
import { join, resolve } from 'node:path';
import type { Catalog, MemberInfo } from '#catalog';
import { attachCached, Schemas } from '#parts';
import { readWorkerMethods, remoteReadWorker } from '#read-worker';
import { isLoopback, type Listener, listen } from '#role';
import { RpcClient, RpcServer } from '#rpc';
import { clusterDirectory, httpDoor, localDirectory, Server, startUpkeep, tcpDoor } from '#server';
import { remoteWriteWorker, writeWorkerMethods } from '#write-worker';
import { type Assembly, type Base, type Flags, workerName } from './assembly.ts';

export interface ServerFlags extends Flags {
  readonly retentionSeconds: number;
  readonly sweepSeconds: number;
  readonly merges: number;
  readonly mergeWarehouse?: string;
  readonly autoCubes?: number;
  readonly autoCubesIdleSeconds: number;
  readonly tcpPort?: number;
  readonly resultCacheSize: number;
}

export interface Addresses {
  readonly url: string;
  /** As HOST:PORT. */
  readonly tcp?: string;
}

export interface WorkerFlags extends Flags {
  readonly warehouse: string;
}

/** How much longer a start may take, to spare the first queries. */
const attachMsMax = 1000;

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
    startUpkeep(server.services, {
      ...flags,
      retentionMs: flags.retentionSeconds * 1000,
      sweepIntervalMs: flags.sweepSeconds * 1000,
    }),
  );
}

/** Both doors drain at the same time. */
async function openDoors(
  assembly: Assembly,
  { kernel }: Base,
  server: Server,
  { adminPassword, rpc }: { adminPassword: string; rpc?: RpcServer },
  flags: ServerFlags,
): Promise<{ listener: Listener; addresses: Addresses }> {
  const listener = await listen(flags, { door: httpDoor(server, adminPassword), rpc });
  const doors: { close(): Promise<void> }[] = [listener];
  assembly.own({ close: () => Promise.all(doors.map((door) => door.close())) });
  const { url } = listener;
  if (flags.tcpPort === undefined) return { listener, addresses: { url } };
  const host = { server, vocabulary: kernel.vocabulary, adminPassword };
  const tcp = await tcpDoor(host, { ...flags, port: flags.tcpPort });
  doors.push(tcp);
  return { listener, addresses: { url, tcp: `${new URL(url).hostname}:${tcp.port}` } };
}

/** At shutdown the member leaves first, so that no new work comes while the listener drains. */
async function announce(
  assembly: Assembly,
  catalog: Catalog,
  listener: Listener,
  member: Omit<MemberInfo, 'url'>,
): Promise<void> {
  const { leave } = await catalog.join({ ...member, url: listener.rpcUrl });
  assembly.own({ close: leave });
  listener.markReady();
}

export async function startAll(assembly: Assembly, flags: ServerFlags): Promise<Addresses> {
  const password = secret('CUBEHOUSE_ADMIN_PASSWORD', flags);
  const data = await assembly.lock(resolve(flags.data));
  const cache = resolve(flags.cacheDir ?? join(data, 'cache'));
  const base = await assembly.openBase(cache === data ? cache : await assembly.lock(cache));
  const mounts = await assembly.openMounts(base);
  const engine = assembly.engine(base, mounts);
  const directory = localDirectory({
    read: assembly.readWorker(base, mounts, engine),
    write: assembly.writeWorker(base, mounts, mounts),
  });
  const server = assembly.own(
    new Server({ ...base, directory, schemas: mounts, engine, resultCacheSize: flags.resultCacheSize }),
  );
  await attachCached(mounts, base.catalog.latest(), AbortSignal.timeout(attachMsMax));
  keepUp(assembly, server, flags);
  const { listener, addresses } = await openDoors(assembly, base, server, { adminPassword: password }, flags);
  listener.markReady();
  return addresses;
}

export async function startServer(assembly: Assembly, flags: ServerFlags): Promise<Addresses> {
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
  const server = assembly.own(
    new Server({
      ...base,
      directory,
      client,
      schemas,
      engine: assembly.engine(base, schemas),
      resultCacheSize: flags.resultCacheSize,
    }),
  );
  keepUp(assembly, server, flags);
  const access = { adminPassword: password, rpc: new RpcServer(clusterSecret, server.methods) };
  const { listener, addresses } = await openDoors(assembly, base, server, access, flags);
  await announce(assembly, base.catalog, listener, { role: 'server' });
  return addresses;
}

export async function startWorker(
  role: 'read-worker' | 'write-worker',
  assembly: Assembly,
  flags: WorkerFlags,
): Promise<Addresses> {
  requireEtcd(flags);
  const clusterSecret = secret('CUBEHOUSE_CLUSTER_SECRET', flags);
  const base = await assembly.openBase(await assembly.lockCacheOf(role));
  const mounts = await assembly.openMounts(base);
  const methods =
    role === 'read-worker'
      ? readWorkerMethods(assembly.readWorker(base, mounts))
      : writeWorkerMethods(assembly.writeWorker(base, mounts));
  const listener = assembly.own(await listen(flags, { rpc: new RpcServer(clusterSecret, methods) }));
  await announce(assembly, base.catalog, listener, { role, warehouse: flags.warehouse, name: await workerName(base) });
  return { url: listener.url };
}
