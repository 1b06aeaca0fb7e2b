#!/usr/bin/env node
import { createRequire } from 'node:module';
import { type Option, program } from 'commander';
import { collectDefaultMetrics } from 'prom-client';
import { compileEagerly, log } from '#common';
import { Assembly, type Flags } from './assembly.ts';
import { greet } from './demo.ts';
import {
  cacheSizeFlag,
  dataFlag,
  demoFlag,
  engineMemoryFlag,
  flag,
  loadWaitFlag,
  memberFlags,
  portFlag,
  processFlags,
  resultCacheSizeFlag,
  storageFlags,
  tcpPortFlag,
  upkeepFlags,
  warehouseFlag,
  wholeNumber,
} from './flags.ts';
import { runCluster } from './local/cluster.ts';
import { addMaintenanceCommands } from './maintenance.ts';
import {
  type Addresses,
  type ServerFlags,
  secret,
  startAll,
  startServer,
  startWorker,
  type WorkerFlags,
} from './roles.ts';

interface Role<F> {
  readonly title: string;
  readonly description: string;
  readonly options: readonly Option[];
  start(assembly: Assembly, flags: F): Promise<Addresses>;
  whenReady?(url: string, flags: F): Promise<void>;
}

function addRole<F extends Flags>(name: string, { title, description, options, start, whenReady }: Role<F>): void {
  const command = program.command(name).description(description);
  for (const option of options) command.addOption(option);
  command.action(async (flags: F & { logLevel: string }) => {
    compileEagerly();
    log.level = flags.logLevel;
    collectDefaultMetrics({ eventLoopMonitoringPrecision: 100 });
    const assembly = new Assembly(flags);
    const { url, tcp } = await start(assembly, flags).catch((error) =>
      assembly.close().then(() => Promise.reject(error)),
    );
    // Under npm one Ctrl-C arrives twice, so the handlers stay in place.
    new Promise((resolve) => process.on('SIGINT', resolve).on('SIGTERM', resolve))
      .then(() => assembly.close())
      .finally(() => process.exit());
    console.log(`${title} is ready at ${url}${tcp ? `\nIts TCP door is at ${tcp}` : ''}`);
    await whenReady?.(url, flags);
  });
}

const { version, description } = createRequire(import.meta.url)('../../../package.json');
program.name('cubehouse').description(description).version(version);

addRole<ServerFlags & { demo?: boolean }>('serve', {
  title: 'Cubehouse',
  description: 'Run the server, a read worker and a write worker in this process',
  options: [
    ...storageFlags(),
    ...processFlags(8123, 'warn'),
    tcpPortFlag(),
    cacheSizeFlag(),
    engineMemoryFlag(),
    loadWaitFlag(),
    resultCacheSizeFlag(),
    ...upkeepFlags(),
    demoFlag(),
  ],
  start: startAll,
  whenReady: (url, flags) => greet(url, secret('CUBEHOUSE_ADMIN_PASSWORD', flags), flags.demo),
});

const inCluster = (port: number) => [...storageFlags(true), ...processFlags(port, 'info'), ...memberFlags()];

addRole<ServerFlags>('server', {
  title: 'The server',
  description: 'Run a server of a cluster: it plans statements, commits, and keeps nothing',
  options: [...inCluster(8123), tcpPortFlag(), engineMemoryFlag(), resultCacheSizeFlag(), ...upkeepFlags()],
  start: startServer,
});
addRole<WorkerFlags>('read-worker', {
  title: 'The read worker',
  description: 'Run a worker that answers queries',
  options: [...inCluster(0), warehouseFlag('default'), cacheSizeFlag(), engineMemoryFlag(), loadWaitFlag()],
  start: (assembly, flags) => startWorker('read-worker', assembly, flags),
});
addRole<WorkerFlags>('write-worker', {
  title: 'The write worker',
  description: 'Run a worker that inserts and merges',
  options: [...inCluster(0), warehouseFlag('default_write'), cacheSizeFlag()],
  start: (assembly, flags) => startWorker('write-worker', assembly, flags),
});
program
  .command('cluster')
  .description('Run a whole cluster on this machine: etcd, MinIO, a server, read workers and a write worker')
  .addOption(dataFlag().default('cubehouse-data/cluster'))
  .addOption(portFlag(8123))
  .addOption(tcpPortFlag())
  .addOption(flag('--read-workers <n>', 'how many read workers to start').argParser(wholeNumber(0, 64)).default(2))
  .addOption(demoFlag())
  .action(runCluster);
addMaintenanceCommands(program, storageFlags);

program.parseAsync().catch((error: NodeJS.ErrnoException) => {
  const hint = error.code === 'EADDRINUSE' ? '. Choose another with --port or --tcp-port' : '';
  console.error(`cubehouse: ${error.message}${hint}`);
  process.exit(1);
});
