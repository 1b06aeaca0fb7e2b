/** The flags that commands share. Each has a variable: `--cache-dir` is CUBEHOUSE_CACHE_DIR. */
import bytes from 'bytes';
import { InvalidArgumentError, Option } from 'commander';

export function wholeNumber(min: number, max: number) {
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

export function flag(flags: string, description: string): Option {
  const option = new Option(flags, description);
  return option.env(`CUBEHOUSE_${option.name().toUpperCase().replaceAll('-', '_')}`);
}

const seconds = (flags: string, description: string, min: number, byDefault: number) =>
  flag(flags, description).argParser(wholeNumber(min, 1e9)).default(byDefault);

export const dataFlag = () => flag('--data <dir>', 'folder for whatever has no other place').default('cubehouse-data');
export const demoFlag = () => flag('--demo', 'load 3,000,000 flights and their airports');
export const portFlag = (byDefault: number) =>
  flag('--port <n>', 'HTTP port; 0 picks a free one').argParser(wholeNumber(0, 65_535)).default(byDefault);
export const tcpPortFlag = () =>
  flag('--tcp-port <n>', "port for ClickHouse's TCP protocol, usually 9000 (default: closed)").argParser(
    wholeNumber(0, 65_535),
  );

export const storageFlags = (areRequired = false) => [
  dataFlag(),
  flag(
    '--catalog <url>',
    `etcd, as http://HOST:2379[,more]${areRequired ? '' : ' (default: embedded, under --data)'}`,
  ).makeOptionMandatory(areRequired),
  flag(
    '--storage <location>',
    `s3://BUCKET/PREFIX or a folder${areRequired ? '' : ' (default: under --data)'}`,
  ).makeOptionMandatory(areRequired),
  flag('--s3-endpoint <url>', 'an S3 server other than AWS'),
];

export const processFlags = (port: number, logLevel: string) => [
  portFlag(port),
  flag('--host <address>', 'address to listen on; beyond loopback needs the secrets to be set').default('127.0.0.1'),
  flag('--cache-dir <dir>', 'folder for cached parts and scratch files (default: under --data)'),
  flag('--kernel-memory <size>', "the kernel's memory (default: 60% of RAM)").argParser(size),
  flag('--threads <n>', 'threads for one query (default: one a core)').argParser(wholeNumber(1, 1024)),
  seconds('--drain-seconds <n>', 'how long running statements get to finish after SIGTERM', 0, 30),
  flag('--log-level <level>', 'at info, every statement is logged')
    .choices(['info', 'warn', 'error', 'silent'])
    .default(logLevel),
];

export const memberFlags = () => [
  flag('--advertise-host <name>', 'the name by which other roles reach this process (default: from --host)'),
  seconds('--lease-seconds <n>', 'how long a silent process counts as alive', 1, 5),
];

export const cacheSizeFlag = () =>
  flag('--cache-size <size>', 'limit of cached parts (default: half the free disk)').argParser(size);
export const engineMemoryFlag = () =>
  flag('--engine-memory <size>', "the compiled engine's memory, at most 4GB (default: 25% of RAM)").argParser(size);
export const loadWaitFlag = () =>
  flag('--load-wait-ms <n>', 'a first query runs on the kernel if its columns would take longer to load')
    .argParser(wholeNumber(0, 1e9))
    .default(2);
export const resultCacheSizeFlag = () =>
  flag('--result-cache-size <size>', 'memory for the results of queries; 0 keeps none')
    .argParser((text) => (text === '0' ? 0 : size(text)))
    .default(256 << 20, '256MB');
export const warehouseFlag = (byDefault: string) =>
  flag('--warehouse <name>', 'the virtual warehouse to join').default(byDefault);

export const upkeepFlags = () => [
  seconds('--retention-seconds <n>', 'how long earlier snapshots and dropped tables are kept', 0, 86_400),
  seconds('--sweep-seconds <n>', 'time between sweeps of the storage for abandoned uploads', 1, 3600),
  flag('--merges <n>', 'background merges at a time; 0 turns them off').argParser(wholeNumber(0, 1024)).default(2),
  flag(
    '--merge-warehouse <name>',
    'the warehouse that runs background merges and cube builds (default: default_write)',
  ),
  flag('--auto-cubes <size>', 'let the advisor build cubes of this size in all (default: off)').argParser(size),
  seconds('--auto-cubes-idle-seconds <n>', 'how long such a cube is kept without a query', 1, 86_400),
];
