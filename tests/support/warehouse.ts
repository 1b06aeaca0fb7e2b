/** A real `cubehouse serve`, in a process of its own. */
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, readdir, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const cli = fileURLToPath(new URL('../../dist/services/cli/main.js', import.meta.url));

export const temporaryFolder = () => mkdtemp(join(tmpdir(), 'cubehouse-test-'));

/**
 * Starts the command, and resolves with the address that it prints once ready. Unless `args` say otherwise, it keeps
 * no results, and its queries wait for their columns.
 */
export async function startCommand(args: string[], env = {}, program = cli) {
  const child = spawn(process.execPath, [program, ...args], {
    env: { ...process.env, CUBEHOUSE_RESULT_CACHE_SIZE: '0', CUBEHOUSE_LOAD_WAIT_MS: '1000000', ...env },
  });
  const exited = once(child, 'exit');
  let output = '';
  const url = await new Promise<string>((resolve, reject) => {
    const collect = (chunk) => {
      output += chunk;
      const ready = /ready at (\S+)\n/.exec(output);
      if (ready) resolve(ready[1]);
    };
    child.stdout.on('data', collect);
    child.stderr.on('data', collect);
    child.on('close', () => reject(new Error(`cubehouse ended: ${output}`)));
  });
  return {
    url,
    pid: child.pid,
    output: () => output,
    async kill(signal: NodeJS.Signals = 'SIGKILL') {
      child.kill(signal);
      return (await exited)[0];
    },
  };
}

export function clientOf(url: string) {
  /** With `body`, the SQL goes in the URL. */
  async function request(
    sql: string | Buffer,
    { body = undefined, headers = {}, signal = undefined, ...settings } = {},
  ) {
    const parameters = new URLSearchParams(body === undefined ? settings : { query: sql, ...settings });
    const response = await fetch(`${url}/?${parameters}`, {
      method: 'POST',
      body: body ?? sql,
      headers,
      signal,
      duplex: 'half',
    });
    const bytes = Buffer.from(await response.arrayBuffer());
    const route = response.headers.get('x-cubehouse-route');
    return { status: response.status, headers: response.headers, route, bytes, text: bytes.toString() };
  }
  /** The result's text. Throws unless the statement succeeds. */
  async function query(sql: string | Buffer, options = {}) {
    const { status, text } = await request(sql, options);
    if (status !== 200) throw new Error(`${text} in: ${String(sql).slice(0, 2000)}`);
    return text;
  }
  return { request, query };
}

/** Without `data`, it gets a folder of its own, which `stop` removes. Parts merge only if `args` say so. */
export async function startWarehouse({ data = undefined, args = [], env = {} } = {}) {
  const folder = data ?? (await temporaryFolder());
  const command = await startCommand(['serve', '--data', folder, '--port', '0', '--merges', '0', ...args], env);
  return {
    ...command,
    ...clientOf(command.url),
    data: folder,
    async stop() {
      await command.kill('SIGTERM');
      if (!data) await rm(folder, { recursive: true, force: true, maxRetries: 3 });
    },
  };
}

export type Warehouse = Awaited<ReturnType<typeof startWarehouse>>;

/** The process id of a server's kernel, if it has one now. */
export function kernelPid(server: { pid?: number }): number | undefined {
  const { stdout } = spawnSync('pgrep', ['-P', String(server.pid), '-f', 'kernel/host'], { encoding: 'utf8' });
  return Number(stdout) || undefined;
}

/** Every file under a folder that the server may be changing. */
export async function filesUnder(folder: string): Promise<string[]> {
  const entries = await readdir(folder, { withFileTypes: true }).catch(() => []);
  const found = entries.map((entry) => {
    const path = join(folder, entry.name);
    return entry.isDirectory() ? filesUnder(path) : [path];
  });
  return (await Promise.all(found)).flat();
}
