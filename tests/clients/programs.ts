/** Finds the real clients that tests run. */
import { execFile, spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { findProgram } from '../../services/cli/local/programs.ts';
import { toolsFolder } from '../support/tools.ts';
import { startWarehouse } from '../support/warehouse.ts';

const installMsMax = 600_000;
const pythonFolder = join(toolsFolder, 'python');

const succeeds = (program: string, ...args: string[]) => spawnSync(program, args).status === 0;

function warnUnless<T>(found: T | undefined, advice: string): T | undefined {
  if (!found) console.warn(`SKIPPED: ${advice}`);
  return found;
}

const pythonWith = (module: string) =>
  [join(pythonFolder, 'bin/python'), '/usr/bin/python3', 'python3'].find((python) =>
    succeeds(python, '-c', `import ${module}`),
  );

export const findClickhouseClient = () =>
  warnUnless(
    succeeds('clickhouse-client', '--version') ? 'clickhouse-client' : undefined,
    'put clickhouse-client on PATH.',
  );

export const findDriverPython = () =>
  warnUnless(pythonWith('clickhouse_driver'), "install Python's clickhouse-driver.");

/** Installs it from conda-forge, once, if micromamba is here. */
export function findConnectPython(): string | undefined {
  const modules = 'clickhouse_connect, pyarrow';
  const found = pythonWith(modules);
  const micromamba = findProgram('micromamba', toolsFolder);
  if (!found && micromamba) {
    const args = ['create', '-yq', '-p', pythonFolder, '-c', 'conda-forge', 'clickhouse-connect', 'pyarrow'];
    spawnSync(micromamba, args, { stdio: 'inherit', timeout: installMsMax });
  }
  return warnUnless(found ?? pythonWith(modules), "install Python's clickhouse-connect and pyarrow, or micromamba.");
}

/** The output as a byte string. Rejects with what the program wrote to stderr. */
export function run(program: string, args: string[], input: string | Uint8Array = ''): Promise<string> {
  return new Promise((resolve, reject) => {
    const options = { encoding: 'latin1', maxBuffer: 1 << 28, timeout: 50_000 } as const;
    const child = execFile(program, args, options, (error, stdout, stderr) =>
      error ? reject(new Error(stderr || error.message)) : resolve(stdout),
    );
    child.stdin?.on('error', () => undefined).end(input);
  });
}

export const tcpAddressIn = (output: string) => /TCP door is at (\S+)/.exec(output)?.[1] as string;

export async function startWithTcp(env = {}, args: string[] = []) {
  const warehouse = await startWarehouse({ args: ['--tcp-port', '0', ...args], env });
  const tcp = tcpAddressIn(warehouse.output());
  return { ...warehouse, tcp, tcpPort: tcp.split(':')[1] as string };
}
