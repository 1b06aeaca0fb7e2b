#!/usr/bin/env node
import { createRequire } from 'node:module';
import bytes from 'bytes';
import { InvalidArgumentError, Option, program } from 'commander';
import { demoQuery, loadDemo } from './demo.ts';
import { type ServeOptions, serve } from './serve.ts';

function wholeNumber(min: number, max: number) {
  return (text: string) => {
    if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
    throw new InvalidArgumentError(`Give a whole number from ${min} to ${max}.`);
  };
}

function size(text: string): number {
  const parsed = /^[\d.]+ ?([kmgt]i?b)?$/i.test(text) ? bytes.parse(text.replace(/i/i, '')) : null;
  if (parsed === null || parsed < 2 ** 20)
    throw new InvalidArgumentError('Give a size of at least 1MB, such as 512MB or 20GB.');
  return parsed;
}

/** Every flag has a variable: `--cache-dir` is CUBEHOUSE_CACHE_DIR. */
function flag(flags: string, description: string): Option {
  const option = new Option(flags, description);
  return option.env(`CUBEHOUSE_${option.name().toUpperCase().replaceAll('-', '_')}`);
}

async function runServe(flags: Omit<ServeOptions, 'adminPassword'> & { readonly demo?: boolean }): Promise<void> {
  const adminPassword = process.env.CUBEHOUSE_ADMIN_PASSWORD ?? '';
  const running = await serve({ ...flags, adminPassword });
  // Under npm one Ctrl-C arrives twice, so the handlers stay in place.
  new Promise((resolve) => process.on('SIGINT', resolve).on('SIGTERM', resolve))
    .then(running.close)
    .finally(() => process.exit());
  console.log(`Cubehouse is ready at ${running.url}`);
  if (flags.demo) await loadDemo(running.url, adminPassword);
  console.log(`Try:\n  curl ${running.url} -d "${flags.demo ? demoQuery : 'SELECT version()'}"`);
}

const { version, description } = createRequire(import.meta.url)('../../../package.json');

program.name('cubehouse').description(description).version(version);
program
  .command('serve')
  .description('Run the server, a read worker and a write worker in this process')
  .addOption(flag('--data <dir>', 'folder for the catalog, storage and cache').default('cubehouse-data'))
  .addOption(flag('--port <n>', 'HTTP port; 0 picks a free one').argParser(wholeNumber(0, 65_535)).default(8123))
  .addOption(
    flag('--host <address>', 'address to listen on; beyond loopback needs CUBEHOUSE_ADMIN_PASSWORD').default(
      '127.0.0.1',
    ),
  )
  .addOption(flag('--catalog <url>', 'etcd, as http://HOST:2379 (default: embedded, under --data)'))
  .addOption(flag('--storage <location>', 's3://BUCKET/PREFIX or a folder (default: under --data)'))
  .addOption(flag('--s3-endpoint <url>', 'an S3 server other than AWS'))
  .addOption(flag('--cache-dir <dir>', 'folder for cached parts and scratch files (default: under --data)'))
  .addOption(flag('--cache-size <size>', 'limit of cached parts (default: half the free disk)').argParser(size))
  .addOption(
    flag('--engine-memory <size>', "the compiled engine's memory, at most 4GB (default: 25% of RAM)").argParser(size),
  )
  .addOption(flag('--kernel-memory <size>', "the kernel's memory (default: 60% of RAM)").argParser(size))
  .addOption(
    flag('--threads <n>', "the compiled engine's threads (default: one a core)").argParser(wholeNumber(1, 1024)),
  )
  .addOption(flag('--demo', 'load 3,000,000 flights and their airports'))
  .action(runServe);

program.parseAsync().catch((error: NodeJS.ErrnoException) => {
  const hint = error.code === 'EADDRINUSE' ? '. Choose another with --port' : '';
  console.error(`cubehouse: ${error.message}${hint}`);
  process.exit(1);
});
