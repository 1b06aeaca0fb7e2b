/** `cubehouse cluster`: etcd, MinIO and each role as processes of this machine, for trying a cluster out. */
import { randomBytes } from 'node:crypto';
import { mkdir, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { present } from '#common';
import { lockFolder } from '#vfs';
import { greet } from '../demo.ts';
import { bucket, etcdAt, fetchText, freeUrls, minioAt } from './backing.ts';
import { Child, type Launch } from './child.ts';
import { findProgram, installAdvice, installCommand, missingPrograms } from './programs.ts';

export interface ClusterFlags {
  readonly data: string;
  readonly port: number;
  readonly tcpPort?: number;
  readonly readWorkers: number;
  readonly demo?: boolean;
}

type Variables = Readonly<Record<string, string>>;

const cli = fileURLToPath(new URL('../main.js', import.meta.url));
const newSecret = () => randomBytes(20).toString('hex');
const quoted = (text: string) => (/^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);
/** The SDK would use these beside our keys, or in their place. */
const foreignCredentials = ['AWS_PROFILE', 'AWS_SESSION_TOKEN'];

class LocalCluster {
  readonly #data: string;
  /** Stopped in this order, so that each drains while what it depends on still runs. */
  readonly #tiers = { server: [] as Child[], workers: [] as Child[], backing: [] as Child[] };
  #isStopping = false;

  constructor(data: string) {
    this.#data = data;
  }

  /** Never resolves. A worker may end, as in any cluster; the end of anything else rejects. */
  async run({ port, tcpPort, readWorkers, demo }: ClusterFlags): Promise<never> {
    const variables = await this.#startBacking();
    const envPath = join(this.#data, 'cluster.env');
    const exports = Object.entries(variables).map(([name, value]) => `export ${name}=${quoted(value)}\n`);
    await writeFile(envPath, [`unset ${foreignCredentials.join(' ')}\n`, ...exports], { mode: 0o600 });

    const [url] = await Promise.all([
      this.#startRole('server', 'server', port, {
        ...variables,
        ...(tcpPort !== undefined && { CUBEHOUSE_TCP_PORT: String(tcpPort) }),
      }),
      this.#startRole('write-worker', 'write-worker', 0, variables),
      ...Array.from({ length: readWorkers }, (_, index) =>
        this.#startRole('read-worker', `read-worker-${index + 1}`, 0, variables),
      ),
    ]);
    for (const worker of this.#tiers.workers) {
      void worker.ended.then(() => this.#isStopping || console.error(worker.failure('has ended').message));
    }
    const tcpLine = /\nIts TCP door .*/.exec(this.#tiers.server[0]?.output ?? '')?.[0] ?? '';
    console.log(`The cluster is ready at ${url}${tcpLine}`);
    console.log(`Its logs are in ${join(this.#data, 'logs')}. To add a worker:`);
    console.log(`  (. ${quoted(envPath)} && ${quoted(process.execPath)} ${quoted(cli)} read-worker)`);
    await greet(url, process.env.CUBEHOUSE_ADMIN_PASSWORD ?? '', demo);
    const vital = [...this.#tiers.server, ...this.#tiers.backing];
    throw await Promise.race(vital.map((child) => child.ended.then(() => child.failure('has ended'))));
  }

  async stop(): Promise<void> {
    this.#isStopping = true;
    for (const tier of Object.values(this.#tiers)) await Promise.all(tier.map((child) => child.stop()));
  }

  #spawn(tier: 'server' | 'workers' | 'backing', launch: Omit<Launch, 'logPath'>): Child {
    if (this.#isStopping) throw new Error('The cluster is stopping');
    const child = new Child({ ...launch, logPath: join(this.#data, 'logs', `${launch.name}.log`), isDetached: true });
    this.#tiers[tier].push(child);
    return child;
  }

  async #install(tools: string): Promise<void> {
    const command = installCommand(tools);
    if (command) {
      console.log(`Installing etcd and MinIO from conda-forge into ${tools}, once.`);
      const child = this.#spawn('backing', { ...command, name: 'micromamba', env: process.env });
      if ((await child.ended) !== 0) throw child.failure('failed');
      this.#tiers.backing.pop();
    }
    const missing = missingPrograms(tools);
    if (missing.length > 0) throw new Error(`A cluster needs ${missing.join(' and ')}. ${installAdvice}`);
  }

  /** Returns the environment in which a role joins. Nothing stored depends on its ports or secrets. */
  async #startBacking(): Promise<Variables> {
    const tools = join(this.#data, 'tools');
    await this.#install(tools);
    const [catalog, endpoint, peer] = (await freeUrls(3)) as [string, string, string];
    const keys = { AWS_ACCESS_KEY_ID: 'cubehouse', AWS_SECRET_ACCESS_KEY: newSecret() };
    const placeOf = (name: 'etcd' | 'minio', url: string) => ({
      program: present(findProgram(name, tools)),
      directory: join(this.#data, name),
      url,
    });
    const servers = [etcdAt(placeOf('etcd', catalog), [peer]), minioAt(placeOf('minio', endpoint), keys)];
    await Promise.all(servers.map((server) => this.#spawn('backing', server).until(() => fetchText(server.healthUrl))));
    return {
      ...keys,
      AWS_EC2_METADATA_DISABLED: 'true',
      CUBEHOUSE_DATA: this.#data,
      CUBEHOUSE_CATALOG: catalog,
      CUBEHOUSE_STORAGE: `s3://${bucket}/warehouse`,
      CUBEHOUSE_S3_ENDPOINT: endpoint,
      CUBEHOUSE_CLUSTER_SECRET: newSecret(),
    };
  }

  #startRole(role: string, name: string, port: number, variables: Variables): Promise<string> {
    const env: NodeJS.ProcessEnv = { CUBEHOUSE_LOG_LEVEL: 'warn', ...process.env, ...variables };
    for (const variable of foreignCredentials) delete env[variable];
    const args = [cli, role, '--host', '127.0.0.1', '--port', String(port), '--cache-dir', join(this.#data, name)];
    const child = this.#spawn(role === 'server' ? 'server' : 'workers', { name, program: process.execPath, args, env });
    return child.until(() => /is ready at (\S+)\n/.exec(child.output)?.[1]);
  }
}

export async function runCluster(flags: ClusterFlags): Promise<void> {
  const data = resolve(flags.data);
  await mkdir(join(data, 'logs'), { recursive: true });
  const lock = await lockFolder(data);
  const cluster = new LocalCluster(data);
  const signalled = new Promise((resolve) =>
    process.on('SIGINT', resolve).on('SIGTERM', resolve).on('SIGHUP', resolve),
  );
  await Promise.race([cluster.run(flags), signalled]).finally(() => cluster.stop());
  await lock.release();
  process.exit();
}
