#!/usr/bin/env node
import { createRequire } from 'node:module';
import { type Option, program } from 'commander';
import { collectDefaultMetrics } from 'prom-client';
import { log } from '#common';
import { Assembly, type Flags } from './assembly.ts';
import { demoQuery, loadDemo } from './demo.ts';
import {
  cacheSizeFlag,
  engineMemoryFlag,
  flag,
  memberFlags,
  processFlags,
  storageFlags,
  upkeepFlags,
  warehouseFlag,
} from './flags.ts';
import { addMaintenanceCommands } from './maintenance.ts';
import { type ServerFlags, secret, startAll, startServer, startWorker, type WorkerFlags } from './roles.ts';

interface Role<F> {
  readonly title: string;
  readonly description: string;
  readonly options: readonly Option[];
  start(assembly: Assembly, flags: F): Promise<string>;
  whenReady?(url: string, flags: F): Promise<void>;
}

function addRole<F extends Flags>(name: string, { title, description, options, start, whenReady }: Role<F>): void {
  const command = program.command(name).description(description);
  for (const option of options) command.addOption(option);
  command.action(async (flags: F & { logLevel: string }) => {
    log.level = flags.logLevel;
    collectDefaultMetrics({ eventLoopMonitoringPrecision: 100 });
    const assembly = new Assembly(flags);
    const url = await start(assembly, flags).catch((error) => assembly.close().then(() => Promise.reject(error)));
    // Under npm one Ctrl-C arrives twice, so the handlers stay in place.
    new Promise((resolve) => process.on('SIGINT', resolve).on('SIGTERM', resolve))
      .then(() => assembly.close())
      .finally(() => process.exit());
    console.log(`${title} is ready at ${url}`);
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
    cacheSizeFlag(),
    engineMemoryFlag(),
    ...upkeepFlags(),
    flag('--demo', 'load 3,000,000 flights and their airports'),
  ],
  start: startAll,
  async whenReady(url, flags) {
    if (flags.demo) await loadDemo(url, secret('CUBEHOUSE_ADMIN_PASSWORD', flags));
    console.log(`Try:\n  curl ${url} -d "${flags.demo ? demoQuery : 'SELECT version()'}"`);
  },
});

const inCluster = (port: number) => [...storageFlags(true), ...processFlags(port, 'info'), ...memberFlags()];

addRole<ServerFlags>('server', {
  title: 'The server',
  description: 'Run a server of a cluster: it plans statements, commits, and keeps nothing',
  options: [...inCluster(8123), ...upkeepFlags()],
  start: startServer,
});
addRole<WorkerFlags>('read-worker', {
  title: 'The read worker',
  description: 'Run a worker that answers queries',
  options: [...inCluster(0), warehouseFlag('default'), cacheSizeFlag(), engineMemoryFlag()],
  start: (assembly, flags) => startWorker('read-worker', assembly, flags),
});
addRole<WorkerFlags>('write-worker', {
  title: 'The write worker',
  description: 'Run a worker that inserts and merges',
  options: [...inCluster(0), warehouseFlag('default_write'), cacheSizeFlag()],
  start: (assembly, flags) => startWorker('write-worker', assembly, flags),
});
addMaintenanceCommands(program, storageFlags);

program.parseAsync().catch((error: NodeJS.ErrnoException) => {
  const hint = error.code === 'EADDRINUSE' ? '. Choose another with --port' : '';
  console.error(`cubehouse: ${error.message}${hint}`);
  process.exit(1);
});
